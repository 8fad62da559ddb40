"""The settings that the files in `sql/cleaning/` are executed with."""

from dataclasses import asdict, dataclass

from ncf_pipeline.config.schema import SourceConfig
from ncf_pipeline.ingestion.column_mapping import MAX_ID_LENGTH
from ncf_pipeline.ingestion.extraction import StagingSummary
from ncf_pipeline.ingestion.row_reasons import INVALID_REASONS
from ncf_pipeline.partitions import MICROSECONDS_PER_DAY, Partition, to_epoch_microseconds

EVENT_SAMPLE_SIZE = 10_000


@dataclass(frozen=True)
class CustomerLimit:
    """The limit on one customer's events in a week, which keeps a bot from determining the model or the holdout.

    Attributes:
        active_quantile: The quantile of all customers' weekly event counts that is an active customer's count.
        active_count_multiplier: The limit, as a multiple of that count.
        min_weekly_limit: The least value of the limit.
        retained_fraction: A customer who is over the limit retains this fraction of the number of the week's other
            events, but at least an active customer's count, and at most the limit.
        min_retained_count: The least number retained, which keeps the customer warm.
    """

    active_quantile: float = 0.95
    active_count_multiplier: int = 10
    min_weekly_limit: int = 50
    retained_fraction: float = 0.01
    min_retained_count: int = 10


def get_lookback_start(staging_summary: StagingSummary, source: SourceConfig, partition: Partition) -> int | None:
    if not staging_summary.has_timestamps or not source.lookback_days:
        return None
    return to_epoch_microseconds(partition.cutoff) - source.lookback_days * MICROSECONDS_PER_DAY


def build_cleaning_parameters(
    staging_summary: StagingSummary, source: SourceConfig, partition: Partition
) -> dict[str, object]:
    """Return the settings of the files in `sql/cleaning/`. Times and durations are in microseconds."""
    attribution_window = 0
    if staging_summary.has_timestamps:
        attribution_window = round(source.outcomes.attribution_days * MICROSECONDS_PER_DAY)
    return {
        "cutoff": to_epoch_microseconds(partition.cutoff),
        "lookback_start": get_lookback_start(staging_summary, source, partition),
        "attribution_window": attribution_window,
        "has_timestamps": staging_summary.has_timestamps,
        "has_outcomes": staging_summary.has_outcomes,
        "max_id_length": MAX_ID_LENGTH,
        "invalid_reasons": list(INVALID_REASONS),
        "event_sample_size": EVENT_SAMPLE_SIZE,
        **asdict(CustomerLimit()),
    }
