"""The effect of invalid or anomalous rows on a whole run."""

import polars as pl
import pytest

from tests.helpers.data import concat_frames, generate_interactions, parse_utc, select_events_before
from tests.helpers.ingestion import CSV_HEADER


def get_failed_checks(project):
    return set(project.fetch_column("SELECT expectation FROM data_checks WHERE NOT passed"))


def generate_history_with_unknown_outcome():
    """Return events up to 2025-03-11, of which a tenth have the outcome "wink"."""
    outcome = pl.when(pl.int_range(pl.len()) % 10 == 0).then(pl.lit("wink")).otherwise(pl.lit("click"))
    return select_events_before(generate_interactions().with_columns(outcome=outcome), "2025-03-12")


def test_run_with_few_invalid_rows_publishes_and_records_them(project):
    invalid_rows = "someone,,2025-02-01\nsomeone,offer-1,soon\n"
    (project.directory / "history.csv").write_text(generate_interactions().write_csv() + invalid_rows)
    project.update_config(source={"uri": "history.csv"}).run_pipeline()
    assert project.fetch_rows("SELECT reason, file, row_number, occurred_at FROM rejected_rows") == [
        ("empty id", "history.csv", 6001, "2025-02-01 00:00:00+00"),
        ("unreadable time", "history.csv", 6002, "soon"),
    ]
    assert sum(project.get_row_counts().values()) == 6002
    assert get_failed_checks(project) == set()


def test_run_with_many_unknown_outcomes_is_rejected_and_lists_them(published_project):
    history = generate_history_with_unknown_outcome()
    unknown_row_count = (history["outcome"] == "wink").sum()
    result = published_project.write_history(history).run_partition("2025-03-11", expected_exit_code=1)
    assert f"'wink' ({unknown_row_count})" in result.stdout
    assert "outcomes_are_known" in get_failed_checks(published_project)
    assert published_project.champion == "2025-03-10.1"


def test_rejected_run_after_configuring_unknown_outcome_publishes(published_project):
    published_project.write_history(generate_history_with_unknown_outcome())
    published_project.run_partition("2025-03-11", expected_exit_code=1)
    published_project.update_config(source={"outcomes": {"positive": ["wink"]}}).run_partition("2025-03-11")
    assert published_project.champion == "2025-03-11.2"


def test_run_with_invalid_partition_after_valid_history_is_rejected(published_project):
    offer_id = pl.when(pl.col("occurred_at") < parse_utc("2025-03-11")).then("offer_id").otherwise(None)
    published_project.write_history(generate_interactions().with_columns(offer_id=offer_id))
    published_project.run_partition("2025-03-11", expected_exit_code=1)
    assert get_failed_checks(published_project) == {"partition_offer_ids_are_valid", "daily_volume_within_range"}


@pytest.mark.plots
def test_run_with_only_a_header_is_rejected_and_keeps_champion(published_project):
    (published_project.directory / "history.csv").write_text(f"{CSV_HEADER}\n")
    result = published_project.update_config(source={"uri": "history.csv"}).run_pipeline(expected_exit_code=1)
    assert "source.uri" in result.stdout
    assert "table_has_rows" in get_failed_checks(published_project)
    assert published_project.champion == "2025-03-10.1"


def test_run_with_volume_spike_and_duplicate_rows_publishes_with_warnings(project):
    history = generate_interactions(12_000)
    spike_times = parse_utc("2025-03-10") + pl.duration(seconds=pl.int_range(pl.len()))
    spike = generate_interactions(1500, seed=2).with_columns(occurred_at=spike_times)
    result = project.write_history(concat_frames(history, history, spike)).run_partition("2025-03-10")
    assert get_failed_checks(project) == {"duplicate_rows_within_limit", "daily_volume_within_range"}
    (volume_warning,) = [line for line in result.stdout.splitlines() if "daily_volume_within_range" in line]
    assert "2025-03-10" in volume_warning


def test_run_with_sudden_rise_in_guest_share_fails_only_that_check(project):
    is_guest = pl.int_range(pl.len()) % 4 == 0
    has_lost_id = pl.col("occurred_at") >= parse_utc("2025-03-11")
    customer_id = pl.when(~is_guest & ~has_lost_id).then("customer_id")
    project.write_history(generate_interactions().with_columns(customer_id=customer_id))
    project.run_partition("2025-03-11", expected_exit_code=1)
    assert project.get_row_counts()["anonymous customer"] > 1000
    assert get_failed_checks(project) == {"anonymous_share_within_range"}


def test_run_without_identified_customer_is_rejected_and_names_setting(project):
    project.write_history(generate_interactions(200).with_columns(customer_id=pl.lit(None, pl.String)))
    assert "source.columns.customer_id" in project.run_pipeline(expected_exit_code=1).stdout
