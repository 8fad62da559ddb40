"""`ncf init`."""

import tomllib
from datetime import date, timedelta

import polars as pl
import pytest

from tests.helpers.data import build_events, concat_frames, generate_interactions

# The quotation marks must be escaped in the generated TOML.
EXPORT_FILE_NAME = 'my "export".csv'
UNKNOWN_OUTCOME = "wink"
UNKNOWN_OUTCOME_ROW_COUNT = 2


@pytest.fixture
def unconfigured_project(project, monkeypatch):
    """A project that is the working directory, and has no `ncf.toml`."""
    project.config_path.unlink()
    monkeypatch.chdir(project.directory)
    return project


@pytest.fixture
def init_result(unconfigured_project):
    """The result of `ncf init` for an export with a column alias and an unknown outcome value."""
    has_unknown_outcome = pl.int_range(pl.len()) < UNKNOWN_OUTCOME_ROW_COUNT
    outcome = pl.when(has_unknown_outcome).then(pl.lit(UNKNOWN_OUTCOME)).otherwise(pl.lit("Purchase"))
    history = generate_interactions().with_columns(event=outcome).rename({"customer_id": "userId"})
    history.write_csv(unconfigured_project.directory / EXPORT_FILE_NAME)
    return unconfigured_project.run_command("init", EXPORT_FILE_NAME)


@pytest.fixture
def cp1252_path(tmp_path):
    path = tmp_path / "export.csv"
    path.write_text("user,item,date\nZoë,1,2025-01-01\n", encoding="cp1252")
    return path


def read_config(project):
    return tomllib.loads(project.config_path.read_text())


def test_init_prints_columns_row_count_and_date_range(init_result):
    for expected_value in ("userId", "6,000", "2025-01-01", "2025-03-31"):
        assert expected_value in init_result.stdout


def test_init_with_unknown_outcome_names_value_and_setting(init_result):
    assert UNKNOWN_OUTCOME in init_result.stdout
    assert "source.outcomes" in init_result.stdout


@pytest.mark.usefixtures("init_result")
def test_init_sets_start_date_to_first_event(unconfigured_project):
    assert read_config(unconfigured_project)["schedule"]["start_date"] == date(2025, 1, 1)


@pytest.mark.usefixtures("init_result")
def test_run_with_generated_config_publishes_and_reports_unknown_outcome(unconfigured_project):
    result = unconfigured_project.run_pipeline()
    rejected_outcomes = unconfigured_project.fetch_column("SELECT outcome FROM rejected_rows")
    assert unconfigured_project.champion == "2025-03-31.1"
    assert rejected_outcomes == [UNKNOWN_OUTCOME] * UNKNOWN_OUTCOME_ROW_COUNT
    assert UNKNOWN_OUTCOME in result.stdout


@pytest.mark.parametrize(("delay_days", "expected_setting"), [(16, 16), (2, None)])
def test_init_prints_attribution_days_and_writes_it_above_default(unconfigured_project, delay_days, expected_setting):
    impressions = (
        generate_interactions(200).unique(["customer_id", "offer_id"]).with_columns(outcome=pl.lit("impression"))
    )
    responses = impressions.with_columns(pl.col("occurred_at") + timedelta(days=delay_days), outcome=pl.lit("click"))
    unconfigured_project.write_history(pl.concat([impressions, responses]))
    result = unconfigured_project.run_command("init", "history.parquet")
    assert f"attribution_days = {delay_days} " in result.stdout
    assert read_config(unconfigured_project)["source"]["outcomes"].get("attribution_days") == expected_setting


def test_init_with_undecodable_file_names_encoding_setting(unconfigured_project, cp1252_path):
    assert "source.encoding" in unconfigured_project.run_command("init", cp1252_path).stdout


def test_init_with_encoding_option_reads_file_and_writes_setting(unconfigured_project, cp1252_path):
    result = unconfigured_project.run_command("init", cp1252_path, "--encoding", "cp1252")
    source_config = read_config(unconfigured_project)["source"]
    assert "2025-01-01" in result.stdout
    assert "source.encoding" not in result.stdout
    assert source_config["encoding"] == "cp1252"


def test_init_with_missing_file_exits_2_and_writes_no_config(unconfigured_project):
    unconfigured_project.run_command("init", "absent.csv", expected_exit_code=2)
    assert not unconfigured_project.config_path.exists()


def test_init_answers_all_questions_so_that_run_publishes_correct_lists(unconfigured_project):
    project = unconfigured_project
    row_index = pl.int_range(pl.len())
    outliers = build_events(("late", "offer-0000001", "2025-12-01"), ("early", "offer-0000001", "1970-01-01"))
    history = concat_frames(generate_interactions(), outliers).select(
        "occurred_at",
        pl.col("offer_id").alias("properties.product_id"),
        customer_id=pl.when(row_index % 11 == 1).then(pl.lit("guest")).otherwise("customer_id"),
        redeemed=row_index % 13 > 0,
        vote=pl.when(row_index % 3 == 0).then(2).otherwise(9 + row_index % 2),
        units=pl.when(row_index % 17 == 0).then(-1).otherwise(1),
    )
    history.write_csv(project.directory / "export.csv")
    (project.directory / "offers.csv").write_text("offer_id,archived\noffer-0000001,no\noffer-0000002,yes\n")
    project.run_command("init", "export.csv", "--offers", "offers.csv")
    config = read_config(project)
    assert config["source"]["columns"] == {
        "offer_id": "properties.product_id",
        "outcome": "redeemed",
        "rating": "vote",
        "quantity": "units",
    }
    assert config["schedule"]["start_date"] == date(2025, 1, 1)

    result = project.run_pipeline()
    pairs = {(score.customer_id, score.offer_id) for score in project.get_scores()}
    rated_pairs = history.filter("redeemed", units=1).select("customer_id", "properties.product_id").rows()
    assert project.champion == "2025-03-31.1"
    assert "2 row(s) are outliers" in result.stdout
    assert project.read_manifest()["labelled"] is False
    assert pairs.isdisjoint(rated_pairs)
    assert not [pair for pair in pairs if "guest" in pair or "offer-0000002" in pair]


def test_init_with_uncertain_flag_leaves_answer_commented_so_that_run_stops(unconfigured_project):
    unconfigured_project.write_history(generate_interactions().with_columns(c7=pl.int_range(pl.len()) % 2))
    unconfigured_project.run_command("init", "history.parquet")
    assert '# outcome = "c7"' in unconfigured_project.config_path.read_text()
    assert "source.columns.outcome" in unconfigured_project.run_pipeline(expected_exit_code=2).stderr
    assert not unconfigured_project.store_directory.exists()


def test_init_with_column_option_profiles_values(unconfigured_project):
    project = unconfigured_project
    status = pl.when(pl.int_range(pl.len()) % 7 == 0).then(pl.lit("Storniert")).otherwise(pl.lit("Geliefert"))
    history = generate_interactions().rename({"customer_id": "Kundennr"}).with_columns(Zustand=status)
    history.write_csv(project.directory / "export.csv")
    assert "ROLE=NAME" in project.run_command("init", "export.csv", "--column", "x=y", expected_exit_code=2).output
    project.run_command("init", "export.csv", "--column", "customer_id=Kundennr")
    source = read_config(project)["source"]
    assert source["columns"] == {"customer_id": "Kundennr"}
    assert source["filter"] == {"Zustand": ["Geliefert"]}
