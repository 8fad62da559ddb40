"""The boundaries of daily and weekly partitions. 2025-03-10 is a Monday."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncf_pipeline import partitions
from ncf_pipeline.config.schema import ScheduleConfig
from ncf_pipeline.errors import UsageError
from ncf_pipeline.partitions import Partition, TimeWindow, get_completed_range, list_partitions, to_epoch_microseconds
from tests.unit.store.builders import PROPERTY_SETTINGS

DAILY = ScheduleConfig(start_date=date(2025, 3, 5))
WEEKLY = replace(DAILY, cadence="7d")
MICROSECONDS_PER_HOUR = 3_600_000_000


@pytest.fixture
def frozen_clock(monkeypatch):
    """Set the current time to 23:30 UTC on Wednesday 2025-03-26."""
    clock = Mock(wraps=datetime)
    clock.now.return_value = datetime(2025, 3, 26, 23, 30, tzinfo=UTC)
    monkeypatch.setattr(partitions, "datetime", clock)


@pytest.mark.parametrize(
    ("schedule", "day", "expected_key", "expected_last_day"),
    [
        (DAILY, date(2025, 3, 12), "2025-03-12", date(2025, 3, 12)),
        (WEEKLY, date(2025, 3, 10), "2025-03-10", date(2025, 3, 16)),
        (WEEKLY, date(2025, 3, 16), "2025-03-10", date(2025, 3, 16)),
        (WEEKLY, date(2025, 1, 1), "2024-12-30", date(2025, 1, 5)),
    ],
)
def test_from_date_each_cadence_covers_day_or_week_from_monday(schedule, day, expected_key, expected_last_day):
    partition = Partition.from_date(day, schedule)
    assert (partition.key, partition.last_day) == (expected_key, expected_last_day)


@pytest.mark.parametrize(
    ("timestamp", "expected_key"), [("2025-03-10T14:59:59.999999Z", "2025-03-10"), ("2025-03-10T15:00Z", "2025-03-11")]
)
def test_from_datetime_at_local_midnight_starts_next_partition(timestamp, expected_key):
    schedule = replace(DAILY, timezone="Asia/Tokyo")
    assert Partition.from_datetime(datetime.fromisoformat(timestamp), schedule).key == expected_key


@PROPERTY_SETTINGS
@given(
    timestamp=st.datetimes(datetime(2020, 1, 1), datetime(2030, 1, 1), timezones=st.just(UTC)),
    timezone=st.sampled_from(["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]),
    schedule=st.sampled_from([DAILY, WEEKLY]),
)
def test_from_datetime_any_timestamp_is_between_start_and_cutoff(timestamp, timezone, schedule):
    partition = Partition.from_datetime(timestamp, replace(schedule, timezone=timezone))
    assert partition.start <= timestamp < partition.cutoff


@pytest.mark.parametrize(
    ("day", "timezone", "expected_cutoff"),
    [
        (date(2025, 3, 29), "Europe/Berlin", "2025-03-29T23:00:00+00:00"),
        (date(2025, 3, 30), "Europe/Berlin", "2025-03-30T22:00:00+00:00"),
        pytest.param(date(2024, 9, 7), "America/Santiago", "2024-09-08T04:00:00+00:00", id="skipped_midnight"),
    ],
)
def test_cutoff_near_daylight_saving_transition_is_start_of_next_local_day(day, timezone, expected_cutoff):
    assert Partition(day, 1, timezone).cutoff.astimezone(UTC).isoformat() == expected_cutoff


def test_serving_window_weekly_partition_is_following_week():
    expected_window = TimeWindow(11 * 24 * MICROSECONDS_PER_HOUR, 18 * 24 * MICROSECONDS_PER_HOUR)
    assert Partition(date(1970, 1, 5), 7, "UTC").serving_window == expected_window


@pytest.mark.parametrize(("day", "expected_hours"), [(date(2025, 3, 29), 23), (date(2025, 10, 25), 25)])
def test_serving_window_on_daylight_saving_transition_has_length_of_local_day(day, expected_hours):
    window = Partition(day, 1, "Europe/Berlin").serving_window
    assert window.end - window.start == expected_hours * MICROSECONDS_PER_HOUR


def test_to_epoch_microseconds_fractional_second_is_exact():
    assert to_epoch_microseconds(datetime(2025, 1, 1, tzinfo=UTC) + timedelta(microseconds=1)) == 1_735_689_600_000_001


@pytest.mark.usefixtures("frozen_clock")
@pytest.mark.parametrize(
    ("schedule", "expected_keys"),
    [
        (DAILY, ["2025-03-05", "2025-03-25"]),
        (WEEKLY, ["2025-03-03", "2025-03-17"]),
        (replace(DAILY, timezone="Europe/Berlin"), ["2025-03-05", "2025-03-26"]),
        (replace(DAILY, end_date=date(2025, 3, 5)), ["2025-03-05", "2025-03-05"]),
        (replace(DAILY, end_date=date(2026, 1, 1)), ["2025-03-05", "2025-03-25"]),
    ],
)
def test_completed_range_each_schedule_ends_at_last_ended_partition(schedule, expected_keys):
    assert [partition.key for partition in get_completed_range(schedule)] == expected_keys


@pytest.mark.usefixtures("frozen_clock")
def test_completed_range_first_partition_not_ended_names_start_date():
    with pytest.raises(UsageError, match=r"schedule\.start_date.*2025-03-26"):
        get_completed_range(ScheduleConfig(start_date=date(2025, 3, 26)))


@pytest.mark.usefixtures("frozen_clock")
@pytest.mark.parametrize(
    ("schedule", "start_day", "end_day", "expected_first_days"),
    [(DAILY, 5, 5, [5]), (DAILY, 23, 25, [23, 24, 25]), (WEEKLY, 9, 10, [3, 10]), (WEEKLY, 3, 23, [3, 10, 17])],
)
def test_list_partitions_inclusive_range_is_oldest_first(schedule, start_day, end_day, expected_first_days):
    listed_partitions = list_partitions(date(2025, 3, start_day), date(2025, 3, end_day), schedule)
    assert [partition.first_day.day for partition in listed_partitions] == expected_first_days


@pytest.mark.usefixtures("frozen_clock")
@pytest.mark.parametrize(
    ("schedule", "start_day", "end_day", "expected_setting"),
    [
        (DAILY, 11, 10, "--to"),
        (DAILY, 4, 10, "schedule.start_date"),
        (DAILY, 10, 26, "schedule.end_date"),
        (WEEKLY, 10, 24, "schedule.end_date"),
    ],
)
def test_list_partitions_invalid_range_names_setting(schedule, start_day, end_day, expected_setting):
    with pytest.raises(UsageError, match=expected_setting):
        list_partitions(date(2025, 3, start_day), date(2025, 3, end_day), schedule)
