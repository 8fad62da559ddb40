"""The sensor that keeps a model's runs from blocking each other, and its freshness check and alerts current."""

from datetime import datetime

import dagster as dg

from ncf_pipeline.alerts import send_pending_alerts
from ncf_pipeline.orchestration.deployment import Deployment
from ncf_pipeline.orchestration.freshness import check_champion_freshness
from ncf_pipeline.orchestration.orphaned_runs import fail_orphaned_runs
from ncf_pipeline.steps.runner import Step
from ncf_pipeline.store.identity import claim_store_name

SENSOR_INTERVAL_SECONDS = 60


def build_maintenance_sensor(deployment: Deployment) -> dg.SensorDefinition:
    @dg.sensor(
        name=deployment.names.add_prefix("maintenance"),
        minimum_interval_seconds=SENSOR_INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def maintain_pipeline(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Fails killed runs, limits the store's pool, resends alerts and checks freshness. It launches no runs."""
        claim_store_name(deployment.store, deployment.names.prefix)  # `ncf run` needs it before the first run.
        fail_orphaned_runs(context.instance, deployment)
        _maintain_pool(context.instance, deployment.names.pool)
        alert_failure = send_pending_alerts(deployment.config)
        if alert_failure:
            context.log.error(alert_failure)
        freshness = check_champion_freshness(deployment.config)
        evaluation = dg.AssetCheckEvaluation(
            asset_key=deployment.names.get_step_key(Step.PUBLISH),
            check_name=freshness.name,
            passed=freshness.passed,
            metadata={} if freshness.value is None else {"value": dg.MetadataValue.float(freshness.value)},
            severity=dg.AssetCheckSeverity.WARN,
            description=freshness.observed,
        )
        # The check is recorded once a day, and whenever its result changes.
        cursor = f"{datetime.now().date()}: {freshness.observed}"
        asset_events = [] if cursor == context.cursor else [evaluation]
        return dg.SensorResult(skip_reason=alert_failure, asset_events=asset_events, cursor=cursor)

    return maintain_pipeline


def _maintain_pool(instance: dg.DagsterInstance, pool: str) -> None:
    """Give `pool` one slot, so that a backfill runs oldest first, and release the slot of a run that was killed."""
    storage = instance.event_log_storage
    if not storage.supports_global_concurrency_limits:
        return
    pool_state = storage.get_concurrency_info(pool)
    if pool_state.limit is None or (pool_state.using_default_limit and pool_state.limit != 1):
        storage.set_concurrency_slots(pool, 1)
    for step in pool_state.pending_steps:
        run = instance.get_run_by_id(step.run_id)
        if not run or run.is_finished:
            storage.free_concurrency_slot_for_step(step.run_id, step.step_key)
