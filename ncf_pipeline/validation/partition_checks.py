"""The checks that expectations compute on the partition's own rows: the built-in ones, and the user's suite."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq

from ncf_pipeline.config.schema import PipelineConfig, ValidationConfig
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.ingestion.cleaning_parameters import MAX_ID_LENGTH
from ncf_pipeline.ingestion.extraction import StagingSummary
from ncf_pipeline.ingestion.profile import DataProfile
from ncf_pipeline.store.manifest import CheckRecord
from ncf_pipeline.validation.checks import (
    INVALID_ROWS_FIX,
    INVALID_TIMESTAMPS_FIX,
    BoundedMetric,
    CheckSpec,
    DecidedBounds,
    MetricBounds,
    evaluate_checks,
    get_outcome_fix,
)
from ncf_pipeline.validation.expectation_runner import (
    ROW_LEVEL_TYPES,
    ExpectationResult,
    build_expectation,
    run_expectations,
)
from ncf_pipeline.validation.expectation_suite import (
    SUITE_SETTING,
    ExpectationSpec,
    InvalidExpectationError,
    build_expectation_error,
    build_suite_check_specs,
    load_suite,
)

CUSTOMER_IDS_CHECK = "partition_customer_ids_are_valid"
OFFER_IDS_CHECK = "partition_offer_ids_are_valid"
TIMES_CHECK = "partition_times_are_readable"
OUTCOMES_CHECK = "partition_outcomes_are_known"
PARTITION_CHECK_SPECS = {
    CUSTOMER_IDS_CHECK: CheckSpec(
        "The number of the partition's rows with an overlong customer id is within the limit."
    ),
    OFFER_IDS_CHECK: CheckSpec(
        "The number of the partition's rows with an empty or overlong offer id is within the limit."
    ),
    TIMES_CHECK: CheckSpec(
        "The number of the partition's rows with a timestamp that cannot be parsed is within the limit."
    ),
    OUTCOMES_CHECK: CheckSpec(
        "The number of the partition's rows with an unknown or empty outcome is within the limit."
    ),
}
# The partition's own rows are a small sample, so their limits are wider than the history's.
MIN_ALLOWED_INVALID_ROWS = 20
MIN_ALLOWED_INVALID_FRACTION = 0.25


def validate_partition_rows(
    rows_path: Path,
    staging_summary: StagingSummary,
    profile: DataProfile,
    config: PipelineConfig,
    accepted_checks: Collection[str] = (),
) -> list[CheckRecord]:
    """Return the result of every check in `PARTITION_CHECK_SPECS`.

    Args:
        rows_path: The staged `PARTITION_ROWS_FILE`.
        staging_summary: Which optional columns the history has.
        profile: The result of `HistoryCleaner.write_interactions`.
        config: The thresholds.
        accepted_checks: The checks whose failure the user has accepted.
    """
    specs_by_check = _build_expectation_specs(staging_summary, profile)
    check_names = [name for name, specs in specs_by_check.items() for _ in specs]
    expectations = [
        build_expectation(spec, config.schedule.timezone) for specs in specs_by_check.values() for spec in specs
    ]
    invalid_row_counts: Counter[str] = Counter()
    for name, result in zip(check_names, run_expectations(expectations, rows_path), strict=True):
        if result.row_counts is None:
            raise PipelineError(f"Great Expectations raised {result.error_name} in {name}; reinstall the package.")
        invalid_row_counts[name] += result.row_counts.unexpected_count

    row_count = pq.read_metadata(rows_path).num_rows
    fixes_by_check = {TIMES_CHECK: INVALID_TIMESTAMPS_FIX, OUTCOMES_CHECK: get_outcome_fix(profile)}
    metrics = {
        name: _measure_invalid_rows(count, row_count, config.validation, fixes_by_check.get(name, INVALID_ROWS_FIX))
        for name, count in invalid_row_counts.items()
    }
    for name, specs in specs_by_check.items():
        if not specs:
            metrics[name] = BoundedMetric(MetricBounds(None), "the history has no such column")
    return evaluate_checks(PARTITION_CHECK_SPECS, metrics, accepted_checks)


def validate_suite(
    rows_path: Path,
    config: PipelineConfig,
    accepted_checks: Collection[str] = (),
    unpublished_rows_path: Path | None = None,
) -> list[CheckRecord]:
    """Return the result of each expectation of `validation.expectation_suite` on the rows at `rows_path`.

    A row-level one must also hold at `unpublished_rows_path`, or rejected rows would go live with the next partition.

    Raises:
        UsageError: The suite is invalid.
    """
    suite_path = config.validation.expectation_suite
    suite = load_suite(suite_path)
    if not suite:
        return []
    expectations = []
    for number, spec in enumerate(suite.values(), start=1):
        try:
            expectations.append(build_expectation(spec, config.schedule.timezone))
        except InvalidExpectationError as error:
            raise build_expectation_error(suite_path, number, error) from None
    results = run_expectations(expectations, rows_path)
    metrics = {name: _measure_suite_result(result) for name, result in zip(suite, results, strict=True)}
    if unpublished_rows_path:
        named_expectations = zip(suite, expectations, strict=True)
        row_level = {name: item for name, item in named_expectations if item.expectation_type in ROW_LEVEL_TYPES}
        earlier_results = run_expectations(list(row_level.values()), unpublished_rows_path)
        for name, result in zip(row_level, earlier_results, strict=True):
            if not result.passed:
                metric = _measure_suite_result(result)
                metrics[name] = replace(metric, observed=f"{metric.observed} in earlier partitions that are not live")
    return evaluate_checks(build_suite_check_specs(suite), metrics, accepted_checks)


def _build_expectation_specs(staging_summary: StagingSummary, profile: DataProfile) -> dict[str, list[ExpectationSpec]]:
    """Return each check's expectations. No row fails two of one check, since only the first evaluates nulls."""
    time_specs = [_build_not_null_spec("occurred_at")]
    outcome_arguments = {"column": "outcome", "value_set": list(profile.known_outcomes)}
    outcome_specs = [_build_not_null_spec("outcome")]
    outcome_specs.append(ExpectationSpec("expect_column_values_to_be_in_set", outcome_arguments))
    return {
        CUSTOMER_IDS_CHECK: [_build_length_spec("customer_id")],
        OFFER_IDS_CHECK: [_build_not_null_spec("offer_id"), _build_length_spec("offer_id")],
        TIMES_CHECK: time_specs if staging_summary.has_timestamps else [],
        OUTCOMES_CHECK: outcome_specs if staging_summary.has_outcomes else [],
    }


