"""Rejection for a rewritten history or by the quality gate, and the recovery from each."""

import polars as pl
import pytest

from tests.helpers.data import build_events, concat_frames, generate_interactions, parse_utc
from tests.helpers.patches import corrupt_fine_tuning, shuffle_embeddings, use_fast_runs
from tests.helpers.warehouse import list_failed_checks

GATE_REJECTED_VERSIONS = ["2025-03-11.1", "2025-03-12.1", "2025-03-13.1"]


@pytest.fixture(scope="module")
def rewritten_template(create_project, shared_project):
    """A project whose 2025-03-11 run read a history with shuffled offer ids."""
    project = create_project(shared_project)
    project.write_history(generate_interactions().with_columns(pl.col("offer_id").shuffle(seed=1)))
    with use_fast_runs():
        project.run_partition("2025-03-11", expected_exit_code=1)
    return project


@pytest.fixture
def rewritten_project(create_project, rewritten_template):
    return create_project(rewritten_template)


@pytest.fixture(scope="module")
def gated_project(create_project):
    """A project with one valid version, three with shuffled embeddings, and then another valid one."""
    project = create_project()
    project.write_history(generate_interactions(30_000, customer_count=1500, offer_count=120))
    with use_fast_runs():
        project.run_partition("2025-03-10")
        with pytest.MonkeyPatch.context() as monkeypatch:
            corrupt_fine_tuning(monkeypatch, shuffle_embeddings)
            project.run_partitions("2025-03-11", "2025-03-13", expected_exit_code=1)
        project.run_partition("2025-03-14")
    return project


def test_run_with_rewritten_history_is_rejected(rewritten_template):
    failed_checks = rewritten_template.fetch_column("SELECT expectation FROM data_checks WHERE NOT passed")
    assert failed_checks == ["past_is_unchanged", "pairing_auc_within_range"]
    assert rewritten_template.read_version_record("2025-03-11.1")["rejected_by"] == "rewrite"


def test_manifest_of_rejected_version_has_values_that_data_checks_omits(rewritten_template):
    first_values = {check["expectation"]: check["value"] for check in rewritten_template.read_manifest()["checks"]}
    checks = rewritten_template.read_manifest("2025-03-11.1")["checks"]
    values = {check["expectation"]: check["value"] for check in checks}
    assert first_values["pairing_auc_within_range"] is None
    assert values["pairing_auc_within_range"] == 1
    assert values["past_is_unchanged"] > 0.5
    assert "value" not in rewritten_template.fetch_column("SELECT column_name FROM (DESCRIBE data_checks)")


def test_manifest_gate_has_decision_and_difference_from_champion(gated_project):
    first_gate = gated_project.read_manifest("2025-03-10.1")["gate"]
    rejected_gate = gated_project.read_manifest("2025-03-11.1")["gate"]
    passed_gate = gated_project.read_manifest("2025-03-14.1")["gate"]
    assert [gate["passed"] for gate in (first_gate, rejected_gate, passed_gate)] == [True, False, True]
    assert first_gate["value"] is None
    assert rejected_gate["value"] < min(0, passed_gate["value"])


def test_rerun_of_rejected_partition_exits_1_and_creates_no_version(rewritten_project):
    result = rewritten_project.run_partition("2025-03-11", expected_exit_code=1)
    assert "2025-03-11.1" in result.stdout
    assert rewritten_project.statuses == {"2025-03-10.1": "champion", "2025-03-11.1": "rejected"}


def test_promote_of_rejected_version_exits_2_and_keeps_champion(rewritten_project):
    result = rewritten_project.run_command("promote", "2025-03-11.1", expected_exit_code=2)
    assert "2025-03-11.1" in result.stderr
    assert rewritten_project.champion == "2025-03-10.1"


