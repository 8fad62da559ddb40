"""Separators, headers, encodings, workbooks and directories."""

from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

from ncf_pipeline.errors import PipelineError, UsageError
from tests.helpers.data import build_events
from tests.helpers.ingestion import CSV_HEADER, build_csv, ingest_file, ingest_source
from tests.helpers.project import CliProject

CUSTOMER_ID = "secret77"
LABELLED_HEADER = f"{CSV_HEADER},label"
CANONICAL_CSV = f"{LABELLED_HEADER}\nzoë,007,2025-03-01 10:00:00,1\nbob,8,2025-03-02 11:00:00,0\n"
CSV_VARIANTS = {
    "semicolons": CANONICAL_CSV.replace(",", ";"),
    "tabs": CANONICAL_CSV.replace(",", "\t"),
    "double colons": CANONICAL_CSV.replace(",", "::"),
    "byte-order mark and CRLF": "\ufeff" + CANONICAL_CSV.replace("\n", "\r\n"),
    "mixed line endings": CANONICAL_CSV.replace("\n", "\r", 1).replace("1\n", "1\r\n"),
    "header case": CANONICAL_CSV.replace("customer_id,offer_id", "Customer ID,OFFERID"),
    "spaces": CANONICAL_CSV.replace(",", " , "),
    "empty rows": CANONICAL_CSV.replace("\n", "\n\n,,,\n  \n"),
    "title lines": "Export of March, 2025\n\nsep=,\n" + CANONICAL_CSV,
    "trailing separator": CANONICAL_CSV.replace("\n", ",\n"),
    "repeated header": CANONICAL_CSV + LABELLED_HEADER,
    "text labels": CANONICAL_CSV.replace(",1\n", ",TRUE\n").replace(",0\n", ",no\n"),
    "float labels": CANONICAL_CSV.replace(",1\n", ",1.0\n").replace(",0\n", ",0.0\n"),
    "decomposed Unicode": CANONICAL_CSV.replace("ë", "e\u0308"),
}
CLICKED_COLUMN_CSV = build_csv("1,A,2025-01-01,0", "2,B,2025-01-01,1", header=f"{CSV_HEADER},clicked")


@pytest.fixture(scope="module")
def canonical_hash(tmp_path_factory):
    project = CliProject(tmp_path_factory.mktemp("canonical"))
    return ingest_file(project, CANONICAL_CSV).profile.interactions_hash


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_in_variant_layout_has_canonical_events(project, canonical_hash, variant):
    assert ingest_file(project, CSV_VARIANTS[variant]).profile.interactions_hash == canonical_hash


def test_workbook_with_title_notes_and_typed_cells_has_canonical_events(project, canonical_hash):
    rows = [
        ["March"],
        [],
        LABELLED_HEADER.split(","),
        ["zoë", "007", datetime(2025, 3, 1, 10), True],
        ["bob", 8, datetime(2025, 3, 2, 11), 0],
    ]
    with xlsxwriter.Workbook(project.directory / "history.xlsx", {"default_date_format": "dd/mm/yy"}) as workbook:
        workbook.add_worksheet("notes").write(0, 0, "hello")
        sheet = workbook.add_worksheet("data")
        for row_index, row in enumerate(rows):
            sheet.write_row(row_index, 1, row)
    assert ingest_source(project, uri="history.xlsx").profile.interactions_hash == canonical_hash


def test_hive_partition_absent_from_files_is_read_as_column(project):
    for customer_id, tenant in [("a", "x"), ("b", "y")]:
        path = project.directory / f"history [1]/tenant={tenant}/0.parquet"
        build_events((customer_id, "1", "2025-01-01")).write_parquet(path, mkdir=True)
    assert ingest_source(project, uri="history [1]", tenant="y").customer_ids == ["b"]


def test_directory_with_outcome_in_only_some_files_raises_error(project):
    history = pl.DataFrame({"customer_id": ["a"], "offer_id": ["1"]})
    history.write_parquet(project.directory / "a.parquet")
    history.with_columns(outcome=pl.lit("click")).write_parquet(project.directory / "b.parquet")
    with pytest.raises(PipelineError, match=r"b\.parquet.*outcome"):
        ingest_source(project, uri="*.parquet")


@pytest.mark.parametrize(
    ("content", "setting"),
    [
        (f"who,offer_id,occurred_at\n{CUSTOMER_ID},1,2025-01-01", "source.columns.customer_id"),
        (f"customer_id,offer_id,when\n{CUSTOMER_ID},1,2025-01-01", "source.columns.occurred_at"),
        (CLICKED_COLUMN_CSV, "source.columns.outcome"),
        (f"{CUSTOMER_ID},1,2025-01-01\nb,2,2025-01-01", "source.header"),
        (build_csv("zoë,1,2025-01-01").encode("cp1252"), "source.encoding"),
        (f"{CSV_HEADER},tenantId\n{CUSTOMER_ID},1,2025-01-01,x\nb,1,2025-01-01,y", "source.tenant"),
    ],
)
def test_csv_requiring_a_setting_raises_error_naming_it(project, content, setting):
    with pytest.raises(UsageError) as error:
        ingest_file(project, content)
    assert setting in str(error.value)
    assert CUSTOMER_ID not in str(error.value)


@pytest.mark.parametrize(
    ("content", "expected_detail"),
    [
        pytest.param(
            f'{CSV_HEADER},note\n{CUSTOMER_ID},1,2025-01-01,"text\nb,2,2025-01-01,x\nc,3,2025-01-01,x',
            "row 1",
            id="unclosed quote",
        ),
        pytest.param(f"{CSV_HEADER},offer_id\n{CUSTOMER_ID},1,2025-01-01,2", "'offer_id'", id="duplicate column"),
        pytest.param(build_csv(f"{CUSTOMER_ID}{'a' * 5_000_000},1,2025-01-01"), "2 MB", id="oversized row"),
    ],
)
def test_csv_when_malformed_raises_error_naming_file(project, content, expected_detail):
    with pytest.raises(PipelineError) as error:
        ingest_file(project, content)
    assert "history.csv" in str(error.value)
    assert expected_detail in str(error.value)
    assert CUSTOMER_ID not in str(error.value)


@pytest.mark.parametrize(("outcome_column", "expected_response_count"), [("clicked", 1), ("", 2)])
def test_outcome_column_when_configured_determines_responses(project, outcome_column, expected_response_count):
    result = ingest_file(project, CLICKED_COLUMN_CSV, columns={"outcome": outcome_column})
    assert result.profile.engagement_count == expected_response_count
