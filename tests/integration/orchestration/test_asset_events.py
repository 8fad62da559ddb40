"""The materializations, checks and metadata that a run records."""

import dagster as dg
import polars as pl
import pytest

from tests.helpers.data import generate_interactions
from tests.helpers.definitions import (
    get_check_evaluations,
    list_materialized_assets,
    load_definitions,
    materialize_assets,
)
from tests.helpers.patches import corrupt_fine_tuning, shuffle_embeddings, use_fast_runs
from tests.helpers.project import DIVERGENT_MODEL_CONFIG

STEP_ASSETS = [
    "interaction_history",
    "validated_interactions",
    "trained_model",
    "evaluated_model",
    "embedding_snapshot",
    "staged_scores",
    "published_version",
]
TABLE_ASSETS = ["offer_scores", "offer_audiences", "similar_offers", "customer_embeddings", "offer_embeddings"]


@pytest.fixture(scope="module")
def published_run(create_project, shared_project):
    project = create_project(shared_project)
    with use_fast_runs():
        return project, materialize_assets(project, "2025-03-11")


def get_materialization(result, asset_name):
    materializations = result.asset_materializations_for_node("build_version")
    (materialization,) = [item for item in materializations if item.asset_key == dg.AssetKey(asset_name)]
    return materialization


def list_failed_blocking_checks(result):
    return [
        name
        for name, evaluation in get_check_evaluations(result).items()
        if not evaluation.passed and evaluation.blocking and evaluation.severity is dg.AssetCheckSeverity.ERROR
    ]


def execute_checks(project):
    """Launch the run of the UI's *Execute checks*: every check, no asset and no partition."""
    definitions = load_definitions(project)
    check_keys = definitions.resolve_asset_graph().asset_check_keys
    job = definitions.resolve_implicit_global_asset_job_def()
    checks_job = job.get_subset(asset_selection=set(), asset_check_selection=check_keys)
    result = checks_job.execute_in_process(raise_on_error=False)
    assert len(get_check_evaluations(result)) == len(check_keys)
    assert list_materialized_assets(result) == []
    return result


def test_published_run_materializes_tables_after_publication(published_run):
    _, result = published_run
    assert list_materialized_assets(result) == STEP_ASSETS + TABLE_ASSETS


@pytest.mark.parametrize("table", TABLE_ASSETS)
def test_table_metadata_describes_warehouse_table(published_run, table):
    project, result = published_run
    materialization = get_materialization(result, table)
    metadata = {name: entry.value for name, entry in materialization.metadata.items()}
    column_names = [name for name, *_ in project.fetch_rows(f"DESCRIBE {table}")]
    revision = project.fetch_value("SELECT max(revision) FROM revisions")
    assert metadata["dagster/row_count"] == project.fetch_value(f"SELECT count(*) FROM {table}")
    assert [column.name for column in metadata["dagster/column_schema"].columns] == column_names
    assert metadata["dagster/table_name"] == f"warehouse.main.{table}"
    assert materialization.tags["dagster/data_version"].startswith(f"{revision}-")


def test_metrics_and_check_values_are_numeric_metadata(published_run):
    project, result = published_run
    query = """SELECT value FROM model_metrics
        WHERE version = '2025-03-11.1' AND ranker = 'model' AND evaluation = 'holdout' AND metric = 'ndcg@10'"""
    metrics = get_materialization(result, "evaluated_model").metadata
    assert metrics["ndcg@10"] == dg.MetadataValue.float(project.fetch_value(query))
    check_value = get_check_evaluations(result)["invalid_rows_within_limit"].metadata["value"]
    assert check_value == dg.MetadataValue.float(0.0)
    assert get_materialization(result, "validated_interactions").metadata["invalid_rows_within_limit"] == check_value


def test_live_tables_have_freshness_policy(shared_project):
    asset_graph = load_definitions(shared_project).resolve_asset_graph()
    assert all(asset_graph.get(dg.AssetKey(table)).freshness_policy for table in TABLE_ASSETS)


def test_unchanged_inputs_materialize_nothing_after_validation(published_project):
    result = materialize_assets(published_project, "2025-03-10")
    assert result.success
    assert list_materialized_assets(result) == STEP_ASSETS[:2]


@pytest.mark.parametrize(("partition_key", "options"), [("2025-03-05", None), ("2025-03-11", {"no_publish": True})])
def test_challenger_materializes_no_table(published_project, partition_key, options):
    result = materialize_assets(published_project, partition_key, options=options)
    assert result.success
    assert list_materialized_assets(result) == STEP_ASSETS


def test_failed_data_check_blocks_later_assets(published_project):
    published_project.write_history(generate_interactions().with_columns(pl.col("offer_id").reverse()))
    result = materialize_assets(published_project, "2025-03-11")
    assert not result.success
    assert list_materialized_assets(result) == STEP_ASSETS[:2]
    assert "past_is_unchanged" in list_failed_blocking_checks(result)
    assert published_project.statuses["2025-03-11.1"] == "rejected"


def test_failed_health_check_blocks_later_assets(published_project):
    result = materialize_assets(published_project.update_config(model=DIVERGENT_MODEL_CONFIG), "2025-03-11")
    assert list_materialized_assets(result) == STEP_ASSETS[:3]
    assert list_failed_blocking_checks(result) == ["embeddings_are_healthy"]
    assert list_failed_blocking_checks(execute_checks(published_project)) == ["embeddings_are_healthy"]


def test_failed_gate_blocks_later_assets_until_accepted(published_project, monkeypatch):
    corrupt_fine_tuning(monkeypatch, shuffle_embeddings)
    result = materialize_assets(published_project, "2025-03-11")
    assert list_materialized_assets(result) == STEP_ASSETS[:4]
    assert list_failed_blocking_checks(result) == ["no_worse_than_parent"]

    options = {"accept_checks": ["no_worse_than_parent"]}
    accepted_result = materialize_assets(published_project, "2025-03-11", options=options)
    assert list_materialized_assets(accepted_result) == STEP_ASSETS + TABLE_ASSETS
    assert not get_check_evaluations(accepted_result)["no_worse_than_parent"].passed
    assert accepted_result.success


def test_execute_checks_reports_latest_version_without_changing_store(published_run):
    project, run_result = published_run
    registry_text = project.registry_path.read_text()
    result = execute_checks(project)
    assert result.success
    for name, expected in get_check_evaluations(run_result).items():
        evaluation = get_check_evaluations(result)[name]
        assert (evaluation.passed, evaluation.metadata) == (expected.passed, expected.metadata)
    assert project.registry_path.read_text() == registry_text


def test_execute_checks_without_version_passes_none(project):
    assert not any(evaluation.passed for evaluation in get_check_evaluations(execute_checks(project)).values())
