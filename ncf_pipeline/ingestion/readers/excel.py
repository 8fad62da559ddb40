"""The reader of Excel and ODS workbooks. It converts one sheet to CSV, and delegates to the delimited text reader."""

import io
import string
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.ingestion.column_mapping import TableSpec
from ncf_pipeline.ingestion.readers.base import ReadContext, SourceFragment, choose_table
from ncf_pipeline.ingestion.readers.files import SourceFile
from ncf_pipeline.ingestion.readers.text import (
    SAMPLE_LINE_COUNT,
    create_temporary_file,
    detect_dialect,
    read_first_lines,
    scan_delimited,
)

# Imported on use, so that other sources do not load them.
if TYPE_CHECKING:
    import fastexcel
    import polars as pl

MAX_UNCOMPRESSED_BYTES = 1_000_000_000
ZIP_SIGNATURE = b"PK"
# An integer with more than the 15 significant digits that a spreadsheet stores.
LONG_INTEGER_PATTERN = r"^(-?\d)(\d{15,})$"
SCIENTIFIC_NOTATION_REPLACEMENT = "${1}.${2}E+15"


@dataclass(frozen=True)
class SheetCopy:
    """A sheet that was converted to CSV, in which its error cells, such as #REF!, are empty.

    Attributes:
        path: The CSV file.
        file_name: The workbook's `SourceFile.name`.
        error_cells_by_column: For each column name, the reference of its first error cell, such as "Offers!C7".
    """

    path: Path
    file_name: str
    error_cells_by_column: dict[str, str]


def scan_excel(context: ReadContext, files: list[SourceFile]) -> Iterator[SourceFragment]:
    """Yield the fragments of one sheet from each of `files`."""
    for file in files:
        sheet_copy = _convert_to_csv(context, file)
        for fragment in scan_delimited(context, {sheet_copy.path: file.name}, separator=","):
            yield _add_cell_errors(fragment, sheet_copy)


def format_column_letters(column_index: int) -> str:
    """Return a spreadsheet's name for the zero-based `column_index`: "A" for 0, and "AA" for 26."""
    prefix_number, letter_index = divmod(column_index, len(string.ascii_uppercase))
    prefix = format_column_letters(prefix_number - 1) if prefix_number else ""
    return prefix + string.ascii_uppercase[letter_index]


def read_workbook_bytes(file: SourceFile) -> bytes:
    """Return the content of `file`, after checking its uncompressed size against `MAX_UNCOMPRESSED_BYTES`."""
    with file.open() as stream:
        content = stream.read(MAX_UNCOMPRESSED_BYTES + 1)
    members = zipfile.ZipFile(io.BytesIO(content)).infolist() if content.startswith(ZIP_SIGNATURE) else []
    uncompressed_bytes = max(len(content), sum(member.file_size for member in members))
    if uncompressed_bytes > MAX_UNCOMPRESSED_BYTES:
        raise PipelineError(f"{file.name} exceeds {MAX_UNCOMPRESSED_BYTES // 10**6:,} MB uncompressed; save it as CSV.")
    return content


def load_sheet(
    workbook: fastexcel.ExcelReader,
    sheet_name: str,
    data_type: Literal["string", "boolean"] = "string",
    max_row_count: int | None = None,
) -> pl.DataFrame:
    """Return the cells of a sheet, including its header row, cast to `data_type`."""
    return workbook.load_sheet(sheet_name, header_row=None, dtypes=data_type, n_rows=max_row_count).to_polars()


