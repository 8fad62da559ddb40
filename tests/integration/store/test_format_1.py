"""A store that release 0.1.0 wrote keeps working. `tests/fixtures/README.md` describes its contents."""

import tarfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ncf_pipeline
from tests.helpers.environment import REPOSITORY_ROOT
from tests.helpers.patches import use_fast_runs
from tests.helpers.project import CliProject
from tests.helpers.warehouse import count_customer_references

ARCHIVE_PATH = REPOSITORY_ROOT / "tests/fixtures/store_format_1.tar.xz"
CHAMPION = "2025-03-10.1"
REJECTED_VERSION = "2025-03-08.1"
ROLLED_BACK_VERSION = "2025-03-11.1"
VALID_VERSIONS = ["2025-03-07.1", "2025-03-09.1", CHAMPION, ROLLED_BACK_VERSION]
ALL_VERSIONS = sorted([*VALID_VERSIONS, REJECTED_VERSION])
ERASED_CUSTOMER_ID = "cust-0000007"
OPTED_OUT_CUSTOMER_ID = "cust-0000002"
EXCLUDED_CUSTOMER_IDS = ["cust-0000003", "cust-0000005"]
ELIGIBLE_CUSTOMER_ID = "cust-0000001"
# It sorts before most customers in `expected_scores.parquet`, so its erasure shifts their row indices.
NEWLY_ERASED_CUSTOMER_ID = "cust-0000006"
# The versions in each view of the `snapshots` schema. A rejected version has only its diagnostics.
VERSIONS_BY_SNAPSHOT = {
    "offer_scores": VALID_VERSIONS,
    "offer_audiences": VALID_VERSIONS,
    "fallback_scores": VALID_VERSIONS,
    "similar_offers": VALID_VERSIONS,
    "offers": VALID_VERSIONS,
    "customer_embeddings": VALID_VERSIONS,
    "offer_embeddings": VALID_VERSIONS,
    "model_metrics": VALID_VERSIONS,
    "shap_values": ["2025-03-09.1", CHAMPION, ROLLED_BACK_VERSION],
    "drift": ["2025-03-09.1", CHAMPION, ROLLED_BACK_VERSION],
    "embedding_health": ALL_VERSIONS,
    "data_checks": ALL_VERSIONS,
    "row_counts": ALL_VERSIONS,
    "rejected_rows": ALL_VERSIONS,
}


def extract_project(directory):
    """Extract the archive. No command has opened the result, so its warehouse is the archived one."""
    project = CliProject(directory)
    with tarfile.open(ARCHIVE_PATH) as archive:
        archive.extractall(directory)  # Replaces the default `ncf.toml`.
    return project


@pytest.fixture(scope="module")
def archived_project(tmp_path_factory):
    """The project as it was archived. No test may run a command on it."""
    return extract_project(tmp_path_factory.mktemp("archived"))


@pytest.fixture
def unopened_project(tmp_path):
    return extract_project(tmp_path)


@pytest.fixture(scope="module")
def opened_project(tmp_path_factory):
    """The project after its first command, which rebuilds the warehouse from the versions' files."""
    project = extract_project(tmp_path_factory.mktemp("opened"))
    project.run_command("versions")
    return project


@pytest.fixture(scope="module")
def retrained_project(tmp_path_factory):
    project = extract_project(tmp_path_factory.mktemp("retrained"))
    with use_fast_runs():
        project.run_partition("2025-03-12")
    return project


@pytest.fixture(scope="module")
def rolled_back_project(tmp_path_factory):
    project = extract_project(tmp_path_factory.mktemp("rolled_back"))
    project.run_command("rollback")
    return project


@pytest.fixture(scope="module")
def promoted_project(tmp_path_factory):
    """The project with its oldest version as the champion, whose architecture and scoring config differ."""
    project = extract_project(tmp_path_factory.mktemp("promoted"))
    project.run_command("promote", "2025-03-07.1")
    return project


@pytest.fixture(scope="module")
def erased_project(tmp_path_factory):
    project = extract_project(tmp_path_factory.mktemp("erased"))
    project.run_command("forget", NEWLY_ERASED_CUSTOMER_ID)
    return project


@pytest.fixture(params=["opened_project", "retrained_project", "rolled_back_project", "promoted_project"])
def serving_project(request):
    """The project after each operation that changes its recommendation tables."""
    return request.getfixturevalue(request.param)


def read_main_tables(project):
    with project.connect_warehouse() as connection:
        tables = connection.execute("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'main'").fetchall()
        return {table: connection.sql(f"FROM {table} ORDER BY ALL").pl() for (table,) in tables}


def read_expected_scores(project, version):
    return pl.read_parquet(project.directory / "expected_scores.parquet").filter(version=version).drop("version")


def assert_scores_match(project, version, expected_scores):
    """Assert that `ncf score --version` reproduces `expected_scores`."""
    pairs = expected_scores.select("customer_id", "offer_id").rows()
    actual_scores = project.score_pairs(pairs, "--version", version)
    assert pairs
    assert actual_scores.drop("score").rows() == expected_scores.drop("score").rows()
    assert actual_scores["score"].to_list() == pytest.approx(expected_scores["score"].to_list(), rel=1e-6)


def assert_main_serves_version(project, version):
    """Assert that `version` is the champion, and that `offer_scores` holds the scores which release 0.1.0 gave."""
    expected_rows = read_expected_scores(project, version).filter(customer_id=ELIGIBLE_CUSTOMER_ID)
    expected_scores = dict(expected_rows.select("offer_id", "score").rows())
    rows = [row for row in project.get_scores() if row.customer_id == ELIGIBLE_CUSTOMER_ID]
    assert project.champion == version
    assert project.fetch_column("SELECT DISTINCT version FROM offer_scores") == [version]
    assert rows
    for row in rows:
        assert row.score == pytest.approx(expected_scores[row.offer_id], rel=1e-5)


