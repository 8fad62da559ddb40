"""Step 2: clean and check the staged rows, store the eligibility rules, and decide whether to build a version."""

import shutil
from datetime import datetime
from pathlib import Path

from ncf_pipeline.config.schema import redact_config
from ncf_pipeline.ingestion.cleaning import PARTITION_ROWS_FILE, HistoryCleaner, open_history
from ncf_pipeline.ingestion.customers import CUSTOMER_ATTRIBUTES_FILE, check_customer_loss
from ncf_pipeline.ingestion.profile import DataProfile, ParentEventSample
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.fingerprint import compute_fingerprint, compute_interactions_hash, compute_source_config_hash
from ncf_pipeline.steps.options import ACCEPT_REWRITE_CHECKS, RunOptions, list_overridable_checks
from ncf_pipeline.steps.quarantine import DailyCheckResult, run_daily_checks
from ncf_pipeline.steps.reruns import detect_unchanged_inputs
from ncf_pipeline.steps.results import ExtractionResult, Rejection, Skip, ValidationResult
from ncf_pipeline.steps.rules import HistoryState, load_stored_rules, update_rules
from ncf_pipeline.steps.staged_files import UNPUBLISHED_ROWS_FILE
from ncf_pipeline.store import schema
from ncf_pipeline.store.artifacts import CATALOG_FILE, EVENT_SAMPLE_FILE, EXCLUSIONS_FILE, OPT_OUTS_FILE
from ncf_pipeline.store.erasure import erase_from_new_table
from ncf_pipeline.store.manifest import CheckRecord, InputRecord, Severity, merge_days
from ncf_pipeline.store.parquet import read_parquet, write_rows, write_table
from ncf_pipeline.store.registry import RejectionCause, VersionRegistry
from ncf_pipeline.store.serialization import CorruptStoreError, serialize_record
from ncf_pipeline.store.version import VersionArtifacts
from ncf_pipeline.validation.checks import KNOWN_OUTCOMES_CHECK, REWRITE_CHECKS, validate_profile
from ncf_pipeline.validation.daily_checks import DAILY_CHECK_SPECS
from ncf_pipeline.validation.partition_checks import validate_partition_rows, validate_suite
from ncf_pipeline.validation.rule_checks import RULE_CHECK_SPECS
from ncf_pipeline.validation.source_checks import validate_questions


def validate_history(context: RunContext, options: RunOptions, extraction: ExtractionResult) -> ValidationResult | Skip:
    stored_rules = load_stored_rules(context, options)
    if extraction.summary.is_before_first_event:
        rule_checks = update_rules(context, options, stored_rules, HistoryState.EMPTY)
        rejection = _build_rejection(context, options, rule_checks)
        reason = f"no event had occurred and been recorded by the end of {context.partition.last_day}"
        return Skip(reason, warnings=(rejection.reason,) if rejection else ())

    context.report_progress(f"Validating {extraction.summary.row_count:,} rows")
    registry = context.store.load_registry()
    parent, parent_warnings = _select_parent(context, registry)
    parent_sample = _get_parent_sample(context, parent)
    with open_history(
        context.staging_directory, extraction.summary, context.config.source, context.partition, parent_sample
    ) as history:
        daily_result = run_daily_checks(context, options, parent, history)
        profile = history.write_interactions(
            merge_days(daily_result.quarantined_days),
            stored_rules.refusals,
            is_labelled=context.config.model.labelled is True,
        )
        unpublished_rows_path = _write_unpublished_rows(context, history, parent_sample)
    history_checks = _run_history_checks(context, options, extraction, profile, daily_result, unpublished_rows_path)
    history_state = HistoryState.REJECTED if _list_blocking_checks(options, history_checks) else HistoryState.VALID
    rule_checks = update_rules(context, options, stored_rules, history_state)
    checks = [*history_checks, *rule_checks]

    has_accepted_rewrite = any(check.name in REWRITE_CHECKS and not check.passed for check in checks)
    parent_customer_count = parent.manifest.inputs.listed_customer_count if parent else 0
    result = ValidationResult(
        inputs=_build_input_record(context, registry, parent, extraction, profile, daily_result, checks),
        warnings=(
            *extraction.summary.warnings,
            *parent_warnings,
            *check_customer_loss(extraction.summary.customer_count, parent_customer_count),
            *_list_check_warnings(options, checks, profile),
            *daily_result.warnings,
        ),
        rejection=_build_rejection(context, options, checks),
        is_history_rewritten=options.accept_rewrite or has_accepted_rewrite,
        pairing_history=daily_result.pairing_history,
    )
    # A newly accepted anomaly changes what this and later versions are trained on, although no input has changed.
    parent_acceptances = parent.manifest.inputs.accepted_changes if parent else {}
    has_new_acceptance = daily_result.accepted_changes != parent_acceptances and not result.rejection
    if not has_new_acceptance and (earlier_result := detect_unchanged_inputs(registry, options, result)):
        return earlier_result
    _write_diagnostic_files(context, registry, result.inputs)
    return result


