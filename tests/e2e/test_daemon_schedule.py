"""The Dagster daemon that `ncf ui` starts, running the schedule in real time."""

from datetime import UTC, date, datetime, timedelta

import dagster as dg
import polars as pl
import pytest

from tests.helpers.data import generate_interactions
from tests.helpers.environment import wait_until
from tests.helpers.ui import start_ui

pytestmark = [pytest.mark.long_running, pytest.mark.persistent_instance]

# The daemon must be running before the tick, which falls on a whole minute.
MIN_STARTUP_TIME = timedelta(seconds=80)


def test_daemon_with_auto_learn_runs_schedule_and_publishes_previous_day(project):
    tick_time = (datetime.now(UTC) + MIN_STARTUP_TIME + timedelta(minutes=1)).replace(second=0, microsecond=0)
    partition_date = tick_time.date() - timedelta(days=1)
    time_shift = partition_date - date(2025, 3, 10)
    project.write_history(generate_interactions().with_columns(pl.col("occurred_at") + time_shift))
    project.update_config(schedule={"auto_learn": True, "run_at": f"{tick_time:%H:%M}"})
    expected_version = f"{partition_date}.1"
    report_path = project.store_directory / "reports" / f"{expected_version}.html"

    with start_ui(project):
        wait_until(report_path.exists, timeout_seconds=900)

    assert project.champion == expected_version
    with dg.DagsterInstance.from_config(str(project.store_directory / "dagster")) as instance:
        assert [run.tags["dagster/schedule_name"] for run in instance.get_runs()] == ["nightly"]
        assert not instance.telemetry_enabled
