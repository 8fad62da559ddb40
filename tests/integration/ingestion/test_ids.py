"""Ids keep their exact text in every format, and an id that has lost digits is an error."""

import polars as pl
import pytest
import xlsxwriter

from ncf_pipeline.errors import PipelineError
from tests.helpers.ingestion import build_csv, ingest_file, ingest_source

LONG_IDS = ["70000000000000000001", "70000000000000000002", "9007199254740993"]
FIFTEEN_DIGIT_ID = 123456789012345


def write_workbook(project, customer_id):
    with xlsxwriter.Workbook(project.directory / "history.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate([["customer_id", "offer_id"], [FIFTEEN_DIGIT_ID, 1], [customer_id, 2]]):
            sheet.write_row(row_index, 0, row)


def test_csv_ids_padded_after_many_numeric_rows_keep_leading_zeros(project):
    rows = [f"42,{offer_id},2025-01-01" for offer_id in range(30_000)]
    content = build_csv(*rows, "0042,1,2025-01-01", "042,1,2025-01-01")
    assert ingest_file(project, content).customer_ids == ["0042", "042", "42"]


def test_json_ids_beyond_double_precision_keep_every_digit(project):
    lines = [f'{{"customerId": {value}, "offerId": 1, "timestamp": 1740000000}}' for value in [*LONG_IDS, "null"]]
    assert ingest_file(project, "\n".join(lines), "history.jsonl").customer_ids == LONG_IDS


def test_csv_ids_beyond_double_precision_keep_every_digit(project):
    content = build_csv(*(f"{value},1,2025-01-01" for value in [*LONG_IDS, ""]))
    assert ingest_file(project, content).customer_ids == LONG_IDS


def test_parquet_integer_ids_with_nulls_keep_every_digit(project):
    project.write_history(pl.DataFrame({"customer_id": [9007199254740993, None], "offer_id": 1}))
    assert ingest_source(project).customer_ids == ["9007199254740993"]


def test_parquet_ids_as_double_and_integer_are_one_customer(project):
    pl.DataFrame({"customer_id": [815.0], "offer_id": "a"}).write_parquet(project.directory / "double.parquet")
    pl.DataFrame({"customer_id": [815], "offer_id": "b"}).write_parquet(project.directory / "integer.parquet")
    assert ingest_source(project, uri="*.parquet").customer_ids == ["815"]


def test_csv_ids_all_exported_as_floats_lose_the_fraction(project):
    assert ingest_file(project, "customer_id,offer_id\n815.0,1\n7.0,2").customer_ids == ["7", "815"]


def test_csv_ids_with_mixed_fractions_stay_unchanged(project):
    assert ingest_file(project, "customer_id,offer_id\n1.0,1\n1.10,2\n1,2").customer_ids == ["1", "1.0", "1.10"]


def test_csv_id_in_scientific_notation_raises_error(project):
    with pytest.raises(PipelineError, match=r"history\.csv, row 1\b.*customer_id"):
        ingest_file(project, build_csv("1.23457E+11,1,2025-01-01"))


def test_workbook_long_id_stored_as_text_keeps_every_digit(project):
    write_workbook(project, "70000000000000000001")
    assert ingest_source(project, uri="history.xlsx").customer_ids == [str(FIFTEEN_DIGIT_ID), "70000000000000000001"]


def test_workbook_long_id_stored_as_number_raises_error(project):
    write_workbook(project, 70000000000000000001)
    with pytest.raises(PipelineError, match=r"history\.xlsx, row 2\b.*customer_id"):
        ingest_source(project, uri="history.xlsx")


@pytest.mark.parametrize("extension", ["csv", "parquet", "json"])
def test_column_name_and_id_containing_sql_are_read_as_text(project, extension):
    column_name = 'who"; DROP TABLE history; -- {x} $y'
    customer_id = "x'); DROP TABLE history; --<b>"
    history = pl.DataFrame({column_name: [customer_id], "offer_id": ["1"]})
    writers = {"csv": history.write_csv, "parquet": history.write_parquet, "json": history.write_json}
    writers[extension](project.directory / f"history.{extension}")
    result = ingest_source(project, uri=f"history.{extension}", columns={"customer_id": column_name})
    assert result.customer_ids == [customer_id]
