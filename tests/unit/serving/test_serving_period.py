"""How a rollback moves the period that the lists serve."""

from dataclasses import replace
from datetime import date

import pytest

from ncf_pipeline.config.schema import ScheduleConfig
from ncf_pipeline.partitions import Partition
from ncf_pipeline.serving.serving_period import ServingPeriod, get_period_after_rollback
from tests.unit.store.builders import build_registry


def build_period(day):
    """Return the period after the partition of `day` in March 2025."""
    return ServingPeriod.from_partition(Partition(date(2025, 3, day), 1, "UTC"))


@pytest.mark.parametrize(
    ("created_at", "stored_day", "expected_day"),
    [
        pytest.param("2026-01-01T00:00:00+00:00", 9, 2, id="replay"),
        pytest.param("2026-01-01T00:00:00+00:00", 12, 12, id="period_set_by_later_run"),
        pytest.param("2025-03-12T00:00:00+00:00", 9, 9, id="live_store"),
    ],
)
def test_period_after_rollback_moves_back_only_in_replay(created_at, stored_day, expected_day):
    registry = build_registry(1, 9)
    rolled_back = replace(registry.champion, created_at=created_at)
    period = get_period_after_rollback(build_period(stored_day), registry, rolled_back, ScheduleConfig())
    assert period == build_period(expected_day)