def _write_unpublished_rows(
    context: RunContext, history: HistoryCleaner, parent_sample: ParentEventSample | None
) -> Path | None:
    """Write the rows between the parent and this partition, if there is such a period and a suite to validate it."""
    start = context.partition.start
    if not context.config.validation.expectation_suite or not parent_sample or parent_sample.cutoff >= start:
        return None
    path = context.staging_directory / UNPUBLISHED_ROWS_FILE
    history.write_rows(path, parent_sample.cutoff, start)
    return path


def _run_history_checks(
    context: RunContext,
    options: RunOptions,
    extraction: ExtractionResult,
    profile: DataProfile,
    daily_result: DailyCheckResult,
    unpublished_rows_path: Path | None,
) -> list[CheckRecord]:
    config = context.config
    accepted_checks = options.all_accepted_checks
    rows_path = context.staging_directory / PARTITION_ROWS_FILE
    return [
        *validate_questions(extraction.summary.questions),
        *validate_profile(profile, config.validation, context.partition, accepted_checks),
        *daily_result.checks,
        *validate_partition_rows(rows_path, extraction.summary, profile, config, accepted_checks),
        *validate_suite(rows_path, config, accepted_checks, unpublished_rows_path),
    ]


def _select_parent(context: RunContext, registry: VersionRegistry) -> tuple[VersionArtifacts | None, list[str]]:
    """Return the latest valid, intact version that is not after this partition, and a warning for each corrupt one."""
    warnings: list[str] = []
    for record in registry.list_versions_until(context.cutoff):
        if not record.is_valid:
            continue
        version = context.store.open_version(record.version)
        try:
            version.verify_version()
            return version, warnings
        except CorruptStoreError as error:
            warnings.append(f"Not used as a parent: {error}")
    return None, warnings


def _get_parent_sample(context: RunContext, parent: VersionArtifacts | None) -> ParentEventSample | None:
    if not parent:
        return None
    source_config_hash = compute_source_config_hash(context.config, context.partition)
    return ParentEventSample(
        path=parent.get_verified_path(EVENT_SAMPLE_FILE),
        cutoff=datetime.fromisoformat(parent.manifest.inputs.cutoff),
        has_same_interpretation=parent.manifest.inputs.source_config_hash == source_config_hash,
        quarantined_days=merge_days(parent.manifest.inputs.quarantined_days),
    )


def _is_failed_error(check: CheckRecord) -> bool:
    return check.severity is Severity.ERROR and not check.passed


def _list_blocking_checks(options: RunOptions, checks: list[CheckRecord]) -> list[CheckRecord]:
    return [check for check in checks if _is_failed_error(check) and not options.is_accepted(check.name)]


