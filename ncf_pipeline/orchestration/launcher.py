"""`ncf run`: execute the scheduled job in this process, and record it in the instance that the UI shows."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import date, datetime

import dagster as dg

from ncf_pipeline.alerts import AlertEvent, send_alert
from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.errors import PipelineError, UsageError
from ncf_pipeline.ingestion.extraction import SourceExtract
from ncf_pipeline.orchestration.definitions import build_deployment_definitions
from ncf_pipeline.orchestration.deployment import CliRunContext, Deployment
from ncf_pipeline.orchestration.instance import get_configured_home, open_instance, prepare_dagster_home
from ncf_pipeline.orchestration.names import DefinitionNames
from ncf_pipeline.partitions import Partition, get_completed_range, list_partitions
from ncf_pipeline.progress import ProgressCallback
from ncf_pipeline.steps.extract import require_answers_before_first_version
from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.steps.recovery import apply_current_date_after_failure
from ncf_pipeline.store.identity import check_store_tenant, find_store_name
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.registry import VersionRegistry

SILENT_LOGGER_CONFIG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_partitions(
    config: PipelineConfig,
    start_date: date | None,
    end_date: date | None,
    options: RunOptions,
    report_progress: ProgressCallback,
) -> Iterator[CliRunContext]:
    """Run partitions, oldest first. A rejection does not stop the later ones, but an error does.

    Args:
        config: The pipeline's config.
        start_date: A day of the first partition. With None, the latest completed one with events or a valid version.
        end_date: A day of the last partition. The default is `start_date`.
        options: The options of every partition, except that only the first accepts any check.
        report_progress: Receives a message for each stage.
    """
    options.validate_accepted_checks(config)
    partitions = list_partitions(start_date, end_date or start_date, config.schedule) if start_date else []
    with ExitStack() as stack:
        try:
            extract, partitions = stack.enter_context(_read_source(config, partitions, report_progress))
            instance = stack.enter_context(open_instance(prepare_dagster_home(config)))
        except PipelineError as error:
            send_alert(config, AlertEvent.FAILED, partitions[0].key if partitions else None, str(error))
            apply_current_date_after_failure(config)
            raise
        for partition in partitions:
            cli_context = CliRunContext(report_progress, extract, options)
            _execute_partition(config, instance, partition, cli_context)
            yield cli_context
            options = replace(options, accepted_checks=(), accept_rewrite=False)


@contextmanager
def _read_source(
    config: PipelineConfig, partitions: list[Partition], report_progress: ProgressCallback
) -> Iterator[tuple[SourceExtract, list[Partition]]]:
    """Yield a copy of the sources, and `partitions` or else the default one. An invalid config writes nothing."""
    store = ModelStore(config.store.path)
    first_completed, last_completed = get_completed_range(config.schedule)
    registry = store.load_registry()  # Refuses a corrupt or newer store before the source is read.
    check_store_tenant(store, config.source.tenant)
    last_partition = partitions[-1] if partitions else last_completed
    with store.temporary_directories.create_directory() as temporary_directory:
        report_progress("Reading the history")
        with closing(SourceExtract(config, temporary_directory, last_partition.cutoff)) as extract:
            if not partitions:
                partitions = [max(first_completed, _find_latest_partition(config, extract, registry, last_completed))]
            check_store_tenant(store, extract.resolve_tenant(partitions[-1].cutoff))
            require_answers_before_first_version(extract, registry)
            yield extract, partitions


def _find_latest_partition(
    config: PipelineConfig, extract: SourceExtract, registry: VersionRegistry, last_completed: Partition
) -> Partition:
    time_range = extract.get_time_range(last_completed.cutoff)
    if time_range.earliest and not time_range.latest:
        raise UsageError(f"Every event is after {last_completed.last_day}, the end of the latest completed partition.")
    if not time_range.latest:
        return last_completed
    partitions = [Partition.from_datetime(time_range.latest, config.schedule)]
    # A history that has lost its newest events must be checked against the latest version, and not become a backfill.
    for record in registry.versions:
        if record.is_valid:
            partitions.append(Partition.from_cutoff(datetime.fromisoformat(record.cutoff), config.schedule))
    return min(max(partitions), last_completed)


def _execute_partition(
    config: PipelineConfig, instance: dg.DagsterInstance, partition: Partition, cli_context: CliRunContext
) -> None:
    """Run the job, which stores its outcome in `cli_context`."""
    options = cli_context.options
    store = ModelStore(config.store.path)
    # A user's own instance knows the model by its name, and may have unrelated assets with the plain names.
    names = DefinitionNames(find_store_name(store) if get_configured_home() else None)
    definitions = build_deployment_definitions(Deployment(config, None, names, cli_context))
    job = definitions.resolve_job_def(names.retrain_job)
    # The op takes the options from `cli_context`. This copy is for the run's record, and so for a re-execution.
    resource_config = {
        "accept_checks": list(options.accepted_checks),
        "accept_rewrite": options.accept_rewrite,
        "no_publish": not options.publish,
    }
    run_config = SILENT_LOGGER_CONFIG | {"resources": {names.resource_key: {"config": resource_config}}}
    run_id = str(uuid.uuid4())
    if store.is_locked:
        cli_context.report_progress("Waiting for another run to finish")
    # The directory lets `fail_orphaned_runs` find this run if it is killed before its resource tracks it.
    with store.acquire_write_lock(), store.temporary_directories.create_directory(run_id):
        result = job.execute_in_process(run_config, instance, partition.key, raise_on_error=False, run_id=run_id)
    if cli_context.error:
        raise cli_context.error
    is_failure_explained = cli_context.is_rejected or cli_context.export_errors
    if not result.success and not is_failure_explained:
        raise _build_unhandled_error(result)


def _build_unhandled_error(result: dg.ExecuteInProcessResult) -> BaseException:
    """Return the exception for a run that ended outside a step. Dagster turns Ctrl-C into such a failure."""
    causes = [str(getattr(event.event_specific_data, "error", "")) for event in result.all_events if event.is_failure]
    if not causes or any("Interrupt" in cause for cause in causes):
        return KeyboardInterrupt()
    return RuntimeError("\n".join(causes))
