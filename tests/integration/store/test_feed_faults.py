"""Faults in the new events, under the default settings: their detection, the live lists, and the recovery."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

import polars as pl
import pytest

from benchmarks.gate.faults import BOT_ID, FAULTS, LIVE_ACCURACY_QUERY
from benchmarks.gate.histories import generate_purchases, generate_sale_week
from tests.helpers.patches import use_fast_runs
from tests.helpers.project import FAST_MODEL_CONFIG, CliProject
from tests.helpers.warehouse import list_failed_checks

pytestmark = pytest.mark.long_running

FIRST_FAULTY_DAY = date(2025, 3, 11)
LAST_FAULTY_DAY = date(2025, 3, 18)
REPAIRED_DAY = date(2025, 3, 19)
MIN_RETAINED_ACCURACY = 0.9
FAILED_CHECKS_BY_FAULT = {
    "shuffled customer ids": ["pairing_auc_within_range"],
    "shuffled offer ids": ["pairing_auc_within_range"],
    "reformatted customer ids": ["returning_customers_within_range"],
    "stopped response feed": ["response_rate_within_range"],
    "inverted labels": ["outcome_mix_within_range", "pairing_auc_within_range"],
    "bot": [],
}


@dataclass(frozen=True)
class FaultyRuns:
    """A project after a healthy night, the first and the last faulty nights, and the night after the repair."""

    project: CliProject
    live_accuracies: list[float]
    outputs: list[str]


@pytest.fixture(scope="module")
def get_healthy_project(create_project):
    @cache
    def publish_healthy_history(generate_history):
        project = create_project().update_config(model=dict.fromkeys(FAST_MODEL_CONFIG))
        with use_fast_runs():
            project.write_history(generate_history(0)).run_partition(FIRST_FAULTY_DAY - timedelta(days=1))
        return project

    return publish_healthy_history


@pytest.fixture(scope="module")
def get_faulty_runs(create_project, get_healthy_project):
    @cache
    def run_faulty_nights(fault_name):
        fault = FAULTS[fault_name]
        project = create_project(get_healthy_project(fault.generate_history))
        project.write_history(fault.inject_fault(fault.generate_history(0), FIRST_FAULTY_DAY, LAST_FAULTY_DAY))
        live_accuracies = [project.fetch_value(LIVE_ACCURACY_QUERY)]
        outputs = []
        with use_fast_runs():
            for day in (FIRST_FAULTY_DAY, LAST_FAULTY_DAY, REPAIRED_DAY):
                outputs.append(project.run_partition(day, expected_exit_code=None).stdout)
                live_accuracies.append(project.fetch_value(LIVE_ACCURACY_QUERY))
        return FaultyRuns(project, live_accuracies, outputs)

    return run_faulty_nights


def get_mean_score(project):
    return project.fetch_value("SELECT avg(score) FROM offer_scores WHERE customer_id LIKE 'cust-%'")


@pytest.mark.parametrize("fault_name", FAULTS)
def test_live_lists_during_and_after_fault_keep_their_accuracy(get_faulty_runs, fault_name):
    healthy_accuracy, *later_accuracies = get_faulty_runs(fault_name).live_accuracies
    assert min(later_accuracies) > MIN_RETAINED_ACCURACY * healthy_accuracy > 0.5


@pytest.mark.parametrize("fault_name", FAULTS)
def test_last_faulty_night_fails_expected_checks(get_faulty_runs, fault_name):
    project = get_faulty_runs(fault_name).project
    assert list_failed_checks(project, f"{LAST_FAULTY_DAY}.1") == FAILED_CHECKS_BY_FAULT[fault_name]


@pytest.mark.parametrize("fault_name", FAULTS)
def test_first_night_after_repair_goes_live(get_faulty_runs, fault_name):
    assert get_faulty_runs(fault_name).project.champion == f"{REPAIRED_DAY}.1"


@pytest.mark.parametrize("fault_name", ["shuffled customer ids", "shuffled offer ids", "inverted labels"])
def test_first_night_with_corrupt_events_is_rejected_with_override(get_faulty_runs, fault_name):
    runs = get_faulty_runs(fault_name)
    assert runs.project.statuses[f"{FIRST_FAULTY_DAY}.1"] == "rejected"
    assert "--accept-check pairing_auc_within_range" in runs.outputs[0]


def test_stopped_feed_with_open_attribution_windows_publishes(get_faulty_runs):
    assert get_faulty_runs("stopped response feed").project.statuses[f"{FIRST_FAULTY_DAY}.1"] == "archived"


@pytest.mark.parametrize("fault_name", ["stopped response feed", "inverted labels", "bot"])
def test_scores_after_fault_move_by_under_a_tenth(get_faulty_runs, get_healthy_project, fault_name):
    healthy_score = get_mean_score(get_healthy_project(FAULTS[fault_name].generate_history))
    assert get_mean_score(get_faulty_runs(fault_name).project) == pytest.approx(healthy_score, rel=0.1)


def test_bot_is_reported_without_its_id(get_faulty_runs):
    runs = get_faulty_runs("bot")
    assert "customer_share_within_limit" in runs.outputs[0]
    assert BOT_ID not in runs.outputs[0]
    assert runs.project.find_files_containing(BOT_ID).isdisjoint({"manifest.json", "data_checks.parquet"})


def test_quarantined_responses_are_counted_and_stay_ineligible(get_faulty_runs):
    project = get_faulty_runs("shuffled customer ids").project
    history = pl.read_parquet(project.directory / "history.parquet")
    quarantined = history.filter(pl.col("occurred_at").dt.date().is_between(FIRST_FAULTY_DAY, LAST_FAULTY_DAY))
    listed_pairs = project.fetch_rows("SELECT customer_id, offer_id FROM offer_scores")
    assert project.get_row_counts()["quarantined day"] == len(quarantined)
    assert set(listed_pairs).isdisjoint(quarantined.select("customer_id", "offer_id").rows())


def test_quarantine_lasts_until_events_are_corrected(create_project, get_faulty_runs):
    project = create_project(get_faulty_runs("shuffled customer ids").project)
    quarantined_days = project.read_manifest()["quarantined_days"]
    project.run_partition("2025-03-20")
    assert project.read_manifest()["quarantined_days"] == quarantined_days != {}

    project.write_history(generate_purchases()).run_partition("2025-03-21")
    assert project.read_manifest()["quarantined_days"] == {}
    assert project.read_manifest()["mode"] == "full"


def test_accepted_change_is_trained_on_and_fails_no_later_night(create_project, get_healthy_project):
    fault = FAULTS["reformatted customer ids"]
    project = create_project(get_healthy_project(generate_purchases))
    project.write_history(fault.inject_fault(generate_purchases(), FIRST_FAULTY_DAY, date.max))
    project.run_pipeline("--date", FIRST_FAULTY_DAY, "--accept-check", "returning_customers_within_range")
    project.run_partition("2025-03-13")
    assert "quarantined day" not in project.get_row_counts()


def test_accept_check_on_published_partition_releases_quarantine(create_project, get_faulty_runs):
    project = create_project(get_faulty_runs("reformatted customer ids").project)
    project.run_pipeline("--date", REPAIRED_DAY, "--accept-check", "returning_customers_within_range")
    assert project.champion == f"{REPAIRED_DAY}.2"
    assert project.read_manifest()["quarantined_days"] == {}


def test_reformatted_ids_that_last_for_weeks_stay_rejected_and_then_quarantined(create_project, get_healthy_project):
    project = create_project(get_healthy_project(generate_purchases))
    fault = FAULTS["reformatted customer ids"]
    project.write_history(fault.inject_fault(generate_purchases(), FIRST_FAULTY_DAY, date(2025, 3, 29)))
    project.run_partition("2025-03-29", expected_exit_code=1)
    project.run_partitions("2025-03-30", "2025-03-31")
    assert len(project.read_manifest()["quarantined_days"]["returning_customers_within_range"]) == 19


def test_stopped_feed_with_long_attribution_window_is_rejected_when_it_closes(project):
    fault = FAULTS["stopped response feed"]
    project.write_history(fault.inject_fault(fault.generate_history(0), date(2025, 2, 20), date.max))
    project.update_config(source={"outcomes": {"attribution_days": 35}})
    project.run_partition("2025-03-01")
    project.run_partition("2025-03-26")
    project.run_partition("2025-03-27", expected_exit_code=1)
    assert list_failed_checks(project, "2025-03-27.1") == ["response_rate_within_range"]


def test_stopped_feed_with_weekly_sends_is_rejected_and_then_quarantined(project):
    fault = FAULTS["stopped response feed"]
    history = fault.generate_history(0).with_columns(
        pl.col("occurred_at").dt.truncate("1w") + pl.duration(days=(pl.col("outcome") == "click").cast(int))
    )
    project.write_history(fault.inject_fault(history, date(2025, 3, 10), date(2025, 3, 18)))
    project.run_partition("2025-03-10")
    project.run_partition("2025-03-17", expected_exit_code=1)
    project.run_partition("2025-03-25")
    assert project.read_manifest()["quarantined_days"] == {"response_rate_within_range": ["2025-03-10", "2025-03-17"]}


def test_fivefold_sale_week_is_neither_rejected_nor_quarantined(project):
    project.write_history(generate_sale_week())
    for day in ("2025-03-09", "2025-03-12", "2025-03-18"):
        project.run_partition(day)
    assert project.read_manifest()["quarantined_days"] == {}
