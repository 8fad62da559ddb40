"""`ncf sql`: its output formats, and its protection against formulas in CSV cells."""

import csv
import json

import polars as pl
import pytest

from tests.helpers.data import build_events, concat_frames, generate_interactions
from tests.helpers.patches import use_fast_runs

VERSIONS_QUERY = "SELECT version, cutoff FROM model_versions"


@pytest.fixture(scope="module")
def formula_project(create_project):
    """A project with customer ids and an offer name that a spreadsheet would evaluate."""
    formula_events = build_events(("=evil()", "offer-0000001", "2025-02-01"), ("-42", "offer-0000001", "2025-02-01"))
    project = create_project()
    project.write_history(concat_frames(generate_interactions(), formula_events))
    project.write_reference_table("offers", "offer_id,name\noffer-0000002,=1+1")
    with use_fast_runs():
        project.run_pipeline()
    return project


def test_sql_with_default_format_prints_rows(shared_project):
    assert "2025-03-10.1" in shared_project.run_command("sql", VERSIONS_QUERY).stdout


def test_sql_with_json_format_prints_array_of_rows(shared_project):
    result = shared_project.run_command("sql", VERSIONS_QUERY, "--format", "json")
    assert [row["version"] for row in json.loads(result.stdout)] == ["2025-03-10.1"]


def test_sql_with_json_format_and_no_rows_prints_empty_array(shared_project):
    result = shared_project.run_command("sql", f"{VERSIONS_QUERY} LIMIT 0", "--format", "json")
    assert json.loads(result.stdout) == []


def test_sql_with_pivot_statement_prints_pivoted_columns(shared_project):
    query = "PIVOT model_versions ON status USING count(*) GROUP BY mode"
    result = shared_project.run_command("sql", query, "--format", "csv")
    assert list(csv.DictReader(result.stdout.splitlines())) == [{"mode": "full", "champion": "1"}]


def test_sql_with_parquet_output_writes_every_row(shared_project, tmp_path):
    output_path = tmp_path / "scores.parquet"
    shared_project.run_command("sql", "FROM offer_scores", "--out", output_path)
    assert pl.read_parquet(output_path).height == len(shared_project.get_scores())


def test_csv_export_escapes_formulas_and_keeps_negative_numbers(formula_project):
    query = """SELECT '-42' AS customer_id, offer_name, -1.5 AS "@n" FROM offers WHERE offer_name IS NOT NULL"""
    result = formula_project.run_command("sql", query, "--format", "csv")
    assert result.stdout == "customer_id,offer_name,'@n\n-42,'=1+1,-1.5\n"


@pytest.mark.parametrize("query", ["FROM offer_scores", "SELECT customer_id AS recipient FROM offer_scores"])
def test_csv_export_with_formula_in_id_exits_2_and_suggests_parquet(formula_project, tmp_path, query):
    output_path = tmp_path / "scores.csv"
    result = formula_project.run_command("sql", query, "--out", output_path, expected_exit_code=2)
    assert ".parquet" in result.stderr
    assert not output_path.exists()


@pytest.mark.parametrize(
    "query_template",
    ["EXPLAIN ANALYZE COPY (SELECT 1) TO '{path}'", "COPY (SELECT 1) TO '{path}'", "FROM read_text('{path}')"],
)
@pytest.mark.parametrize("file_name", ["ncf.toml", "ncf_store/versions/2025-03-10.1/offer_scores.parquet"])
def test_sql_with_file_access_exits_2_and_leaves_file_unchanged(published_project, query_template, file_name):
    path = published_project.directory / file_name
    expected_content = path.read_bytes()
    query = query_template.format(path=path) + " -- snapshots.offer_scores"
    published_project.run_command("sql", query, expected_exit_code=2)
    assert path.read_bytes() == expected_content


@pytest.mark.parametrize("table_name", ["snapshots.offer_scores", 'SNAPSHOTS."offers"', "snapshots.rejected_rows"])
def test_sql_on_snapshot_equals_plain_duckdb(shared_project, table_name):
    query = f"SELECT count(*) AS row_count FROM {table_name}"
    result = shared_project.run_command("sql", query, "--format", "json")
    assert json.loads(result.stdout) == [{"row_count": shared_project.fetch_value(query)}]
