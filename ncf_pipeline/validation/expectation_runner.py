"""Run expectations on a Parquet file. This is the only module that imports Great Expectations, which takes seconds.

Great Expectations' results, exception messages, warnings and log records may hold cell values, so only counts,
fractions and exception class names leave this module.
"""

import gc
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cache
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq

from ncf_pipeline.validation.expectation_suite import AGGREGATE_DESCRIPTIONS, ExpectationSpec, InvalidExpectationError

BATCH_ROW_COUNT = 250_000
# These decide each row from that row alone. Every other type receives all rows at once.
ROW_LEVEL_TYPES = frozenset(
    {
        "expect_column_pair_values_a_to_be_greater_than_b",
        "expect_column_pair_values_to_be_equal",
        "expect_column_pair_values_to_be_in_set",
        "expect_column_value_lengths_to_be_between",
        "expect_column_value_lengths_to_equal",
        "expect_column_values_to_be_between",
        "expect_column_values_to_be_dateutil_parseable",
        "expect_column_values_to_be_in_set",
        "expect_column_values_to_be_json_parseable",
        "expect_column_values_to_be_null",
        "expect_column_values_to_match_json_schema",
        "expect_column_values_to_match_regex",
        "expect_column_values_to_match_regex_list",
        "expect_column_values_to_match_strftime_format",
        "expect_column_values_to_not_be_in_set",
        "expect_column_values_to_not_be_null",
        "expect_column_values_to_not_match_regex",
        "expect_column_values_to_not_match_regex_list",
        "expect_multicolumn_sum_to_equal",
        "expect_multicolumn_values_to_be_equal",
        "expect_select_column_values_to_be_unique_within_record",
    }
)
BOUND_ARGUMENTS = ("min_value", "max_value")
RUNTIME_CONFIGURATION = {"catch_exceptions": False, "result_format": "BASIC"}

# An instance of `great_expectations.expectations.Expectation`.
type Expectation = Any


@dataclass(frozen=True)
class RowCounts:
    """The rows that an expectation evaluated, and those of them that do not meet it."""

    evaluated_count: int = 0
    unexpected_count: int = 0

    @property
    def unexpected_fraction(self) -> float | None:
        return self.unexpected_count / self.evaluated_count if self.evaluated_count else None

    def __add__(self, other: RowCounts) -> RowCounts:
        return RowCounts(self.evaluated_count + other.evaluated_count, self.unexpected_count + other.unexpected_count)


@dataclass(frozen=True)
class ExpectationResult:
    """The result of one expectation.

    Attributes:
        passed: Whether the rows meet it.
        row_counts: Its counts, if it evaluates each row.
        aggregate: The value that it observed, if that is a count or a fraction.
        error_name: The class of the exception that it raised, if any.
    """

    passed: bool
    row_counts: RowCounts | None = None
    aggregate: float | None = None
    error_name: str | None = None


def build_expectation(spec: ExpectationSpec, timezone: str) -> Expectation:
    """Return the library's object for `spec`. A time bound without a UTC offset is read in `timezone`.

    Raises:
        InvalidExpectationError: The type is unknown, or an argument is invalid.
    """
    with _silence_library():
        _get_context()
        from great_expectations.compatibility.pydantic import ValidationError
        from great_expectations.exceptions import ExpectationNotFoundError
        from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

        try:
            configuration = ExpectationConfiguration(type=spec.type, kwargs=dict(spec.arguments))
            configuration.process_suite_parameters(spec.suite_parameters)
            expectation = configuration.to_domain_obj()
        except ExpectationNotFoundError:
            raise InvalidExpectationError(f"has the unknown type {spec.type!r}") from None
        except ValidationError as error:
            first_error = error.errors()[0]
            argument_name = str(first_error["loc"][0]).replace("__root__", "kwargs")
            reason = " ".join(first_error["msg"].split()).rstrip(".")
            raise InvalidExpectationError(f"has an invalid {argument_name}: {reason}") from None
        except Exception as error:
            raise InvalidExpectationError(f"has invalid kwargs ({type(error).__name__})") from None
        _localize_time_bounds(expectation, timezone)
        return expectation


