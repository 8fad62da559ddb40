"""Runs whose process was killed. Run monitoring cannot detect those of Dagster's default launcher."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import dagster as dg

from ncf_pipeline.orchestration.deployment import Deployment
from ncf_pipeline.orchestration.run_alerts import send_run_alert
from ncf_pipeline.store.model_store import ModelStore

STEP_FAILURE_EVENTS = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.STEP_UP_FOR_RETRY}
# How long the directory of a run that another instance has recorded is left for that instance's sensor.
UNKNOWN_RUN_RETENTION = timedelta(days=1)
NANOSECONDS_PER_SECOND = 1e9


@contextmanager
def track_run_process(store: ModelStore, run_id: str) -> Iterator[None]:
    """Lock a temporary directory, `RUN_ID.START_TIME`. It remains, unlocked, only if the process is killed."""
    with store.temporary_directories.create_directory(f"{run_id}.{time.time_ns()}"):
        yield


def fail_orphaned_runs(instance: dg.DagsterInstance, deployment: Deployment) -> None:
    """Mark the killed runs as failed, since they would block the run queue."""
    temporary_directories = deployment.store.temporary_directories
    for directory_name in temporary_directories.clean_stale_directories():
        run_id, _, start_nanoseconds = directory_name.partition(".")
        start_time = int(start_nanoseconds or 0) / NANOSECONDS_PER_SECOND
        run = instance.get_run_by_id(run_id)
        if not run and time.time() < start_time + UNKNOWN_RUN_RETENTION.total_seconds():
            continue
        if run and not run.is_finished and not _has_executor_survived(instance, run_id, start_time):
            send_run_alert(instance, run, deployment, "the run's process was killed")
            instance.report_run_failed(run, "The run's process was killed. The store is consistent.")
        temporary_directories.remove_stale_directory(directory_name)


def _has_executor_survived(instance: dg.DagsterInstance, run_id: str, start_time: float) -> bool:
    """Return whether only a step's own process was killed. Its executor has then reported that, and ends the run."""
    has_step_processes = instance.all_logs(run_id, of_type=dg.DagsterEventType.STEP_WORKER_STARTED)
    failures = instance.all_logs(run_id, of_type=STEP_FAILURE_EVENTS)
    return bool(has_step_processes) and any(failure.timestamp > start_time for failure in failures)
