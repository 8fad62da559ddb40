"""Read the suite that `validation.expectation_suite` names, and name a check for each of its expectations.

The Dagster definitions need these names, so this module does not import Great Expectations.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ncf_pipeline.errors import UsageError
from ncf_pipeline.ingestion.cleaning import PARTITION_ROW_COLUMNS
from ncf_pipeline.store.manifest import Severity
from ncf_pipeline.validation.checks import CheckSpec

SUITE_SETTING = "validation.expectation_suite"
# A matching type is a valid Dagster name, and differs from the name of every built-in check.
EXPECTATION_TYPE_PATTERN = re.compile(r"(expect|unexpected)_[a-z0-9_]+")
COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")
DEFAULT_SUITE_SEVERITY = "critical"
SEVERITIES = {"critical": Severity.ERROR, "warning": Severity.WARNING, "info": Severity.WARNING}
# The types whose observed value is reported. That of any other type, such as a minimum, may be a cell value.
AGGREGATE_DESCRIPTIONS = {
    "expect_column_proportion_of_non_null_values_to_be_between": "the fraction of values that are not null",
    "expect_column_proportion_of_unique_values_to_be_between": "the ratio of distinct values to all values",
    "expect_column_unique_value_count_to_be_between": "the number of distinct values",
    "expect_table_column_count_to_be_between": "the number of columns",
    "expect_table_column_count_to_equal": "the number of columns",
    "expect_table_row_count_to_be_between": "the number of rows",
    "expect_table_row_count_to_equal": "the number of rows",
}
ROW_LEVEL_VALUE_DESCRIPTION = "the fraction of evaluated rows that do not, if it evaluates each row"


class InvalidExpectationError(ValueError):
    """An expectation that cannot be constructed. The message is a clause that names the cause."""


@dataclass(frozen=True)
class ExpectationSpec:
    """One expectation.

    Attributes:
        type: Its name in Great Expectations, such as `expect_column_values_to_be_unique`.
        arguments: Its keyword arguments. They may hold customer ids, so they are never reported.
        severity: The effect of a failure.
        suite_parameters: The values of the `$PARAMETER` references in `arguments`.
    """

    type: str
    arguments: dict[str, Any] = field(repr=False)
    severity: Severity = Severity.ERROR
    suite_parameters: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def columns(self) -> list[Any]:
        columns = []
        for argument_name in COLUMN_ARGUMENTS:
            value = self.arguments.get(argument_name, [])
            columns += value if isinstance(value, list) else [value]
        return columns


def load_suite(path: str | None) -> dict[str, ExpectationSpec]:
    """Return the expectations in the file at `path` by check name, in the file's order. With None, there are none.

    A check's name is the expectation's type and columns. From its second occurrence, it ends in a sequence number.

    Raises:
        UsageError: The file is unreadable, is not a suite, or refers to an unknown column.
    """
    if path is None:
        return {}
    document = _read_suite_document(path)
    suite = {}
    occurrence_counts: Counter[str] = Counter()
    for number, entry in enumerate(document["expectations"], start=1):
        try:
            expectation = _parse_expectation(entry, document.get("suite_parameters") or {})
        except InvalidExpectationError as error:
            raise build_expectation_error(path, number, error) from None
        name = "_".join([expectation.type, *expectation.columns])
        occurrence_counts[name] += 1
        if occurrence_counts[name] > 1:
            name += f"_{occurrence_counts[name]}"
        suite[name] = expectation
    return suite


def build_suite_check_specs(suite: dict[str, ExpectationSpec]) -> dict[str, CheckSpec]:
    return {
        name: CheckSpec(_describe_expectation(expectation), expectation.severity) for name, expectation in suite.items()
    }


def build_expectation_error(path: str | None, number: int, cause: InvalidExpectationError) -> UsageError:
    """Return the error for the expectation at position `number`, from 1, in the suite at `path`."""
    return UsageError(f"{SUITE_SETTING}: expectation {number} in {path} {cause}.")


def _describe_expectation(expectation: ExpectationSpec) -> str:
    value_description = AGGREGATE_DESCRIPTIONS.get(expectation.type, ROW_LEVEL_VALUE_DESCRIPTION)
    return f"The partition's rows meet {expectation.type}, from {SUITE_SETTING}. The value is {value_description}."


def _read_suite_document(path: str) -> dict[str, Any]:
    try:
        document = json.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{SUITE_SETTING}: cannot read {path} ({error.strerror}); correct the path.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{SUITE_SETTING}: {path} is not UTF-8 text; save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{SUITE_SETTING}: {path} is not valid JSON: {error}.") from None
    if not isinstance(document, dict) or not isinstance(document.get("expectations"), list):
        raise UsageError(f'{SUITE_SETTING}: {path} has no "expectations" list; save a Great Expectations suite there.')
    return document


def _parse_expectation(entry: Any, suite_parameters: dict[str, Any]) -> ExpectationSpec:
    if not isinstance(entry, dict) or "type" not in entry or not isinstance(entry.get("kwargs"), dict):
        raise InvalidExpectationError('must be an object with "type" and "kwargs"')
    if not EXPECTATION_TYPE_PATTERN.fullmatch(str(entry["type"])):
        raise InvalidExpectationError(f"has the unknown type {entry['type']!r}")
    arguments = dict(entry["kwargs"])
    # Great Expectations accepts the severity in either position, and the keyword argument takes precedence.
    severity_name = str(arguments.pop("severity", None) or entry.get("severity") or DEFAULT_SUITE_SEVERITY).lower()
    if severity_name not in SEVERITIES:
        raise InvalidExpectationError(f"has the unknown severity {severity_name!r}; use {', '.join(SEVERITIES)}")
    expectation = ExpectationSpec(entry["type"], arguments, SEVERITIES[severity_name], suite_parameters)
    for column in [*expectation.columns, *_list_condition_columns(arguments.get("row_condition"))]:
        if column not in PARTITION_ROW_COLUMNS:
            raise InvalidExpectationError(f"has the unknown column {column!r}; use {', '.join(PARTITION_ROW_COLUMNS)}")
    return expectation


def _list_condition_columns(condition: Any) -> list[Any]:
    """Return the columns of a serialized row condition. A condition in text form is not parsed."""
    match condition:
        case {"column": {"name": name}}:
            return [name]
        case {"conditions": [*operands]}:
            return [column for operand in operands for column in _list_condition_columns(operand)]
    return []
