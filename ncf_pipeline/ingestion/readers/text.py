"""The reader of delimited text, and the transcoding that it shares with the JSON reader."""

import csv
import io
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ncf_pipeline.database import escape_glob, load_sql
from ncf_pipeline.errors import UsageError
from ncf_pipeline.ingestion.column_mapping import TableSpec
from ncf_pipeline.ingestion.readers.base import (
    MAX_ROW_BYTES,
    FragmentQuery,
    ReadContext,
    SourceFragment,
    TimeFilter,
    alias_columns,
    format_appended_columns,
)
from ncf_pipeline.ingestion.readers.files import SourceFile

CANDIDATE_SEPARATORS = (",", ";", "\t", "|", "::")
SAMPLE_LINE_COUNT = 100
COPY_BUFFER_CHARACTERS = 1 << 20
BYTE_ORDER_MARK = "\ufeff"
# Fields after the header's last one. `read_delimited.sql` rejects a row that has a value in them.
OVERFLOW_FIELDS = ("overflow_1", "overflow_2")


@dataclass(frozen=True)
class Dialect:
    """The layout of a delimited file.

    Attributes:
        separator: The field separator.
        skipped_line_count: The number of lines before the first data row, including the header.
        header: The name of each field. A name may be empty or repeated.
    """

    separator: str
    skipped_line_count: int
    header: tuple[str, ...]


@dataclass(frozen=True)
class SplitSample:
    """A file's first lines, split by one candidate separator.

    Attributes:
        separator: The candidate.
        rows: The fields of each line.
        modal_width: The most frequent field count among the non-empty rows.
        modal_row_count: The number of non-empty rows with that field count.
    """

    separator: str
    rows: list[list[str]]
    modal_width: int
    modal_row_count: int

    def build_dialect(self, header_index: int) -> Dialect:
        return Dialect(self.separator, skipped_line_count=header_index + 1, header=tuple(self.rows[header_index]))


def scan_csv(context: ReadContext, files: list[SourceFile]) -> Iterator[SourceFragment]:
    """Yield one fragment for each dialect among `files`."""
    file_names_by_copy = {transcode_to_utf8(context, file): file.name for file in files}
    return scan_delimited(context, file_names_by_copy, context.source.separator)


def scan_delimited(
    context: ReadContext, file_names_by_copy: dict[Path, str], separator: str | None
) -> Iterator[SourceFragment]:
    """Yield one fragment for each dialect among local UTF-8 files. An empty file has no rows, and is skipped.

    Args:
        context: The reader's context.
        file_names_by_copy: For each local file, the name of the source file that it was converted from.
        separator: The field separator, or None to detect it.
    """
    files_by_dialect: dict[Dialect, dict[str, str]] = defaultdict(dict)
    for path, file_name in file_names_by_copy.items():
        lines = read_first_lines(path)
        if any(line.strip() for line in lines):
            dialect = detect_dialect(lines, context.table_spec, separator, context.source.header)
            files_by_dialect[dialect][str(path)] = file_name
    for dialect, file_names_by_path in files_by_dialect.items():
        yield _build_fragment(dialect, file_names_by_path)


def create_temporary_file(context: ReadContext) -> IO[str]:
    """Open a new UTF-8 file, which remains in `context.temporary_directory` after it is closed."""
    return tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="", dir=context.temporary_directory, delete=False)


def transcode_to_utf8(context: ReadContext, file: SourceFile) -> Path:
    """Return the path of a local, uncompressed UTF-8 copy of `file`, with LF line endings and no byte-order mark."""
    encoding = context.source.encoding
    encoding_key = f"{context.table_spec.config_key}.encoding"
    with file.open() as stream, create_temporary_file(context) as copy:
        try:
            text_stream = io.TextIOWrapper(stream, encoding)
            first_character = text_stream.read(1)
            copy.write(first_character.removeprefix(BYTE_ORDER_MARK))
            shutil.copyfileobj(text_stream, copy, COPY_BUFFER_CHARACTERS)
        except UnicodeError:
            fix = f"save it as {encoding}"
            if context.table_spec.is_configurable:
                fix += f', or set {encoding_key} (such as "cp1252" or "utf-16")'
            raise UsageError(f"{file.name} is not {encoding} text; {fix}.") from None
        except LookupError:
            raise UsageError(
                f'{encoding_key} must be a text encoding such as "utf-8", "cp1252" or "utf-16", got {encoding!r}.'
            ) from None
    return Path(copy.name)


