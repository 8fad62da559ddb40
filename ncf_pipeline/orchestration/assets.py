"""The ops behind the assets.

One op executes all seven steps. So under any executor, a version is built in one process, which imports the libraries
once, and holds the store's lock and the pool's slot until the version is published.
"""

from collections.abc import Iterable, Iterator

import dagster as dg
from dagster import AssetExecutionContext

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.export.updates import update_export
from ncf_pipeline.orchestration.asset_specs import Dependency, build_check_specs, build_export_spec, build_version_specs
from ncf_pipeline.orchestration.check_results import evaluate_stored_checks
from ncf_pipeline.orchestration.deployment import Deployment
from ncf_pipeline.orchestration.run_alerts import mark_run_as_alerted, report_export_error
from ncf_pipeline.orchestration.table_metadata import build_export_result
from ncf_pipeline.orchestration.version_run import AssetEvents, VersionRun
from ncf_pipeline.partitions import Partition
from ncf_pipeline.store.registry import get_utc_timestamp


def build_version_assets(deployment: Deployment, deps: Iterable[Dependency]) -> dg.AssetsDefinition:
    resource_key = deployment.names.resource_key

    @dg.multi_asset(
        name=deployment.names.version_op,
        specs=build_version_specs(deployment, deps),
        check_specs=build_check_specs(deployment),
        can_subset=True,
        required_resource_keys={resource_key},
        pool=deployment.pool,
    )
    def build_version(context: AssetExecutionContext) -> AssetEvents:
        """Build and publish the version of one partition."""
        if context.selected_asset_keys:
            options = getattr(context.resources, resource_key).build_run_options()
            yield from VersionRun(context, deployment, options).execute_steps()
        else:
            cutoff = _get_check_cutoff(context, deployment)
            yield from evaluate_stored_checks(deployment, context.selected_asset_check_keys, cutoff)

    return build_version


def build_export_asset(deployment: Deployment, export_name: str) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=deployment.names.get_export_op(export_name),
        specs=[build_export_spec(deployment, export_name)],
        required_resource_keys={deployment.names.resource_key},
        pool=deployment.pool,
    )
    def export_tables(context: AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        """Bring one export up to the store's revision."""
        try:
            result = update_export(deployment.config, export_name)
        except PipelineError as error:
            report_export_error(context, deployment, export_name, error)
            mark_run_as_alerted(context.instance, context.run, deployment)
            raise dg.Failure(str(error), allow_retries=False) from None
        if not result:
            context.log.info("The store has no tables yet.")
            return
        if deployment.cli_context:
            deployment.cli_context.export_results.append(result)
        yield build_export_result(deployment.store.load_registry(), result)

    return export_tables


def _get_check_cutoff(context: AssetExecutionContext, deployment: Deployment) -> str:
    """*Execute checks* launches a run without a partition, which checks the latest version."""
    if not context.has_partition_key:
        return get_utc_timestamp()
    return Partition.from_key(context.partition_key, deployment.config.schedule).iso_cutoff
