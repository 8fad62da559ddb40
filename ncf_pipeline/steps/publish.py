"""Step 7: register the version, valid or rejected, and commit a new warehouse."""

from dataclasses import replace

import numpy as np

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.report.summary import format_primary_metric
from ncf_pipeline.serving.list_refresh import refresh_recommendations
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.steps.results import EvaluationResult, GatePass, PublicationResult, StepResults, ValidationResult
from ncf_pipeline.steps.staged_files import ROTATIONS_FILE
from ncf_pipeline.store.filesystem import remove_path
from ncf_pipeline.store.manifest import AlignmentRecord, InputRecord, Manifest, OutcomeRecord
from ncf_pipeline.store.manifest_writer import write_manifest
from ncf_pipeline.store.registry import (
    MAX_CONSECUTIVE_REJECTIONS,
    RejectionCause,
    VersionRecord,
    VersionRegistry,
    VersionStatus,
    get_utc_timestamp,
)
from ncf_pipeline.store.revisions import RevisionCause
from ncf_pipeline.store.schema import REJECTED_ROWS, TABLES, TableScope

# The only files that a rejected version keeps.
DIAGNOSTIC_FILES = {
    REJECTED_ROWS.file_name,
    *(table.file_name for table in TABLES.values() if table.scope is TableScope.ALL_VERSIONS),
}
ROTATION_DECIMALS = 8


def publish_version(context: RunContext, options: RunOptions, results: StepResults) -> PublicationResult:
    """Register the staged version. If there is none, or it is already registered, only apply the eligibility rules."""
    context.release_dataset()
    validation = results.validation
    if isinstance(validation, ValidationResult) and not validation.is_registered and not results.publication:
        return _register_version(context, options, validation.inputs, results)
    publication = apply_eligibility_rules(context)
    return replace(publication, warnings=results.publication.warnings) if results.publication else publication


def apply_eligibility_rules(context: RunContext) -> PublicationResult:
    """Bring the champion's lists up to date with the stored rules, for a run that registers no version."""
    registry = context.store.load_registry()
    has_changed = refresh_recommendations(context.store, registry, context.config)
    if has_changed:
        context.store.commit_revision(registry, RevisionCause.ELIGIBILITY)
    return PublicationResult(new_version=None, champion=_get_champion_name(registry), were_lists_refreshed=has_changed)


def _register_version(
    context: RunContext, options: RunOptions, inputs: InputRecord, results: StepResults
) -> PublicationResult:
    store = context.store
    registry = store.load_registry()
    next_name = registry.get_next_version_name(context.partition.last_day.isoformat())
    rolled_back_names = [record.version for record in registry.versions if record.is_rolled_back]
    is_outdated = inputs.version != next_name or inputs.parent_version in rolled_back_names
    if is_outdated or not context.version_directory.exists():
        raise PipelineError(
            f"The store changed after {inputs.version} was built; materialize its partition from the first asset."
        )
    if results.rejection:
        context.report_progress(f"Recording the rejection of {inputs.version}")
        for path in context.version_directory.glob("*"):
            if path.name not in DIAGNOSTIC_FILES:
                remove_path(path)
    else:
        context.report_progress(f"{'Publishing' if options.publish else 'Storing'} {inputs.version}")
    warnings = _list_rejection_warnings(context, registry, results) if options.publish else ()
    manifest = _build_manifest(context, inputs, results, (*results.warnings, *warnings))
    write_manifest(context.version_directory, manifest.to_document())

    registry.add_version(replace(_build_version_record(manifest, results), is_trial=not options.publish))
    registry.prune_versions(context.config.store.keep_versions)
    store.add_version(context.version_directory, inputs.version)
    has_changed = refresh_recommendations(store, registry, context.config)
    store.commit_revision(registry, _get_revision_cause(registry, inputs.version, has_changed))
    return PublicationResult(
        new_version=inputs.version,
        champion=_get_champion_name(registry),
        were_lists_refreshed=has_changed and registry.served_directory is not None,
        warnings=warnings,
    )


def _get_champion_name(registry: VersionRegistry) -> str | None:
    return registry.champion.version if registry.champion else None


def _get_revision_cause(registry: VersionRegistry, new_version: str, have_lists_changed: bool) -> RevisionCause:
    if _get_champion_name(registry) == new_version:
        return RevisionCause.PUBLISHED
    return RevisionCause.ELIGIBILITY if have_lists_changed else RevisionCause.VERSION_ADDED


def _list_rejection_warnings(context: RunContext, registry: VersionRegistry, results: StepResults) -> tuple[str, ...]:
    if not results.rejection or results.rejection.cause is not RejectionCause.GATE:
        return ()
    rejection_count = registry.count_consecutive_rejections(context.cutoff) + 1
    if rejection_count < MAX_CONSECUTIVE_REJECTIONS:
        return ()
    return (f"The gate has rejected {rejection_count} consecutive versions; the next run retrains in full.",)


def _build_manifest(
    context: RunContext, inputs: InputRecord, results: StepResults, warnings: tuple[str, ...]
) -> Manifest:
    rejection = results.rejection
    return Manifest(
        inputs=inputs,
        outcome=OutcomeRecord(rejection.reason if rejection else None, warnings),
        training=results.training.record if results.training else None,
        evaluation=results.evaluation.record if isinstance(results.evaluation, EvaluationResult) else None,
        alignment=None if rejection else _load_alignment(context),
        scoring=results.scoring.record if results.scoring else None,
    )


def _load_alignment(context: RunContext) -> AlignmentRecord:
    with np.load(context.staging_directory / ROTATIONS_FILE) as rotations:
        return AlignmentRecord(
            {
                side: rotation.astype(np.float64).round(ROTATION_DECIMALS).tolist()
                for side, rotation in rotations.items()
            }
        )


def _get_status_reason(results: StepResults) -> str:
    if results.rejection:
        return results.rejection.reason
    evaluation = results.evaluation
    if results.scoring and isinstance(evaluation, EvaluationResult) and isinstance(evaluation.gate_decision, GatePass):
        return evaluation.gate_decision.description
    raise PipelineError(f"{results.version} cannot be published before it has passed the gate and been scored.")


def _build_version_record(manifest: Manifest, results: StepResults) -> VersionRecord:
    inputs = manifest.inputs
    training = manifest.training
    rejection = results.rejection
    return VersionRecord(
        version=inputs.version,
        cutoff=inputs.cutoff,
        status=VersionStatus.REJECTED if rejection else VersionStatus.CHALLENGER,
        reason=_get_status_reason(results),
        mode=training.mode if training else None,
        parent_version=inputs.parent_version,
        architecture=training.spec.architecture if training else None,
        interaction_count=inputs.interaction_count,
        created_at=get_utc_timestamp(),
        primary_metric_summary=format_primary_metric(manifest.evaluation),
        fingerprint=inputs.fingerprint,
        interactions_hash=inputs.interactions_hash,
        rejection_cause=rejection.cause if rejection else None,
    )
