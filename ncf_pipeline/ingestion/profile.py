"""The aggregates of a cleaned history, which the data checks evaluate."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

from ncf_pipeline.database import Connection, escape_glob, execute_sql_file
from ncf_pipeline.ingestion.response_delays import ResponseDelays
from ncf_pipeline.ingestion.row_reasons import RowReason
from ncf_pipeline.partitions import Partition, to_epoch_microseconds
from ncf_pipeline.store.artifacts import CATALOG_FILE, EVENT_SAMPLE_FILE

HISTORY_START_QUANTILE = 0.01
# Events this close to a version's cutoff may still be corrected, so a change to them does not count as a rewrite.
LATE_ARRIVAL_WINDOW = timedelta(days=2)
RETURNING_AFTER_DAYS = 14


@dataclass(frozen=True)
class ParentEventSample:
    """The parent version's events.

    Attributes:
        path: Its `EVENT_SAMPLE_FILE`.
        cutoff: Its cutoff.
        has_same_interpretation: Whether it read events under the same settings. If not, only customers are compared.
        quarantined_days: The days that it was not trained on.
    """

    path: Path
    cutoff: datetime
    has_same_interpretation: bool
    quarantined_days: Collection[date]


@dataclass(frozen=True)
class HistoryChange:
    """Fractions of the parent's events, apart from those that a fixed retention period drops. None is not measured.

    Attributes:
        changed_fraction: Missing or changed, among the settled events that are within the history's current range.
        expired_fraction: Missing, and older than the history's current start.
        absent_customer_fraction: Of a customer who has no event any more.
    """

    changed_fraction: float | None = None
    expired_fraction: float | None = None
    absent_customer_fraction: float | None = None


@dataclass(frozen=True)
class DailyCounts:
    """The numbers of one local day's valid events."""

    event_count: int
    response_count: int
    returning_count: int = (
        0  # of customers whom the parent knew, and whose first event is `RETURNING_AFTER_DAYS` earlier
    )
    listed_count: int = 0  # of offers in the catalogue


@dataclass(frozen=True)
class AnonymousCounts:
    """The number of one local day's rows that are valid or anonymous, and the number that are anonymous."""

    row_count: int
    anonymous_count: int

    @property
    def anonymous_share(self) -> float:
        return self.anonymous_count / self.row_count


@dataclass(frozen=True)
class DominantCustomer:
    """The week in which one customer who is over `CustomerLimit` had the largest share of the events."""

    event_count: int
    week_event_count: int
    retained_count: int


@dataclass(frozen=True)
class DataProfile:
    """Aggregates over every staged row, which the data checks evaluate.

    Attributes:
        row_counts: The number of rows for each reason that occurs, largest first. It always has `RowReason.USED`.
        known_outcomes: The values of the outcome column that have a default or a configured meaning.
        daily_event_counts: The number of valid events on each local day.
        offer_count: The number of offers with an interaction.
        engagement_count: The number of interactions that are responses or interest events.
        interactions_hash: A hash of the valid events that is independent of row order and file format.
        history_change: The difference from the parent's events.
        response_delays: The delays from impressions to responses, or None if no dated response follows an impression.
        dominant_customer: None if no customer has been over the limit since the parent's cutoff.
    """

    row_counts: dict[RowReason, int]
    known_outcomes: tuple[str, ...]
    daily_event_counts: dict[date, int]
    offer_count: int
    engagement_count: int
    interactions_hash: str
    history_change: HistoryChange
    response_delays: ResponseDelays | None = None
    dominant_customer: DominantCustomer | None = None

    @property
    def unknown_outcome_count(self) -> int:
        return self.row_counts.get(RowReason.UNKNOWN_OUTCOME, 0)


def count_daily_events(
    connection: Connection, staging_directory: Path, parent_sample: ParentEventSample | None
) -> dict[date, DailyCounts]:
    rows = execute_sql_file(
        connection,
        "validation/count_daily_events",
        offers_path=escape_glob(staging_directory / CATALOG_FILE),
        returning_after_days=RETURNING_AFTER_DAYS,
        parent_cutoff=to_epoch_microseconds(parent_sample.cutoff) if parent_sample else None,
        parent_quarantined_days=list(parent_sample.quarantined_days) if parent_sample else [],
    ).fetchall()
    return {day: DailyCounts(*counts) for day, *counts in rows}


def find_dominant_customer(connection: Connection, parent_sample: ParentEventSample | None) -> DominantCustomer | None:
    since = to_epoch_microseconds(parent_sample.cutoff) if parent_sample else None
    row = execute_sql_file(connection, "validation/find_dominant_customer", since=since).fetchone()
    return DominantCustomer(*row) if row else None


def compare_with_parent(
    connection: Connection, staging_directory: Path, partition: Partition, parent_sample: ParentEventSample
) -> HistoryChange:
    ((changed_fraction, expired_fraction, absent_customer_fraction),) = execute_sql_file(
        connection,
        "validation/compare_with_parent",
        parent_path=escape_glob(parent_sample.path),
        event_sample_path=escape_glob(staging_directory / EVENT_SAMPLE_FILE),
        settled_before=to_epoch_microseconds(parent_sample.cutoff - LATE_ARRIVAL_WINDOW),
        elapsed=to_epoch_microseconds(partition.cutoff) - to_epoch_microseconds(parent_sample.cutoff),
        start_quantile=HISTORY_START_QUANTILE,
    ).fetchall()
    if not parent_sample.has_same_interpretation:
        return HistoryChange(absent_customer_fraction=absent_customer_fraction)
    return HistoryChange(changed_fraction, expired_fraction, absent_customer_fraction)
