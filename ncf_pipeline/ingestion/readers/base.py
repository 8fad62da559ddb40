"""The reader interface.

A reader is a function that yields one `SourceFragment` for each set of rows that share their columns. It only exposes
the rows to DuckDB: `ingestion.loader` maps columns to roles, converts ids and timestamps, and applies filters.

To add a source, write a module in this package with one such function, and register it in `registry`:

- A file format is a `registry.FileReader`, `(context, files) -> Iterator[SourceFragment]`. Add it to `FILE_FORMATS`.
- A table format is a `registry.TableFormat`, which recognizes a listing and reads it. Add it to `TABLE_FORMATS`.
- A server is a `registry.UriReader`, `(context) -> Iterator[SourceFragment]`. Add it to `READERS_BY_SCHEME`.

The loader inserts each fragment before it requests the next, so a generator can hold a connection open across its
`yield`. A reader raises `TransientError` if a retry may succeed, and otherwise `PipelineError` or `UsageError`. Errors
of DuckDB, PyArrow and the operating system may propagate, and the loader translates them. A message must contain
neither a cell value nor a secret; see `ncf_pipeline.uris`.
"""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Protocol

from ncf_pipeline.config.schema import TableSourceConfig
from ncf_pipeline.database import Connection, load_sql
from ncf_pipeline.errors import UsageError
from ncf_pipeline.extras import translate_import_error
from ncf_pipeline.ingestion.column_mapping import TableSpec

MAX_ROW_BYTES = 2_000_000
DEFAULT_HISTORY_TABLE = "interaction_history"
MAX_LISTED_TABLES = 30
# A pushed-down filter is wider than the loader's by this margin, which covers any time zone and a date's length.
PUSHDOWN_MARGIN = timedelta(days=2)


@dataclass(frozen=True)
class ReadContext:
    """The inputs of a reader.

    Attributes:
        connection: The DuckDB connection that executes the fragment queries.
        source: The location and format of the table to read.
        table_spec: The roles to read from it.
        temporary_directory: A directory for intermediate files. The caller deletes it.
    """

    connection: Connection
    source: TableSourceConfig
    table_spec: TableSpec
    temporary_directory: Path


@dataclass(frozen=True)
class TimeFilter:
    """The rows whose date or timestamp `column` is at or after `cutoff` are not needed."""

    column: str
    cutoff: datetime

    def format_upper_bound(self, data_type: str) -> str:
        """Return an ISO 8601 value of the column's DuckDB `data_type` that every needed row is below."""
        upper_bound = self.cutoff.astimezone(UTC) + PUSHDOWN_MARGIN
        if data_type == "DATE":
            return upper_bound.date().isoformat()
        if data_type == "TIMESTAMP":
            return upper_bound.replace(tzinfo=None).isoformat()
        return upper_bound.isoformat()


@dataclass(frozen=True)
class FragmentQuery:
    """A DuckDB SELECT statement, without a semicolon, that returns a fragment's rows.

    Attributes:
        sql: The statement. It returns `file_path` (a key of `SourceFragment.file_names_by_path`, or "" if there are
            no files), `row_number` (from 1), `parse_error` (a `RowReason` or NULL), and then the requested columns
            under the names that `alias_columns` gives them.
        parameters: The values of its `$parameters`.
    """

    sql: str
    parameters: dict[str, Any] = field(default_factory=dict)


class QueryBuilder(Protocol):
    def __call__(self, columns: list[str], time_filter: TimeFilter | None, /) -> FragmentQuery:
        """Return the query for a fragment's rows. The loader calls this once, and executes the query once.

        Args:
            columns: The keys of `SourceFragment.column_types` to select, in order.
            time_filter: An optional optimization. The loader applies the filter itself, so a reader may ignore it,
                but must not omit a row whose timestamp is NULL.
        """


