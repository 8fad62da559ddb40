"""The checks on each new day's events. An anomaly rejects versions while it lasts, and is then quarantined."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from operator import attrgetter

import numpy as np

from ncf_pipeline.ingestion.profile import RETURNING_AFTER_DAYS, DailyCounts
from ncf_pipeline.model.evaluation.metric_names import CHANCE_AUC
from ncf_pipeline.store.manifest import DailyPairing
from ncf_pipeline.validation.anomalous_days import (
    MIN_REFERENCE_DAY_COUNT,
    Anomalies,
    AnomalyReport,
    DetectionScope,
    find_anomalous_days,
)
from ncf_pipeline.validation.anonymous_share import ANONYMOUS_SHARE_CHECK
from ncf_pipeline.validation.checks import CheckSpec
from ncf_pipeline.validation.pairing_history import compute_pairing_log_ratio, pool_days

# A day's count is compared with this quantile of the reference days, so that a quiet weekday is normal.
REFERENCE_QUANTILE = 0.05
# The fraction of the expected count that is assumed to remain during a fault. A day is then evidence of one if it has
# under a quarter of that count.
FAULT_COUNT_FRACTION = 0.02
# A feed has recovered on a day with this many times the count of its anomalous days.
RECOVERY_COUNT_MULTIPLIER = 4
# Apart from responses, a kind of event that is rarer than this is not monitored.
MIN_MONITORED_SHARE = 0.1
PAIRING_CHECK = "pairing_auc_within_range"


@dataclass(frozen=True)
class CountCheck:
    """A check that one kind of event has not collapsed, both in number and as a share of the day's events.

    Attributes:
        quantity: The name of that share.
        event_kind: The events that are counted.
        get_count: Returns their number on one day.
        fix: The action for an ongoing anomaly.
        min_share: The least usual share at which the check applies.
        min_reference_day_count: The number of earlier days that the check needs.
        weighs_days_by_size: Whether a reference day counts in proportion to its events, so that the days between two
            campaigns do not hide a collapse.
        uses_closed_windows: Whether, in a history with impressions, only closed attribution windows are counted. So a
            feed may lag, and a pause in sending is no anomaly.
    """

    quantity: str
    event_kind: str
    get_count: Callable[[DailyCounts], int]
    fix: str
    min_share: float = MIN_MONITORED_SHARE
    min_reference_day_count: int = MIN_REFERENCE_DAY_COUNT
    weighs_days_by_size: bool = False
    uses_closed_windows: bool = False

    def detect_anomalies(self, counts_by_day: dict[date, DailyCounts], scope: DetectionScope) -> AnomalyReport:
        anomalies = find_anomalous_days(counts_by_day, self.compute_log_ratio, scope)
        reference = anomalies.reference
        if len(reference) < self.min_reference_day_count:
            observed = f"fewer than {self.min_reference_day_count} earlier days to compare with"
            return AnomalyReport(anomalies, observed, self.fix, has_reference=False)
        last_day = max(counts_by_day)
        count = self.get_count(counts_by_day[last_day])
        event_count = counts_by_day[last_day].event_count
        usual_share = sum(map(self.get_count, reference)) / sum(counts.event_count for counts in reference)
        observed = (
            f"the {self.quantity} is {count / event_count:.1%} on {last_day} ({count:,} of {event_count:,} events are "
            f"{self.event_kind}), against {usual_share:.1%} before"
        )
        return AnomalyReport(anomalies, observed, self.fix)

    def detect_trial_anomalies(
        self, trial_counts: dict[date, DailyCounts], daily_counts: dict[date, DailyCounts], scope: DetectionScope
    ) -> AnomalyReport:
        """Detect anomalies in the closed windows of `trial_counts`. One has ended if a later day has recovered."""
        report = self.detect_anomalies(trial_counts, scope)
        ongoing_days = report.anomalies.ongoing_days
        if not ongoing_days:
            return report
        faulty_count = np.mean([self.get_count(trial_counts[day]) for day in ongoing_days])
        later_counts = [self.get_count(counts) for day, counts in daily_counts.items() if day > ongoing_days[-1]]
        if max(later_counts, default=0) < RECOVERY_COUNT_MULTIPLIER * (faulty_count + 1):
            return report
        anomalies = Anomalies(report.anomalies.resolved_days + ongoing_days, (), report.anomalies.reference)
        return AnomalyReport(anomalies, f"{report.observed}, and has since recovered", self.fix)

    def compute_log_ratio(self, counts: DailyCounts, reference: Sequence[DailyCounts]) -> float:
        """Return the Poisson log-likelihood ratio of a collapse, against the low end of `reference`."""
        if len(reference) < self.min_reference_day_count:
            return 0
        reference_counts = np.array([self.get_count(day) for day in reference])
        event_counts = np.array([day.event_count for day in reference])
        weights = event_counts if self.weighs_days_by_size else None
        low_count, low_share = (
            np.quantile(values, REFERENCE_QUANTILE, weights=weights, method="inverted_cdf")
            for values in (reference_counts, reference_counts / event_counts)
        )
        if low_share < self.min_share:
            return 0
        expected_count = float(min(low_count, low_share * counts.event_count))
        return expected_count * (1 - FAULT_COUNT_FRACTION) + self.get_count(counts) * math.log(FAULT_COUNT_FRACTION)


# The names are public: they appear in the `data_checks` table and as Dagster asset checks.
COUNT_CHECKS = {
    "response_rate_within_range": CountCheck(
        quantity="response rate",
        event_kind="responses",
        get_count=attrgetter("response_count"),
        fix="check that the responses are still being loaded",
        min_share=0,
        min_reference_day_count=3,
        weighs_days_by_size=True,
        uses_closed_windows=True,
    ),
    "outcome_mix_within_range": CountCheck(
        quantity="share of other outcomes",
        event_kind="impressions or negatives",
        get_count=lambda counts: counts.event_count - counts.response_count,
        fix="check that they are still being loaded, and that the outcomes have not been swapped",
        uses_closed_windows=True,
    ),
    "returning_customers_within_range": CountCheck(
        quantity="share of returning customers",
        event_kind=f"of customers first seen at least {RETURNING_AFTER_DAYS} days earlier",
        get_count=attrgetter("returning_count"),
        fix="check whether the customer ids have changed",
    ),
    "listed_offers_within_range": CountCheck(
        quantity="share of listed offers",
        event_kind="of offers in the catalogue",
        get_count=attrgetter("listed_count"),
        fix="check whether the offer ids have changed, or the catalogue is out of date",
    ),
}
ANOMALY_DESCRIPTIONS = {
    **{name: f"collapse of the {check.quantity}" for name, check in COUNT_CHECKS.items()},
    ANONYMOUS_SHARE_CHECK: "rise in the share of rows without a customer",
    PAIRING_CHECK: "collapse of the parent version's pairing AUC, which measures who responded to what,",
}
DAILY_CHECK_SPECS = {
    name: CheckSpec(f"The number of days in an ongoing {anomaly} is 0.")
    for name, anomaly in ANOMALY_DESCRIPTIONS.items()
}


def detect_pairing_anomalies(pairing_by_day: dict[date, DailyPairing], scope: DetectionScope) -> AnomalyReport:
    anomalies = find_anomalous_days(pairing_by_day, compute_pairing_log_ratio, scope)
    observed = "no record to compare with"
    if anomalies.reference:
        last_day = max(pairing_by_day)
        observed = (
            f"the realised pairing AUC is {pairing_by_day[last_day].auc:.2f} on {last_day}, against "
            f"{pool_days(anomalies.reference).auc:.2f} before and {CHANCE_AUC} by chance"
        )
    fix = "check that new events have the right customer, offer and outcome"
    return AnomalyReport(anomalies, observed, fix, has_reference=bool(anomalies.reference))
