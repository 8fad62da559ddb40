"""Whole runs on each file format."""

import gzip

import duckdb
import polars as pl
import pytest

from tests.helpers.data import generate_interactions
from tests.helpers.ingestion import assert_same_scores

TRUNCATED_BYTE_COUNT = 3000


def write_compressed_csv(history, path):
    path.write_bytes(gzip.compress(history.write_csv().encode()))


def write_workbook(history, path):
    history.with_columns(pl.col("occurred_at").dt.replace_time_zone(None)).write_excel(path)


def write_database(history, path):
    with duckdb.connect(path) as connection:
        connection.register("history", history)
        connection.execute("CREATE TABLE other (x INT)")
        connection.execute("CREATE TABLE interaction_history AS FROM history")


WRITERS_BY_EXTENSION = {
    "parquet": pl.DataFrame.write_parquet,
    "csv": pl.DataFrame.write_csv,
    "csv.gz": write_compressed_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "xlsx": write_workbook,
    "duckdb": write_database,
}


@pytest.mark.parametrize("extension", ["csv", "csv.gz", "jsonl", "json", "xlsx", "duckdb"])
def test_run_on_any_file_format_matches_parquet_and_leaves_file_unchanged(shared_project, project, extension):
    path = project.directory / f"export.{extension}"
    WRITERS_BY_EXTENSION[extension](generate_interactions(), path)
    original_content = path.read_bytes()
    assert_same_scores(shared_project, project, uri=str(path))
    assert path.read_bytes() == original_content


@pytest.mark.parametrize("extension", ["parquet", "csv.gz", "json", "xlsx"])
def test_run_on_truncated_file_fails_without_new_version(published_project, extension):
    path = published_project.directory / f"export.{extension}"
    WRITERS_BY_EXTENSION[extension](generate_interactions(), path)
    path.write_bytes(path.read_bytes()[:-TRUNCATED_BYTE_COUNT])
    published_project.update_config(source={"uri": path.name})
    stderr = published_project.run_partition("2025-03-11", expected_exit_code=1).stderr
    assert path.name in stderr
    assert "truncated" in stderr
    assert "cust-" not in stderr
    assert published_project.statuses == {"2025-03-10.1": "champion"}