def _build_not_null_spec(column: str) -> ExpectationSpec:
    return ExpectationSpec("expect_column_values_to_not_be_null", {"column": column})


def _build_length_spec(column: str) -> ExpectationSpec:
    return ExpectationSpec("expect_column_value_lengths_to_be_between", {"column": column, "max_value": MAX_ID_LENGTH})


def _measure_invalid_rows(invalid_row_count: int, row_count: int, config: ValidationConfig, fix: str) -> BoundedMetric:
    allowed_fraction = max(MIN_ALLOWED_INVALID_FRACTION, config.max_bad_share)
    allowed_row_count = max(MIN_ALLOWED_INVALID_ROWS, row_count * allowed_fraction)
    observed = f"{invalid_row_count:,} of the partition's {row_count:,} rows are invalid"
    return BoundedMetric(MetricBounds(invalid_row_count, maximum=allowed_row_count), observed, fix)


def _measure_suite_result(result: ExpectationResult) -> BoundedMetric:
    fix = f"correct the source, or the expectation in {SUITE_SETTING}"
    value = None
    if result.error_name:
        observed = f"the expectation raised {result.error_name}"
        fix = f"check in {SUITE_SETTING} that it supports pandas and the column's type"
    elif counts := result.row_counts:
        observed = f"{counts.unexpected_count:,} of {counts.evaluated_count:,} evaluated rows are unexpected"
        value = counts.unexpected_fraction
    elif result.aggregate is not None:
        observed = f"the observed value is {result.aggregate:,.10g}"
        value = result.aggregate
    else:
        observed = "the expectation is met" if result.passed else "the expectation is not met"
    return BoundedMetric(DecidedBounds(value, result.passed), observed, fix)