def test_run_after_history_is_restored_publishes(rewritten_project):
    rewritten_project.write_history(generate_interactions()).run_partition("2025-03-12")
    assert rewritten_project.statuses == {
        "2025-03-10.1": "archived",
        "2025-03-11.1": "rejected",
        "2025-03-12.1": "champion",
    }


def test_accept_rewrite_retrains_in_full_and_next_run_publishes(published_project):
    published_project.write_history(generate_interactions(seed=3))
    published_project.run_partition("2025-03-11", expected_exit_code=1)

    published_project.run_pipeline("--date", "2025-03-11", "--accept-rewrite")
    assert published_project.champion == "2025-03-11.2"
    assert published_project.read_manifest()["mode"] == "full"

    published_project.run_partition("2025-03-12")
    assert published_project.champion == "2025-03-12.1"


def test_run_with_oldest_days_expired_is_not_rejected(published_project):
    recent_events = generate_interactions().filter(pl.col("occurred_at") >= parse_utc("2025-01-17"))
    published_project.write_history(recent_events).run_partition("2025-03-11")
    assert published_project.champion == "2025-03-11.1"


def test_run_with_most_of_history_expired_overnight_is_rejected(published_project):
    recent_events = generate_interactions().filter(pl.col("occurred_at") >= parse_utc("2025-03-01"))
    published_project.write_history(recent_events).run_partition("2025-03-11", expected_exit_code=1)
    assert list_failed_checks(published_project, "2025-03-11.1") == ["past_is_retained"]


def test_run_without_date_after_newest_events_vanished_is_rejected(published_project):
    oldest_events = generate_interactions().filter(pl.col("occurred_at") < parse_utc("2025-02-01"))
    published_project.write_history(oldest_events).run_pipeline(expected_exit_code=1)
    assert list_failed_checks(published_project, "2025-03-10.2") == ["past_is_unchanged"]


def test_run_with_fixed_retention_and_misdated_row_publishes(project):
    misdated_event = build_events(("cust-0000001", "offer-0000001", "1970-01-01"))
    for first_day, partition in [("2025-02-10", "2025-03-10"), ("2025-02-17", "2025-03-17")]:
        retained_events = generate_interactions().filter(pl.col("occurred_at") >= parse_utc(first_day))
        project.write_history(concat_frames(retained_events, misdated_event)).run_partition(partition)
    assert project.champion == "2025-03-17.1"


def test_accept_check_of_gate_publishes_rejected_inputs(create_project, gated_project, monkeypatch):
    project = create_project(gated_project)
    project.run_command("rollback")
    corrupt_fine_tuning(monkeypatch, shuffle_embeddings)
    project.run_pipeline("--date", "2025-03-11", "--accept-check", "no_worse_than_parent")
    assert project.champion == "2025-03-11.2"
    assert any("no_worse_than_parent" in warning for warning in project.read_manifest()["warnings"])


@pytest.mark.parametrize("version", GATE_REJECTED_VERSIONS)
def test_gate_rejects_version_worse_than_parent_and_names_parent(gated_project, version):
    record = gated_project.read_version_record(version)
    assert record["rejected_by"] == "gate"
    assert "2025-03-10.1" in record["reason"]


def test_gate_warns_only_on_third_consecutive_rejection(gated_project):
    warning_counts = [len(gated_project.read_manifest(version)["warnings"]) for version in GATE_REJECTED_VERSIONS]
    assert warning_counts == [0, 0, 1]


def test_run_after_three_gate_rejections_retrains_in_full(gated_project):
    modes = dict(gated_project.fetch_rows("SELECT version, mode FROM model_versions"))
    parent_holdout_start = gated_project.read_manifest("2025-03-10.1")["holdout_start"]
    assert gated_project.champion == "2025-03-14.1"
    assert modes["2025-03-13.1"] == "incremental"
    assert modes["2025-03-14.1"] == "full"
    # An earlier holdout would also force a full retrain.
    assert gated_project.read_manifest()["holdout_start"] >= parent_holdout_start
