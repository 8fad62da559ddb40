"""Parse text timestamps that are neither ISO 8601 nor an integer epoch. The order of day and month is never guessed."""

from dataclasses import dataclass

import duckdb

from ncf_pipeline.database import execute_sql_file, quote_identifier
from ncf_pipeline.errors import UsageError
from ncf_pipeline.ingestion.readers.base import ReadContext
from ncf_pipeline.uris import redact_uri

DAY_FIRST = "day-first"
MONTH_FIRST = "month-first"
DATE_ORDERS = (DAY_FIRST, MONTH_FIRST)
# For each bound of a date range, the infinity that leaves it open, and the infinity that makes the range empty with
# the epoch microseconds that represent it: 9999-01-01 and 1970-01-01.
INFINITE_BOUNDS_BY_ROLE = {
    "starts_at": {"open_text": "-infinity", "empty_text": "infinity", "empty_micros": 253_370_764_800_000_000},
    "ends_at": {"open_text": "infinity", "empty_text": "-infinity", "empty_micros": 0},
}


class AmbiguousDateOrderError(UsageError):
    """A column's dates do not show whether the day or the month comes first. The message quotes some of them."""


@dataclass(frozen=True)
class DateOrderEvidence:
    """An example of each class of numeric date in a column, or None if the class does not occur.

    Attributes:
        day_first: A date such as 13/04/2025.
        month_first: A date such as 04/13/2025.
        either_order: A date such as 03/04/2025.
        possibly_year_first: A date such as 25-03-04.
    """

    day_first: str | None
    month_first: str | None
    either_order: str | None
    possibly_year_first: str | None

    def find_ambiguous_examples(self) -> list[str]:
        """Return the examples that leave the order undetermined, or an empty list if it is determined."""
        if self.day_first and self.month_first:
            return [self.day_first, self.month_first]
        if self.possibly_year_first:
            return [self.possibly_year_first]
        if self.either_order and not self.day_first and not self.month_first:
            return [self.either_order]
        return []


def is_strptime_pattern(time_format: str | None) -> bool:
    return time_format is not None and time_format not in DATE_ORDERS


def parse_text_timestamps(context: ReadContext, table: str, role: str) -> None:
    """Fill the NULLs in the column `role` of the raw table `table` by parsing its column `{role}_text`.

    Raises:
        UsageError: `time_format` is invalid.
        AmbiguousDateOrderError: It is unset, and the order of day and month is ambiguous.
    """
    connection = context.connection
    time_format = context.source.time_format
    template_parameters = {
        "table": quote_identifier(table),
        "micros_column": quote_identifier(role),
        "text_column": quote_identifier(f"{role}_text"),
    }
    if infinite_bounds := INFINITE_BOUNDS_BY_ROLE.get(role):
        execute_sql_file(connection, "ingestion/resolve_infinite_bounds", template_parameters, **infinite_bounds)
    if time_format and is_strptime_pattern(time_format):
        _parse_with_pattern(context, template_parameters)
    execute_sql_file(connection, "ingestion/tokenize_timestamps", template_parameters)
    is_day_first = _resolve_date_order(context, role) == DAY_FIRST
    execute_sql_file(connection, "ingestion/assemble_timestamps", template_parameters, is_day_first=is_day_first)


def _parse_with_pattern(context: ReadContext, template_parameters: dict[str, str]) -> None:
    time_format = context.source.time_format
    try:
        execute_sql_file(
            context.connection, "ingestion/parse_timestamps_by_format", template_parameters, time_format=time_format
        )
    except duckdb.InvalidInputException:
        raise UsageError(
            f'{context.table_spec.config_key}.time_format must be "{DAY_FIRST}", "{MONTH_FIRST}" or a strptime '
            f'pattern such as "%d/%m/%Y", got {time_format!r}.'
        ) from None


def _resolve_date_order(context: ReadContext, role: str) -> str:
    """Return the configured date order, or else the one that the tokenized timestamps show."""
    time_format = context.source.time_format
    if time_format in DATE_ORDERS:
        return time_format
    (row,) = execute_sql_file(context.connection, "ingestion/detect_date_order").fetchall()
    evidence = DateOrderEvidence(*row)
    ambiguous_examples = evidence.find_ambiguous_examples()
    if ambiguous_examples and not time_format:
        raise AmbiguousDateOrderError(
            f"The order of day and month is ambiguous in {role} of {redact_uri(context.source.uri)}, which has dates "
            f"such as {' and '.join(map(repr, ambiguous_examples))}; set {context.table_spec.config_key}.time_format "
            f'to "{DAY_FIRST}", "{MONTH_FIRST}" or a pattern such as "%d/%m/%y".'
        )
    return DAY_FIRST if evidence.day_first else MONTH_FIRST
