"""The commands that inspect and change stored versions: `versions`, `report`, `promote`, `rollback` and `forget`."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from ncf_pipeline.cli.console import load_cli_config, open_store, print_status
from ncf_pipeline.cli.exports import print_export_warnings, run_exports
from ncf_pipeline.config.loading import DEMO_CONFIG_PATH, find_config
from ncf_pipeline.errors import PipelineError, UsageError
from ncf_pipeline.export.status import describe_unconfigured_exports
from ncf_pipeline.ids import normalize_id
from ncf_pipeline.store.identity import check_store_tenant
from ncf_pipeline.store.model_store import ModelStore

VERSION_TABLE_HEADER = ("version", "status", "mode", "model", "metric", "reason")


def list_versions(arguments: Namespace) -> None:
    """Print the versions, latest cutoff first."""
    config = load_cli_config(arguments)
    store = ModelStore(config.store.path)
    store.recover_if_needed()
    print_export_warnings(config)
    records = sorted(store.load_registry().versions, key=lambda record: record.cutoff)
    if not records:
        print_status("There are no versions yet; `ncf run` builds one.")
        return
    rows = [
        (
            record.version,
            record.status,
            record.mode or "",
            record.architecture or "",
            record.primary_metric_summary,
            record.reason,
        )
        for record in reversed(records)
    ]
    _print_aligned_rows([VERSION_TABLE_HEADER, *rows])


def open_report(arguments: Namespace) -> None:
    """Write a version's report and print its path. In a terminal, also open it in the browser."""
    import webbrowser

    from ncf_pipeline.report.html import write_report

    store = open_store(load_cli_config(arguments))
    registry = store.load_registry()
    # None selects the champion.
    default_version = registry.versions[-1].version if registry.versions and not registry.champion else None
    report = write_report(store, arguments.version_name or arguments.version or default_version)
    print(report.path, flush=True)
    if sys.stdout.isatty():
        webbrowser.open(report.path.as_uri())


def promote_version(arguments: Namespace) -> int:
    from ncf_pipeline.serving import promotion

    config = load_cli_config(arguments)
    promotion.promote_version(config, arguments.version)
    print(f"The champion is now {arguments.version}.", flush=True)
    return run_exports(config)


def roll_back_champion(arguments: Namespace) -> int:
    from ncf_pipeline.serving import promotion

    config = load_cli_config(arguments)
    champion = promotion.roll_back_champion(config)
    print(f"The champion is now {champion}.", flush=True)
    return run_exports(config)


def erase_customers(arguments: Namespace) -> int:
    customer_ids = [normalize_id(argument) for argument in arguments.customers]
    if not all(customer_ids):
        raise UsageError("A customer id must not be empty.")
    config = load_cli_config(arguments)
    store = ModelStore(config.store.path)
    check_store_tenant(store, config.source.tenant)
    if find_config(arguments.config) == DEMO_CONFIG_PATH and not store.path.exists():
        raise UsageError(
            "No customer was erased; run this in the directory of your ncf.toml, or name it with --config."
        )
    if store.is_locked:
        print_status("Waiting for a run to finish...")
    erased_count = store.erase_customers(customer_ids)
    requested_count = len(set(customer_ids))
    print(f"Erased {erased_count} customer(s) from the store. Later runs omit the rows of every id given.", flush=True)
    if erased_count < requested_count:
        print_status(
            f"{requested_count - erased_count} of the {requested_count} id(s) matched no customer in the store. Unless "
            "they were erased earlier, check the spelling, letter case and leading zeros."
        )
    exit_code = run_exports(config)
    # `run_exports` only warns about an export that is no longer configured, but it leaves the erasure incomplete.
    return PipelineError.exit_code if describe_unconfigured_exports(config) else exit_code


def _print_aligned_rows(rows: Sequence[Sequence[str]]) -> None:
    column_widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, column_widths, strict=True)]
        print("  ".join(cells).rstrip())
