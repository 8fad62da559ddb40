"""Part of the validation step: recognize inputs that the store has already seen."""

from dataclasses import replace

from ncf_pipeline.steps.options import GATE_CHECK_NAME, RunOptions
from ncf_pipeline.steps.results import Rejection, Skip, ValidationResult
from ncf_pipeline.store.registry import RejectionCause, VersionRecord, VersionRegistry, VersionStatus
from ncf_pipeline.validation.rule_checks import RULE_CHECK_SPECS


def detect_unchanged_inputs(
    registry: VersionRegistry, options: RunOptions, result: ValidationResult
) -> ValidationResult | Skip | None:
    """Return the outcome of an earlier run on the same inputs or the same events, or None to build `result`."""
    inputs = result.inputs
    # A trial does not stand in for a run that publishes.
    records = [record for record in registry.versions if not (record.is_trial and options.publish)]
    identical = next((record for record in reversed(records) if record.fingerprint == inputs.fingerprint), None)
    if identical and not identical.rejection_cause:
        status = "rolled back" if identical.is_rolled_back else identical.status
        return _build_skip(result, f"{identical.version} ({status}) was built from the same inputs")
    if identical and identical.rejection_cause and _is_still_rejected(identical, options, result):
        rejection = result.rejection or Rejection(identical.rejection_cause, identical.reason)
        return replace(
            result, inputs=replace(inputs, version=identical.version), rejection=rejection, is_registered=True
        )
    if rolled_back_version := registry.pruned_rollbacks.get(inputs.fingerprint):
        return _build_skip(result, f"{rolled_back_version} (rolled back) was built from the same inputs")
    if result.rejection or not options.publish:
        return None
    if rolled_back_version := registry.find_rollback_before_erasure(inputs.version):
        return _build_skip(
            result,
            f"{rolled_back_version} was rolled back, and a later erasure hides whether its inputs have changed. To "
            "replace it, run this partition with --no-publish, and then use `ncf promote`",
        )
    earlier_records = registry.list_versions_until(inputs.cutoff)
    previous = next((record for record in earlier_records if _was_publishable(record)), None)
    if previous and previous.interactions_hash == inputs.interactions_hash and previous.cutoff < inputs.cutoff:
        return _build_skip(result, f"there are no new events since {previous.version}")
    return None


def _is_still_rejected(record: VersionRecord, options: RunOptions, result: ValidationResult) -> bool:
    """The data checks also depend on the store and the options, so their current result decides."""
    if result.rejection:
        return True
    if record.rejection_cause is RejectionCause.GATE:
        return not options.is_accepted(GATE_CHECK_NAME)
    return record.rejection_cause is RejectionCause.HEALTH


def _was_publishable(record: VersionRecord) -> bool:
    return record.status is not VersionStatus.REJECTED and not record.is_trial


def _build_skip(result: ValidationResult, reason: str) -> Skip:
    # There is no version to reject, but a failed check may have deferred a removal from the rules.
    has_failed_rule_check = any(check.name in RULE_CHECK_SPECS and not check.passed for check in result.inputs.checks)
    failures = (result.rejection.reason,) if result.rejection and has_failed_rule_check else ()
    return Skip(reason, result.inputs, (*result.warnings, *failures))
