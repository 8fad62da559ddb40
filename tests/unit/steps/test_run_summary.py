"""The values and labels in the lines that a finished run prints."""

from dataclasses import replace

import pytest

from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.steps.results import PublicationResult
from ncf_pipeline.steps.run_summary import format_run_summary
from ncf_pipeline.store.manifest_writer import write_manifest
from tests.unit.steps import builders
from tests.unit.store.builders import MANIFEST

VERSION = MANIFEST.inputs.version
OTHER_CHAMPION = "2025-03-09.1"
NO_CHANGE = PublicationResult(new_version=None, champion=OTHER_CHAMPION, were_lists_refreshed=False)
NEW_VERSION = replace(NO_CHANGE, new_version=VERSION)


@pytest.fixture
def context(tmp_path):
    context = builders.build_context(tmp_path)
    version_directory = context.store.versions_directory / VERSION
    version_directory.mkdir(parents=True)
    write_manifest(version_directory, MANIFEST.to_document())
    return context


@pytest.mark.parametrize(
    ("results", "publication", "expected_values"),
    [
        pytest.param(builders.PUBLISHED, builders.PUBLISHED.publication, ["Published", VERSION], id="published"),
        pytest.param(builders.PUBLISHED, NEW_VERSION, ["backfill", VERSION, OTHER_CHAMPION], id="backfill"),
        pytest.param(builders.REJECTED_BY_GATE, NEW_VERSION, [VERSION, "gate-reason", OTHER_CHAMPION], id="rejected"),
        pytest.param(builders.SKIPPED, NO_CHANGE, ["2025-03-02", "skip-reason"], id="skipped"),
    ],
)
def test_run_summary_each_outcome_names_values_in_first_line(context, results, publication, expected_values):
    first_line, *_ = format_run_summary(context, RunOptions(), results, publication)
    assert [value for value in expected_values if value not in first_line] == []


@pytest.mark.parametrize(
    ("results", "publication", "expected_labels"),
    [
        (builders.REJECTED_BY_GATE, NEW_VERSION, ["data", "model", "holdout", "warning", "warning", "report"]),
        (builders.SKIPPED, NO_CHANGE, ["warning"]),
        (builders.SKIPPED, replace(NO_CHANGE, were_lists_refreshed=True), ["warning", "lists"]),
    ],
)
def test_run_summary_each_publication_has_labelled_details(context, results, publication, expected_labels):
    _, *detail_lines = format_run_summary(context, RunOptions(), results, publication)
    assert [line.split()[0] for line in detail_lines] == expected_labels


def test_run_summary_new_version_ends_with_report_path(context, tmp_path):
    *_, last_line = format_run_summary(context, RunOptions(), builders.PUBLISHED, NEW_VERSION)
    assert last_line.endswith(str(tmp_path / "reports" / f"{VERSION}.html"))
