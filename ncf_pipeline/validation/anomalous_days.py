"""Find the runs of days on which a daily statistic has collapsed from its recent level.

Each day gives a log-likelihood ratio for a fault against normal operation. A run of days is anomalous if these sum to
more than a threshold, so a large feed is judged in one day, and a small one in several.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

REFERENCE_DAY_COUNT = 28
# One of each weekday.
MIN_REFERENCE_DAY_COUNT = 7
# The latest normal days are not part of a reference, so that an undetected fault or a slow decay does not lower it.
REFERENCE_LAG_DAY_COUNT = 7
# If the likelihoods are right, a normal day starts a false alarm with a probability under exp(-8), or 1 in 3,000.
MIN_LOG_LIKELIHOOD_RATIO = 8.0


@dataclass(frozen=True)
class DetectionScope:
    """The days that can be anomalous.

    Attributes:
        first_day: The days from this one on are examined.
        quarantined_days: Earlier anomalies. They are examined too, and stay anomalous without evidence to the contrary.
        accepted_days: Anomalies that the user has accepted. No earlier day is a reference for them or for later days.
    """

    first_day: date
    quarantined_days: Collection[date] = ()
    accepted_days: Collection[date] = ()


@dataclass(frozen=True)
class Anomalies[T]:
    """The result for one statistic, whose daily measurements have the type T.

    Attributes:
        resolved_days: The anomalous days that a normal day follows.
        ongoing_days: The anomalous days that end the series.
        reference: The normal measurements that the last examined day was compared with.
    """

    resolved_days: tuple[date, ...]
    ongoing_days: tuple[date, ...]
    reference: list[T]


@dataclass(frozen=True)
class AnomalyReport:
    """One check's anomalies, with a description of the last day and the fix for an ongoing one.

    `has_reference` is false if there were too few earlier days to compare the last day with.
    """

    anomalies: Anomalies[Any]
    observed: str
    fix: str
    has_reference: bool = True


@dataclass(frozen=True)
class _ViterbiPath:
    """One division of the days so far, with its log-likelihood ratio against no fault at all."""

    score: float = 0.0
    resolved_days: tuple[date, ...] = ()
    ongoing_days: tuple[date, ...] = ()

    @property
    def anomalous_days(self) -> tuple[date, ...]:
        return self.resolved_days + self.ongoing_days


def find_anomalous_days[T](
    measurements: dict[date, T], compute_log_ratio: Callable[[T, Sequence[T]], float], scope: DetectionScope
) -> Anomalies[T]:
    """Return the most probable division into normal and anomalous days, by the Viterbi algorithm.

    Args:
        measurements: One for each day that has data.
        compute_log_ratio: Returns a measurement's log-likelihood ratio for a fault, given the normal ones.
        scope: The days to examine. The others are normal.
    """
    days = sorted(measurements)
    best = _ViterbiPath()
    anomalous = _ViterbiPath(score=-math.inf)
    reference: list[T] = []
    unverified_days = set(scope.quarantined_days)
    for day in days:
        is_quarantined = day in scope.quarantined_days
        log_ratio = 0.0
        if is_quarantined or day >= scope.first_day:
            reference_days = _select_reference_days(days, day, set(best.anomalous_days), scope)
            reference = [measurements[reference_day] for reference_day in reference_days]
            log_ratio = compute_log_ratio(measurements[day], reference)
        if log_ratio < 0:
            unverified_days.discard(day)

        normal = _ViterbiPath(best.score, best.anomalous_days)
        entry_cost = 0 if is_quarantined else MIN_LOG_LIKELIHOOD_RATIO
        entered = _ViterbiPath(best.score - entry_cost, best.anomalous_days)
        previous = anomalous if anomalous.score > entered.score or best is anomalous else entered
        # A day without any evidence is never anomalous, so that an anomaly cannot extend over unexamined days.
        score = previous.score + log_ratio if log_ratio else -math.inf
        anomalous = _ViterbiPath(score, previous.resolved_days, (*previous.ongoing_days, day))
        best = anomalous if anomalous.score > normal.score else normal
    resolved_days = unverified_days.union(best.resolved_days).difference(best.ongoing_days)
    return Anomalies(tuple(sorted(resolved_days)), best.ongoing_days, reference)


def _select_reference_days(
    days: list[date], examined_day: date, anomalous_days: set[date], scope: DetectionScope
) -> list[date]:
    first_day = max((day for day in scope.accepted_days if day <= examined_day), default=date.min)
    normal_days = [day for day in days if day >= first_day and day not in anomalous_days]
    earlier_days = [day for day in normal_days if day < examined_day]
    if examined_day in scope.quarantined_days and len(earlier_days) < MIN_REFERENCE_DAY_COUNT:
        # The days before it have expired.
        return [day for day in normal_days if day not in scope.quarantined_days][:REFERENCE_DAY_COUNT]
    end = max(MIN_REFERENCE_DAY_COUNT, len(earlier_days) - REFERENCE_LAG_DAY_COUNT)
    return earlier_days[:end][-REFERENCE_DAY_COUNT:]
