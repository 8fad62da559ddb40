"""The checks on the whole history."""

import math
from dataclasses import replace
from datetime import date, timedelta

import pytest

from ncf_pipeline.config.schema import ValidationConfig
from ncf_pipeline.ingestion.profile import HistoryChange
from ncf_pipeline.ingestion.response_delays import ResponseDelays
from ncf_pipeline.ingestion.row_reasons import INVALID_REASONS, RowReason
from ncf_pipeline.partitions import Partition
from ncf_pipeline.validation.checks import (
    CHECK_SPECS,
    INVALID_REASONS_BY_CHECK,
    MetricBounds,
    Severity,
    compute_volume_ratio,
    validate_profile,
)
from tests.unit.validation.builders import VALID_PROFILE

WINDOW_CHECK = "responses_within_attribution_window"
PARTITION = Partition(date(2025, 3, 10), day_count=1, timezone="UTC")


def run_checks(max_bad_share=0.05, **profile_changes):
    profile = replace(VALID_PROFILE, **profile_changes)
    results = validate_profile(profile, ValidationConfig(max_bad_share=max_bad_share), PARTITION)
    return {result.name: result for result in results}


def get_failed_checks(**changes):
    return {name for name, result in run_checks(**changes).items() if not result.passed}


def build_daily_counts(day, event_count, reference_count):
    reference_counts = {day - timedelta(weeks=week_count): reference_count for week_count in range(1, 5)}
    return reference_counts | {day: event_count}


def test_metric_bounds_with_nan_value_are_not_satisfied():
    assert not MetricBounds(math.nan, maximum=1).is_satisfied


def test_validate_profile_with_valid_data_passes_every_check_in_order():
    results = run_checks()
    assert list(results) == list(CHECK_SPECS)
    assert all(result.passed for result in results.values())


@pytest.mark.parametrize(
    ("profile_changes", "check_name", "expected_value"),
    [
        ({"row_counts": {RowReason.USED: 95, RowReason.EMPTY_ID: 5}}, "ids_are_present", 5),
        ({"row_counts": {RowReason.USED: 50, RowReason.EMPTY_ID: 50}}, "ids_are_present", 50),
        ({"history_change": HistoryChange(0.125)}, "past_is_unchanged", 0.125),
        ({"history_change": HistoryChange(0)}, "past_is_unchanged", 0),
        ({"history_change": HistoryChange(None)}, "past_is_unchanged", None),
        ({"history_change": HistoryChange(math.nan)}, "past_is_unchanged", None),
        ({"response_delays": None}, WINDOW_CHECK, None),
    ],
)
def test_validate_profile_records_finite_value_if_measured(profile_changes, check_name, expected_value):
    assert run_checks(**profile_changes)[check_name].value == expected_value


def test_validate_profile_with_any_data_has_four_warning_checks():
    warning_checks = {name for name, result in run_checks().items() if result.severity == Severity.WARNING}
    assert warning_checks == {
        "duplicate_rows_within_limit",
        "daily_volume_within_range",
        "customer_share_within_limit",
        WINDOW_CHECK,
    }


def test_invalid_reasons_across_checks_are_each_assigned_once():
    assigned_reasons = [reason for reasons in INVALID_REASONS_BY_CHECK.values() for reason in reasons]
    assert sorted(assigned_reasons) == sorted(INVALID_REASONS)


@pytest.mark.parametrize(
    ("row_counts", "expected_checks"),
    [
        ({RowReason.USED: 95, RowReason.EMPTY_ID: 5}, set()),
        ({RowReason.USED: 94, RowReason.EMPTY_ID: 6}, {"ids_are_present", "invalid_rows_within_limit"}),
        ({RowReason.USED: 94, RowReason.EMPTY_ID: 3, RowReason.INVALID_TIMESTAMP: 3}, {"invalid_rows_within_limit"}),
        ({RowReason.USED: 5, RowReason.EMPTY_ID: 3}, set()),
        (
            {RowReason.USED: 10, RowReason.OTHER_TENANT: 1000, RowReason.WRONG_CELL_COUNT: 4},
            {"rows_match_schema", "invalid_rows_within_limit"},
        ),
        ({RowReason.USED: 90, RowReason.DUPLICATE: 10}, {"duplicate_rows_within_limit"}),
        ({RowReason.USED: 0, RowReason.EMPTY_ROW: 5}, {"table_has_rows"}),
    ],
)
def test_validate_profile_by_row_counts_fails_expected_checks(row_counts, expected_checks):
    assert get_failed_checks(row_counts=row_counts) == expected_checks


def test_validate_profile_with_zero_max_bad_share_allows_no_invalid_row():
    failed_checks = get_failed_checks(max_bad_share=0, row_counts={RowReason.USED: 1000, RowReason.EMPTY_ID: 1})
    assert failed_checks == {"ids_are_present", "invalid_rows_within_limit"}


@pytest.mark.parametrize(
    ("field", "passing_value", "failing_value", "check_name"),
    [
        ("response_delays", ResponseDelays(100, 10, 7, 90), ResponseDelays(100, 11, 8, 90), WINDOW_CHECK),
        ("response_delays", ResponseDelays(5, 3, 8, 90), ResponseDelays(5, 4, 8, 90), WINDOW_CHECK),
        ("offer_count", 2, 1, "has_minimum_training_data"),
        ("engagement_count", 2, 1, "has_minimum_training_data"),
        ("history_change", HistoryChange(0.2), HistoryChange(0.21), "past_is_unchanged"),
        ("history_change", HistoryChange(0, 0.5), HistoryChange(0, 0.51), "past_is_retained"),
        ("history_change", HistoryChange(0, 0, 0.5), HistoryChange(0, 0, 0.51), "customers_are_retained"),
    ],
)
def test_validate_profile_beyond_threshold_fails_one_check(field, passing_value, failing_value, check_name):
    assert get_failed_checks(**{field: passing_value}) == set()
    assert get_failed_checks(**{field: failing_value}) == {check_name}


@pytest.mark.parametrize(
    ("quantile_days", "history_span_days", "expected_days"), [(20.2, 365, 21), (40, 91, 30), (120, 365, 90)]
)
def test_window_check_reports_late_fraction_and_bounded_suggestion(quantile_days, history_span_days, expected_days):
    result = run_checks(response_delays=ResponseDelays(100, 75, quantile_days, history_span_days))[WINDOW_CHECK]
    assert "75%" in result.observed
    assert f"attribution_days = {expected_days} " in result.observed


def test_outcome_check_with_few_unknown_values_passes_and_names_setting():
    row_counts = {RowReason.USED: 1000, RowReason.UNKNOWN_OUTCOME: 2}
    result = run_checks(row_counts=row_counts)["outcomes_are_known"]
    assert result.passed
    assert "source.outcomes" in result.observed


@pytest.mark.parametrize(
    ("day", "event_count", "reference_count", "expected_ratio"),
    [
        pytest.param(date(2025, 3, 10), 600, 100, 6, id="spike"),
        pytest.param(date(2025, 3, 10), 100, 100, 1, id="usual volume"),
        pytest.param(date(2025, 3, 10), 10, 100, 10, id="drop"),
        pytest.param(date(2025, 3, 10), 600, 49, None, id="low reference volume"),
        pytest.param(date(2025, 12, 25), 0, 100, None, id="holiday"),
    ],
)
def test_compute_volume_ratio_against_previous_weeks_returns_factor(day, event_count, reference_count, expected_ratio):
    daily_counts = build_daily_counts(day, event_count, reference_count)
    assert compute_volume_ratio(daily_counts, replace(PARTITION, first_day=day)).bounds.value == expected_ratio
