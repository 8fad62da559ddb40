"""The checks on the catalogue and the exclusions. A removal that fails one takes effect only once it is accepted."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.store.manifest import CheckRecord
from ncf_pipeline.validation.checks import BoundedMetric, CheckSpec, DecidedBounds, MetricBounds, evaluate_checks

# Removing this many rules is routine whatever their fraction, unless none remain.
MIN_ALLOWED_REMOVAL_COUNT = 3


class RemovalKind(StrEnum):
    """Each value is the name of that kind's check, and its label in `sql/eligibility/count_removals.sql`."""

    EXCLUSIONS = "exclusions_are_retained"
    OFFERS = "offers_are_retained"
    START_DATES = "start_dates_are_retained"
    END_DATES = "end_dates_are_retained"


@dataclass(frozen=True)
class RemovalCount:
    removed_count: int
    stored_count: int


RULE_CHECK_SPECS = {
    RemovalKind.EXCLUSIONS.value: CheckSpec(
        "The number of removed exclusions is within the limit that validation.max_removed_rule_share sets."
    ),
    RemovalKind.OFFERS.value: CheckSpec(
        "The number of current offers that left the catalogue is within the limit that "
        "validation.max_turnover_share sets."
    ),
    RemovalKind.START_DATES.value: CheckSpec(
        "The number of offers that lost their future start date is within the limit that "
        "validation.max_removed_rule_share sets."
    ),
    RemovalKind.END_DATES.value: CheckSpec(
        "The number of offers that lost their end date is within the limit that validation.max_removed_rule_share sets."
    ),
}


def validate_removals(
    removal_counts: dict[RemovalKind, RemovalCount],
    config: PipelineConfig,
    is_catalog_dropped: bool,
    accepted_checks: Collection[str],
) -> list[CheckRecord]:
    """Return the result of every check in `RULE_CHECK_SPECS`.

    Args:
        removal_counts: The stored rules that the newly read ones lack.
        config: The thresholds.
        is_catalog_dropped: Whether `source.offers` is unset although the store has rules from a catalogue.
        accepted_checks: The checks whose failure the user has accepted.
    """
    thresholds = config.validation
    exclusions = _measure_removals(
        removal_counts[RemovalKind.EXCLUSIONS],
        thresholds.max_removed_rule_share,
        "stored exclusions are missing",
        fix="they stay in force, so restore source.exclusions",
    )
    offers = _measure_removals(
        removal_counts[RemovalKind.OFFERS],
        thresholds.max_turnover_share,
        "current offers left the catalogue",
        fix="their stored rows stay in force, so restore source.offers",
    )
    if is_catalog_dropped:
        bounds = DecidedBounds(offers.bounds.value, is_satisfied=False)
        offers = BoundedMetric(bounds, "source.offers is no longer set", offers.fix)
    start_dates = _measure_removals(
        removal_counts[RemovalKind.START_DATES],
        thresholds.max_removed_rule_share,
        "offers with a future start date no longer have one",
        fix="the stored dates stay in force, so restore source.offers",
    )
    end_dates = _measure_removals(
        removal_counts[RemovalKind.END_DATES],
        thresholds.max_removed_rule_share,
        "offers with an end date no longer have one",
        fix="the stored dates stay in force, so restore source.offers",
    )
    metrics = {
        RemovalKind.EXCLUSIONS.value: exclusions,
        RemovalKind.OFFERS.value: offers,
        RemovalKind.START_DATES.value: start_dates,
        RemovalKind.END_DATES.value: end_dates,
    }
    return evaluate_checks(RULE_CHECK_SPECS, metrics, accepted_checks)


def _measure_removals(counts: RemovalCount, max_fraction: float, description: str, fix: str) -> BoundedMetric:
    routine_count = min(MIN_ALLOWED_REMOVAL_COUNT, counts.stored_count - 1) if max_fraction else 0
    allowed_count = max(routine_count, max_fraction * counts.stored_count)
    observed = f"{counts.removed_count:,} of {counts.stored_count:,} {description}"
    return BoundedMetric(MetricBounds(counts.removed_count, maximum=allowed_count), observed, fix)
