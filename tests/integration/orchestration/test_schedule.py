"""The schedule's ticks, and the champion's freshness."""

from datetime import date, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import dagster as dg
import pytest
from dagster._utils.schedules import schedule_execution_time_iterator

from ncf_pipeline.config.loading import load_config
from ncf_pipeline.orchestration.freshness import check_champion_freshness
from tests.helpers.data import parse_utc
from tests.helpers.definitions import load_definitions

TIMEZONE = "Europe/Berlin"
TICK_COUNT = 5


@pytest.mark.parametrize("first_tick_date", ["2025-03-28", "2025-10-24"])
def test_schedule_across_clock_change_requests_each_local_date_once(project, first_tick_date):
    definitions = load_definitions(project.update_config(schedule={"timezone": TIMEZONE}))
    repository = definitions.get_repository_def()
    schedule = definitions.resolve_schedule_def("nightly")
    # 21:00 in UTC is before the local midnight, in both summer and winter.
    start_time = parse_utc(first_tick_date) - timedelta(hours=3)
    ticks = schedule_execution_time_iterator(
        start_time.timestamp(), schedule.cron_schedule, schedule.execution_timezone
    )

    partition_keys = []
    for tick in islice(ticks, TICK_COUNT):
        context = dg.build_schedule_context(scheduled_execution_time=tick, repository_def=repository)
        partition_keys += [request.partition_key for request in schedule.evaluate_tick(context).run_requests]
        # The default `run_at` is 02:00, which does not exist on the day when summer time starts.
        assert tick.astimezone(ZoneInfo(TIMEZONE)).hour in (2, 3)

    first_partition = date.fromisoformat(first_tick_date) - timedelta(days=1)
    assert partition_keys == [str(first_partition + timedelta(days=offset)) for offset in range(TICK_COUNT)]


def test_schedule_without_auto_learn_is_stopped(project):
    schedule = load_definitions(project).resolve_schedule_def("nightly")
    assert schedule.default_status == dg.DefaultScheduleStatus.STOPPED


@pytest.mark.parametrize(("now", "expected_is_fresh"), [("2025-03-12T03:00", True), ("2025-03-12T07:00", False)])
def test_champion_is_fresh_until_next_run_is_overdue(shared_project, now, expected_is_fresh):
    is_fresh = check_champion_freshness(load_config(shared_project.config_path), parse_utc(now)).passed
    assert is_fresh is expected_is_fresh
