"""`ncf run` and `ncf ui`."""

from argparse import Namespace
from contextlib import suppress

from ncf_pipeline.cli.console import load_cli_config, print_status, show_progress
from ncf_pipeline.cli.exports import describe_export_result, run_exports
from ncf_pipeline.config.loading import find_config
from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.errors import PipelineError, UsageError
from ncf_pipeline.export.status import list_outdated_exports
from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.store.model_store import ModelStore


def run_pipeline(arguments: Namespace) -> int:
    """Run each requested partition, and print its summary. The exit code is 1 after a rejection or a failed export."""
    if arguments.to and not arguments.date:
        raise UsageError("--to requires --date, the first day to run.")
    config = load_cli_config(arguments)

    options = RunOptions(
        accepted_checks=tuple(arguments.accept_check),
        accept_rewrite=arguments.accept_rewrite,
        publish=not arguments.no_publish,
        is_default_date=not arguments.date,
        config_path=str(find_config(arguments.config)) if arguments.config else None,
    )
    try:
        return _run_and_print_partitions(config, arguments, options)
    except PipelineError:
        # A failed run may still have applied new eligibility rules to the lists.
        with suppress(PipelineError):
            if list_outdated_exports(config):
                run_exports(config)
        raise


def _run_and_print_partitions(config: PipelineConfig, arguments: Namespace, options: RunOptions) -> int:
    from ncf_pipeline.orchestration.launcher import run_partitions
    from ncf_pipeline.report.unknown_outcomes import describe_unknown_outcomes

    store = ModelStore(config.store.path)
    exit_code = 0
    with show_progress() as report_progress:
        for outcome in run_partitions(config, arguments.date, arguments.to, options, report_progress):
            print("\n".join(outcome.summary_lines), flush=True)
            if outcome.version and (outcomes_line := describe_unknown_outcomes(store, outcome.version)):
                print(outcomes_line, flush=True)
            for export_result in outcome.export_results:
                if not export_result.was_current:
                    print(describe_export_result(export_result), flush=True)
            for export_error in outcome.export_errors:
                print_status(f"ncf: {export_error}")
            if outcome.is_rejected or outcome.export_errors:
                exit_code = PipelineError.exit_code
    return exit_code


def start_ui(arguments: Namespace) -> None:
    from ncf_pipeline.orchestration.webserver import run_webserver
    from ncf_pipeline.validation.expectation_suite import load_suite

    config = load_cli_config(arguments)
    load_suite(config.validation.expectation_suite)  # An invalid suite would prevent the definitions from loading.
    run_webserver(config, find_config(arguments.config), arguments.port, print_status)
