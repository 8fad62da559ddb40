"""`validation.expectation_suite` in a whole run, and the rows that it receives."""

import json
import re
import shlex

from tests.helpers.definitions import materialize_assets
from tests.helpers.ingestion import CSV_HEADER, build_csv, ingest_file
from tests.helpers.warehouse import list_failed_checks

ERROR_CHECK = "expect_column_values_to_match_regex_customer_id"
WARNING_CHECK = "expect_table_row_count_to_equal"
FAILING_ENTRIES = [
    {"type": "expect_column_values_to_match_regex", "kwargs": {"column": "customer_id", "regex": "^member-"}},
    {"type": WARNING_CHECK, "kwargs": {"value": 0}, "severity": "warning"},
]


def write_suite(project, entries):
    (project.directory / "suite.json").write_text(json.dumps({"name": "events", "expectations": entries}))
    project.update_config(validation={"expectation_suite": "suite.json"})


def test_partition_rows_are_the_selected_events_of_the_partition(project):
    content = build_csv(
        "valid,1,2025-12-31,click,web,",
        "earlier,1,2025-12-30,click,web,",
        "no_offer,,2025-12-31,click,web,",
        "filtered,1,2025-12-31,click,mail,",
        "ignored,1,2025-12-31,test,web,",
        "opted_out,,2025-12-31,opt_out,web,",
        "unrecorded,1,2025-12-31,click,web,2026-01-02",
        "unreadable,1,2025-12-31,click,web,never",
        header=f"{CSV_HEADER},outcome,channel,recorded_at",
    )
    result = ingest_file(project, content, filter={"channel": "web"}, outcomes={"ignore": ["test"]})
    rows = result.tables["partition_rows"]
    assert rows["customer_id"].to_list() == ["valid", "no_offer", "unreadable"]
    assert rows["occurred_at"].is_null().to_list() == [False, False, True]


def test_partition_rows_without_timestamps_are_all_rows(project):
    result = ingest_file(project, build_csv("a,1", "b,2", header="customer_id,offer_id"))
    assert len(result.tables["partition_rows"]) == 2


def test_failed_expectation_rejects_version_until_override_command_is_run(published_project):
    write_suite(published_project, FAILING_ENTRIES)
    result = published_project.run_partition("2025-03-11", expected_exit_code=1)
    assert list_failed_checks(published_project, "2025-03-11.1") == [ERROR_CHECK]
    assert "cust-" not in result.output + json.dumps(published_project.read_manifest("2025-03-11.1"))

    (override_arguments,) = re.findall(r"`ncf run (.*?)`", result.stdout)
    published_project.run_pipeline(*shlex.split(override_arguments))
    assert published_project.champion == "2025-03-11.2"


def test_rows_of_earlier_partition_that_is_not_live_are_validated(published_project):
    arguments = {"column": "occurred_at", "min_value": "2025-03-12T00:00:00"}
    write_suite(published_project, [{"type": "expect_column_values_to_be_between", "kwargs": arguments}])
    published_project.run_partition("2025-03-12", expected_exit_code=1)
    assert list_failed_checks(published_project, "2025-03-12.1") == ["expect_column_values_to_be_between_occurred_at"]


def test_launchpad_accepts_failed_expectation_and_reports_asset_checks(published_project):
    write_suite(published_project, FAILING_ENTRIES)
    result = materialize_assets(published_project, "2025-03-11", options={"accept_checks": [ERROR_CHECK]})
    failed_checks = {check.check_name for check in result.get_asset_check_evaluations() if not check.passed}
    assert failed_checks >= {ERROR_CHECK, WARNING_CHECK}
    assert published_project.champion == "2025-03-11.1"


def test_missing_suite_exits_2_before_store_is_created(project):
    project.update_config(validation={"expectation_suite": "missing.json"})
    (error_line,) = project.run_pipeline(expected_exit_code=2).stderr.splitlines()
    assert "validation.expectation_suite" in error_line
    assert not project.store_directory.exists()


def test_unknown_expectation_type_exits_2_and_creates_no_version(published_project):
    write_suite(published_project, [{"type": "expect_no_such_type", "kwargs": {}}])
    assert "expect_no_such_type" in published_project.run_partition("2025-03-11", expected_exit_code=2).stderr
    assert list(published_project.statuses) == ["2025-03-10.1"]
