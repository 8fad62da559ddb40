"""Two models in a company's project, as `docs/dagster.md` adds them."""

import importlib
import sys

import dagster as dg
import pytest
import yaml

from ncf_pipeline import build_definitions
from ncf_pipeline.errors import UsageError
from tests.helpers.definitions import evaluate_sensor, list_materialized_assets
from tests.helpers.host_project import create_host_project, read_example
from tests.helpers.project import DIVERGENT_MODEL_CONFIG

HOST_MODULES = ("company", "definitions", "campaign")


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield create_host_project(tmp_path)
    unload_host_modules()


def unload_host_modules():
    for name in HOST_MODULES:
        sys.modules.pop(name, None)


def load_host_definitions():
    unload_host_modules()
    return importlib.import_module("campaign").defs


def execute_job(job_name, partition_key, instance=None):
    job = load_host_definitions().resolve_job_def(job_name)
    return job.execute_in_process(instance=instance, partition_key=partition_key, raise_on_error=False)


def test_host_job_keeps_its_assets_io_manager_and_executor(models):
    definitions = load_host_definitions()
    company = sys.modules["company"]
    job = definitions.resolve_job_def("retrain")
    result = job.execute_in_process(partition_key="2025-02-01")
    assert list_materialized_assets(result) == ["interaction_history", "monthly_total"]
    assert company.io_manager.values_by_asset == {"interaction_history": [1, 2, 3], "monthly_total": 6}
    assert job.executor_def is company.executor
    assert definitions.resolve_implicit_global_asset_job_def().executor_def is company.executor


@pytest.mark.parametrize("name", ["brand_a", "brand_b"])
def test_model_job_selects_only_its_own_assets(models, name):
    asset_keys = load_host_definitions().resolve_job_def(f"{name}_retrain").asset_layer.executable_asset_keys
    assert {key.path[0] for key in asset_keys} == {name}


def test_every_name_has_prefix(models):
    models["brand_a"].update_config(exports={"lake": {"uri": "lake"}})
    definitions = build_definitions(models["brand_a"].config_path, name="brand_a", deps=["warehouse/raw_events"])
    ops = [assets.op for assets in definitions.assets]
    named_definitions = [*definitions.jobs, *definitions.schedules, *definitions.sensors, *ops]
    names = [*(item.name for item in named_definitions), *definitions.resources, *(op.pool for op in ops)]
    assert [name for name in names if not name.startswith("brand_a_")] == []
    assert definitions.executor is None
    history = definitions.resolve_asset_graph().get(dg.AssetKey(["brand_a", "interaction_history"]))
    assert history.parent_keys == {dg.AssetKey(["warehouse", "raw_events"])}


def test_invalid_name_raises_usage_error(models):
    with pytest.raises(UsageError, match="brand-a"):
        build_definitions(models["brand_a"].config_path, name="brand-a")


def test_downstream_asset_reads_new_version_and_does_not_run_after_rejection(models):
    for partition_key in ("2025-03-10", "2025-03-11"):
        result = execute_job("campaign", partition_key)
        (materialization,) = result.asset_materializations_for_node("campaign_list")
        assert materialization.metadata["version"].value == f"{partition_key}.1"
    assert sys.modules["company"].io_manager.values_by_asset == {}
    assert not models["brand_b"].store_directory.exists()

    repeated_result = execute_job("campaign", "2025-03-11")
    assert repeated_result.success
    assert "campaign_list" not in list_materialized_assets(repeated_result)

    models["brand_a"].update_config(model=DIVERGENT_MODEL_CONFIG)
    rejected_result = execute_job("campaign", "2025-03-12")
    assert not rejected_result.success
    assert "campaign_list" not in list_materialized_assets(rejected_result)


def test_downstream_automation_condition_follows_rollback(models):
    models["brand_a"].run_partitions("2025-03-10", "2025-03-11")
    definitions = load_host_definitions()
    instance = dg.DagsterInstance.ephemeral()
    evaluate_sensor(definitions, "brand_a_revisions", instance)
    evaluation = dg.evaluate_automation_conditions(definitions, instance)
    evaluation = dg.evaluate_automation_conditions(definitions, instance, cursor=evaluation.cursor)
    assert evaluation.total_requested == 0
    models["brand_a"].run_command("rollback")
    evaluate_sensor(definitions, "brand_a_revisions", instance)
    evaluation = dg.evaluate_automation_conditions(definitions, instance, cursor=evaluation.cursor)
    assert evaluation.get_num_requested(dg.AssetKey("campaign_list")) == 1


def test_second_model_on_same_store_is_refused(models):
    models["brand_b"].update_config(store={"path": "brand_a_store"})
    assert execute_job("brand_a_retrain", "2025-03-10").success
    result = execute_job("brand_b_retrain", "2025-03-11")
    assert "store.path" in result.failure_data_for_node("brand_b_build_version").error.message
    assert models["brand_a"].statuses == {"2025-03-10.1": "champion"}


def test_dbt_source_names_export_asset(models):
    models["brand_a"].update_config(exports={"bi": {"uri": "postgresql://writer@127.0.0.1/analytics"}})
    (source,) = yaml.safe_load(read_example("sources.yml"))["sources"]
    (table,) = source["tables"]
    export = load_host_definitions().resolve_asset_graph().get(dg.AssetKey(table["meta"]["dagster"]["asset_key"]))
    assert dg.AssetKey(["brand_a", table["name"]]) in export.parent_keys
    assert export.partitions_def is None
