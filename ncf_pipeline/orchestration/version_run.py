"""One execution of the op that builds a version: the selected steps, and the events that they cause."""

from collections.abc import Iterator

import dagster as dg

from ncf_pipeline.alerts import send_pending_alerts
from ncf_pipeline.errors import PipelineError, TransientError, translate_disk_full_error
from ncf_pipeline.export.updates import update_exports
from ncf_pipeline.model.kernels.openmp import configure_openmp_wait_policy
from ncf_pipeline.orchestration.check_results import list_run_checks
from ncf_pipeline.orchestration.deployment import Deployment
from ncf_pipeline.orchestration.names import ASSET_TABLES
from ncf_pipeline.orchestration.orphaned_runs import fail_orphaned_runs
from ncf_pipeline.orchestration.run_alerts import (
    mark_run_as_alerted,
    report_export_error,
    report_step_error,
    send_run_alert,
)
from ncf_pipeline.orchestration.step_metadata import (
    Metadata,
    build_publication_metadata,
    build_report_metadata,
    build_step_metadata,
    get_step_data_version,
)
from ncf_pipeline.orchestration.table_metadata import describe_live_table
from ncf_pipeline.partitions import Partition
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.steps.recovery import apply_rules_after_failure
from ncf_pipeline.steps.results import PublicationResult
from ncf_pipeline.steps.run_summary import format_run_summary
from ncf_pipeline.steps.runner import Step, StepRunner
from ncf_pipeline.store.filesystem import remove_path
from ncf_pipeline.store.identity import claim_store_name

MAX_RETRY_COUNT = 3
# The delay doubles with each retry.
INITIAL_RETRY_DELAY_SECONDS = 60
PARENT_BACKFILL_TAG = "dagster/parent_backfill_id"

type AssetEvents = Iterator[dg.MaterializeResult | dg.AssetCheckResult]


