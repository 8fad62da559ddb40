"""Reading the user's suite, and naming its checks."""

import json

import pytest

from ncf_pipeline.errors import UsageError
from ncf_pipeline.store.manifest import Severity
from ncf_pipeline.validation.expectation_suite import load_suite

NOT_NULL_TYPE = "expect_column_values_to_not_be_null"
NOT_NULL_ENTRY = {"type": NOT_NULL_TYPE, "kwargs": {"column": "offer_id"}}
UNKNOWN_COLUMN_CONDITION = {"type": "and", "conditions": [{"type": "nullity", "column": {"name": "channel"}}]}


def serialize_suite(*entries):
    return json.dumps({"name": "events", "expectations": entries}).encode()


def load_content(directory, content):
    path = directory / "suite.json"
    path.write_bytes(content)
    return load_suite(str(path))


def test_load_suite_names_checks_by_type_columns_and_occurrence(tmp_path):
    pair_entry = {
        "type": "expect_column_pair_values_to_be_equal",
        "kwargs": {"column_A": "offer_id", "column_B": "outcome"},
    }
    table_entry = {"type": "expect_table_row_count_to_equal", "kwargs": {"value": 1}}
    assert list(load_content(tmp_path, serialize_suite(NOT_NULL_ENTRY, pair_entry, table_entry, NOT_NULL_ENTRY))) == [
        f"{NOT_NULL_TYPE}_offer_id",
        "expect_column_pair_values_to_be_equal_offer_id_outcome",
        "expect_table_row_count_to_equal",
        f"{NOT_NULL_TYPE}_offer_id_2",
    ]


def test_load_suite_with_byte_order_mark_reads_expectations(tmp_path):
    assert len(load_content(tmp_path, b"\xef\xbb\xbf" + serialize_suite(NOT_NULL_ENTRY))) == 1


@pytest.mark.parametrize(
    ("severity", "expected_severity"),
    [(None, Severity.ERROR), ("critical", Severity.ERROR), ("warning", Severity.WARNING), ("info", Severity.WARNING)],
)
def test_load_suite_maps_severity(tmp_path, severity, expected_severity):
    (expectation,) = load_content(tmp_path, serialize_suite(NOT_NULL_ENTRY | {"severity": severity})).values()
    assert expectation.severity is expected_severity


@pytest.mark.parametrize(
    ("content", "expected_cause"),
    [
        (b"{", "JSON"),
        (b"\xff\xfe", "UTF-8"),
        (b"[]", "expectations"),
        (serialize_suite("text"), "kwargs"),
        (serialize_suite(NOT_NULL_ENTRY | {"type": "table_has_rows"}), "table_has_rows"),
        (serialize_suite(NOT_NULL_ENTRY | {"severity": "fatal"}), "fatal"),
        (serialize_suite(NOT_NULL_ENTRY | {"kwargs": {"column": "price"}}), "price"),
        (serialize_suite(NOT_NULL_ENTRY | {"kwargs": {"row_condition": UNKNOWN_COLUMN_CONDITION}}), "channel"),
    ],
)
def test_load_suite_with_invalid_content_names_setting_and_cause(tmp_path, content, expected_cause):
    with pytest.raises(UsageError, match=f"^validation.expectation_suite.*{expected_cause}.*$"):
        load_content(tmp_path, content)
