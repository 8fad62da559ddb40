"""Expectations on the partition's rows, with the real Great Expectations."""

import gc
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ncf_pipeline.config.schema import PipelineConfig, SourceConfig, ValidationConfig
from ncf_pipeline.errors import UsageError
from ncf_pipeline.ingestion.extraction import StagingSummary
from ncf_pipeline.validation.expectation_runner import RowCounts, build_expectation, run_expectations
from ncf_pipeline.validation.expectation_suite import ExpectationSpec
from ncf_pipeline.validation.partition_checks import validate_partition_rows, validate_suite
from tests.unit.validation.builders import VALID_PROFILE

CONFIG = PipelineConfig(SourceConfig("history.csv"))
ROW_COUNT = 100
SUMMARY = StagingSummary(ROW_COUNT, 0, 0, has_timestamps=True, has_outcomes=True, is_before_first_event=False)
CUSTOMER_ID_PREFIX = "9876"


@pytest.fixture
def write_rows(tmp_path):
    """A function that writes `ROW_COUNT` valid rows, in which its arguments replace the first values of a column."""

    def write_parquet(**first_values_by_column):
        columns = {
            "customer_id": [f"{CUSTOMER_ID_PREFIX}{index % 50}" for index in range(ROW_COUNT)],
            "offer_id": ["offer"] * ROW_COUNT,
            "occurred_at": [datetime(2025, 3, 10, tzinfo=UTC) + timedelta(minutes=index) for index in range(ROW_COUNT)],
            "outcome": ["click"] * ROW_COUNT,
        }
        for column, values in first_values_by_column.items():
            columns[column][: len(values)] = values
        path = tmp_path / "rows.parquet"
        pq.write_table(pa.table(columns), path)
        return path

    return write_parquet


def run_expectation(rows_path, expectation_type, batch_row_count=ROW_COUNT, timezone="UTC", **arguments):
    expectation = build_expectation(ExpectationSpec(expectation_type, arguments), timezone)
    (result,) = run_expectations([expectation], rows_path, batch_row_count)
    return result


def run_suite(rows_path, expectation_type, **arguments):
    suite_path = rows_path.with_name("suite.json")
    suite_path.write_text(json.dumps({"expectations": [{"type": expectation_type, "kwargs": arguments}]}))
    (check,) = validate_suite(
        rows_path, replace(CONFIG, validation=ValidationConfig(expectation_suite=str(suite_path)))
    )
    return check


def count_data_frames():
    return sum(type(instance) is pd.DataFrame for instance in gc.get_objects())


@pytest.mark.parametrize(
    ("column", "invalid_values", "check_name"),
    [
        ("customer_id", ["y" * 300, "x" * 257], "partition_customer_ids_are_valid"),
        ("offer_id", [None, "x" * 257], "partition_offer_ids_are_valid"),
        ("occurred_at", [None, None], "partition_times_are_readable"),
        ("outcome", [None, "wink"], "partition_outcomes_are_known"),
    ],
)
def test_partition_check_fails_above_a_quarter_of_rows(write_rows, column, invalid_values, check_name):
    for invalid_row_count, expected_failures in [(25, []), (26, [check_name])]:
        rows_path = write_rows(**{column: (invalid_values * 13)[:invalid_row_count]})
        checks = validate_partition_rows(rows_path, SUMMARY, VALID_PROFILE, CONFIG)
        assert [check.name for check in checks if not check.passed] == expected_failures
        assert {check.name: check.value for check in checks}[check_name] == invalid_row_count


def test_partition_checks_of_absent_columns_pass_without_value(write_rows):
    summary = replace(SUMMARY, has_timestamps=False, has_outcomes=False)
    checks = validate_partition_rows(write_rows(), summary, VALID_PROFILE, CONFIG)
    assert [check.value for check in checks] == [0, 0, None, None]
    assert all(check.passed for check in checks)


@pytest.mark.parametrize("batch_row_count", [10, ROW_COUNT])
@pytest.mark.parametrize(("mostly", "expected_passed"), [(0.9, True), (0.91, False)])
def test_row_level_expectation_applies_mostly_to_totals(write_rows, batch_row_count, mostly, expected_passed):
    rows_path = write_rows(outcome=[None] * 20 + ["wink"] * 8)
    arguments = {"column": "outcome", "value_set": ["click"], "mostly": mostly}
    result = run_expectation(rows_path, "expect_column_values_to_be_in_set", batch_row_count, **arguments)
    assert result.row_counts == RowCounts(evaluated_count=80, unexpected_count=8)
    assert result.passed is expected_passed