def _build_input_record(
    context: RunContext,
    registry: VersionRegistry,
    parent: VersionArtifacts | None,
    extraction: ExtractionResult,
    profile: DataProfile,
    daily_result: DailyCheckResult,
    checks: list[CheckRecord],
) -> InputRecord:
    interactions_hash = compute_interactions_hash(profile.interactions_hash, context.config, context.partition)
    reference_paths = [context.staging_directory / name for name in (CATALOG_FILE, EXCLUSIONS_FILE, OPT_OUTS_FILE)]
    if context.config.source.customers:
        reference_paths.append(context.staging_directory / CUSTOMER_ATTRIBUTES_FILE)
    # The fingerprint omits the checks that depend on the store, so that a rerun finds its own version.
    store_checks = (*REWRITE_CHECKS, *DAILY_CHECK_SPECS, *RULE_CHECK_SPECS)
    failed_names = [check.name for check in checks if _is_failed_error(check) and check.name not in store_checks]
    return InputRecord(
        version=registry.get_next_version_name(context.partition.last_day.isoformat()),
        parent_version=parent.name if parent else None,
        cutoff=context.cutoff,
        config=redact_config(context.config),
        source_config_hash=compute_source_config_hash(context.config, context.partition),
        interactions_hash=interactions_hash,
        fingerprint=compute_fingerprint(interactions_hash, context.cutoff, reference_paths, failed_names),
        row_counts={reason.value: row_count for reason, row_count in profile.row_counts.items()},
        checks=tuple(checks),
        quarantined_days=daily_result.quarantined_days,
        accepted_changes=daily_result.accepted_changes,
        listed_customer_count=extraction.summary.customer_count,
    )


def _list_check_warnings(options: RunOptions, checks: list[CheckRecord], profile: DataProfile) -> list[str]:
    blocking_checks = _list_blocking_checks(options, checks)
    warnings = []
    for check in checks:
        has_unknown_outcomes = check.name == KNOWN_OUTCOMES_CHECK and profile.unknown_outcome_count > 0
        if check not in blocking_checks and (not check.passed or has_unknown_outcomes):
            warnings.append(f"{check.name}: {check.observed}")
    return warnings


def _build_rejection(context: RunContext, options: RunOptions, checks: list[CheckRecord]) -> Rejection | None:
    blocking_checks = _list_blocking_checks(options, checks)
    if not blocking_checks:
        return None
    names = [check.name for check in blocking_checks]
    first_check, *other_checks = blocking_checks
    reason = f"{first_check.name} failed: {first_check.observed}"
    if other_checks:
        reason += f". Also failed: {', '.join(check.name for check in other_checks)}"
    if set(names) <= set(list_overridable_checks(context.config)):
        reason += f". {options.format_override(context.partition, names)}"
    is_only_rewrite = first_check.name in REWRITE_CHECKS and set(names) <= set(ACCEPT_REWRITE_CHECKS)
    return Rejection(RejectionCause.REWRITE if is_only_rewrite else RejectionCause.VALIDATION, reason)


def _write_diagnostic_files(context: RunContext, registry: VersionRegistry, inputs: InputRecord) -> None:
    directory = context.version_directory
    write_rows(directory, schema.DATA_CHECKS, inputs.version, [serialize_record(check) for check in inputs.checks])
    count_rows = [{"reason": reason, "rows": row_count} for reason, row_count in inputs.row_counts.items()]
    write_rows(directory, schema.ROW_COUNTS, inputs.version, count_rows)
    # Extraction omits erased customers by their id column, but an invalid row can hold the id in any column.
    rejected_rows_path = context.staging_directory / schema.REJECTED_ROWS.file_name
    erase_from_new_table(registry, rejected_rows_path)
    rejected_rows = read_parquet(rejected_rows_path)
    rejected_columns = dict(zip(rejected_rows.column_names, rejected_rows.columns, strict=True))
    write_table(directory, schema.REJECTED_ROWS, inputs.version, [rejected_columns])
    shutil.copyfile(context.staging_directory / EVENT_SAMPLE_FILE, directory / EVENT_SAMPLE_FILE)