def run_expectations(
    expectations: Sequence[Expectation], rows_path: Path, batch_row_count: int = BATCH_ROW_COUNT
) -> list[ExpectationResult]:
    """Return the result of each of `expectations` on the Parquet file at `rows_path`, in order.

    Those in `ROW_LEVEL_TYPES` read `batch_row_count` rows at a time, which does not affect their results.
    """
    row_level_expectations = {}
    whole_table_expectations = {}
    for index, expectation in enumerate(expectations):
        if expectation.expectation_type in ROW_LEVEL_TYPES:
            row_level_expectations[index] = expectation
        else:
            whole_table_expectations[index] = expectation
    with _silence_library(), pq.ParquetFile(rows_path, pre_buffer=False) as rows_file:
        results = _validate_batches(row_level_expectations, rows_file.iter_batches(batch_row_count))
        if whole_table_expectations:
            results |= _validate_rows(whole_table_expectations, rows_file.read())
    return [results[index] for index in range(len(expectations))]


@contextmanager
def _silence_library() -> Iterator[None]:
    logger = logging.getLogger("great_expectations")
    previous_level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(previous_level)


@cache
def _get_context() -> Any:
    """Import the library, and return a data context that writes no file, sends nothing and shows no progress bar."""
    was_gc_enabled = gc.isenabled()
    gc.disable()  # A collection during the import would only scan long-lived objects.
    try:
        from great_expectations.data_context import EphemeralDataContext
        from great_expectations.data_context.types import base
    finally:
        if was_gc_enabled:
            gc.enable()
    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    return EphemeralDataContext(config)


def _localize_time_bounds(expectation: Expectation, timezone: str) -> None:
    """Give each date or naive datetime bound a time zone, without which it cannot be compared with `occurred_at`."""
    for argument_name in BOUND_ARGUMENTS:
        bound = getattr(expectation, argument_name, None)
        if type(bound) is date:
            bound = datetime.combine(bound, time())
        if isinstance(bound, datetime) and bound.tzinfo is None:
            setattr(expectation, argument_name, bound.replace(tzinfo=ZoneInfo(timezone)))


def _validate_batches(
    expectations: dict[int, Expectation], batches: Iterator[pa.RecordBatch]
) -> dict[int, ExpectationResult]:
    """Sum each expectation's counts over `batches`, and apply its `mostly` to the totals."""
    totals = dict.fromkeys(expectations, RowCounts())
    errors = {}
    for batch in batches:
        remaining_expectations = {index: expectations[index] for index in expectations if index not in errors}
        for index, result in _validate_rows(remaining_expectations, batch).items():
            if result.error_name:
                errors[index] = result
            else:
                assert result.row_counts, "A row-level expectation always reports its counts."
                totals[index] += result.row_counts
    results = {
        index: ExpectationResult(_meets_mostly(counts, expectations[index].mostly), counts)
        for index, counts in totals.items()
    }
    return results | errors


def _meets_mostly(counts: RowCounts, mostly: float) -> bool:
    if counts.evaluated_count == 0:
        return True
    return (counts.evaluated_count - counts.unexpected_count) / counts.evaluated_count >= mostly


def _validate_rows(
    expectations: dict[int, Expectation], rows: pa.Table | pa.RecordBatch
) -> dict[int, ExpectationResult]:
    from great_expectations.core.batch import Batch
    from great_expectations.execution_engine import PandasExecutionEngine
    from great_expectations.validator.validator import Validator

    # A batch from a data source would first be hashed in full, so the validator is given the data frame directly.
    engine = PandasExecutionEngine(caching=False)
    validator = Validator(engine, data_context=_get_context(), batches=[Batch(rows.to_pandas())])
    results = {index: _validate_expectation(validator, expectation) for index, expectation in expectations.items()}
    # The engine is in a reference cycle, so its caches would retain every batch until a garbage collection.
    engine.batch_manager.reset_batch_cache()
    engine.batch_manager.batch_data_cache.clear()
    return results


def _validate_expectation(validator: Any, expectation: Expectation) -> ExpectationResult:
    try:
        (validation,) = validator.graph_validate([expectation.configuration], dict(RUNTIME_CONFIGURATION))
    except Exception as error:
        return ExpectationResult(passed=False, error_name=type(error.__cause__ or error).__name__)
    details = validation.result
    row_counts = None
    if "element_count" in details:
        evaluated_count = details["element_count"] - (details.get("missing_count") or 0)
        row_counts = RowCounts(evaluated_count, details["unexpected_count"] or 0)
    aggregate = details.get("observed_value") if expectation.expectation_type in AGGREGATE_DESCRIPTIONS else None
    return ExpectationResult(bool(validation.success), row_counts, aggregate)
