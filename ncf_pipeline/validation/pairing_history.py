"""Tests on the history of realised pairing AUCs. `model.evaluation.pairing` defines the metric."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ncf_pipeline.model.evaluation.metric_names import CHANCE_AUC
from ncf_pipeline.store.manifest import DailyPairing

# A model is still learning a younger offer, so responses to one say little about the feed.
MIN_OFFER_AGE_DAYS = 14
# The variance of the AUC times the number of responses, measured with shuffled ids on the demo and MovieTweetings.
SAMPLING_VARIANCE = 0.14
# The least standard deviation of the margin over chance from day to day, relative to its mean, as on the same two.
RELATIVE_DAILY_DEVIATION = 0.1
# A reference is lowered by this many standard errors, so that its own sampling noise causes no alarm.
REFERENCE_Z_MARGIN = 2
# A checkpoint is as fresh as a served model only on the first days of its holdout.
DECAY_WINDOW_DAY_COUNT = 3
# A model has decayed if it is below this fraction of the record's margin, by this many standard errors.
MIN_RETAINED_MARGIN_FRACTION = 0.75
DECAY_Z_THRESHOLD = 2.5


@dataclass(frozen=True)
class PooledPairing:
    auc: float
    variance: float

    @property
    def margin(self) -> float:
        return self.auc - CHANCE_AUC


def pool_days(days: Sequence[DailyPairing]) -> PooledPairing:
    response_count = sum(day.response_count for day in days)
    auc = sum(day.auc * day.response_count for day in days) / response_count
    return PooledPairing(auc, SAMPLING_VARIANCE / response_count)


def compute_pairing_log_ratio(day: DailyPairing, reference_days: Sequence[DailyPairing]) -> float:
    """Return the log-likelihood ratio of `day` being at chance, against its being at the level of `reference_days`."""
    if not reference_days:
        return 0
    reference = pool_days(reference_days)
    expected_margin = reference.margin - REFERENCE_Z_MARGIN * math.sqrt(reference.variance)
    if expected_margin <= 0:
        return 0
    observed = pool_days([day])
    daily_variance = max((RELATIVE_DAILY_DEVIATION * expected_margin) ** 2, _estimate_daily_variance(reference_days))
    variance = observed.variance + daily_variance
    return expected_margin * (expected_margin - 2 * observed.margin) / (2 * variance)


def _estimate_daily_variance(days: Sequence[DailyPairing]) -> float:
    """Return the variance of the AUC between `days` that sampling does not explain. It may be negative."""
    mean_auc = pool_days(days).auc
    weighted_squares = sum(day.response_count * (day.auc - mean_auc) ** 2 for day in days)
    return (weighted_squares - SAMPLING_VARIANCE * (len(days) - 1)) / sum(day.response_count for day in days)


def describe_decay(holdout_days: Sequence[DailyPairing], record: Sequence[DailyPairing]) -> str | None:
    """Return how a checkpoint's `holdout_days` fall short of what earlier versions realised on those days, or None."""
    record_by_day = {entry.day: entry for entry in record}
    shared_days = [entry for entry in holdout_days[:DECAY_WINDOW_DAY_COUNT] if entry.day in record_by_day]
    if not shared_days:
        return None
    challenger = pool_days(shared_days)
    realized = pool_days([record_by_day[entry.day] for entry in shared_days])
    deficit = MIN_RETAINED_MARGIN_FRACTION * realized.margin - challenger.margin
    if deficit <= DECAY_Z_THRESHOLD * math.sqrt(challenger.variance + realized.variance):
        return None
    return (
        f"the model has decayed: its pairing AUC from {shared_days[0].day} is {challenger.auc:.3f}, and the versions "
        f"that were then live realised {realized.auc:.3f}"
    )