def test_uniqueness_expectation_finds_duplicates_across_batches(write_rows):
    result = run_expectation(write_rows(), "expect_column_values_to_be_unique", 10, column="customer_id")
    assert result.row_counts.unexpected_count == ROW_COUNT


def test_batches_are_released_without_garbage_collection(write_rows):
    rows_path = write_rows()
    gc.disable()
    try:
        initial_count = count_data_frames()
        run_expectation(rows_path, "expect_column_values_to_not_be_null", 10, column="offer_id")
        assert count_data_frames() == initial_count
    finally:
        gc.enable()


def test_time_bound_without_offset_is_read_in_schedule_timezone(write_rows):
    arguments = {"column": "occurred_at", "min_value": "2025-03-10T01:30:00"}
    result = run_expectation(write_rows(), "expect_column_values_to_be_between", timezone="Europe/Berlin", **arguments)
    assert result.row_counts.unexpected_count == 30


def test_suite_check_reports_numeric_aggregate(write_rows):
    check = run_suite(write_rows(), "expect_column_unique_value_count_to_be_between", column="customer_id", min_value=1)
    assert check.passed
    assert "50" in check.observed


@pytest.mark.parametrize(
    ("expectation_type", "arguments", "expected_value"),
    [
        ("expect_column_values_to_be_in_set", {"column": "outcome", "value_set": ["click"]}, 0.1),
        ("expect_column_values_to_be_in_set", {"column": "outcome", "value_set": ["click"], "mostly": 0.5}, 0.1),
        ("expect_column_proportion_of_non_null_values_to_be_between", {"column": "outcome", "min_value": 0.9}, 0.8),
        ("expect_column_proportion_of_unique_values_to_be_between", {"column": "customer_id", "min_value": 0}, 0.5),
        ("expect_column_unique_value_count_to_be_between", {"column": "customer_id", "min_value": 1}, 50),
        ("expect_table_column_count_to_be_between", {"min_value": 1}, 4),
        ("expect_table_column_count_to_equal", {"value": 1}, 4),
        ("expect_table_row_count_to_be_between", {"min_value": 1}, ROW_COUNT),
        ("expect_table_row_count_to_equal", {"value": 1}, ROW_COUNT),
    ],
)
def test_suite_check_value_is_count_or_fraction(write_rows, expectation_type, arguments, expected_value):
    rows_path = write_rows(outcome=[None] * 20 + ["wink"] * 8)
    assert run_suite(rows_path, expectation_type, **arguments).value == expected_value


def test_suite_check_on_minimum_of_numeric_ids_has_no_value(tmp_path):
    rows_path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"customer_id": [float(CUSTOMER_ID_PREFIX)]}), rows_path)
    check = run_suite(rows_path, "expect_column_min_to_be_between", column="customer_id", min_value=0)
    assert check.passed
    assert check.value is None


@pytest.mark.parametrize(
    ("expectation_type", "arguments"),
    [
        ("expect_column_values_to_be_in_set", {"value_set": ["other"], "result_format": "COMPLETE"}),
        ("expect_column_distinct_values_to_equal_set", {"value_set": ["other"]}),
        ("expect_column_most_common_value_to_be_in_set", {"value_set": ["other"]}),
        pytest.param("expect_column_mean_to_be_between", {"min_value": 0}, id="aggregate that raises"),
        pytest.param("expect_column_values_to_be_between", {"min_value": 0}, id="row-level that raises"),
    ],
)
def test_failed_suite_check_reveals_no_cell_value(write_rows, capfd, caplog, expectation_type, arguments):
    check = run_suite(write_rows(), expectation_type, column="customer_id", **arguments)
    assert not check.passed
    assert CUSTOMER_ID_PREFIX not in check.observed
    assert capfd.readouterr() == ("", "")
    assert caplog.records == []


@pytest.mark.parametrize(
    ("expectation_type", "arguments", "expected_cause"),
    [("expect_no_such_type", {}, "expect_no_such_type"), ("expect_column_values_to_be_null", {"mostly": 2}, "mostly")],
)
def test_invalid_expectation_names_setting_and_cause(write_rows, expectation_type, arguments, expected_cause):
    with pytest.raises(UsageError, match=f"^validation.expectation_suite.*{expected_cause}.*$"):
        run_suite(write_rows(), expectation_type, column="offer_id", **arguments)
