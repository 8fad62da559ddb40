"""Runs of some of the assets, and re-executions, as the Dagster UI allows."""

import dagster as dg
import pytest
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run

from tests.helpers.definitions import list_asset_keys, list_materialized_assets, load_definitions, materialize_assets
from tests.helpers.project import DIVERGENT_MODEL_CONFIG

# The score step refuses this address. It is not part of a version's inputs, so a correction keeps the staged files.
INVALID_RAY_ADDRESS = "local"
OFFER_SCORES_KEY = dg.AssetKey("offer_scores")


@pytest.fixture(scope="module")
def asset_keys(shared_project):
    return list_asset_keys(shared_project)


@pytest.fixture
def instance():
    return dg.DagsterInstance.ephemeral()


def fail_at_score_step(project, instance, options=None):
    """Return a failed run of 2025-03-11, whose cause has been corrected."""
    project.update_config(scoring={"ray_address": INVALID_RAY_ADDRESS})
    result = materialize_assets(project, "2025-03-11", options=options, instance=instance)
    assert list_materialized_assets(result)[-1] == "embedding_snapshot"
    project.update_config(scoring={"ray_address": None})
    return result.dagster_run


def reexecute_failed_assets(project, instance, failed_run):
    """Execute a run as *From failure* creates it."""
    job = load_definitions(project).resolve_job_def("retrain")
    tags = {"dagster/partition": "2025-03-11"}
    run = instance.create_run_for_job(
        job,
        run_config=failed_run.run_config,
        tags=tags,
        root_run_id=failed_run.run_id,
        parent_run_id=failed_run.run_id,
    )
    return execute_run(InMemoryJob(job), run, instance, raise_on_error=True)


def test_table_without_upstream_assets_fails(published_project):
    assert not materialize_assets(published_project, "2025-03-11", [OFFER_SCORES_KEY]).success
    assert published_project.statuses == {"2025-03-10.1": "champion"}


def test_separate_assets_publish_valid_version(published_project, asset_keys):
    for key in asset_keys:
        assert list_materialized_assets(materialize_assets(published_project, "2025-03-11", [key])) == key.path
    assert published_project.statuses == {"2025-03-10.1": "archived", "2025-03-11.1": "champion"}


def test_separate_assets_never_publish_rejected_version(published_project, asset_keys):
    published_project.update_config(model=DIVERGENT_MODEL_CONFIG)
    failed_keys = [key for key in asset_keys if not materialize_assets(published_project, "2025-03-11", [key]).success]
    assert failed_keys == asset_keys[asset_keys.index(dg.AssetKey("evaluated_model")) :]
    assert published_project.statuses == {"2025-03-10.1": "champion", "2025-03-11.1": "rejected"}


def test_reexecution_continues_after_last_completed_step(published_project, instance):
    failed_run = fail_at_score_step(published_project, instance)
    result = reexecute_failed_assets(published_project, instance, failed_run)
    assert list_materialized_assets(result)[:2] == ["staged_scores", "published_version"]
    assert published_project.champion == "2025-03-11.1"


def test_reexecution_of_trial_without_staged_files_restarts_as_trial(published_project, instance):
    failed_run = fail_at_score_step(published_project, instance, options={"no_publish": True})
    published_project.run_command("forget", "cust-0000007")
    result = reexecute_failed_assets(published_project, instance, failed_run)
    assert list_materialized_assets(result)[0] == "interaction_history"
    assert published_project.statuses == {"2025-03-10.1": "champion", "2025-03-11.1": "challenger"}


def test_staged_version_of_rolled_back_parent_is_not_published(published_project, asset_keys):
    published_project.run_partition("2025-03-11")
    publication_index = asset_keys.index(dg.AssetKey("published_version"))
    assert materialize_assets(published_project, "2025-03-12", asset_keys[:publication_index]).success
    published_project.run_command("rollback")
    assert not materialize_assets(published_project, "2025-03-12", asset_keys[publication_index:]).success
    assert published_project.champion == "2025-03-10.1"
