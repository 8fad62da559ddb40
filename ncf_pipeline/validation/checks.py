"""The checks on the whole history. Each is a metric of the `DataProfile`, with bounds."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from ncf_pipeline.config.schema import ValidationConfig
from ncf_pipeline.ingestion.outcomes import OUTCOME_CONFIG_HINT
from ncf_pipeline.ingestion.profile import DataProfile, DominantCustomer
from ncf_pipeline.ingestion.readers.fields import OFFER_ARRAY_FIX
from ncf_pipeline.ingestion.response_delays import DELAY_QUANTILE, ResponseDelays
from ncf_pipeline.ingestion.row_reasons import INVALID_REASONS, RowReason
from ncf_pipeline.partitions import Partition
from ncf_pipeline.store.manifest import CheckRecord, Severity


@dataclass(frozen=True)
class CheckSpec:
    """The definition of a check.

    Attributes:
        description: The condition for a pass. It names the quantity that `CheckRecord.value` holds.
        severity: The effect of a failure.
        can_train_if_failed: False if a failure leaves nothing to train on.
    """

    description: str
    severity: Severity = Severity.ERROR
    can_train_if_failed: bool = True

    @property
    def is_overridable(self) -> bool:
        return self.severity is Severity.ERROR and self.can_train_if_failed


# The checks that the pipeline's steps treat specially.
KNOWN_OUTCOMES_CHECK = "outcomes_are_known"
UNCHANGED_HISTORY_CHECK = "past_is_unchanged"
RETAINED_HISTORY_CHECK = "past_is_retained"
RETAINED_CUSTOMERS_CHECK = "customers_are_retained"
# The comparisons with the parent's events. Accepting one causes a full retrain.
REWRITE_CHECKS = (UNCHANGED_HISTORY_CHECK, RETAINED_HISTORY_CHECK, RETAINED_CUSTOMERS_CHECK)
# The names are public: they appear in the `data_checks` table and as Dagster asset checks.
CHECK_SPECS = {
    "table_has_rows": CheckSpec("The number of rows in the history is at least 1.", can_train_if_failed=False),
    "rows_match_schema": CheckSpec(
        "The number of rows with the wrong number of cells or malformed JSON is within the limit."
    ),
    "ids_are_present": CheckSpec("The number of rows with an empty offer id or an overlong id is within the limit."),
    "times_are_readable": CheckSpec("The number of rows with a timestamp that cannot be parsed is within the limit."),
    KNOWN_OUTCOMES_CHECK: CheckSpec("The number of rows with an unknown or empty outcome is within the limit."),
    "invalid_rows_within_limit": CheckSpec(
        "The total number of invalid rows is within the limit that validation.max_bad_share sets."
    ),
    "has_minimum_training_data": CheckSpec(
        "The smaller of the number of offers and the number of responses is at least 2.", can_train_if_failed=False
    ),
    UNCHANGED_HISTORY_CHECK: CheckSpec(
        "The fraction of the parent version's events that are missing or changed is within "
        "validation.max_rewritten_share."
    ),
    RETAINED_HISTORY_CHECK: CheckSpec(
        "The fraction of the parent version's events that vanished early, oldest first, is within "
        "validation.max_turnover_share."
    ),
    RETAINED_CUSTOMERS_CHECK: CheckSpec(
        "The fraction of the parent version's events whose customer has vanished is within "
        "validation.max_turnover_share."
    ),
    "duplicate_rows_within_limit": CheckSpec(
        "The number of duplicate rows is within the limit. Each event is counted once regardless.", Severity.WARNING
    ),
    "daily_volume_within_range": CheckSpec(
        "The largest factor by which a day's event count is outside the range of the same weekday in the previous "
        "four weeks is within the limit. It is 1 inside that range.",
        Severity.WARNING,
    ),
    "customer_share_within_limit": CheckSpec(
        "The largest share of a week's events by a customer who is over the weekly cap is within the limit. It is 0 "
        "if there is no such customer. Their excess is not trained on regardless.",
        Severity.WARNING,
    ),
    "responses_within_attribution_window": CheckSpec(
        "The number of first responses that came more than source.outcomes.attribution_days after their impression is "
        "within the limit.",
        Severity.WARNING,
    ),
}
INVALID_REASONS_BY_CHECK = {
    "rows_match_schema": (RowReason.WRONG_CELL_COUNT, RowReason.NOT_JSON_OBJECT),
    "ids_are_present": (RowReason.EMPTY_ID, RowReason.ID_TOO_LONG),
    "times_are_readable": (RowReason.INVALID_TIMESTAMP,),
    KNOWN_OUTCOMES_CHECK: (RowReason.UNKNOWN_OUTCOME, RowReason.EMPTY_OUTCOME),
}
NON_DATA_REASONS = (RowReason.EMPTY_ROW, RowReason.REPEATED_HEADER)
# Data rows that this pipeline does not select. They are not in the denominator of `validation.max_bad_share`.
UNSELECTED_REASONS = (RowReason.OTHER_TENANT, RowReason.FILTERED_OUT, RowReason.ERASED_CUSTOMER)

# A totals row or a footnote must not reject a small file.
MIN_ALLOWED_INVALID_ROWS = 3
MIN_OFFER_AND_RESPONSE_COUNT = 2
# A few late responses say little about the window.
MIN_ALLOWED_LATE_RESPONSES = 3
MAX_CUSTOMER_SHARE = 0.05
MAX_VOLUME_RATIO = 5
VOLUME_REFERENCE_WEEKS = 4
# A weekday with fewer events in any reference week is too noisy to check.
MIN_DAILY_EVENT_COUNT = 50
# Month and day of the holidays on which the volume is not checked.
HOLIDAYS = ((12, 24), (12, 25), (12, 26), (1, 1))
INVALID_ROWS_FIX = "query snapshots.rejected_rows, and correct the source or source.columns"
# The values are not listed here, because a cell of an invalid row may hold a customer id.
UNKNOWN_OUTCOMES_FIX = f"query snapshots.rejected_rows for the values, and list each {OUTCOME_CONFIG_HINT}"
EMPTY_IDS_FIX = f"{INVALID_ROWS_FIX}; if those rows list their offers in an array, {OFFER_ARRAY_FIX}"
INVALID_TIMESTAMPS_FIX = "query snapshots.rejected_rows, and correct the source or set source.time_format"


@dataclass(frozen=True)
class MetricBounds:
    """A measured value and its inclusive bounds. The defaults are unbounded, and NaN is within no bounds.

    A `value` of None means that there was nothing to measure, and satisfies any bounds.
    """

    value: float | None
    minimum: float | None = None
    maximum: float | None = None

    @property
    def is_satisfied(self) -> bool:
        if self.value is None:
            return True
        minimum = -math.inf if self.minimum is None else self.minimum
        maximum = math.inf if self.maximum is None else self.maximum
        return bool(minimum <= self.value <= maximum)


@dataclass(frozen=True)
class DecidedBounds:
    """A measured value, if any, whose bounds are not a constant interval and have already been applied."""

    value: float | None
    is_satisfied: bool


@dataclass(frozen=True)
class BoundedMetric:
    """A check's value and bounds, with a description of the value and the fix for a failure.

    With `always_show_fix`, the fix is shown even if the value is within its bounds.
    """

    bounds: MetricBounds | DecidedBounds
    observed: str
    fix: str = ""
    always_show_fix: bool = False


def validate_profile(
    profile: DataProfile, config: ValidationConfig, partition: Partition, accepted_checks: Collection[str] = ()
) -> list[CheckRecord]:
    """Return the result of every check in `CHECK_SPECS`, in that order.

    Args:
        profile: The result of `HistoryCleaner.write_interactions`.
        config: The thresholds.
        partition: The partition whose daily volumes are checked.
        accepted_checks: The checks whose failure the user has accepted.
    """
    return evaluate_checks(CHECK_SPECS, compute_check_metrics(profile, config, partition), accepted_checks)


def evaluate_checks(
    specs: dict[str, CheckSpec], metrics: dict[str, BoundedMetric], accepted_checks: Collection[str]
) -> list[CheckRecord]:
    """Return the result of each of `specs`, in order, from the metric of the same name."""
    results = []
    for name, spec in specs.items():
        metric = metrics[name]
        passed = metric.bounds.is_satisfied
        observed = metric.observed
        if not passed and name in accepted_checks:
            observed = f"accepted by the user: {observed}"
        elif not passed or metric.always_show_fix:
            observed += f"; {metric.fix}"
        results.append(CheckRecord(name, spec.severity, passed, observed, to_check_value(metric.bounds.value)))
    return results


def to_check_value(number: float | None) -> float | None:
    """Return `number` as a built-in float, or None if it is not finite, which JSON cannot represent."""
    if number is None or not math.isfinite(number):
        return None
    return float(number)


def compute_check_metrics(
    profile: DataProfile, config: ValidationConfig, partition: Partition
) -> dict[str, BoundedMetric]:
    """Return the metric of every check in `CHECK_SPECS`, by name."""
    fixes_by_check = {
        "ids_are_present": EMPTY_IDS_FIX,
        "times_are_readable": INVALID_TIMESTAMPS_FIX,
        KNOWN_OUTCOMES_CHECK: get_outcome_fix(profile),
    }
    metrics = {
        name: measure_rows_with_reasons(profile, config, reasons, fixes_by_check.get(name, INVALID_ROWS_FIX))
        for name, reasons in INVALID_REASONS_BY_CHECK.items()
    }
    metrics[KNOWN_OUTCOMES_CHECK] = replace(
        metrics[KNOWN_OUTCOMES_CHECK], always_show_fix=profile.unknown_outcome_count > 0
    )
    change = profile.history_change
    return metrics | {
        "table_has_rows": _measure_table_size(profile),
        "invalid_rows_within_limit": measure_rows_with_reasons(profile, config, INVALID_REASONS, INVALID_ROWS_FIX),
        "has_minimum_training_data": _measure_training_data(profile),
        UNCHANGED_HISTORY_CHECK: _measure_parent_fraction(
            change.changed_fraction, config.max_rewritten_share, "are missing or changed"
        ),
        RETAINED_HISTORY_CHECK: _measure_parent_fraction(
            change.expired_fraction, config.max_turnover_share, "vanished, oldest first"
        ),
        RETAINED_CUSTOMERS_CHECK: _measure_parent_fraction(
            change.absent_customer_fraction, config.max_turnover_share, "are of customers who have vanished"
        ),
        "duplicate_rows_within_limit": measure_rows_with_reasons(
            profile, config, [RowReason.DUPLICATE], "check whether a file was loaded twice"
        ),
        "daily_volume_within_range": compute_volume_ratio(profile.daily_event_counts, partition),
        "customer_share_within_limit": _measure_customer_share(profile.dominant_customer),
        "responses_within_attribution_window": _measure_late_responses(profile.response_delays),
    }


def get_outcome_fix(profile: DataProfile) -> str:
    return UNKNOWN_OUTCOMES_FIX if profile.unknown_outcome_count else INVALID_ROWS_FIX


def measure_rows_with_reasons(
    profile: DataProfile, config: ValidationConfig, reasons: Sequence[RowReason], fix: str
) -> BoundedMetric:
    """Count the rows with one of `reasons`. The limit is `config.max_bad_share` of the selected rows."""
    selected_row_count = _count_data_rows(profile) - _count_rows(profile, UNSELECTED_REASONS)
    allowed_row_count = 0.0
    if config.max_bad_share > 0:
        allowed_row_count = max(MIN_ALLOWED_INVALID_ROWS, config.max_bad_share * selected_row_count)
    row_count = _count_rows(profile, reasons)
    observed = f"{row_count:,} of {selected_row_count:,} rows"
    if observed_reasons := [reason for reason in reasons if profile.row_counts.get(reason)]:
        observed += f" ({' or '.join(observed_reasons)})"
    return BoundedMetric(MetricBounds(row_count, maximum=allowed_row_count), observed, fix)


def compute_volume_ratio(daily_event_counts: dict[date, int], partition: Partition) -> BoundedMetric:
    """Return the largest factor by which a day of `partition` is outside the range of its weekday's recent counts."""
    largest_ratio = 1.0
    has_reference = False
    observed = "within the range of the previous weeks"
    for day_offset in range(partition.day_count):
        day = partition.first_day + timedelta(days=day_offset)
        reference_days = [day - timedelta(weeks=week_count) for week_count in range(1, VOLUME_REFERENCE_WEEKS + 1)]
        reference_counts = [daily_event_counts.get(reference_day, 0) for reference_day in reference_days]
        min_count = min(reference_counts)
        max_count = max(reference_counts)
        if min_count < MIN_DAILY_EVENT_COUNT or (day.month, day.day) in HOLIDAYS:
            continue
        has_reference = True
        event_count = daily_event_counts.get(day, 0)
        ratio = max(event_count / max_count, min_count / max(1, event_count))
        if ratio > largest_ratio:
            largest_ratio = ratio
            observed = (
                f"{event_count:,} events on {day}, against {min_count:,} to {max_count:,} on that weekday in the "
                f"previous {VOLUME_REFERENCE_WEEKS} weeks"
            )
    bounds = MetricBounds(largest_ratio if has_reference else None, maximum=MAX_VOLUME_RATIO)
    return BoundedMetric(bounds, observed, fix="check that the day was loaded completely, and only once")


