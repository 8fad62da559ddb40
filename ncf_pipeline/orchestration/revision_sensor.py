"""The sensor that shows Dagster the revisions made outside its runs, and updates the exports."""

import time
from collections.abc import Sequence
from datetime import datetime

import dagster as dg
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

from ncf_pipeline.export.status import list_outdated_exports
from ncf_pipeline.orchestration.deployment import Deployment
from ncf_pipeline.orchestration.names import ASSET_TABLES
from ncf_pipeline.orchestration.table_metadata import REVISION_KEY, describe_live_table, format_data_version
from ncf_pipeline.partitions import Partition
from ncf_pipeline.steps.runner import Step
from ncf_pipeline.store.registry import VersionRegistry

SENSOR_INTERVAL_SECONDS = 30
DATA_VERSION_TAG = "dagster/data_version"
# The revision that a run of the export job was requested for.
REVISION_TAG = "ncf_pipeline/revision"
# The delay after a failed export doubles with each attempt.
INITIAL_EXPORT_DELAY_SECONDS = 60
MAX_EXPORT_DELAY_SECONDS = 3600
MAX_COUNTED_ATTEMPTS = 10
UNFINISHED_STATUSES = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


def build_revision_sensor(
    deployment: Deployment, export_job: UnresolvedAssetJobDefinition | None
) -> dg.SensorDefinition:
    @dg.sensor(
        name=deployment.names.add_prefix("revisions"),
        job=export_job,
        minimum_interval_seconds=SENSOR_INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def follow_revisions(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        """Records promotions, rollbacks, new eligibility and erasures, and retries outdated exports."""
        store = deployment.store
        # The order matters: a run records the revision that it has committed before it releases the lock.
        registry = store.load_registry()
        if store.is_locked:
            return dg.SkipReason("The store is being written to.")
        if not registry.revision:
            return dg.SkipReason("The store has no tables yet.")
        observations = _observe_revisions(deployment, registry, context.cursor)
        materializations = _materialize_changed_tables(context.instance, deployment, registry)
        return dg.SensorResult(
            run_requests=_request_exports(context.instance, deployment, registry),
            asset_events=[*observations, *materializations],
            cursor=str(registry.revision),
        )

    return follow_revisions


def _observe_revisions(
    deployment: Deployment, registry: VersionRegistry, cursor: str | None
) -> list[dg.AssetObservation]:
    """Return one event for each revision after `cursor`. The first tick starts at the current revision."""
    last_observed_number = int(cursor) if cursor else registry.revision - 1
    return [
        dg.AssetObservation(
            deployment.names.get_step_key(Step.PUBLISH),
            description=f"Revision {revision.number}: {revision.cause}",
            metadata={REVISION_KEY: revision.number, "cause": revision.cause.value, "champion": revision.champion},
        )
        for revision in registry.revisions
        if revision.number > last_observed_number
    ]


def _materialize_changed_tables(
    instance: dg.DagsterInstance, deployment: Deployment, registry: VersionRegistry
) -> list[dg.AssetMaterialization]:
    """Return a materialization, in the champion's partition, of each table that Dagster has an older state of."""
    if not registry.champion:
        return []
    partition = Partition.from_cutoff(datetime.fromisoformat(registry.champion.cutoff), deployment.config.schedule)
    materializations = []
    for table in ASSET_TABLES:
        asset_key = deployment.names.get_table_key(table)
        live_table = describe_live_table(deployment.store, registry, table)
        if _get_recorded_data_version(instance, asset_key) != live_table.data_version:
            tags = {DATA_VERSION_TAG: live_table.data_version}
            materializations.append(
                dg.AssetMaterialization(asset_key, metadata=live_table.metadata, partition=partition.key, tags=tags)
            )
    return materializations


def _request_exports(
    instance: dg.DagsterInstance, deployment: Deployment, registry: VersionRegistry
) -> list[dg.RunRequest]:
    """Request a run for the exports that are behind, or that a command has updated without Dagster's knowledge."""
    data_version = format_data_version(registry, registry.revision)
    outdated_names = list_outdated_exports(deployment.config)
    asset_keys = []
    for name in deployment.config.exports:
        asset_key = deployment.names.get_export_key(name)
        if name in outdated_names or _get_recorded_data_version(instance, asset_key) != data_version:
            asset_keys.append(asset_key)
    job_name = deployment.names.export_job
    if not asset_keys or instance.get_runs_count(dg.RunsFilter(job_name=job_name, statuses=UNFINISHED_STATUSES)):
        return []
    tags = {REVISION_TAG: data_version}
    attempts = instance.get_run_records(dg.RunsFilter(job_name=job_name, tags=tags), limit=MAX_COUNTED_ATTEMPTS)
    if attempts and not _is_next_attempt_due(attempts):
        return []
    return [dg.RunRequest(asset_selection=asset_keys, tags=tags)]


def _is_next_attempt_due(attempts: Sequence[dg.RunRecord]) -> bool:
    """`attempts` are the finished runs for one revision, latest first."""
    delay_seconds = min(INITIAL_EXPORT_DELAY_SECONDS * 2 ** (len(attempts) - 1), MAX_EXPORT_DELAY_SECONDS)
    return time.time() >= attempts[0].update_timestamp.timestamp() + delay_seconds


def _get_recorded_data_version(instance: dg.DagsterInstance, asset_key: dg.AssetKey) -> str | None:
    event = instance.get_latest_materialization_event(asset_key)
    materialization = event.asset_materialization if event else None
    return (materialization.tags or {}).get(DATA_VERSION_TAG) if materialization else None
