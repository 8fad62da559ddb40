"""The daily check that the share of rows without a customer has not risen suddenly."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from ncf_pipeline.ingestion.profile import AnonymousCounts
from ncf_pipeline.validation.anomalous_days import AnomalyReport, DetectionScope, find_anomalous_days

ANONYMOUS_SHARE_CHECK = "anonymous_share_within_range"
MIN_REFERENCE_DAY_COUNT = 3
# The normal share is this quantile of the reference days, so that a weekday with many guests is normal.
REFERENCE_QUANTILE = 0.9
MIN_NORMAL_SHARE = 0.05
MAX_NORMAL_SHARE = 0.999
# A fault is assumed to add this to the share, but to leave at least this fraction of the identified rows. A day is
# evidence of one from about half of that increase.
FAULT_SHARE_INCREASE = 0.3
FAULT_IDENTIFIED_FRACTION = 0.1
ANONYMOUS_SHARE_FIX = "check that new rows still have their customer id, in source.columns.customer_id"


def detect_anonymous_anomalies(counts_by_day: dict[date, AnonymousCounts], scope: DetectionScope) -> AnomalyReport:
    """Return the ongoing rise, if any. A past one is not reported, since that day's identified events are valid."""
    anomalies = replace(find_anomalous_days(counts_by_day, _compute_log_ratio, scope), resolved_days=())
    reference = anomalies.reference
    observed = f"fewer than {MIN_REFERENCE_DAY_COUNT} earlier days to compare with"
    has_reference = len(reference) >= MIN_REFERENCE_DAY_COUNT
    if has_reference:
        last_day = max(counts_by_day)
        counts = counts_by_day[last_day]
        usual_share = sum(day.anonymous_count for day in reference) / sum(day.row_count for day in reference)
        observed = (
            f"{counts.anonymous_share:.1%} of the rows have no customer on {last_day} ({counts.anonymous_count:,} of "
            f"{counts.row_count:,}), against {usual_share:.1%} before"
        )
    return AnomalyReport(anomalies, observed, ANONYMOUS_SHARE_FIX, has_reference)


def _compute_log_ratio(counts: AnonymousCounts, reference: Sequence[AnonymousCounts]) -> float:
    """Return the binomial log-likelihood ratio of a rise, against the high end of `reference`."""
    if len(reference) < MIN_REFERENCE_DAY_COUNT:
        return 0
    shares = [day.anonymous_share for day in reference]
    weights = [day.row_count for day in reference]
    high_share = np.quantile(shares, REFERENCE_QUANTILE, weights=weights, method="inverted_cdf")
    normal_share = float(np.clip(high_share, MIN_NORMAL_SHARE, MAX_NORMAL_SHARE))
    fault_share = min(normal_share + FAULT_SHARE_INCREASE, 1 - FAULT_IDENTIFIED_FRACTION * (1 - normal_share))
    anonymous_term = counts.anonymous_count * math.log(fault_share / normal_share)
    identified_term = (counts.row_count - counts.anonymous_count) * math.log((1 - fault_share) / (1 - normal_share))
    return anonymous_term + identified_term
