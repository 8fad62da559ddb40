"""Freshness: a policy on when the tables last changed, and a check on the age of the champion's data."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from ncf_pipeline.config.schema import PipelineConfig, ScheduleConfig
from ncf_pipeline.partitions import Partition
from ncf_pipeline.store.manifest import CheckRecord, Severity
from ncf_pipeline.store.model_store import ModelStore

FRESHNESS_CHECK_NAME = "champion_is_fresh"
# The time that a run is given after `schedule.run_at`.
FRESHNESS_GRACE_PERIOD = timedelta(hours=4)


def build_freshness_policy(schedule: ScheduleConfig) -> dg.FreshnessPolicy:
    """Return a policy that warns after one missed run, and fails after two."""
    period = timedelta(days=Partition.from_date(schedule.start_date, schedule).day_count)
    return dg.FreshnessPolicy.time_window(
        fail_window=2 * period + FRESHNESS_GRACE_PERIOD, warn_window=period + FRESHNESS_GRACE_PERIOD
    )


def check_champion_freshness(config: PipelineConfig, now: datetime | None = None) -> CheckRecord:
    """The check's value is the number of days by which the champion is behind."""
    champion = ModelStore(config.store.path).load_registry().champion
    if not champion:
        return CheckRecord(FRESHNESS_CHECK_NAME, Severity.WARNING, passed=False, observed="there is no champion")
    schedule = config.schedule
    delay = timedelta(hours=schedule.run_at.hour, minutes=schedule.run_at.minute) + FRESHNESS_GRACE_PERIOD
    due_partition = Partition.from_cutoff((now or datetime.now(UTC)) - delay, schedule)
    if schedule.end_date:
        due_partition = min(due_partition, Partition.from_date(schedule.end_date, schedule))
    lag = max(due_partition.cutoff - datetime.fromisoformat(champion.cutoff), timedelta())
    observed = f"the champion is {champion.version}, and the latest day due is {due_partition.last_day}"
    return CheckRecord(FRESHNESS_CHECK_NAME, Severity.WARNING, not lag, observed, value=lag / timedelta(days=1))
