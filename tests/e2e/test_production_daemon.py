"""The daemon of a company's project, on the PostgreSQL instance of `docs/dagster.md`."""

import os
import signal
import subprocess
import sysconfig
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
import jinja2
import pytest
import yaml
from adbc_driver_postgresql import dbapi
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import ModuleTarget

from ncf_pipeline import build_definitions
from tests.helpers.environment import find_free_port, wait_until
from tests.helpers.host_project import MODEL_NAMES, create_host_project, read_example
from tests.helpers.postgres import build_postgres_uri, execute_statements, start_postgres
from tests.helpers.project import CliProject
from tests.helpers.webhook import Webhook, start_webhook

pytestmark = [pytest.mark.long_running, pytest.mark.persistent_instance]

PARTITION_KEYS = ["2025-03-09", "2025-03-10"]
BACKFILL_ID = "backfill"
TIMEOUT_SECONDS = 1200


@dataclass(frozen=True)
class BackfilledProject:
    instance: dg.DagsterInstance
    models: dict[str, CliProject]
    webhook: Webhook
    analytics_uri: str
    stuck_run_id: str


def write_instance_settings(home):
    """Write the guide's settings, with shorter polling intervals."""
    settings = yaml.safe_load(read_example("dagster.yaml"))
    settings["run_monitoring"]["poll_interval_seconds"] = 5
    settings["run_queue"] = {"dequeue_interval_seconds": 2}
    home.mkdir()
    (home / "dagster.yaml").write_text(yaml.safe_dump(settings))


@contextmanager
def start_daemon(directory):
    command = [Path(sysconfig.get_path("scripts")) / "dagster-daemon", "run", "-m", "definitions"]
    with (directory / "daemon.log").open("w") as log:
        process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def has_ticked(instance, sensor_name):
    states = instance.all_instigator_state()
    return any(state.instigator_name == sensor_name and state.instigator_data.cursor for state in states)


def add_stuck_run(instance, workspace, model):
    """Add a run of `brand_a` whose launcher was killed an hour ago, before it started the run's process."""
    job = build_definitions(model.config_path, name="brand_a").resolve_job_def("brand_a_retrain")
    (location,) = workspace.code_locations
    origin = location.get_repository("__repository__").get_full_job(job.name).get_remote_origin()
    run = instance.create_run_for_job(job, tags={"dagster/partition": "2025-03-07"}, remote_job_origin=origin)
    event = dg.DagsterEvent(dg.DagsterEventType.RUN_STARTING.value, job.name)
    timestamp = time.time() - 3600
    instance.handle_new_event(dg.EventLogEntry(None, "DEBUG", "", run.run_id, timestamp, dagster_event=event))
    return run.run_id


def add_backfill(instance, workspace):
    asset_graph = workspace.asset_graph
    backfill = PartitionBackfill.from_asset_partitions(
        BACKFILL_ID,
        asset_graph,
        PARTITION_KEYS,
        [key for key in asset_graph.materializable_asset_keys if key.path[0] in MODEL_NAMES],
        backfill_timestamp=time.time(),
        tags={},
        dynamic_partitions_store=instance,
        all_partitions=False,
        title=None,
        description=None,
        run_config=None,
    )
    instance.add_backfill(backfill)


@pytest.fixture(scope="module")
def backfilled_project(tmp_path_factory):
    """A running daemon that has completed a backfill of both models, behind a stuck run of `brand_a`."""
    directory = tmp_path_factory.mktemp("company")
    models = create_host_project(directory)
    port = find_free_port()
    analytics_uri = build_postgres_uri(port, database="analytics")
    write_instance_settings(directory / "dagster_home")
    # Dagster opens a connection for each query, and password hashing would take most of the time.
    with start_postgres(port, "trust"), start_webhook() as webhook, pytest.MonkeyPatch.context() as monkeypatch:
        execute_statements(build_postgres_uri(port), "CREATE DATABASE analytics")
        monkeypatch.setenv("DAGSTER_HOME", str(directory / "dagster_home"))
        monkeypatch.setenv("DAGSTER_POSTGRES_URL", build_postgres_uri(port).replace(":", "+psycopg2:", 1))
        for model in models.values():
            schedule = {"start_date": "2025-03-07", "end_date": PARTITION_KEYS[-1], "webhook": webhook.url}
            model.update_config(schedule=schedule)
        models["brand_a"].update_config(exports={"bi": {"uri": analytics_uri, "schema": "ncf"}})
        target = ModuleTarget("definitions", None, str(directory), None)
        with dg.DagsterInstance.get() as instance, start_daemon(directory):
            with WorkspaceProcessContext(instance, target) as workspace_process:
                workspace = workspace_process.create_request_context()
                assert workspace.code_locations, "The guide's definitions did not load."
                sensor_names = [
                    f"{name}_{sensor}" for name in MODEL_NAMES for sensor in ("maintenance", "failure_alerts")
                ]
                wait_until(lambda: all(has_ticked(instance, name) for name in sensor_names), TIMEOUT_SECONDS)
                stuck_run_id = add_stuck_run(instance, workspace, models["brand_a"])
                add_backfill(instance, workspace)
            wait_until(lambda: instance.get_backfill(BACKFILL_ID).backfill_end_timestamp, TIMEOUT_SECONDS)
            yield BackfilledProject(instance, models, webhook, analytics_uri, stuck_run_id)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_backfill_publishes_each_model_in_order(backfilled_project, name):
    versions = [f"{key}.1" for key in PARTITION_KEYS]
    model = backfilled_project.models[name]
    rows = model.fetch_rows("SELECT version, parent_version FROM model_versions ORDER BY created_at")
    assert rows == list(zip(versions, [None, *versions], strict=False))
    assert backfilled_project.instance.get_backfill(BACKFILL_ID).status is BulkActionStatus.COMPLETED_SUCCESS


def test_run_stuck_in_starting_is_failed_and_alerted_once(backfilled_project):
    assert backfilled_project.instance.get_run_by_id(backfilled_project.stuck_run_id).is_failure
    wait_until(lambda: backfilled_project.webhook.payloads)
    (payload,) = backfilled_project.webhook.payloads
    assert (payload["event"], payload["partition"]) == ("failed", "2025-03-07")
    assert payload["store"].endswith("brand_a_store")


def test_dbt_model_of_guide_reads_export(backfilled_project):
    query = jinja2.Template(read_example("best_offers.sql")).render(source=lambda *names: ".".join(names))
    with dbapi.connect(backfilled_project.analytics_uri) as connection, connection.cursor() as cursor:
        exported_rows = cursor.execute(query).fetchall()
    model = backfilled_project.models["brand_a"]
    expected_rows = model.fetch_rows("SELECT customer_id, offer_id, score FROM offer_scores WHERE rank = 1")
    assert sorted(exported_rows) == sorted(expected_rows)
