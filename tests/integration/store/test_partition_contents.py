"""Which events a partition's version contains, and when a run creates no version."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from tests.helpers.data import build_events, concat_frames, generate_interactions, parse_utc, select_events_before


def list_versions_containing(project, customer_id):
    return project.fetch_column("SELECT version FROM snapshots.customer_embeddings WHERE customer_id = ?", customer_id)


def test_rerun_with_new_event_after_cutoff_reuses_version(published_project):
    original_files = published_project.read_store_files("versions")
    later_event = build_events(("new-customer", "new-offer", "2025-03-11"))
    published_project.write_history(concat_frames(generate_interactions(), later_event))
    result = published_project.run_partition("2025-03-10")
    assert "2025-03-10.1" in result.stdout
    assert published_project.read_store_files("versions") == original_files


def test_run_without_events_after_cutoff_gives_same_scores(project, shared_project):
    project.write_history(select_events_before(generate_interactions(), "2025-03-11"))
    project.run_partition("2025-03-10")
    assert project.get_scores() == shared_project.get_scores()


def test_rerun_with_late_event_before_cutoff_creates_second_version(published_project):
    original_files = published_project.read_store_files("versions/2025-03-10.1")
    late_event = build_events(("cust-0000001", "offer-0000009", "2025-03-09"))
    published_project.write_history(concat_frames(generate_interactions(), late_event))
    published_project.run_partition("2025-03-10")
    assert published_project.champion == "2025-03-10.2"
    assert published_project.read_store_files("versions/2025-03-10.1") == original_files
    assert published_project.fetch_value("SELECT count(*) = count(DISTINCT (customer_id, rank)) FROM offer_scores")


def test_partition_before_first_event_creates_no_version(published_project):
    published_project.update_config(schedule={"start_date": "2024-01-01"})
    result = published_project.run_partition("2024-06-01")
    assert "2024-06-01" in result.stdout
    assert list(published_project.statuses) == ["2025-03-10.1"]


def test_partition_without_new_events_creates_no_version(published_project):
    published_project.write_history(select_events_before(generate_interactions(), "2025-03-11"))
    result = published_project.run_partition("2025-03-12")
    assert "2025-03-10.1" in result.stdout
    assert list(published_project.statuses) == ["2025-03-10.1"]


@pytest.mark.parametrize(
    ("first_date", "last_date", "expected_hours"),
    [("2025-03-29", "2025-03-31", [23, 24]), ("2025-10-25", "2025-10-27", [25, 24])],
)
def test_partitions_across_clock_change_count_each_hourly_event_once(project, first_date, last_date, expected_hours):
    first_time = parse_utc(first_date) - timedelta(days=3)
    last_time = parse_utc(last_date) + timedelta(days=2)
    hourly_times = pl.datetime_range(first_time, last_time, "1h", eager=True)
    history = generate_interactions(len(hourly_times), customer_count=40, offer_count=40)
    project.write_history(history.with_columns(occurred_at=hourly_times))
    project.update_config(schedule={"timezone": "Europe/Berlin"})

    project.run_partitions(first_date, last_date)

    interaction_counts = project.fetch_column("SELECT interactions FROM model_versions ORDER BY cutoff")
    assert np.diff(interaction_counts).tolist() == expected_hours


def test_weekly_partition_excludes_event_at_its_cutoff(project):
    monday_midnight_event = build_events(("midnight", "offer-0000001", "2025-03-10T00:00"))
    project.write_history(concat_frames(generate_interactions(), monday_midnight_event))
    project.update_config(schedule={"cadence": "7d"})
    project.run_partitions("2025-03-05", "2025-03-10")
    assert list(project.statuses) == ["2025-03-09.1", "2025-03-16.1"]
    assert list_versions_containing(project, "midnight") == ["2025-03-16.1"]


def test_backfill_excludes_event_recorded_after_cutoff(project):
    history = generate_interactions().with_columns(recorded_at="occurred_at")
    late_event = build_events(("late", "offer-0000001", "2025-03-01"))
    late_event = late_event.with_columns(recorded_at=parse_utc("2025-03-11T08:00"))
    project.write_history(concat_frames(history, late_event))
    project.run_partitions("2025-03-10", "2025-03-11")
    assert list_versions_containing(project, "late") == ["2025-03-11.1"]
