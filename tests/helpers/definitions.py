"""A project's Dagster definitions, loaded and executed without the `ncf` command."""

import runpy
from collections.abc import Sequence

import dagster as dg
import pytest

from tests.helpers.project import CliProject


def load_definitions(project: CliProject) -> dg.Definitions:
    """Load the module that `workspace.yaml` names, as Dagster does."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("NCF_CONFIG", str(project.config_path))
        return runpy.run_module("ncf_pipeline.definitions")["defs"]


def list_asset_keys(project: CliProject) -> list[dg.AssetKey]:
    """Return the keys of the assets, in execution order."""
    return list(load_definitions(project).resolve_asset_graph().toposorted_asset_keys)


def materialize_assets(
    project: CliProject,
    partition_key: str,
    asset_keys: Sequence[dg.AssetKey] | None = None,
    options: dict | None = None,
    instance: dg.DagsterInstance | None = None,
) -> dg.ExecuteInProcessResult:
    """Materialize `asset_keys`, or all assets, as an unattended run does. `options` are those of the launchpad."""
    job = load_definitions(project).resolve_job_def("retrain")
    run_config = {"resources": {"ncf_pipeline": {"config": options}}} if options else None
    return job.execute_in_process(run_config, instance, partition_key, asset_selection=asset_keys, raise_on_error=False)


def list_materialized_assets(result: dg.ExecuteInProcessResult) -> list[str]:
    return [event.asset_key.to_user_string() for event in result.get_asset_materialization_events()]


def get_check_evaluations(result: dg.ExecuteInProcessResult) -> dict[str, dg.AssetCheckEvaluation]:
    return {evaluation.check_name: evaluation for evaluation in result.get_asset_check_evaluations()}


def evaluate_sensor(definitions: dg.Definitions, name: str, instance: dg.DagsterInstance, cursor: str | None = None):
    """Evaluate one tick, and record its asset events as the daemon does."""
    context = dg.build_sensor_context(instance, cursor, definitions=definitions)
    tick = definitions.resolve_sensor_def(name).evaluate_tick(context)
    for event in tick.asset_events:
        instance.report_runless_asset_event(event)
    return tick