class VersionRun:
    def __init__(self, context: dg.AssetExecutionContext, deployment: Deployment, options: RunOptions) -> None:
        if not context.has_partition_key:
            raise dg.Failure("A run builds exactly one partition; select one, or launch a backfill.")
        self._context = context
        self._deployment = deployment
        self._names = deployment.names
        self._options = options
        self._pending_check_keys = set(context.selected_asset_check_keys)
        cli_context = deployment.cli_context
        run_context = RunContext(
            deployment.config,
            Partition.from_key(context.partition_key, deployment.config.schedule),
            report_progress=cli_context.report_progress if cli_context else context.log.info,
            source_extract=cli_context.source_extract if cli_context else None,
        )
        self._runner = StepRunner(run_context, context.run.run_id)

    def execute_steps(self) -> AssetEvents:
        """Execute the steps from the first selected asset to the last. A rejection or an error fails the op."""
        configure_openmp_wait_policy()
        store = self._runner.context.store
        if not self._deployment.cli_context and store.is_locked:
            self._context.log.info("Waiting for another run to finish")
        try:
            self._options.validate_accepted_checks(self._deployment.config)
            with store.acquire_write_lock():
                claim_store_name(store, self._names.prefix)
                fail_orphaned_runs(self._context.instance, self._deployment)
                if failure_message := send_pending_alerts(self._deployment.config):
                    self._context.log.warning(failure_message)
                yield from self._execute_selected_steps()
        except dg.Failure, dg.RetryRequested:
            raise
        except Exception as original_error:
            error = translate_disk_full_error(original_error, store.path) or original_error
            report_step_error(self._context, self._deployment, error)
            if isinstance(error, PipelineError):
                raise dg.Failure(str(error), allow_retries=False) from None
            raise

    def _execute_selected_steps(self) -> AssetEvents:
        selected_steps = self._list_selected_steps()
        first_step = self._find_first_step(min(selected_steps))
        last_step = max(selected_steps)
        for step in Step:
            if first_step <= step <= last_step and step is not Step.PUBLISH and not self._runner.state.is_stopped:
                self._execute_step(step)
                yield from self._materialize_step(step, build_step_metadata(self._runner, step))
                yield from self._build_new_check_results()
        if last_step is Step.PUBLISH or self._runner.state.is_stopped:
            self._execute_step(Step.PUBLISH)
            yield from self._report_publication()

    def _list_selected_steps(self) -> list[Step]:
        selected_keys = self._context.selected_asset_keys
        steps = [step for step in Step if self._names.get_step_key(step) in selected_keys]
        has_selected_table = len(steps) < len(selected_keys)
        return [*steps, Step.PUBLISH] if has_selected_table else steps

    def _find_first_step(self, first_selected_step: Step) -> Step:
        """A retry or a re-execution continues after the last completed step, or restarts if its files are gone."""
        run = self._context.run
        failed_run_id = self._find_failed_run_id(first_selected_step)
        if failed_run_id:
            step = self._runner.find_resume_step(self._options, failed_run_id)
            self._context.log.info(f"Resuming at the {step.name.lower()} step.")
            return step
        is_reexecution = run.parent_run_id or PARENT_BACKFILL_TAG in run.tags
        return Step.EXTRACT if is_reexecution else first_selected_step

    def _find_failed_run_id(self, first_selected_step: Step) -> str | None:
        """Return the run that this execution continues: this one if the op is retried, or else its failed parent."""
        run = self._context.run
        if self._context.retry_number:
            return run.run_id
        parent_run = self._context.instance.get_run_by_id(run.parent_run_id) if run.parent_run_id else None
        # *From failure* selects ops, and *From asset failure* selects later assets. *All steps* does neither.
        is_from_failure = run.step_keys_to_execute or first_selected_step is not Step.EXTRACT
        return parent_run.run_id if parent_run and parent_run.is_failure_or_canceled and is_from_failure else None

    def _execute_step(self, step: Step) -> None:
        """Call `StepRunner.execute_step`. An unattended run requests a retry after a transient error."""
        runner = self._runner
        try:
            if step is Step.EXTRACT:
                runner.initialize_staging(self._options)
            runner.execute_step(step)
        except Exception as error:
            retry_number = self._context.retry_number
            is_unattended = not self._deployment.cli_context
            if isinstance(error, TransientError) and is_unattended and retry_number < MAX_RETRY_COUNT:
                self._context.log.warning(f"{error} Retrying.")
                raise dg.RetryRequested(MAX_RETRY_COUNT, INITIAL_RETRY_DELAY_SECONDS * 2**retry_number) from None
            apply_rules_after_failure(runner)
            if step is Step.EXTRACT or translate_disk_full_error(error, runner.context.store.path):
                remove_path(runner.context.staging_directory)
            self._update_exports()
            raise

    def _materialize_step(self, step: Step, metadata: Metadata | None) -> AssetEvents:
        """Yield nothing if the step's asset is not selected, or if `metadata` is None: the step had no output."""
        asset_key = self._names.get_step_key(step)
        if metadata is not None and asset_key in self._context.selected_asset_keys:
            data_version = get_step_data_version(self._runner.state.results, step)
            yield dg.MaterializeResult(asset_key=asset_key, metadata=metadata, data_version=data_version)

    def _build_new_check_results(self) -> AssetEvents:
        state = self._runner.state
        checks = list_run_checks(self._deployment, state.options, state.results)
        results_by_key = checks.build_results(self._pending_check_keys)
        self._pending_check_keys -= results_by_key.keys()
        yield from results_by_key.values()

    def _report_publication(self) -> AssetEvents:
        results = self._runner.state.results
        publication = results.publication
        assert publication, "The publish step always has a result."
        metadata = self._summarize_run(publication)
        is_valid = not results.skip and not results.rejection
        is_live = is_valid and publication.champion == results.version
        if is_valid:
            yield from self._materialize_step(Step.PUBLISH, metadata)
        yield from self._build_new_check_results()
        if is_live:
            yield from self._materialize_live_tables()
        else:
            self._update_exports()
        if results.rejection:
            self._send_rejection_alert(publication, results.rejection.reason)
            description = f"{results.version} was rejected: {results.rejection.reason}."
            raise dg.Failure(description, metadata, allow_retries=False)

    def _summarize_run(self, publication: PublicationResult) -> Metadata:
        """Write the report, pass the summary to the terminal or the log, and return both as metadata."""
        runner = self._runner
        results = runner.state.results
        metadata = build_report_metadata(runner, publication.new_version) if publication.new_version else {}
        summary_lines = format_run_summary(runner.context, runner.state.options, results, publication)
        self._context.log.info("\n".join(summary_lines))
        if cli_context := self._deployment.cli_context:
            cli_context.summary_lines += summary_lines
            cli_context.version = results.version
            cli_context.is_rejected = results.rejection is not None
        return metadata | build_publication_metadata(runner, publication, summary_lines)

    def _materialize_live_tables(self) -> AssetEvents:
        store = self._runner.context.store
        registry = store.load_registry()
        for table in ASSET_TABLES:
            asset_key = self._names.get_table_key(table)
            if asset_key in self._context.selected_asset_keys:
                live_table = describe_live_table(store, registry, table)
                data_version = dg.DataVersion(live_table.data_version)
                yield dg.MaterializeResult(asset_key=asset_key, metadata=live_table.metadata, data_version=data_version)

    def _update_exports(self) -> None:
        """Dagster skips the export assets of a run without a new champion, but its new opt-outs must reach them."""
        summary = update_exports(self._deployment.config)
        for result in summary.results:
            self._context.log.info(f"The export {result.name} has revision {result.revision}, so its op is not needed.")
        if cli_context := self._deployment.cli_context:
            cli_context.export_results += summary.results
        for name, error in summary.errors.items():
            self._context.log.error(str(error))
            report_export_error(self._context, self._deployment, name, error)

    def _send_rejection_alert(self, publication: PublicationResult, reason: str) -> None:
        """The rejection of a trial, or a repeated one, is not sent by this op or by the failure sensor."""
        state = self._runner.state
        instance = self._context.instance
        if publication.new_version and state.options.publish:
            details = " ".join([f"{reason}.", *state.results.warnings])
            send_run_alert(instance, self._context.run, self._deployment, details, publication.new_version)
        else:
            mark_run_as_alerted(instance, self._context.run, self._deployment)