@dataclass(frozen=True)
class SourceFragment:
    """Rows of a source that share their columns: one table, or several files with one schema.

    Attributes:
        source_name: The file name or redacted URI, for error messages.
        column_types: The DuckDB type of each scalar column, by name. A nested one is named by its dotted path.
        build_query: Returns the query for the rows.
        file_names_by_path: For each `file_path` that the query returns, the `SourceFile.name` that the user sees.
            Hive partition columns are parsed from these names.
        has_global_row_numbers: Whether `row_number` continues from one file to the next instead of restarting.
        errors_by_column: For each column that cannot be read, the message to raise if a role or a filter needs it.
    """

    source_name: str
    column_types: dict[str, str]
    build_query: QueryBuilder
    file_names_by_path: dict[str, str] = field(default_factory=dict)
    has_global_row_numbers: bool = False
    errors_by_column: dict[str, str] = field(default_factory=dict)


def require_extra(extra: str, source_description: str) -> AbstractContextManager[None]:
    """Report a failure to import the libraries that read `source_description` as a `UsageError`."""
    return translate_import_error(extra, f"Reading {source_description}")


def get_column_alias(index: int) -> str:
    """Return the name under which a fragment query returns the requested column at `index`."""
    return f"column_{index}"


def alias_columns(expressions: Iterable[str]) -> list[str]:
    """Return the select-list items that give each of `expressions` its positional alias."""
    return [f"{expression} AS {get_column_alias(index)}" for index, expression in enumerate(expressions)]


def format_appended_columns(select_items: Iterable[str]) -> str:
    """Return `select_items` as the continuation of a select list: each is preceded by a comma."""
    return "".join(f", {item}" for item in select_items)


def build_table_query(table: str, expressions: Iterable[str]) -> FragmentQuery:
    """Return the fragment query for a table, view or Arrow object that the context's connection can select from.

    Args:
        table: Its quoted name.
        expressions: The SQL expression of each requested column.
    """
    columns = format_appended_columns(alias_columns(expressions))
    return FragmentQuery(load_sql("ingestion/read_table").format(table=table, columns=columns))


def choose_table(context: ReadContext, table_names: Sequence[str], source_name: str) -> str:
    """Return the table or sheet to read, among the `table_names` of the source `source_name`.

    That is the configured table. Without one, it is the table with the default name, or else the only table.

    Raises:
        UsageError: No table matches, or several do.
    """
    config_key = context.table_spec.config_key
    default_name = DEFAULT_HISTORY_TABLE if config_key == "source" else config_key.removeprefix("source.")
    expected_name = context.source.table or default_name
    candidates = _match_table_names(expected_name, table_names)
    if not candidates and not context.source.table:
        candidates = list(table_names)
    if len(candidates) == 1:
        return candidates[0]
    listed_names = ", ".join(table_names[:MAX_LISTED_TABLES]) or "none"
    fix = f"set {config_key}.table" if context.table_spec.is_configurable else f"name one table {expected_name!r}"
    raise UsageError(f"{source_name} has no unique table {expected_name!r} (it has {listed_names}); {fix}.")


def choose_schema_table(
    context: ReadContext, tables: Iterable[tuple[str, str]], default_schema: str, source_name: str
) -> tuple[str, str]:
    """Apply `choose_table` to `tables` of (schema, table). A table in `default_schema` may be named without it."""
    names_default_schema = (context.source.table or "").lower().startswith(f"{default_schema}.")
    tables_by_name = {}
    for schema, table in tables:
        name = table if schema == default_schema and not names_default_schema else f"{schema}.{table}"
        tables_by_name[name] = (schema, table)
    return tables_by_name[choose_table(context, list(tables_by_name), source_name)]


def _match_table_names(expected_name: str, table_names: Sequence[str]) -> list[str]:
    """Return the exact matches, or else the case-insensitive ones, or else the ones in another schema."""
    lowercase_name = expected_name.lower()
    return (
        [name for name in table_names if name == expected_name]
        or [name for name in table_names if name.lower() == lowercase_name]
        or [name for name in table_names if name.lower().endswith(f".{lowercase_name}")]
    )
