"""The Dagster definitions of one config: its assets, jobs, schedule, sensors and resource."""

from collections.abc import Iterable
from pathlib import Path

import dagster as dg

from ncf_pipeline.config.loading import find_config, load_config
from ncf_pipeline.orchestration.asset_specs import Dependency
from ncf_pipeline.orchestration.assets import build_export_asset, build_version_assets
from ncf_pipeline.orchestration.deployment import Deployment
from ncf_pipeline.orchestration.maintenance import build_maintenance_sensor
from ncf_pipeline.orchestration.names import DefinitionNames
from ncf_pipeline.orchestration.resources import PipelineResource
from ncf_pipeline.orchestration.revision_sensor import build_revision_sensor
from ncf_pipeline.orchestration.run_alerts import build_failure_sensor
from ncf_pipeline.orchestration.schedule import build_schedule


def build_definitions(
    config_path: str | Path, name: str | None = None, deps: Iterable[Dependency] = ()
) -> dg.Definitions:
    """Return one model's definitions, to merge into a Dagster project. They set no IO manager or default executor.

    Args:
        config_path: The model's `ncf.toml`. A relative path starts at the working directory.
        name: The prefix of the asset keys (`brand_a/offer_scores`) and of every other name (`brand_a_retrain`).
        deps: The assets that the history is read from. A string is a key, such as "warehouse/raw_events".

    Raises:
        UsageError: The config or `name` is invalid.
    """
    resolved_path = find_config(config_path)
    deployment = Deployment(load_config(resolved_path), resolved_path, DefinitionNames(name))
    return build_deployment_definitions(deployment, [deps] if isinstance(deps, str) else deps)


def build_deployment_definitions(deployment: Deployment, deps: Iterable[Dependency] = ()) -> dg.Definitions:
    names = deployment.names
    export_assets = [build_export_asset(deployment, name) for name in deployment.config.exports]
    assets = [build_version_assets(deployment, deps), *export_assets]
    retrain_job = dg.define_asset_job(
        names.retrain_job,
        selection=assets,
        description="Build, publish and export the version of one partition.",
        executor_def=dg.in_process_executor,
    )
    export_job = None
    if export_assets:
        export_job = dg.define_asset_job(
            names.export_job,
            selection=export_assets,
            description="Bring the exports up to the store's revision.",
            executor_def=dg.in_process_executor,
        )
    return dg.Definitions(
        assets=assets,
        jobs=[retrain_job, export_job] if export_job else [retrain_job],
        schedules=[build_schedule(deployment.config.schedule, names, retrain_job)],
        sensors=[
            build_maintenance_sensor(deployment),
            build_revision_sensor(deployment, export_job),
            build_failure_sensor(deployment),
        ],
        resources={names.resource_key: PipelineResource(deployment=deployment)},
    )
