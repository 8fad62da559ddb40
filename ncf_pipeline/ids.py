"""The normalization of an id that a user types, so that it equals the id that ingestion stores."""

import unicodedata

# The characters that `value_to_text` in `sql/ingestion/create_cast_macros.sql` trims, and the carriage return of an
# argument that was read from a CRLF file.
TRIMMED_CHARACTERS = " \t\n\r\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"


def normalize_id(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip(TRIMMED_CHARACTERS))
