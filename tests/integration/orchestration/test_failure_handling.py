"""Retries of unattended runs, killed runs, and the webhook."""

import time

import dagster as dg
import pytest
from dagster._core.events import EngineEventData
from dagster._core.execution.plan.objects import StepRetryData
from dagster._utils.error import SerializableErrorInfo

from tests.helpers.definitions import evaluate_sensor, load_definitions, materialize_assets
from tests.helpers.environment import LOOPBACK_HOST, find_free_port
from tests.helpers.project import DIVERGENT_MODEL_CONFIG
from tests.helpers.webhook import WEBHOOK_SECRET, start_webhook

# Dagster's run records must not contain the webhook's secret either.
pytestmark = pytest.mark.persistent_instance


@pytest.fixture(autouse=True)
def _disable_retry_delay(monkeypatch):
    monkeypatch.setattr("ncf_pipeline.orchestration.version_run.INITIAL_RETRY_DELAY_SECONDS", 0)


@pytest.fixture
def webhook(published_project):
    with start_webhook() as webhook:
        published_project.update_config(schedule={"webhook": webhook.url})
        yield webhook


@pytest.fixture
def unreachable_database_uri():
    return f"postgresql://user@{LOOPBACK_HOST}:{find_free_port()}/database"


def materialize_from_source(project, uri):
    return materialize_assets(project.update_config(source={"uri": uri}), "2025-03-11")


def count_retries(result):
    return sum(event.is_step_up_for_retry for event in result.all_events)


def leave_stale_directory(project, run):
    """Create what a process of `run` leaves if it is killed."""
    directory = project.store_directory / "scratch" / f"{run.run_id}.{time.time_ns()}"
    directory.mkdir(parents=True)
    (directory / "lock").touch()
    return directory


def record_step_event(instance, run, event_type, event_data):
    event = dg.DagsterEvent(event_type.value, run.job_name, step_key="build_version", event_specific_data=event_data)
    instance.report_dagster_event(event, run.run_id)


def test_unattended_run_with_transient_error_is_retried_three_times(project, unreachable_database_uri):
    result = materialize_from_source(project, unreachable_database_uri)
    assert not result.success
    assert count_retries(result) == 3


def test_unattended_run_with_permanent_error_is_not_retried(project):
    result = materialize_from_source(project, "absent.csv")
    assert not result.success
    assert count_retries(result) == 0


def test_webhook_receives_one_call_per_failed_run(published_project, webhook, unreachable_database_uri):
    materialize_from_source(published_project, unreachable_database_uri)
    materialize_from_source(published_project, "absent.csv")
    assert webhook.list_notifications() == [("failed", None), ("failed", None)]
    assert published_project.find_files_containing(WEBHOOK_SECRET) == set()


def test_webhook_receives_rejected_version(published_project, webhook):
    published_project.update_config(model=DIVERGENT_MODEL_CONFIG)
    published_project.run_partition("2025-03-11", expected_exit_code=1)
    assert webhook.list_notifications() == [("rejected", "2025-03-11.1")]
    assert published_project.find_files_containing(WEBHOOK_SECRET) == set()


def test_failure_sensor_does_not_repeat_alert_of_op(published_project, webhook):
    instance = dg.DagsterInstance.ephemeral()
    published_project.update_config(source={"uri": "absent.csv"})
    result = materialize_assets(published_project, "2025-03-11", instance=instance)
    sensor = load_definitions(published_project).resolve_sensor_def("failure_alerts")
    failed_run = instance.get_run_by_id(result.run_id)
    context = dg.build_run_status_sensor_context(sensor.name, result.get_run_failure_event(), instance, failed_run)
    sensor(context.for_run_failure())
    assert webhook.list_notifications() == [("failed", None)]


def test_maintenance_fails_killed_run_releases_its_slot_and_alerts(published_project, webhook, tmp_path):
    definitions = load_definitions(published_project)
    with dg.DagsterInstance.local_temp(str(tmp_path)) as instance:
        cursor = evaluate_sensor(definitions, "maintenance", instance).cursor
        run = instance.add_run(dg.DagsterRun("retrain", status=dg.DagsterRunStatus.STARTED))
        storage = instance.event_log_storage
        assert storage.claim_concurrency_slot("ncf_store", run.run_id, "build_version").is_claimed
        leave_stale_directory(published_project, run)

        evaluate_sensor(definitions, "maintenance", instance, cursor)

        assert instance.get_run_by_id(run.run_id).is_failure
        pool_state = storage.get_concurrency_info("ncf_store")
        assert (pool_state.limit, pool_state.active_slot_count) == (1, 0)
    assert webhook.list_notifications() == [("failed", None)]


@pytest.mark.parametrize(
    "arguments", [["run", "--date", "2025-03-11"], ["ui", "--port", find_free_port()]], ids=["run", "ui"]
)
@pytest.mark.parametrize("settings", ["storage: [", "telemetry:\n  enabeld: false", "- a list", "unknown_key: 1"])
def test_invalid_dagster_yaml_is_one_line_that_names_file(published_project, arguments, settings):
    settings_path = published_project.store_directory / "dagster" / "dagster.yaml"
    settings_path.write_text(settings)
    result = published_project.run_command(*arguments, expected_exit_code=2)
    assert str(settings_path) in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("has_step_processes", [False, True])
def test_killed_process_after_retry_fails_run_unless_executor_survived(published_project, has_step_processes):
    instance = dg.DagsterInstance.ephemeral()
    run = instance.add_run(dg.DagsterRun("retrain", status=dg.DagsterRunStatus.STARTED))
    leave_stale_directory(published_project, run)
    if has_step_processes:
        record_step_event(instance, run, dg.DagsterEventType.STEP_WORKER_STARTED, EngineEventData())
    retry_data = StepRetryData(SerializableErrorInfo("the error", [], None))
    record_step_event(instance, run, dg.DagsterEventType.STEP_UP_FOR_RETRY, retry_data)
    evaluate_sensor(load_definitions(published_project), "maintenance", instance)
    assert instance.get_run_by_id(run.run_id).is_failure is not has_step_processes


def test_killed_run_of_other_instance_is_left_for_its_sensor(published_project):
    directory = leave_stale_directory(published_project, dg.DagsterRun("retrain"))
    evaluate_sensor(load_definitions(published_project), "maintenance", dg.DagsterInstance.ephemeral())
    assert directory.exists()


def test_failed_run_reports_its_failed_export_once(published_project, webhook):
    (published_project.directory / "blocked").touch()
    published_project.update_config(exports={"lake": {"uri": "blocked/lake"}}, scoring={"ray_address": "local"})
    result = published_project.run_partition("2025-03-11", expected_exit_code=2)
    assert result.stderr.count("The export lake failed") == 1
    assert ["export lake" in payload["reason"] for payload in webhook.payloads] == [True, False]