def _count_rows(profile: DataProfile, reasons: Iterable[RowReason]) -> int:
    return sum(profile.row_counts.get(reason, 0) for reason in reasons)


def _count_data_rows(profile: DataProfile) -> int:
    return sum(profile.row_counts.values()) - _count_rows(profile, NON_DATA_REASONS)


def _measure_table_size(profile: DataProfile) -> BoundedMetric:
    row_count = _count_data_rows(profile)
    return BoundedMetric(
        MetricBounds(row_count, minimum=1),
        observed=f"{row_count:,} rows",
        fix="the history is empty, so check the export at source.uri",
    )


def _measure_training_data(profile: DataProfile) -> BoundedMetric:
    fix = "ranking requires at least two offers and two responses"
    if anonymous_count := profile.row_counts.get(RowReason.ANONYMOUS_CUSTOMER):
        fix += f"; {anonymous_count:,} rows have no customer, so check source.columns.customer_id"
    return BoundedMetric(
        MetricBounds(min(profile.offer_count, profile.engagement_count), minimum=MIN_OFFER_AND_RESPONSE_COUNT),
        observed=f"{profile.offer_count:,} offer(s) and {profile.engagement_count:,} response(s)",
        fix=fix,
    )


def _measure_customer_share(customer: DominantCustomer | None) -> BoundedMetric:
    if customer is None:
        return BoundedMetric(MetricBounds(0), observed="no customer is over the weekly limit")
    share = customer.event_count / customer.week_event_count
    observed = (
        f"one customer has {customer.event_count:,} of a week's {customer.week_event_count:,} events ({share:.0%}), "
        f"of which {customer.retained_count:,} are trained on"
    )
    bounds = MetricBounds(share, maximum=MAX_CUSTOMER_SHARE)
    return BoundedMetric(
        bounds, observed, fix="look for a bot in the source, or list a shared id in source.anonymous_ids"
    )


def _measure_late_responses(delays: ResponseDelays | None) -> BoundedMetric:
    if delays is None:
        return BoundedMetric(MetricBounds(None), observed="no dated response follows an impression")
    required_timely_count = math.ceil(DELAY_QUANTILE * delays.response_count)
    allowed_late_count = max(MIN_ALLOWED_LATE_RESPONSES, delays.response_count - required_timely_count)
    observed = (
        f"{delays.late_fraction:.0%} of {delays.response_count:,} first responses after an impression came after the "
        "attribution window"
    )
    bounds = MetricBounds(delays.late_response_count, maximum=allowed_late_count)
    return BoundedMetric(bounds, observed, fix=f"in [source.outcomes], {delays.describe_suggestion()}")


def _measure_parent_fraction(fraction: float | None, max_fraction: float, description: str) -> BoundedMetric:
    if fraction is None:
        observed = "no parent events to compare with"
    else:
        observed = f"{fraction:.0%} of the parent version's events {description}"
    return BoundedMetric(
        MetricBounds(fraction, maximum=max_fraction), observed, fix="restore the history, or check [source]"
    )
