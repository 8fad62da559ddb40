"""Write a DuckDB table to a file or to standard output.

No cell of an exported CSV is evaluated as a formula by a spreadsheet, and no id is altered to achieve that.
"""

import re
import shutil
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.database import Connection, execute_sql_file, quote_identifier
from ncf_pipeline.errors import UsageError
from ncf_pipeline.store.filesystem import write_atomically


class OutputFormat(StrEnum):
    """An export format. Its value is also its file extension."""

    CSV = "csv"
    JSON = "json"
    PARQUET = "parquet"


# The table or view that `export_result` writes.
RESULT_TABLE = "result"
COPY_OPTIONS_BY_FORMAT = {
    OutputFormat.CSV: "FORMAT csv, HEADER",
    OutputFormat.JSON: "FORMAT json, ARRAY",
    OutputFormat.PARQUET: "FORMAT parquet",
}
NO_KNOWN_IDS_QUERY = "SELECT ''"
ID_COLUMN_PATTERN = re.compile(r"(^|_)id$")


def validate_output_path(output_path: Path, config: PipelineConfig, input_paths: Iterable[str] = ()) -> None:
    """Raise `UsageError` unless `output_path` can be written without overwriting data that the pipeline reads.

    Args:
        output_path: The value of `--out`.
        config: The sources and the store to protect.
        input_paths: Further files or directories to protect.
    """
    sources = (config.source, config.source.offers, config.source.customers, config.source.exclusions)
    protected_paths = [config.store.path, *(source.uri for source in sources if source), *input_paths]
    if any(output_path.resolve().is_relative_to(Path(path).resolve()) for path in protected_paths):
        raise UsageError(f"--out {output_path} is an input, or is inside an input or the store; choose another path.")
    if not output_path.parent.is_dir() or output_path.is_dir():
        raise UsageError(f"--out {output_path} must be a file in an existing directory.")


def get_output_format(output_path: Path, requested_format: str | None = None) -> OutputFormat:
    """Return `requested_format`, or else the format that the extension of `output_path` indicates."""
    if requested_format:
        if requested_format not in OutputFormat:
            raise UsageError(f"With --out, --format must be csv, json or parquet, got {requested_format}.")
        return OutputFormat(requested_format)
    extension = output_path.suffix.lower().removeprefix(".")
    if extension not in OutputFormat:
        raise UsageError(f"--out must end in .csv, .parquet or .json, got {output_path.name}.")
    return OutputFormat(extension)


def export_result(
    connection: Connection,
    output_format: OutputFormat,
    output_path: Path | None,
    temporary_directory: Path,
    known_ids_query: str = NO_KNOWN_IDS_QUERY,
) -> None:
    """Write the table `RESULT_TABLE` of `connection`.

    Args:
        connection: The connection that has the table.
        output_format: The format to write. Parquet requires `output_path`.
        output_path: The file to replace atomically, or None for standard output.
        temporary_directory: Where the file for standard output is written.
        known_ids_query: A SELECT of customer and offer ids, which identifies id columns under any name.

    Raises:
        UsageError: The format is CSV, and a spreadsheet would evaluate an id as a formula.
    """
    select_list = escape_formula_columns(connection, known_ids_query) if output_format == OutputFormat.CSV else "*"
    copy_statement = f"COPY (SELECT {select_list} FROM {RESULT_TABLE}) TO ? ({COPY_OPTIONS_BY_FORMAT[output_format]})"
    if output_path:
        with write_atomically(output_path) as temporary_path:
            connection.execute(copy_statement, [str(temporary_path.absolute())])
        return
    temporary_path = temporary_directory / "result"
    connection.execute(copy_statement, [str(temporary_path)])
    with temporary_path.open(encoding="utf-8", newline="") as stream:
        shutil.copyfileobj(stream, sys.stdout)


def escape_formula_columns(connection: Connection, known_ids_query: str) -> str:
    """Return a select list over `RESULT_TABLE` that escapes the formulas in its cells and column names."""
    execute_sql_file(connection, "export/create_formula_macros")
    select_items = []
    for name, data_type, *_ in connection.execute(f"DESCRIBE {RESULT_TABLE}").fetchall():
        expression = quote_identifier(name)
        if _is_text_type(data_type):
            expression = _escape_text_column(connection, name, known_ids_query)
        ((header,),) = connection.execute("SELECT escape_formula(?)", [name]).fetchall()
        select_items.append(f"{expression} AS {quote_identifier(header)}")
    return ", ".join(select_items)


def _is_text_type(data_type: str) -> bool:
    return data_type in ("VARCHAR", "BLOB", "JSON") or data_type.startswith(("ENUM", "UNION", "VARIANT"))


def _escape_text_column(connection: Connection, name: str, known_ids_query: str) -> str:
    """Return the expression that selects the column `name` with its formulas escaped."""
    column = quote_identifier(name)
    template_parameters = {"column": column, "known_ids_query": known_ids_query}
    ((has_formulas, has_known_ids),) = execute_sql_file(
        connection, "export/detect_formula_cells", template_parameters
    ).fetchall()
    if not has_formulas:
        return column
    has_id_name = ID_COLUMN_PATTERN.search(name.lower())
    # An offer's name may equal its id, and is escaped like any other text.
    has_id_values = has_known_ids and "name" not in name.lower()
    if has_id_name or has_id_values:
        raise UsageError(
            f"An id in the column {name} starts with =, +, - or @. A spreadsheet would evaluate it as a formula, and "
            "escaping would alter it; export Parquet instead, with --out FILE.parquet."
        )
    return f"escape_formula({column}::VARCHAR)"
