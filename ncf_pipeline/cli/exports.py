"""Update the exports after a command, and print their status."""

from ncf_pipeline.cli.console import print_status
from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.export.status import (
    describe_unconfigured_exports,
    list_exports_without_erasure,
    list_outdated_exports,
)
from ncf_pipeline.export.updates import ExportResult, update_exports


def run_exports(config: PipelineConfig) -> int:
    """Update every export, print the outcomes, send an alert for each failure, and return the exit code."""
    # Imported lazily: `ncf versions` needs no HTTP client.
    from ncf_pipeline.export.failure_alerts import send_export_alert

    summary = update_exports(config)
    for result in summary.results:
        print(describe_export_result(result), flush=True)
    for name, error in summary.errors.items():
        print_status(f"ncf: {error}")
        send_export_alert(config, name, error, partition_key=None)
    for warning in describe_unconfigured_exports(config):
        print_status(warning)
    return PipelineError.exit_code if summary.errors else 0


def describe_export_result(result: ExportResult) -> str:
    verb = "already has" if result.was_current else "now has"
    contents = f"{sum(result.row_counts.values()):,} rows in {len(result.row_counts)} tables"
    return f"The export {result.name} {verb} revision {result.revision}: {contents}, at {result.location}."


def print_export_warnings(config: PipelineConfig) -> None:
    """Print a warning for each export that lacks the revision or an erasure, without connecting to any."""
    names_without_erasure = list_exports_without_erasure(config)
    for name in list_outdated_exports(config):
        if name in names_without_erasure:
            print_status(f"The erasure is incomplete: the export {name} does not have it yet; run `ncf export`.")
        else:
            print_status(f"The export {name} is outdated; run `ncf export`.")
    for warning in describe_unconfigured_exports(config):
        print_status(warning)