def read_first_lines(path: Path) -> list[str]:
    """Return up to `SAMPLE_LINE_COUNT` lines of the file at `path`. A line over `MAX_ROW_BYTES` is split."""
    lines: list[str] = []
    with path.open(encoding="utf-8") as stream:
        while len(lines) < SAMPLE_LINE_COUNT and (line := stream.readline(MAX_ROW_BYTES)):
            lines.append(line.rstrip("\n"))
    return lines


def split_fields(line: str, separator: str) -> list[str]:
    """Return the trimmed fields of `line`. Quotes are honoured wherever the `csv` module can parse the line."""
    if len(separator) > 1 or len(line) >= csv.field_size_limit():
        fields = line.split(separator)
    else:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def detect_dialect(
    lines: list[str], table_spec: TableSpec, separator: str | None, header: tuple[str, ...] | None
) -> Dialect:
    """Detect a file's separator and header row.

    Args:
        lines: The file's first lines. At least one is not blank.
        table_spec: The roles whose column names identify the header row.
        separator: The field separator, or None to detect it.
        header: The column names of a file without a header row, or None to detect the header row.
    """
    separators = (separator,) if separator else CANDIDATE_SEPARATORS
    samples = [_split_sample(lines, candidate) for candidate in separators]
    if header:
        best_sample = max(samples, key=lambda sample: sum(len(row) == len(header) for row in sample.rows))
        return Dialect(best_sample.separator, skipped_line_count=0, header=header)
    return _detect_dialect_by_roles(samples, table_spec) or _detect_dialect_by_width(samples)


def _split_sample(lines: list[str], separator: str) -> SplitSample:
    rows = [split_fields(line, separator) for line in lines]
    row_counts_by_width = Counter(len(row) for row in rows if any(row))
    modal_width = max(row_counts_by_width, key=row_counts_by_width.__getitem__, default=0)
    return SplitSample(separator, rows, modal_width, row_counts_by_width[modal_width])


def _detect_dialect_by_roles(samples: list[SplitSample], table_spec: TableSpec) -> Dialect | None:
    """Select the row that names the most roles as the header, so that title lines above it are skipped."""
    dialects_by_priority = {}
    for sample in samples:
        for row_index, row in enumerate(sample.rows):
            role_count = len(table_spec.match_columns(row))
            if role_count == 0:
                continue
            is_full_width = len(row) >= sample.modal_width > 1
            # Among equal matches, prefer a full-width row, and then the earliest. The separator only breaks ties.
            priority = (role_count, is_full_width, -row_index, sample.separator)
            dialects_by_priority[priority] = sample.build_dialect(row_index)
    if not dialects_by_priority:
        return None
    return dialects_by_priority[max(dialects_by_priority)]


def _detect_dialect_by_width(samples: list[SplitSample]) -> Dialect:
    """Select the separator that splits the most rows evenly, and the first row with at most one empty field."""
    best_sample = max(samples, key=lambda sample: sample.modal_row_count if sample.modal_width > 1 else 0)
    for row_index, row in enumerate(best_sample.rows):
        value_count = sum(1 for field in row if field)
        if value_count >= best_sample.modal_width - 1:
            return best_sample.build_dialect(row_index)
    return best_sample.build_dialect(header_index=0)


def _build_fragment(dialect: Dialect, file_names_by_path: dict[str, str]) -> SourceFragment:
    source_name = next(iter(file_names_by_path.values()))
    fields = [f"field_{index}" for index in range(len(dialect.header))]

    def build_query(columns: list[str], _time_filter: TimeFilter | None) -> FragmentQuery:
        select_items = alias_columns(fields[dialect.header.index(name)] for name in columns)
        sql = load_sql("ingestion/read_delimited").format(
            columns=format_appended_columns(select_items), fields=", ".join(fields)
        )
        parameters = {
            "paths": list(map(escape_glob, file_names_by_path)),
            "field_types": dict.fromkeys([*fields, *OVERFLOW_FIELDS], "VARCHAR"),
            "field_count": len(fields),
            "separator": dialect.separator,
            "quote": '"' if len(dialect.separator) == 1 else "",
            "skipped_line_count": dialect.skipped_line_count,
            "max_row_bytes": MAX_ROW_BYTES,
        }
        return FragmentQuery(sql, parameters)

    return SourceFragment(
        source_name=source_name,
        column_types={name: "VARCHAR" for name in dialect.header if name},
        build_query=build_query,
        file_names_by_path=file_names_by_path,
        has_global_row_numbers=len(file_names_by_path) > 1,
        errors_by_column={
            name: f"{source_name} has two columns named {name!r}; rename one."
            for name, count in Counter(dialect.header).items()
            if count > 1
        },
    )
