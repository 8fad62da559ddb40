"""Revisions, and how Dagster learns of those that are made outside its runs."""

import dagster as dg
import polars as pl
import pytest

from tests.helpers.data import build_events, concat_frames, generate_clicks
from tests.helpers.definitions import evaluate_sensor, list_materialized_assets, load_definitions, materialize_assets
from tests.helpers.patches import use_fast_runs
from tests.helpers.project import DIVERGENT_MODEL_CONFIG
from tests.helpers.webhook import start_webhook

LIST_ASSETS = {"offer_scores", "offer_audiences", "similar_offers"}
TABLE_ASSETS = LIST_ASSETS | {"customer_embeddings", "offer_embeddings"}
CUSTOMER_ID = "cust-0000007"


class SensorDriver:
    """Ticks the sensor of `project`, and executes the runs that it requests."""

    def __init__(self, project):
        self.project = project
        self.instance = dg.DagsterInstance.ephemeral()
        self.cursor = None

    def evaluate_tick(self):
        tick = evaluate_sensor(load_definitions(self.project), "revisions", self.instance, self.cursor)
        self.cursor = tick.cursor
        return tick

    def execute_requested_run(self):
        (request,) = self.evaluate_tick().run_requests
        job = load_definitions(self.project).resolve_job_def("update_exports")
        return job.execute_in_process(
            instance=self.instance, asset_selection=request.asset_selection, tags=request.tags, raise_on_error=False
        )


@pytest.fixture(scope="module")
def two_version_project(create_project):
    project = create_project().write_history(generate_clicks())
    with use_fast_runs():
        project.run_partitions("2025-03-10", "2025-03-11")
    return project


@pytest.fixture
def project(create_project, two_version_project):
    return create_project(two_version_project)


@pytest.fixture
def driver(project):
    driver = SensorDriver(project)
    driver.evaluate_tick()
    return driver


def get_materialized_partitions(tick):
    materializations = [event for event in tick.asset_events if isinstance(event, dg.AssetMaterialization)]
    return {event.asset_key.to_user_string(): event.partition for event in materializations}


def list_observed_causes(tick):
    return [event.metadata["cause"].value for event in tick.asset_events if isinstance(event, dg.AssetObservation)]


def add_opt_out(project):
    opt_out = build_events((CUSTOMER_ID, "offer-0000001", "2025-03-12T12:00", "unsubscribe"))
    project.write_history(concat_frames(generate_clicks(), opt_out))


def read_exported_customers(project):
    """Return the customers in every file of `offer_scores` that the export holds."""
    paths = [path for path in (project.directory / "lake").rglob("*.parquet") if "offer_scores" in str(path)]
    return set(pl.read_parquet(paths)["customer_id"])


def test_revision_rises_with_each_change(project):
    project.run_command("rollback")
    project.run_command("promote", "2025-03-11.1")
    project.run_command("promote", "2025-03-11.1")
    project.run_command("forget", "cust-0000001")
    assert project.fetch_rows("SELECT revision, cause, version FROM revisions ORDER BY revision") == [
        (1, "published", "2025-03-10.1"),
        (2, "published", "2025-03-11.1"),
        (3, "rollback", "2025-03-10.1"),
        (4, "promote", "2025-03-11.1"),
        (5, "erasure", "2025-03-11.1"),
    ]


def test_sensor_without_change_records_nothing(driver):
    assert driver.evaluate_tick().asset_events == []


def test_sensor_observes_each_revision_and_materializes_current_tables(project, driver):
    project.run_command("forget", CUSTOMER_ID)
    project.run_command("rollback")
    tick = driver.evaluate_tick()
    assert list_observed_causes(tick) == ["erasure", "rollback"]
    assert get_materialized_partitions(tick) == dict.fromkeys(TABLE_ASSETS, "2025-03-10")


def test_sensor_does_not_repeat_materializations_of_run(project, driver):
    assert materialize_assets(project, "2025-03-12", instance=driver.instance).success
    tick = driver.evaluate_tick()
    assert list_observed_causes(tick) == ["published"]
    assert get_materialized_partitions(tick) == {}


def test_sensor_after_rejection_materializes_nothing(project, driver):
    materialize_assets(project.update_config(model=DIVERGENT_MODEL_CONFIG), "2025-03-12", instance=driver.instance)
    tick = driver.evaluate_tick()
    assert list_observed_causes(tick) == ["version_added"]
    assert get_materialized_partitions(tick) == {}


def test_opt_out_of_rejected_run_reaches_export_and_list_assets(project, driver):
    project.update_config(model=DIVERGENT_MODEL_CONFIG, exports={"lake": {"uri": "lake"}})
    project.run_command("export")
    assert CUSTOMER_ID in read_exported_customers(project)
    add_opt_out(project)
    assert not materialize_assets(project, "2025-03-12", instance=driver.instance).success
    assert CUSTOMER_ID not in read_exported_customers(project)
    assert get_materialized_partitions(driver.evaluate_tick()) == dict.fromkeys(LIST_ASSETS, "2025-03-11")


def test_export_made_by_command_is_materialized_once(project, driver):
    project.update_config(exports={"lake": {"uri": "lake"}})
    project.run_command("rollback")
    assert list_materialized_assets(driver.execute_requested_run()) == ["exports/lake"]
    assert driver.evaluate_tick().run_requests == []


def test_failed_export_alerts_once_and_is_retried_without_retraining(project, driver, monkeypatch):
    (project.directory / "blocked").write_text("This file is where the export's parent directory must be.")
    with start_webhook() as webhook:
        project.update_config(exports={"lake": {"uri": "blocked/lake"}}, schedule={"webhook": webhook.url})
        assert not driver.execute_requested_run().success
        assert driver.evaluate_tick().run_requests == []
        monkeypatch.setattr("ncf_pipeline.orchestration.revision_sensor.INITIAL_EXPORT_DELAY_SECONDS", 0)
        assert not driver.execute_requested_run().success
        assert webhook.list_notifications() == [("failed", None)]
    (project.directory / "blocked").unlink()
    assert list_materialized_assets(driver.execute_requested_run()) == ["exports/lake"]


def test_run_with_failed_export_publishes_and_exits_with_error(project):
    (project.directory / "blocked").touch()
    project.update_config(exports={"blocked": {"uri": "blocked/lake"}, "lake": {"uri": "lake"}})
    result = project.run_partition("2025-03-12", expected_exit_code=1)
    assert "ncf export" in result.stderr
    assert project.champion == "2025-03-12.1"
    assert CUSTOMER_ID in read_exported_customers(project)
