"""`ncf sql`: run one read-only query on the warehouse, and print or export its result."""

import shutil
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ncf_pipeline.cli.console import load_cli_config, open_store, print_status
from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.database import Connection, load_sql
from ncf_pipeline.errors import UsageError
from ncf_pipeline.export.files import RESULT_TABLE, OutputFormat, export_result, get_output_format, validate_output_path
from ncf_pipeline.store.filesystem import get_temporary_path
from ncf_pipeline.store.query_connection import connect_for_query

MAX_DISPLAY_ROWS = 100
MAX_DISPLAY_COLUMN_WIDTH = 100
# The width of a table that is not printed to a terminal.
DEFAULT_DISPLAY_WIDTH = 400
# DuckDB reports a PIVOT as a MULTI statement.
READ_ONLY_STATEMENT_TYPES = ("SELECT", "EXPLAIN", "MULTI")


def run_query(arguments: Namespace) -> None:
    config = load_cli_config(arguments)
    output_path = arguments.out
    output_format = _resolve_output_format(output_path, arguments.format, config)
    store = open_store(config)
    query = sys.stdin.read() if arguments.query == "-" else arguments.query
    writable_paths = [get_temporary_path(output_path)] if output_path else []
    with (
        TemporaryDirectory() as directory_name,
        connect_for_query(store, query, config.schedule.timezone, Path(directory_name), writable_paths) as connection,
    ):
        try:
            _check_read_only(connection, query)
            if output_format is None:
                _print_table(connection, query)
            else:
                _export_query(connection, query, output_format, output_path, Path(directory_name))
        except duckdb.PermissionException:
            raise UsageError(
                "`ncf sql` cannot read or write files. To export, add --out FILE; to read a snapshot, name it as "
                "snapshots.TABLE, without the catalog."
            ) from None
        except duckdb.Error as error:
            # From "LINE" on, DuckDB repeats the query.
            message, _, _ = str(error).partition("\nLINE")
            raise UsageError(" ".join(message.split())) from None
        if output_path:
            ((row_count,),) = connection.execute(f"SELECT count(*) FROM {RESULT_TABLE}").fetchall()
            print_status(f"Wrote {row_count:,} rows to {output_path}.")


def _resolve_output_format(
    output_path: Path | None, requested_format: str | None, config: PipelineConfig
) -> OutputFormat | None:
    """Validate `--out` and `--format`, and return the export format, or None to print a table."""
    if output_path:
        validate_output_path(output_path, config)
        return get_output_format(output_path, requested_format)
    if requested_format is None or requested_format == "table":
        return None
    if requested_format == OutputFormat.PARQUET:
        raise UsageError("--format parquet requires a file; add --out FILE.parquet.")
    return OutputFormat(requested_format)


def _check_read_only(connection: Connection, query: str) -> None:
    statements = connection.extract_statements(query)
    if len(statements) != 1 or statements[0].type.name not in READ_ONLY_STATEMENT_TYPES:
        raise UsageError("`ncf sql` is read-only, so the query must be one SELECT; to export, add --out FILE.")


def _print_table(connection: Connection, query: str) -> None:
    width = shutil.get_terminal_size(fallback=(DEFAULT_DISPLAY_WIDTH, 0)).columns
    connection.sql(query).show(max_rows=MAX_DISPLAY_ROWS, max_width=width, max_col_width=MAX_DISPLAY_COLUMN_WIDTH)


def _export_query(
    connection: Connection, query: str, output_format: OutputFormat, output_path: Path | None, temporary_directory: Path
) -> None:
    # The result is materialized, because the export scans it several times.
    connection.register("query_result", connection.sql(query))
    connection.execute(f"CREATE TEMP TABLE {RESULT_TABLE} AS FROM query_result")
    export_result(
        connection, output_format, output_path, temporary_directory, known_ids_query=load_sql("export/list_known_ids")
    )