def test_main_tables_after_opening_equal_archived_tables(opened_project, archived_project):
    archived_tables = read_main_tables(archived_project)
    opened_tables = read_main_tables(opened_project)
    assert opened_tables.keys() == {*archived_tables, "revisions"}
    for table, archived_rows in archived_tables.items():
        assert_frame_equal(opened_tables[table], archived_rows, check_exact=True)


@pytest.mark.parametrize(("view", "expected_versions"), VERSIONS_BY_SNAPSHOT.items(), ids=VERSIONS_BY_SNAPSHOT)
def test_snapshots_after_opening_contain_every_version(opened_project, view, expected_versions):
    query = f"SELECT DISTINCT version FROM snapshots.{view} ORDER BY version"
    assert opened_project.fetch_column(query) == expected_versions


@pytest.mark.parametrize("version", VALID_VERSIONS)
def test_score_reproduces_archived_scores(opened_project, version):
    assert_scores_match(opened_project, version, read_expected_scores(opened_project, version))


@pytest.mark.parametrize("version", VALID_VERSIONS)
def test_explain_decomposes_archived_score(opened_project, version):
    expected = read_expected_scores(opened_project, version).filter(source="model").row(0, named=True)
    explanation = opened_project.explain_pair(expected["customer_id"], expected["offer_id"], "--version", version)
    total_contribution = sum(explanation["shap_values"].values())
    assert explanation["version"] == version
    assert explanation["score"] == pytest.approx(expected["score"], rel=1e-5)
    assert explanation["base_value"] + total_contribution == pytest.approx(explanation["logit"], abs=1e-4)


@pytest.mark.parametrize("version", ALL_VERSIONS)
def test_report_shows_version_and_its_checks(opened_project, version):
    report_path = Path(opened_project.run_command("report", version).stdout.strip())
    html = report_path.read_text()
    assert version in html
    assert "past_is_unchanged" in html


@pytest.mark.plots
def test_report_of_champion_has_every_figure(unopened_project):
    report_path = Path(unopened_project.run_command("report").stdout.strip())
    assert report_path.stem == CHAMPION
    assert report_path.read_text().count("<img ") == 6


def test_rollback_serves_previous_champion(rolled_back_project):
    assert_main_serves_version(rolled_back_project, "2025-03-09.1")


def test_promote_serves_chosen_version(promoted_project):
    assert_main_serves_version(promoted_project, "2025-03-07.1")


def test_next_run_is_incremental_from_champion(retrained_project):
    record = retrained_project.read_version_record("2025-03-12.1")
    assert record["mode"] == "incremental"
    assert record["parent_version"] == CHAMPION


def test_next_run_passes_data_checks_and_gate(retrained_project):
    query = "SELECT passed FROM data_checks WHERE version = '2025-03-12.1' AND expectation = 'past_is_unchanged'"
    record = retrained_project.read_version_record("2025-03-12.1")
    assert retrained_project.fetch_value(query) is True
    assert retrained_project.champion == "2025-03-12.1"
    # The reason names the parent only if the gate compared the two versions.
    assert CHAMPION in record["reason"]


def test_ineligible_customers_are_in_no_recommendation_table(serving_project):
    assert count_customer_references(serving_project, ELIGIBLE_CUSTOMER_ID) > 0
    for customer_id in [ERASED_CUSTOMER_ID, OPTED_OUT_CUSTOMER_ID, *EXCLUDED_CUSTOMER_IDS]:
        assert count_customer_references(serving_project, customer_id) == 0, customer_id


def test_recommend_for_opted_out_or_excluded_customer_returns_nothing(serving_project):
    model = ncf_pipeline.load(serving_project.store_directory)
    for customer_id in [OPTED_OUT_CUSTOMER_ID, *EXCLUDED_CUSTOMER_IDS]:
        assert len(model.recommend(customer_id)) == 0, customer_id


def test_erased_id_is_in_no_file(serving_project):
    assert serving_project.find_files_containing(ERASED_CUSTOMER_ID) == set()


def test_rerun_of_rolled_back_partition_creates_no_version_and_keeps_champion(unopened_project, archived_project):
    unopened_project.run_partition("2025-03-11")
    version_directories = (unopened_project.store_directory / "versions").iterdir()
    assert sorted(directory.name for directory in version_directories) == ALL_VERSIONS
    assert unopened_project.statuses == archived_project.statuses
    assert unopened_project.get_scores() == archived_project.get_scores()


def test_forget_removes_id_from_every_file(erased_project, opened_project):
    assert opened_project.find_files_containing(NEWLY_ERASED_CUSTOMER_ID)
    assert erased_project.find_files_containing(NEWLY_ERASED_CUSTOMER_ID) == set()


@pytest.mark.parametrize("version", VALID_VERSIONS)
def test_forget_keeps_model_scores_of_other_customers(erased_project, version):
    archived_scores = read_expected_scores(erased_project, version)
    assert_scores_match(erased_project, version, archived_scores.remove(customer_id=NEWLY_ERASED_CUSTOMER_ID))


def test_forget_keeps_recommendations_of_other_customers_in_every_version(erased_project, opened_project):
    query = "FROM snapshots.offer_scores WHERE customer_id <> ? ORDER BY ALL"
    expected_rows = opened_project.fetch_rows(query, NEWLY_ERASED_CUSTOMER_ID)
    assert erased_project.fetch_rows("FROM snapshots.offer_scores ORDER BY ALL") == expected_rows
