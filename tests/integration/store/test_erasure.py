"""`ncf forget`, and the files in which a customer id may appear."""

import hashlib
from itertools import product
from pathlib import Path

import pytest

from benchmarks.synthetic_data import format_offer_id
from tests.helpers.data import build_events, concat_frames, generate_clicks, generate_interactions, select_events_before
from tests.helpers.patches import disable_plots
from tests.helpers.project import DIVERGENT_MODEL_CONFIG

# Dagster's run records are part of the store, and must not contain an id either.
pytestmark = pytest.mark.persistent_instance

ERASED_CUSTOMER_ID = "cust-0000007"
UNKNOWN_CUSTOMER_ID = "never-seen-customer"


@pytest.fixture(scope="module")
def history():
    invalid_event = (ERASED_CUSTOMER_ID, None, "2025-02-01", "click")
    refusal = (ERASED_CUSTOMER_ID, "offer-0000003", "2025-02-02", "dismiss")
    return concat_frames(generate_clicks(), build_events(invalid_event, refusal))


@pytest.fixture(scope="module")
def original_project(create_project, history):
    """A project with the customer in two valid versions, a rejected one, the rules and refreshed recommendations."""
    project = create_project().write_history(history)
    project.write_reference_table("exclusions", f"customer_id,offer_id\n{ERASED_CUSTOMER_ID},offer-0000002")
    project.update_config(model={"architecture": "neumf"}, scoring={"compute_shap": True, "exclude_responded": False})
    with pytest.MonkeyPatch.context() as monkeypatch:
        disable_plots(monkeypatch)
        project.run_partitions("2025-03-09", "2025-03-10")
        project.write_reference_table("offers", "offer_id,ends_at\noffer-0000001,2025-03-01")
        project.update_config(model=DIVERGENT_MODEL_CONFIG)
        project.run_partition("2025-03-11", expected_exit_code=1)
    return project.update_config(model={"learning_rate": None})


@pytest.fixture(scope="module")
def erasure(create_project, original_project):
    """A copy of `original_project` after `ncf forget`, and that command's result."""
    project = create_project(original_project)
    return project, project.run_command("forget", ERASED_CUSTOMER_ID, UNKNOWN_CUSTOMER_ID)


@pytest.fixture(scope="module")
def erased_project(erasure):
    project, _ = erasure
    return project


def test_forget_removes_id_from_every_file(original_project, erased_project):
    original_file_names = original_project.find_files_containing(ERASED_CUSTOMER_ID)
    assert {"rejected_rows.parquet", "exclusions.parquet", "warehouse.duckdb"} <= original_file_names
    assert erased_project.find_files_containing(ERASED_CUSTOMER_ID) == set()


def test_forget_of_unknown_customer_does_not_store_id(erased_project):
    assert erased_project.find_files_containing(UNKNOWN_CUSTOMER_ID) == set()


def test_forget_reports_number_of_customers_found(erasure):
    _, result = erasure
    first_number = next(word for word in result.stdout.split() if word.isdigit())
    assert first_number == "1"


def test_forget_keeps_recommendations_of_other_customers(original_project, erased_project):
    expected_scores = [row for row in original_project.get_scores() if row.customer_id != ERASED_CUSTOMER_ID]
    assert erased_project.get_scores() == expected_scores


def test_forget_keeps_model_scores_of_other_customers(original_project, erased_project):
    # The erased customer's neighbours in index order, and the last customer.
    customer_ids = ["cust-0000006", "cust-0000008", "cust-0000299"]
    pairs = list(product(customer_ids, map(format_offer_id, range(60))))
    assert erased_project.score_pairs(pairs).equals(original_project.score_pairs(pairs))


def test_forget_leaves_no_gap_in_audience_ranks(erased_project):
    query = "SELECT DISTINCT max(rank) = count(*) FROM offer_audiences GROUP BY offer_id"
    assert erased_project.fetch_column(query) == [True]


@pytest.mark.parametrize("version", ["2025-03-09.1", "2025-03-10.1", "2025-03-11.1"])
def test_forget_updates_manifest_checksums(erased_project, version):
    for file_name, metadata in erased_project.read_manifest(version)["files"].items():
        content = (erased_project.get_version_directory(version) / file_name).read_bytes()
        assert hashlib.sha256(content).hexdigest() == metadata["sha256"], file_name


def test_run_after_forget_counts_erased_rows_and_does_not_store_id(create_project, erased_project, history):
    project = create_project(erased_project)
    project.run_partition("2025-03-12")
    erased_rows = select_events_before(history, "2025-03-13").filter(customer_id=ERASED_CUSTOMER_ID)
    assert project.champion == "2025-03-12.1"
    assert project.get_row_counts()["erased customer"] == erased_rows.height
    assert project.find_files_containing(ERASED_CUSTOMER_ID) == set()


def test_run_writes_customer_ids_only_to_tables(published_project):
    invalid_event = build_events(("cust-0000007", None, "2025-03-11"))
    published_project.write_history(concat_frames(generate_interactions(), invalid_event))
    result = published_project.run_partition("2025-03-11")
    extensions = {Path(file_name).suffix for file_name in published_project.find_files_containing("cust-")}
    assert "cust-" not in result.output
    assert extensions == {".parquet", ".duckdb"}
    assert published_project.read_store_files("dagster")
    assert published_project.read_store_files("reports")


def test_forget_removes_id_that_is_in_outcome_column(published_project):
    misplaced_id = build_events(("cust-0000001", "offer-0000001", "2025-03-01", ERASED_CUSTOMER_ID))
    published_project.write_history(concat_frames(generate_clicks(), misplaced_id))
    result = published_project.run_partition("2025-03-11")
    published_project.run_command("forget", ERASED_CUSTOMER_ID)
    published_project.run_partition("2025-03-12")
    assert ERASED_CUSTOMER_ID not in result.output
    assert published_project.find_files_containing(ERASED_CUSTOMER_ID) == set()


def test_rerun_after_rollback_and_forget_stays_rolled_back(published_project):
    published_project.run_partition("2025-03-11")
    published_project.run_command("rollback")
    published_project.run_command("forget", ERASED_CUSTOMER_ID)
    published_project.run_partition("2025-03-11")
    assert published_project.champion == "2025-03-10.1"
    published_project.run_partition("2025-03-12")
    assert published_project.champion == "2025-03-12.1"
