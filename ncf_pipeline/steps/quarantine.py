"""Part of the validation step: apply the daily checks, and decide which days are quarantined.

The decision depends only on the parent version and the events, and every run examines the quarantined days again. So
they are used as soon as they are corrected.
"""

import math
from dataclasses import dataclass, replace
from datetime import date, timedelta

from ncf_pipeline.ingestion.cleaning import HistoryCleaner
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.store.manifest import CheckRecord, DailyPairing, DaysByCheck
from ncf_pipeline.store.version import VersionArtifacts
from ncf_pipeline.validation.anomalous_days import (
    REFERENCE_DAY_COUNT,
    REFERENCE_LAG_DAY_COUNT,
    AnomalyReport,
    DetectionScope,
)
from ncf_pipeline.validation.anonymous_share import ANONYMOUS_SHARE_CHECK, detect_anonymous_anomalies
from ncf_pipeline.validation.checks import BoundedMetric, MetricBounds, evaluate_checks
from ncf_pipeline.validation.daily_checks import (
    COUNT_CHECKS,
    DAILY_CHECK_SPECS,
    PAIRING_CHECK,
    detect_pairing_anomalies,
)
from ncf_pipeline.validation.pairing_history import MIN_OFFER_AGE_DAYS

# The days before the parent's cutoff that are examined again, since a small feed reveals a fault only gradually.
REEXAMINED_PERIOD = timedelta(days=28)
# Every re-examined day has a whole reference.
PAIRING_HISTORY_LENGTH = REEXAMINED_PERIOD.days + REFERENCE_LAG_DAY_COUNT + REFERENCE_DAY_COUNT


@dataclass(frozen=True)
class DailyCheckResult:
    """The result of the daily checks. `InputRecord` and `ValidationResult` describe the fields of the same name."""

    checks: list[CheckRecord]
    warnings: list[str]
    quarantined_days: DaysByCheck
    accepted_changes: DaysByCheck
    pairing_history: tuple[DailyPairing, ...]


@dataclass(frozen=True)
class _Decision:
    metric: BoundedMetric
    quarantined_days: tuple[date, ...]
    accepted_days: tuple[date, ...]
    warning: str | None = None


def run_daily_checks(
    context: RunContext, options: RunOptions, parent: VersionArtifacts | None, history: HistoryCleaner
) -> DailyCheckResult:
    trial_counts = history.count_daily_trials()
    attribution_period = timedelta(days=math.ceil(context.config.source.outcomes.attribution_days))
    decisions = {}
    for name, check in COUNT_CHECKS.items():
        scope = _build_scope(context, parent, name)
        if check.uses_closed_windows and trial_counts is not None:
            scope = replace(scope, first_day=scope.first_day - attribution_period)
            report = check.detect_trial_anomalies(trial_counts, history.daily_counts, scope)
        else:
            report = check.detect_anomalies(history.daily_counts, scope)
        decisions[name] = _decide_check(options, name, report, scope)
    scope = _build_scope(context, parent, ANONYMOUS_SHARE_CHECK)
    report = detect_anonymous_anomalies(history.count_daily_anonymous_rows(), scope)
    decisions[ANONYMOUS_SHARE_CHECK] = _decide_check(options, ANONYMOUS_SHARE_CHECK, report, scope)
    scope = _build_scope(context, parent, PAIRING_CHECK)
    pairing_by_day = _extend_pairing_history(context, parent, history, scope) if parent else {}
    report = detect_pairing_anomalies(pairing_by_day, scope)
    decisions[PAIRING_CHECK] = _decide_check(options, PAIRING_CHECK, report, scope)

    metrics = {name: decision.metric for name, decision in decisions.items()}
    quarantined_days = {name: decision.quarantined_days for name, decision in decisions.items()}
    accepted_changes = {name: decision.accepted_days for name, decision in decisions.items()}
    normal_days = sorted(set(pairing_by_day).difference(*quarantined_days.values()))
    return DailyCheckResult(
        checks=evaluate_checks(DAILY_CHECK_SPECS, metrics, options.all_accepted_checks),
        warnings=[decision.warning for decision in decisions.values() if decision.warning],
        quarantined_days={name: days for name, days in quarantined_days.items() if days},
        accepted_changes={name: days for name, days in accepted_changes.items() if days},
        pairing_history=tuple(pairing_by_day[day] for day in normal_days[-PAIRING_HISTORY_LENGTH:]),
    )


def _build_scope(context: RunContext, parent: VersionArtifacts | None, check_name: str) -> DetectionScope:
    if not parent:
        return DetectionScope(context.partition.last_day - REEXAMINED_PERIOD)
    inputs = parent.manifest.inputs
    return DetectionScope(
        first_day=inputs.get_last_day(context.partition.timezone) - REEXAMINED_PERIOD,
        quarantined_days=inputs.quarantined_days.get(check_name, ()),
        accepted_days=inputs.accepted_changes.get(check_name, ()),
    )


def _extend_pairing_history(
    context: RunContext, parent: VersionArtifacts, history: HistoryCleaner, scope: DetectionScope
) -> dict[date, DailyPairing]:
    """Return the parent's pairing history, with its own pairing AUC on each day that it was not trained on."""
    # Imported lazily, so that a first run's validation does not import PyTorch.
    from ncf_pipeline.steps.daily_pairing import measure_realized_pairing

    parent_last_day = parent.manifest.inputs.get_last_day(context.partition.timezone)
    unseen_days = [day for day in history.daily_counts if day > parent_last_day or day in scope.quarantined_days]
    evaluation = parent.manifest.evaluation
    earlier_entries = evaluation.pairing_history if evaluation else ()
    new_entries = measure_realized_pairing(parent, history.sample_responses(unseen_days, MIN_OFFER_AGE_DAYS))
    return {entry.day: entry for entry in (*earlier_entries, *new_entries)}


def _decide_check(options: RunOptions, name: str, report: AnomalyReport, scope: DetectionScope) -> _Decision:
    resolved_days = report.anomalies.resolved_days
    ongoing_days = report.anomalies.ongoing_days
    observed = report.observed
    if ongoing_days:
        observed += f"; the anomaly started on {ongoing_days[0]}"
    ongoing_day_count = len(ongoing_days) if report.has_reference else None
    metric = BoundedMetric(MetricBounds(ongoing_day_count, maximum=0), observed, report.fix)
    accepted_days = tuple(scope.accepted_days)
    if ongoing_days and options.is_accepted(name):
        return _Decision(metric, resolved_days, accepted_days + ongoing_days)
    if name in options.accepted_checks:
        return _Decision(metric, (), accepted_days + resolved_days)

    if resolved_days:
        metric = replace(metric, observed=f"{observed}; {len(resolved_days)} day(s) are quarantined")
    warning = None
    if new_days := [day for day in resolved_days if day not in scope.quarantined_days]:
        warning = (
            f"{name} found {len(new_days)} anomalous day(s) from {new_days[0]} to {new_days[-1]}. Their events are "
            "quarantined: they are not trained on until they are corrected."
        )
    return _Decision(metric, resolved_days, accepted_days, warning)
