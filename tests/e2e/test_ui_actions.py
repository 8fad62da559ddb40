"""The buttons of the Dagster UI, clicked in Chromium.

The tests share one `ncf ui`, and its fixtures build on each other.
"""

import re
from dataclasses import dataclass
from typing import Any

import dagster as dg
import pytest

from tests.helpers.data import generate_interactions
from tests.helpers.environment import open_browser, wait_until
from tests.helpers.project import CliProject
from tests.helpers.ui import start_ui

pytestmark = [pytest.mark.long_running, pytest.mark.persistent_instance]

RUN_TIMEOUT_SECONDS = 900
# The score step refuses this address. It is not part of a version's inputs, so a correction keeps the staged files.
INVALID_RAY_ADDRESS = "local"


@dataclass(frozen=True)
class UiSession:
    project: CliProject
    instance: dg.DagsterInstance
    page: Any
    url: str

    def open_page(self, path):
        self.page.goto(f"{self.url}/{path}")

    def click_button(self, name_pattern):
        self.page.get_by_role("button", name=re.compile(name_pattern)).click()

    def wait_for_runs(self, run_count):
        """Wait until the instance has `run_count` finished runs, and return the latest."""
        wait_until(lambda: sum(run.is_finished for run in self.instance.get_runs()) == run_count, RUN_TIMEOUT_SECONDS)
        return self.instance.get_runs(limit=1)[0]

    def list_event_data(self, run, event_type):
        events = self.instance.all_logs(run.run_id, of_type=event_type)
        return [event.dagster_event.event_specific_data for event in events]


@pytest.fixture(scope="module")
def ui(create_project):
    project = create_project().write_history(generate_interactions())
    project.update_config(schedule={"start_date": "2025-03-08", "end_date": "2025-03-10"})
    with (
        open_browser() as page,
        start_ui(project) as url,
        dg.DagsterInstance.from_config(str(project.store_directory / "dagster")) as instance,
    ):
        yield UiSession(project, instance, page, url)


@pytest.fixture(scope="module")
def reexecuted_run(ui):
    """The re-execution of a run of 2025-03-08 that failed at the score step."""
    ui.project.update_config(scoring={"ray_address": INVALID_RAY_ADDRESS})
    ui.open_page("asset-groups/ncf")
    ui.click_button("Materialize all")
    launch_partitions(ui, "2025-03-08")
    failed_run = ui.wait_for_runs(1)
    assert failed_run.is_failure

    ui.project.update_config(scoring={"ray_address": None})
    ui.open_page(f"runs/{failed_run.run_id}")
    menu_button = ui.page.get_by_role("button", name=re.compile("Re-execute")).locator("xpath=following::button[1]")
    menu_button.click()
    ui.page.get_by_text("From failure", exact=True).click()
    return ui.wait_for_runs(2)


@pytest.fixture(scope="module")
def backfill(ui, reexecuted_run):
    ui.open_page("asset-groups/ncf")
    ui.click_button("Materialize all")
    launch_partitions(ui, "[2025-03-09...2025-03-10]")
    ui.wait_for_runs(4)


def launch_partitions(ui, selection):
    partition_input = ui.page.get_by_role("dialog").get_by_role("textbox").first
    partition_input.fill(selection)
    partition_input.press("Enter")
    ui.click_button("^Launch (1 run|backfill)")


def test_reexecute_from_failure_continues_at_failed_step(ui, reexecuted_run):
    events = ui.list_event_data(reexecuted_run, dg.DagsterEventType.ASSET_MATERIALIZATION)
    asset_names = [event.materialization.asset_key.to_user_string() for event in events]
    assert reexecuted_run.is_success
    assert asset_names[:3] == ["staged_scores", "published_version", "offer_scores"]


def test_backfill_builds_versions_oldest_first_and_shows_results(ui, backfill):
    assert ui.project.fetch_rows("SELECT version, parent_version FROM model_versions ORDER BY created_at") == [
        ("2025-03-08.1", None),
        ("2025-03-09.1", "2025-03-08.1"),
        ("2025-03-10.1", "2025-03-09.1"),
    ]
    ui.open_page("assets/staged_scores?view=partitions&partition=2025-03-09")
    ui.page.get_by_text("list_overlap").first.wait_for()


def test_execute_checks_evaluates_checks_without_materialization(ui, backfill):
    ui.open_page("assets/validated_interactions?view=checks")
    ui.click_button("Execute all")
    run = ui.wait_for_runs(5)
    evaluations = ui.list_event_data(run, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    expected_results = ui.project.fetch_rows(
        "SELECT expectation, passed FROM data_checks WHERE version = '2025-03-10.1'"
    )
    assert run.is_success
    assert {evaluation.check_name: evaluation.passed for evaluation in evaluations} == dict(expected_results)
    assert ui.list_event_data(run, dg.DagsterEventType.ASSET_MATERIALIZATION) == []
