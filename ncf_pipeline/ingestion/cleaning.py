"""Turn a partition's staged rows into interactions, and profile them. Every row is counted under one `RowReason`."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path

import pyarrow as pa

from ncf_pipeline.config.schema import SourceConfig
from ncf_pipeline.database import (
    Connection,
    configure_session,
    connect_duckdb,
    escape_glob,
    execute_sql_file,
    fetch_arrow_table,
)
from ncf_pipeline.ingestion.cleaning_parameters import build_cleaning_parameters, get_lookback_start
from ncf_pipeline.ingestion.customers import CUSTOMER_ATTRIBUTES_FILE
from ncf_pipeline.ingestion.extraction import HISTORY_FILE, StagingSummary
from ncf_pipeline.ingestion.outcomes import ClassifiedOutcome, OutcomeType, classify_outcomes
from ncf_pipeline.ingestion.profile import (
    AnonymousCounts,
    DailyCounts,
    DataProfile,
    HistoryChange,
    ParentEventSample,
    compare_with_parent,
    count_daily_events,
    find_dominant_customer,
)
from ncf_pipeline.ingestion.response_delays import measure_response_delays
from ncf_pipeline.ingestion.row_reasons import RowReason
from ncf_pipeline.partitions import Partition, to_epoch_microseconds
from ncf_pipeline.store.artifacts import (
    CATALOG_FILE,
    CUSTOMER_IDS_FILE,
    EVENT_SAMPLE_FILE,
    OFFER_IDS_FILE,
    OPT_OUTS_FILE,
    REFUSALS_FILE,
)
from ncf_pipeline.store.schema import REJECTED_ROWS

# `write_clean_tables.sql` has the columns of this file and of the other cleaned files.
INTERACTIONS_FILE = "interactions.parquet"
# The pairs of the responses that are valid but not trained on.
WITHHELD_RESPONSES_FILE = "withheld_responses.parquet"
ANSWERED_IMPRESSIONS_FILE = "answered_impressions.parquet"
# The rows that the expectations validate.
PARTITION_ROWS_FILE = "partition_rows.parquet"
PARTITION_ROW_COLUMNS = ("customer_id", "offer_id", "occurred_at", "outcome", "event_id")
MAX_SAMPLED_DAILY_RESPONSES = 10_000


class HistoryCleaner:
    """One partition's valid events, in a DuckDB connection. `open_history` creates it."""

    def __init__(
        self,
        connection: Connection,
        staging_directory: Path,
        staging_summary: StagingSummary,
        source: SourceConfig,
        partition: Partition,
        parent_sample: ParentEventSample | None,
    ) -> None:
        self._connection = connection
        self._staging_directory = staging_directory
        self._source = source
        self._partition = partition
        self._parent_sample = parent_sample
        self._lookback_start = get_lookback_start(staging_summary, source, partition)
        self._parameters = build_cleaning_parameters(staging_summary, source, partition)
        self._parameters |= _build_path_parameters(staging_directory)
        self._parameters["parent_cutoff"] = to_epoch_microseconds(parent_sample.cutoff) if parent_sample else None

        configure_session(connection, partition.timezone)
        self._execute_files("create_duration_macros", "open_staged_history")
        outcome_values = [value for (value,) in execute_sql_file(connection, "cleaning/list_outcome_values").fetchall()]
        self._outcomes = classify_outcomes(outcome_values, source.outcomes)
        self._has_impressions = any(outcome.outcome_type is OutcomeType.IMPRESSION for outcome in self._outcomes)
        register_outcome_types(connection, self._outcomes)
        self._execute_files("classify_rows", "remove_duplicates", "map_local_days")
        self.daily_counts = count_daily_events(connection, staging_directory, parent_sample)

    def count_daily_trials(self) -> dict[date, DailyCounts] | None:
        """Return the counts of the closed attribution windows, by impression date, or None without impressions."""
        if not self._has_impressions:
            return None
        rows = execute_sql_file(self._connection, "validation/count_daily_trials", **self._parameters).fetchall()
        return {day: DailyCounts(*counts) for day, *counts in rows}

    def count_daily_anonymous_rows(self) -> dict[date, AnonymousCounts]:
        rows = execute_sql_file(self._connection, "validation/count_daily_anonymous_rows").fetchall()
        return {day: AnonymousCounts(*counts) for day, *counts in rows}

    def sample_responses(self, days: list[date], min_offer_age_days: int) -> pa.Table:
        """Return `day`, `customer_id` and `offer_id` of a bounded sample of each of `days`' responses.

        It has only the offers that were `min_offer_age_days` old at the parent's cutoff.
        """
        return fetch_arrow_table(
            self._connection,
            "validation/sample_daily_responses",
            days=days,
            parent_cutoff=self._parameters["parent_cutoff"],
            min_offer_age_days=min_offer_age_days,
            max_daily_count=MAX_SAMPLED_DAILY_RESPONSES,
        )

    def write_interactions(
        self, quarantined_days: Collection[date], stored_refusals: pa.Table, is_labelled: bool = False
    ) -> DataProfile:
        """Write the interactions and the other cleaned files into the staging directory, and return their profile.

        Args:
            quarantined_days: The local days whose events are withheld from training.
            stored_refusals: The store's refusals, for which later responses are looked up.
            is_labelled: Whether `model.labelled` is true. Otherwise low ratings are trained on only together with
                impressions: customers choose what they rate, so ratings alone must not select the labelled objective.
        """
        self._connection.register("stored_refusals", stored_refusals)
        execute_sql_file(self._connection, "cleaning/map_quarantined_days", quarantined_days=list(quarantined_days))
        if not is_labelled and not self._has_impressions:
            self._execute_files("exclude_low_ratings")
        self._execute_files("attribute_impressions", "withhold_events", "write_clean_tables")
        self._execute_files("write_answered_impressions", "write_refusals")
        self.write_rows(self._staging_directory / PARTITION_ROWS_FILE, self._partition.start, self._partition.cutoff)
        return self._compute_profile()

    def write_rows(self, path: Path, start: datetime, end: datetime) -> None:
        """Write the `PARTITION_ROW_COLUMNS` of the rows from `start` until `end`, or of all undated rows."""
        period = {"start": to_epoch_microseconds(start), "end": to_epoch_microseconds(end)}
        execute_sql_file(
            self._connection, "cleaning/write_partition_rows", path=str(path), **period, **self._parameters
        )

    def _execute_files(self, *names: str) -> None:
        for name in names:
            execute_sql_file(self._connection, f"cleaning/{name}", **self._parameters)

    def _compute_profile(self) -> DataProfile:
        connection = self._connection
        parent_sample = self._parent_sample
        history_change = HistoryChange()
        if parent_sample:
            history_change = compare_with_parent(connection, self._staging_directory, self._partition, parent_sample)
        response_delays = None
        if self._has_impressions:
            attribution_days = self._source.outcomes.attribution_days
            response_delays = measure_response_delays(connection, attribution_days, self._lookback_start)
        reason_rows = execute_sql_file(connection, "validation/count_rows_by_reason").fetchall()
        (totals,) = execute_sql_file(connection, "validation/profile_interactions").fetchall()
        offer_count, engagement_count, interactions_hash = totals
        return DataProfile(
            row_counts={RowReason(reason): row_count for reason, row_count in reason_rows},
            known_outcomes=tuple(outcome.value for outcome in self._outcomes if outcome.outcome_type),
            daily_event_counts={day: counts.event_count for day, counts in self.daily_counts.items()},
            offer_count=offer_count,
            engagement_count=engagement_count,
            interactions_hash=interactions_hash,
            history_change=history_change,
            response_delays=response_delays,
            dominant_customer=find_dominant_customer(connection, parent_sample),
        )


