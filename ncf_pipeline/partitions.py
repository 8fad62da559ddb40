"""Partitions as ranges of local days. Only this module computes the boundaries of a day or a week."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from ncf_pipeline.config.schema import ScheduleConfig
from ncf_pipeline.errors import UsageError

MICROSECONDS_PER_DAY = 86_400_000_000


@dataclass(frozen=True, order=True)
class TimeWindow:
    """A half-open interval, in microseconds since the Unix epoch."""

    start: int
    end: int


@dataclass(frozen=True, order=True)
class Partition:
    """`day_count` consecutive days from `first_day`, in `timezone`."""

    first_day: date
    day_count: int
    timezone: str

    @staticmethod
    def from_date(day: date, schedule: ScheduleConfig) -> Partition:
        """Return the partition that contains `day`."""
        day_count = 7 if schedule.cadence == "7d" else 1
        first_day = day - timedelta(days=day.weekday() % day_count)
        return Partition(first_day, day_count, schedule.timezone)

    @staticmethod
    def from_datetime(timestamp: datetime, schedule: ScheduleConfig) -> Partition:
        """Return the partition that contains `timestamp`."""
        return Partition.from_date(timestamp.astimezone(ZoneInfo(schedule.timezone)).date(), schedule)

    @staticmethod
    def from_key(key: str, schedule: ScheduleConfig) -> Partition:
        return Partition.from_date(date.fromisoformat(key), schedule)

    @staticmethod
    def from_cutoff(cutoff: datetime, schedule: ScheduleConfig) -> Partition:
        """Return the last partition that has ended at `cutoff`."""
        return Partition.from_datetime(cutoff, schedule).shift_partitions(-1)

    def shift_partitions(self, partition_count: int) -> Partition:
        """Return the partition that is `partition_count` later, or earlier if that is negative."""
        return replace(self, first_day=self.first_day + timedelta(days=self.day_count * partition_count))

    @property
    def key(self) -> str:
        """The Dagster partition key."""
        return self.first_day.isoformat()

    @property
    def last_day(self) -> date:
        return self.first_day + timedelta(days=self.day_count - 1)

    @property
    def start(self) -> datetime:
        return datetime.combine(self.first_day, time(), ZoneInfo(self.timezone))

    @property
    def cutoff(self) -> datetime:
        """The exclusive end. The partition's version is built from the events before it."""
        return self.shift_partitions(1).start

    @property
    def iso_cutoff(self) -> str:
        """`cutoff` in the registry's format: ISO 8601 in UTC."""
        return self.cutoff.astimezone(UTC).isoformat()

    @property
    def serving_window(self) -> TimeWindow:
        """The period in which this partition's lists are used: the following partition."""
        return TimeWindow(to_epoch_microseconds(self.cutoff), to_epoch_microseconds(self.shift_partitions(1).cutoff))


def to_epoch_microseconds(timestamp: datetime) -> int:
    return round(timestamp.timestamp() * 1_000_000)


def to_epoch_days(timestamp: datetime) -> float:
    return to_epoch_microseconds(timestamp) / MICROSECONDS_PER_DAY


def get_last_day(cutoff: datetime, timezone: str) -> date:
    """Return the local day that ends at `cutoff`."""
    return (cutoff - timedelta(microseconds=1)).astimezone(ZoneInfo(timezone)).date()


def get_latest_completed_partition(schedule: ScheduleConfig) -> Partition:
    """Return the partition that ended most recently, or the schedule's last one if that is earlier."""
    partition = Partition.from_cutoff(datetime.now(UTC), schedule)
    return min(partition, Partition.from_date(schedule.end_date, schedule)) if schedule.end_date else partition


def get_completed_range(schedule: ScheduleConfig) -> tuple[Partition, Partition]:
    """Return the first partition, and the latest partition that has ended."""
    first = Partition.from_date(schedule.start_date, schedule)
    last = get_latest_completed_partition(schedule)
    if last < first:
        raise UsageError(f"No partition has ended since schedule.start_date ({schedule.start_date}); set it earlier.")
    return first, last


def list_partitions(start_date: date, end_date: date, schedule: ScheduleConfig) -> list[Partition]:
    """Return the partitions that cover `start_date` to `end_date` inclusive, oldest first. All must have ended."""
    first, last = get_completed_range(schedule)
    if end_date < start_date:
        raise UsageError(f"--to {end_date} is before --date {start_date}.")
    if start_date < first.first_day or end_date > last.last_day:
        raise UsageError(
            f"The completed partitions cover {first.first_day} to {last.last_day}; choose dates in that range, or "
            "change schedule.start_date or schedule.end_date."
        )
    partition = Partition.from_date(start_date, schedule)
    partition_count = (end_date - partition.first_day).days // partition.day_count + 1
    return [partition.shift_partitions(offset) for offset in range(partition_count)]
