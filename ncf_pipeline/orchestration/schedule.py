"""The partitions of `[schedule]`, and the Dagster schedule that runs them."""

from datetime import time

import dagster as dg
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

from ncf_pipeline.config.schema import ScheduleConfig
from ncf_pipeline.orchestration.names import DefinitionNames
from ncf_pipeline.partitions import Partition


def build_partitions_definition(schedule: ScheduleConfig) -> dg.TimeWindowPartitionsDefinition:
    exclusive_end = None
    if schedule.end_date:
        exclusive_end = Partition.from_date(schedule.end_date, schedule).shift_partitions(1).key
    return dg.TimeWindowPartitionsDefinition(
        cron_schedule=_build_cron_expression(schedule, time()),
        start=Partition.from_date(schedule.start_date, schedule).key,
        end=exclusive_end,
        timezone=schedule.timezone,
        fmt="%Y-%m-%d",
    )


def build_schedule(
    schedule: ScheduleConfig, names: DefinitionNames, job: UnresolvedAssetJobDefinition
) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=names.add_prefix("weekly" if schedule.cadence == "7d" else "nightly"),
        job=job,
        cron_schedule=_build_cron_expression(schedule, schedule.run_at),
        execution_timezone=schedule.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING if schedule.auto_learn else dg.DefaultScheduleStatus.STOPPED,
    )
    def request_latest_partition(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Runs the partition that has just ended."""
        partition = Partition.from_cutoff(context.scheduled_execution_time, schedule)
        is_before_start = partition.last_day < schedule.start_date
        is_after_end = schedule.end_date and partition.first_day > schedule.end_date
        if is_before_start or is_after_end:
            return dg.SkipReason(f"{partition.key} is outside schedule.start_date and schedule.end_date.")
        return dg.RunRequest(run_key=partition.key, partition_key=partition.key)

    return request_latest_partition


def _build_cron_expression(schedule: ScheduleConfig, time_of_day: time) -> str:
    day_of_week = "1" if schedule.cadence == "7d" else "*"
    return f"{time_of_day.minute} {time_of_day.hour} * * {day_of_week}"
