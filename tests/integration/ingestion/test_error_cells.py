"""Formula errors, such as #REF!, in workbooks."""

import pytest
import xlsxwriter

from ncf_pipeline.errors import PipelineError
from tests.helpers.ingestion import build_csv, ingest_file, ingest_source


def write_workbook(path, header, row, error_value):
    """Write `header` from Z3 on and `row` below it, with `error_value` in AB4 and in a title cell."""
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet("Data")
        sheet.write_formula("Z2", "=A1", value=error_value)
        sheet.write_row("Z3", header)
        sheet.write_row("Z4", row)
        sheet.write_formula("AB4", "=A1", value=error_value)


@pytest.mark.parametrize("error_value", ["#REF!", "#N/A", "#DIV/0!"])
def test_error_cell_in_used_column_raises_error_naming_cell(project, error_value):
    write_workbook(project.directory / "offers.xlsx", ["offer_id", "name", "ends_at"], ["x", "Tea"], error_value)
    with pytest.raises(PipelineError, match=r"offers\.xlsx.*Data!AB4.*ends_at"):
        ingest_file(project, build_csv("a,x,2025-06-01"), offers="offers.xlsx")


def test_error_cell_in_unused_column_is_ignored(project):
    write_workbook(project.directory / "history.xlsx", ["customer_id", "offer_id", "margin"], ["a", "x"], "#REF!")
    assert ingest_source(project, uri="history.xlsx", columns={"occurred_at": ""}).customer_ids == ["a"]
