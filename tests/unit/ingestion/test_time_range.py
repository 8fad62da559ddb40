"""The separation of outlying days from a history's own."""

import pytest

from ncf_pipeline.ingestion.time_range import ActiveDay, remove_outlying_days

DENSE_DAYS = dict.fromkeys(range(1000, 1060), 50)


@pytest.mark.parametrize(
    ("normal_days", "outlying_days"),
    [
        pytest.param(DENSE_DAYS, {1400: 1}, id="one late row"),
        pytest.param(DENSE_DAYS, {0: 40, 900: 2, 1090: 1, 1400: 2, 1401: 1}, id="both ends"),
        pytest.param(dict.fromkeys(range(1000, 1120, 3), 1), {1500: 1}, id="late row after sparse history"),
        pytest.param(DENSE_DAYS | {1062: 1}, {}, id="quiet last day"),
        pytest.param(DENSE_DAYS | {1100: 30}, {}, id="resumption after pause"),
        pytest.param(dict.fromkeys(range(0, 300, 30), 500) | {320: 2}, {}, id="monthly campaigns"),
        pytest.param(dict.fromkeys(range(0, 900, 20), 1) | {930: 1}, {}, id="sparse history"),
        pytest.param({950: 1, 980: 2} | dict.fromkeys(range(1000, 1400), 50), {}, id="sparse start"),
        pytest.param({0: 2, 400: 1}, {}, id="three rows"),
    ],
)
def test_remove_outlying_days_keeps_only_normal_days(normal_days, outlying_days):
    row_counts = sorted((normal_days | outlying_days).items())
    days = [ActiveDay(day_number, row_count, earliest=0, latest=0) for day_number, row_count in row_counts]
    assert [day.day_number for day in remove_outlying_days(days)] == sorted(normal_days)