@contextmanager
def open_history(
    staging_directory: Path,
    staging_summary: StagingSummary,
    source: SourceConfig,
    partition: Partition,
    parent_sample: ParentEventSample | None,
) -> Iterator[HistoryCleaner]:
    """Classify the rows that `SourceExtract.stage_partition` wrote to `staging_directory`, and remove duplicates.

    `parent_sample` has the events to compare the history with. With None, there is no comparison.
    """
    with connect_duckdb(staging_directory) as connection:
        yield HistoryCleaner(connection, staging_directory, staging_summary, source, partition, parent_sample)


def register_outcome_types(connection: Connection, outcomes: list[ClassifiedOutcome]) -> None:
    """Create the view `outcome_types`, with one row for each of `outcomes`."""
    table = pa.table(
        {
            "outcome": pa.array([outcome.value for outcome in outcomes], pa.string()),
            "normalized_outcome": pa.array([outcome.normalized_value for outcome in outcomes], pa.string()),
            "outcome_type": pa.array([outcome.outcome_type for outcome in outcomes], pa.string()),
            "hashed_type": pa.array([outcome.hashed_type for outcome in outcomes], pa.string()),
            "is_intent": pa.array([outcome.is_intent for outcome in outcomes], pa.bool_()),
            "is_opt_out": pa.array([outcome.is_opt_out for outcome in outcomes], pa.bool_()),
        }
    )
    connection.register("outcome_types", table)


def _build_path_parameters(staging_directory: Path) -> dict[str, str]:
    return {
        "history_path": escape_glob(staging_directory / HISTORY_FILE),
        "answered_impressions_path": str(staging_directory / ANSWERED_IMPRESSIONS_FILE),
        "withheld_responses_path": str(staging_directory / WITHHELD_RESPONSES_FILE),
        "offers_path": escape_glob(staging_directory / CATALOG_FILE),
        "customer_attributes_path": escape_glob(staging_directory / CUSTOMER_ATTRIBUTES_FILE),
        "interactions_path": str(staging_directory / INTERACTIONS_FILE),
        "customers_path": str(staging_directory / CUSTOMER_IDS_FILE),
        "offer_ids_path": str(staging_directory / OFFER_IDS_FILE),
        "rejected_rows_path": str(staging_directory / REJECTED_ROWS.file_name),
        "opt_outs_path": str(staging_directory / OPT_OUTS_FILE),
        "refusals_path": str(staging_directory / REFUSALS_FILE),
        "event_sample_path": str(staging_directory / EVENT_SAMPLE_FILE),
    }
