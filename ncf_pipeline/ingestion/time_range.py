"""The period that a history covers, apart from a few rows that are dated far outside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate, pairwise
from statistics import median

from ncf_pipeline.database import Connection, execute_sql_file
from ncf_pipeline.partitions import to_epoch_microseconds

# At each end, outliers are at most this fraction of the rows. A small history may have a few more.
MAX_OUTLIER_FRACTION = 0.02
MAX_SPARSE_ROW_COUNT = 3
MAX_SMALL_HISTORY_OUTLIER_FRACTION = 0.1
# A gap is unusual if it exceeds both this many days and this multiple of the longest gap within the history.
MIN_UNUSUAL_GAP_DAYS = 7
UNUSUAL_GAP_MULTIPLIER = 3
# A long history often starts sparsely, so before it, a gap must also exceed this fraction of its span.
MIN_UNUSUAL_EARLY_GAP_FRACTION = 0.25
# Beyond an unusual gap, a day is still real if it has this fraction of the median day's rows.
MIN_NORMAL_VOLUME_FRACTION = 0.25
# Beyond a gap of this many days that is also longer than the history, no volume is evidence.
MIN_UNCONDITIONAL_GAP_DAYS = 180
UNIX_EPOCH = datetime.fromtimestamp(0, UTC)
MAX_SECONDS = (datetime(9999, 1, 1, tzinfo=UTC) - UNIX_EPOCH).total_seconds()


@dataclass(frozen=True)
class ActiveDay:
    """The rows that became available on one UTC day. Times are in epoch microseconds.

    Attributes:
        day_number: The number of days since the Unix epoch.
        row_count: The number of rows.
        earliest: The time of the first row.
        latest: The time of the last row before the cutoff, or None if there is none.
    """

    day_number: int
    row_count: int
    earliest: int
    latest: int | None


@dataclass(frozen=True)
class TimeRange:
    """When the history's events became available, in whole seconds. That is the later of occurrence and recording.

    Attributes:
        earliest: The time of the first event that is no outlier, or None if no event has a timestamp.
        latest: The time of the last such event before the cutoff, or None if there is none.
        outlier_count: The number of rows that are dated far before or after the others.
        starts_after_cutoff: Whether there are rows with timestamps, but not even an outlier before the cutoff.
    """

    earliest: datetime | None = None
    latest: datetime | None = None
    outlier_count: int = 0
    starts_after_cutoff: bool = False

    def describe_outliers(self) -> str | None:
        if not self.outlier_count:
            return None
        return (
            f"{self.outlier_count:,} row(s) are outliers, dated far before or after the rest of the history, so they "
            "do not select the default partition; check their timestamps."
        )


def measure_time_range(connection: Connection, cutoff: datetime) -> TimeRange:
    """Return the time range of the `selected_rows` of `connection`."""
    rows = execute_sql_file(connection, "ingestion/count_rows_by_day", cutoff=to_epoch_microseconds(cutoff)).fetchall()
    days = [ActiveDay(*row) for row in rows]
    if not days:
        return TimeRange()
    normal_days = remove_outlying_days(days)
    latest = max((day.latest for day in normal_days if day.latest is not None), default=None)
    return TimeRange(
        earliest=_to_datetime(normal_days[0].earliest),
        latest=None if latest is None else _to_datetime(latest),
        outlier_count=_count_rows(days) - _count_rows(normal_days),
        starts_after_cutoff=days[0].latest is None,
    )


def remove_outlying_days(days: list[ActiveDay]) -> list[ActiveDay]:
    """Return the sorted `days` without those at either end that have few rows and lie beyond an unusual gap."""
    row_count = _count_rows(days)
    small_history_limit = min(MAX_SPARSE_ROW_COUNT, MAX_SMALL_HISTORY_OUTLIER_FRACTION * row_count)
    max_outlier_count = max(small_history_limit, MAX_OUTLIER_FRACTION * row_count)
    start = _count_leading_days(days, max_outlier_count)
    end = len(days) - _count_leading_days(days[::-1], max_outlier_count)
    core_days = days[start:end]
    early_gap_days = MIN_UNUSUAL_EARLY_GAP_FRACTION * _count_days_between(core_days[0], core_days[-1])
    earlier_days = _extend_core(core_days[::-1], days[:start][::-1], max(MIN_UNUSUAL_GAP_DAYS, early_gap_days))
    later_days = _extend_core(core_days, days[end:], MIN_UNUSUAL_GAP_DAYS)
    return [*earlier_days[::-1], *core_days, *later_days]


def _extend_core(core_days: list[ActiveDay], outer_days: list[ActiveDay], allowed_gap_days: float) -> list[ActiveDay]:
    """Return the `outer_days` that continue `core_days`. Both are ordered outwards.

    A gap of up to `allowed_gap_days` is usual in any history.
    """
    longest_gap = max((_count_days_between(*pair) for pair in pairwise(core_days)), default=0)
    max_usual_gap = max(allowed_gap_days, UNUSUAL_GAP_MULTIPLIER * longest_gap)
    max_bridgeable_gap = max(
        max_usual_gap, MIN_UNCONDITIONAL_GAP_DAYS, _count_days_between(core_days[0], core_days[-1])
    )
    max_low_count = max(MAX_SPARSE_ROW_COUNT, MIN_NORMAL_VOLUME_FRACTION * median(day.row_count for day in core_days))
    last_day = core_days[-1]
    accepted_count = 0
    for day_count, day in enumerate(outer_days, start=1):
        gap = _count_days_between(last_day, day)
        if gap <= max_usual_gap or (gap <= max_bridgeable_gap and day.row_count > max_low_count):
            last_day = day
            accepted_count = day_count
    return outer_days[:accepted_count]


def _count_leading_days(days: Sequence[ActiveDay], max_row_count: float) -> int:
    """Return the number of first `days` that together have at most `max_row_count` rows."""
    return sum(total <= max_row_count for total in accumulate(day.row_count for day in days))


def _count_rows(days: Sequence[ActiveDay]) -> int:
    return sum(day.row_count for day in days)


def _count_days_between(first_day: ActiveDay, second_day: ActiveDay) -> int:
    return abs(second_day.day_number - first_day.day_number)


def _to_datetime(epoch_microseconds: int) -> datetime:
    return UNIX_EPOCH + timedelta(seconds=min(epoch_microseconds // 1_000_000, MAX_SECONDS))