def _mark_rounded_numbers(workbook: fastexcel.ExcelReader, sheet_name: str, cells: pl.DataFrame) -> pl.DataFrame:
    """Give an exponent to each number in the text `cells` that has lost digits, so the loader rejects it as an id."""
    import polars as pl

    long_integer_columns = [column.name for column in cells if column.str.contains(LONG_INTEGER_PATTERN).any()]
    if not long_integer_columns:
        return cells
    # A numeric cell can be cast to a boolean, whereas a text cell of digits becomes null.
    boolean_cells = load_sheet(workbook, sheet_name, data_type="boolean")
    for name in long_integer_columns:
        is_text_cell = boolean_cells[name].is_null()
        with_exponent = pl.col(name).str.replace(LONG_INTEGER_PATTERN, SCIENTIFIC_NOTATION_REPLACEMENT)
        cells = cells.with_columns(pl.when(is_text_cell).then(name).otherwise(with_exponent).alias(name))
    return cells


def _has_header_row(workbook: fastexcel.ExcelReader, sheet_name: str, table_spec: TableSpec) -> bool:
    first_rows = load_sheet(workbook, sheet_name, max_row_count=SAMPLE_LINE_COUNT).fill_null("").rows()
    return any(not table_spec.find_missing_columns(row) for row in first_rows)


def _choose_sheet(context: ReadContext, workbook: fastexcel.ExcelReader, file_name: str) -> str:
    """Return the sheet to read. Unless one is configured, sheets without the required columns are disregarded."""
    sheet_names = workbook.sheet_names
    if len(sheet_names) > 1 and not context.source.table:
        data_sheet_names = [name for name in sheet_names if _has_header_row(workbook, name, context.table_spec)]
        sheet_names = data_sheet_names or sheet_names
    return choose_table(context, sheet_names, file_name)


def _convert_to_csv(context: ReadContext, file: SourceFile) -> SheetCopy:
    import fastexcel
    import polars as pl

    try:
        workbook = fastexcel.read_excel(read_workbook_bytes(file))
        sheet = workbook.load_sheet(_choose_sheet(context, workbook, file.name), header_row=None, dtypes="string")
        batch, cell_errors = sheet.to_arrow_with_errors()
        cells = _mark_rounded_numbers(workbook, sheet.name, pl.DataFrame(batch))
    except fastexcel.FastExcelError:
        raise PipelineError(f"Cannot parse {file.name} as a workbook; save it again.") from None
    with create_temporary_file(context) as copy:
        cells.write_csv(copy.name, include_header=False)
    path = Path(copy.name)
    error_cells_by_column = _locate_error_cells(context, workbook, sheet, cell_errors, path) if cell_errors else {}
    return SheetCopy(path, file.name, error_cells_by_column)


def _locate_error_cells(
    context: ReadContext,
    workbook: fastexcel.ExcelReader,
    sheet: fastexcel.ExcelSheet,
    cell_errors: fastexcel.CellErrors,
    csv_path: Path,
) -> dict[str, str]:
    """Return `SheetCopy.error_cells_by_column`. An error above the header, or beyond its last column, is omitted."""
    dialect = detect_dialect(read_first_lines(csv_path), context.table_spec, ",", context.source.header)
    # `sheet` starts at its first non-empty row and column, and the positions are relative to those.
    leading_row_count = workbook.load_sheet(sheet.name, header_row=None, skip_rows=0).height - sheet.height
    leading_column_count = sheet.selected_columns[0].absolute_index
    error_cells_by_column: dict[str, str] = {}
    for row_index, column_index in sorted(error.offset_position for error in cell_errors.errors):
        if row_index < dialect.skipped_line_count or column_index >= len(dialect.header):
            continue
        column_letters = format_column_letters(leading_column_count + column_index)
        reference = f"{sheet.name}!{column_letters}{leading_row_count + row_index + 1}"
        error_cells_by_column.setdefault(dialect.header[column_index], reference)
    return error_cells_by_column


def _add_cell_errors(fragment: SourceFragment, sheet_copy: SheetCopy) -> SourceFragment:
    errors_by_column = {
        name: f"{sheet_copy.file_name}, cell {reference}: the column {name!r} has a formula error, such as #REF! or "
        "#N/A; correct or clear the cell."
        for name, reference in sheet_copy.error_cells_by_column.items()
    }
    return replace(fragment, errors_by_column=fragment.errors_by_column | errors_by_column)
