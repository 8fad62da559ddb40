"""Dagster's check results, from a run's results or from a stored version."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import dagster as dg

from ncf_pipeline.orchestration.deployment import Deployment
from ncf_pipeline.orchestration.freshness import check_champion_freshness
from ncf_pipeline.steps.options import GATE_CHECK_NAME, RunOptions
from ncf_pipeline.steps.results import HEALTH_CHECK_NAME, EvaluationResult, Rejection, StepResults
from ncf_pipeline.store.manifest import CheckRecord, EvaluationRecord, Severity
from ncf_pipeline.store.registry import RejectionCause

SEVERITIES = {Severity.ERROR: dg.AssetCheckSeverity.ERROR, Severity.WARNING: dg.AssetCheckSeverity.WARN}


@dataclass(frozen=True)
class VersionChecks:
    """The checks that were evaluated for `version`. A failure that did not reject it is a warning."""

    version: str | None
    records: tuple[CheckRecord, ...]

    def build_results(self, check_keys: Iterable[dg.AssetCheckKey]) -> dict[dg.AssetCheckKey, dg.AssetCheckResult]:
        """Return the result of each of `check_keys` that was evaluated."""
        keys_by_name = {key.name: key for key in check_keys}
        return {
            keys_by_name[record.name]: _build_check_result(keys_by_name[record.name], record, self.version)
            for record in self.records
            if record.name in keys_by_name
        }


def list_run_checks(deployment: Deployment, options: RunOptions, results: StepResults) -> VersionChecks:
    """Return the checks that the run has evaluated so far."""
    evaluation = results.evaluation.record if isinstance(results.evaluation, EvaluationResult) else None
    rejection = results.rejection
    records = [*results.checks, *_list_model_checks(evaluation, rejection, has_embeddings=bool(results.embedding))]
    if results.publication:
        records.append(check_champion_freshness(deployment.config))
    adjusted_records = [
        _downgrade_failure(record) if not rejection or options.is_accepted(record.name) else record
        for record in records
    ]
    return VersionChecks(results.version, tuple(adjusted_records))


def evaluate_stored_checks(
    deployment: Deployment, check_keys: Iterable[dg.AssetCheckKey], cutoff: str
) -> list[dg.AssetCheckResult]:
    """Return the results for the latest version until `cutoff`, whose data is immutable, and today's freshness."""
    checks = _load_stored_checks(deployment, cutoff)
    checks = replace(checks, records=(*checks.records, check_champion_freshness(deployment.config)))
    results_by_key = checks.build_results(check_keys)
    reason = f"{checks.version} has no result for this check" if checks.version else "there is no version yet"
    for key in check_keys:
        if key not in results_by_key:
            record = CheckRecord(key.name, Severity.WARNING, passed=False, observed=f"not evaluated: {reason}")
            results_by_key[key] = _build_check_result(key, record, checks.version)
    return list(results_by_key.values())


def _load_stored_checks(deployment: Deployment, cutoff: str) -> VersionChecks:
    store = deployment.store
    versions = store.load_registry().list_versions_until(cutoff)
    if not versions:
        return VersionChecks(None, ())
    version = versions[0]
    manifest = store.open_version(version.version).manifest
    rejection = Rejection(version.rejection_cause, version.reason) if version.rejection_cause else None
    model_checks = _list_model_checks(manifest.evaluation, rejection, has_embeddings=bool(manifest.alignment))
    records = (*manifest.inputs.checks, *model_checks)
    return VersionChecks(version.version, records if rejection else tuple(map(_downgrade_failure, records)))


def _list_model_checks(
    evaluation: EvaluationRecord | None, rejection: Rejection | None, has_embeddings: bool
) -> list[CheckRecord]:
    """Return the gate and the health check, as far as they were reached."""
    cause = rejection.cause if rejection else None
    records = []
    if evaluation and evaluation.gate:
        records.append(evaluation.gate)
    elif rejection and cause is RejectionCause.GATE:
        records.append(CheckRecord(GATE_CHECK_NAME, Severity.ERROR, passed=False, observed=rejection.reason))
    if rejection and cause is RejectionCause.HEALTH:
        records.append(CheckRecord(HEALTH_CHECK_NAME, Severity.ERROR, passed=False, observed=rejection.reason))
    elif has_embeddings or cause is RejectionCause.GATE:
        observed = "finite, and neither diverged nor collapsed"
        records.append(CheckRecord(HEALTH_CHECK_NAME, Severity.ERROR, passed=True, observed=observed))
    return records


def _downgrade_failure(record: CheckRecord) -> CheckRecord:
    return record if record.passed else replace(record, severity=Severity.WARNING)


def _build_check_result(key: dg.AssetCheckKey, record: CheckRecord, version: str | None) -> dg.AssetCheckResult:
    metadata = {"version": version, "value": record.value}
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=record.passed,
        severity=SEVERITIES[record.severity],
        description=record.observed,
        metadata={name: value for name, value in metadata.items() if value is not None},
    )
