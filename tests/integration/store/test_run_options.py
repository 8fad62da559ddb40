"""`--no-publish` and `--accept-check`, on the command line and in Dagster's launchpad."""

import pytest

from tests.helpers.data import generate_interactions
from tests.helpers.definitions import materialize_assets
from tests.helpers.patches import use_fast_runs
from tests.helpers.warehouse import get_parent_versions, list_failed_checks


@pytest.fixture(scope="module")
def trial_template(create_project, shared_project):
    project = create_project(shared_project)
    with use_fast_runs():
        project.run_pipeline("--date", "2025-03-11", "--no-publish")
    return project


def test_no_publish_builds_challenger_and_leaves_lists_unchanged(trial_template, shared_project):
    assert trial_template.statuses == {"2025-03-10.1": "champion", "2025-03-11.1": "challenger"}
    assert trial_template.get_scores() == shared_project.get_scores()


def test_run_after_trial_on_same_inputs_publishes_without_it_as_parent(create_project, trial_template):
    project = create_project(trial_template)
    project.run_partition("2025-03-11")
    assert project.champion == "2025-03-11.2"
    assert get_parent_versions(project)["2025-03-11.2"] == "2025-03-10.1"


def test_promoted_trial_is_next_parent(create_project, trial_template):
    project = create_project(trial_template)
    project.run_command("promote", "2025-03-11.1")
    project.run_partition("2025-03-12")
    assert get_parent_versions(project)["2025-03-12.1"] == "2025-03-11.1"


@pytest.mark.parametrize("check_name", ["no_such_check", "table_has_rows", "embeddings_are_healthy"])
def test_accept_check_that_cannot_be_accepted_exits_2(shared_project, check_name):
    result = shared_project.run_pipeline("--accept-check", check_name, expected_exit_code=2)
    assert check_name in result.stderr


def test_accept_check_of_other_check_still_rejects(published_project):
    published_project.write_history(generate_interactions(seed=3))
    published_project.run_pipeline("--date", "2025-03-11", "--accept-check", "ids_are_present", expected_exit_code=1)
    assert published_project.champion == "2025-03-10.1"


def test_launchpad_options_accept_check_and_build_challenger(published_project):
    published_project.write_history(generate_interactions(seed=3))
    options = {"accept_checks": ["past_is_unchanged"], "no_publish": True}
    assert materialize_assets(published_project, "2025-03-11", options=options).success
    assert published_project.statuses == {"2025-03-10.1": "champion", "2025-03-11.1": "challenger"}
    assert list_failed_checks(published_project, "2025-03-11.1") == ["past_is_unchanged"]
