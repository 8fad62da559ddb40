"""Alerts about Dagster runs. An op sends its own, which needs no daemon, and a sensor sends those that no op could."""

import dagster as dg

from ncf_pipeline.alerts import AlertEvent, send_alert
from ncf_pipeline.errors import PipelineError, describe_error
from ncf_pipeline.export.failure_alerts import send_export_alert
from ncf_pipeline.orchestration.deployment import Deployment

PARTITION_TAG = "dagster/partition"
COMPLETED_STEP_EVENTS = {dg.DagsterEventType.STEP_SUCCESS, dg.DagsterEventType.STEP_SKIPPED}
PLANNED_ASSET_EVENTS = {dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED}


def send_run_alert(
    instance: dg.DagsterInstance,
    run: dg.DagsterRun,
    deployment: Deployment,
    reason: str,
    rejected_version: str | None = None,
) -> None:
    """Send an alert about `run`, and tag the run so that the failure sensor sends no second one."""
    event = AlertEvent.REJECTED if rejected_version else AlertEvent.FAILED
    send_alert(deployment.config, event, run.tags.get(PARTITION_TAG), reason, rejected_version)
    mark_run_as_alerted(instance, run, deployment)


def mark_run_as_alerted(instance: dg.DagsterInstance, run: dg.DagsterRun, deployment: Deployment) -> None:
    # The value is the run's id, because a re-execution inherits its parent's tags.
    instance.add_run_tags(run.run_id, {_get_alerted_tag(deployment): run.run_id})


def report_step_error(context: dg.AssetExecutionContext, deployment: Deployment, error: Exception) -> None:
    """Pass `error` to the terminal and the webhook."""
    if deployment.cli_context:
        deployment.cli_context.error = error
    send_run_alert(context.instance, context.run, deployment, describe_error(error))


def report_export_error(
    context: dg.AssetExecutionContext, deployment: Deployment, export_name: str, error: PipelineError
) -> None:
    """Pass `error` to the terminal and the webhook."""
    if deployment.cli_context:
        deployment.cli_context.export_errors.append(error)
    send_export_alert(deployment.config, export_name, error, context.run.tags.get(PARTITION_TAG))


def build_failure_sensor(deployment: Deployment) -> dg.SensorDefinition:
    @dg.run_failure_sensor(
        name=deployment.names.add_prefix("failure_alerts"),
        description="Sends the failures that no op could report, such as a start timeout, to schedule.webhook.",
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def alert_on_failure(context: dg.RunFailureSensorContext) -> None:
        run = context.dagster_run
        is_alerted = run.tags.get(_get_alerted_tag(deployment)) == run.run_id
        if not is_alerted and _has_incomplete_op(context.instance, run, deployment):
            reason, _, _ = (context.failure_event.message or "the run failed").partition("\n")
            send_run_alert(context.instance, run, deployment, reason)

    return alert_on_failure


def _get_alerted_tag(deployment: Deployment) -> str:
    return f"ncf_pipeline/{deployment.names.add_prefix('alerted')}"


def _has_incomplete_op(instance: dg.DagsterInstance, run: dg.DagsterRun, deployment: Deployment) -> bool:
    """Return whether `run` should have executed one of this model's ops, and did not complete it."""
    names = deployment.names
    own_ops = {names.version_op, *map(names.get_export_op, deployment.config.exports)}
    planned_ops = {event.step_key for event in instance.all_logs(run.run_id, of_type=PLANNED_ASSET_EVENTS)}
    completed_ops = {event.step_key for event in instance.all_logs(run.run_id, of_type=COMPLETED_STEP_EVENTS)}
    return bool(own_ops & (planned_ops - completed_ops))
