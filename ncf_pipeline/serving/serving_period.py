"""The period that the lists in `main` are eligible for, and how runs and rollbacks move it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ncf_pipeline.config.schema import ScheduleConfig
from ncf_pipeline.partitions import Partition, TimeWindow, get_latest_completed_partition, to_epoch_microseconds
from ncf_pipeline.store.filesystem import write_json
from ncf_pipeline.store.migrations import upgrade_format_1_serving_period
from ncf_pipeline.store.registry import VersionRecord, VersionRegistry
from ncf_pipeline.store.serialization import parse_record, read_document, serialize_record

SERVING_PERIOD_FILE = "serves.json"
# A version that was built this long after its cutoff is part of a replay, and not a late run of a live store.
MIN_REPLAY_DELAY = timedelta(days=31)


@dataclass(frozen=True)
class ServingPeriod:
    """A half-open interval in microseconds.

    A store that has only replayed past dates serves the period after its latest partition. Once it has run without a
    date, or for the latest completed partition, it `follows_clock`: every later change serves the current period.
    """

    start: Annotated[int, Field(alias="start")]
    end: Annotated[int, Field(alias="end")]
    follows_clock: Annotated[bool, Field(alias="follows_clock")] = False

    @classmethod
    def from_partition(cls, partition: Partition, follows_clock: bool = False) -> ServingPeriod:
        return cls(partition.serving_window.start, partition.serving_window.end, follows_clock)

    @classmethod
    def from_clock(cls, schedule: ScheduleConfig) -> ServingPeriod:
        return cls.from_partition(get_latest_completed_partition(schedule), follows_clock=True)

    @classmethod
    def load(cls, directory: Path) -> ServingPeriod | None:
        path = directory / SERVING_PERIOD_FILE
        if not path.exists():
            return None
        return read_document(path, lambda document: parse_record(cls, upgrade_format_1_serving_period(document)))

    def save(self, directory: Path) -> None:
        write_json(directory / SERVING_PERIOD_FILE, serialize_record(self))

    @property
    def window(self) -> TimeWindow:
        return TimeWindow(self.start, self.end)


def get_period_after_run(
    stored_period: ServingPeriod | None, partition: Partition, schedule: ScheduleConfig, is_default_date: bool
) -> ServingPeriod:
    """Return the period after a run of `partition`. A backfill never moves it back."""
    is_current = is_default_date or partition >= get_latest_completed_partition(schedule)
    if is_current or (stored_period and stored_period.follows_clock):
        return ServingPeriod.from_clock(schedule)
    period = ServingPeriod.from_partition(partition)
    return stored_period if stored_period and stored_period.window > period.window else period


def get_period_after_rollback(
    stored_period: ServingPeriod, registry: VersionRegistry, rolled_back: VersionRecord, schedule: ScheduleConfig
) -> ServingPeriod:
    """Return the period once `rolled_back` is no longer the champion.

    If that version set the period in a replay, its date may have been the mistake. So the period goes back to what
    the partition after the latest other version would serve. In any other case it never goes back.
    """
    if stored_period.follows_clock:
        return ServingPeriod.from_clock(schedule)
    cutoff = datetime.fromisoformat(rolled_back.cutoff)
    is_replay = datetime.fromisoformat(rolled_back.created_at) - cutoff >= MIN_REPLAY_DELAY
    if not is_replay or stored_period.start != to_epoch_microseconds(cutoff):
        return stored_period
    other_cutoffs = [
        record.cutoff
        for record in registry.versions
        if record.version != rolled_back.version and not record.is_rolled_back
    ]
    if not other_cutoffs or max(other_cutoffs) >= rolled_back.cutoff:
        return stored_period
    next_partition = Partition.from_datetime(datetime.fromisoformat(max(other_cutoffs)), schedule)
    period = ServingPeriod.from_partition(next_partition)
    return period if period.window < stored_period.window else stored_period


def advance_to_clock(rules_directory: Path, schedule: ScheduleConfig) -> None:
    """Move a stored period that follows the clock to the current one."""
    stored_period = ServingPeriod.load(rules_directory)
    if stored_period and stored_period.follows_clock:
        ServingPeriod.from_clock(schedule).save(rules_directory)
