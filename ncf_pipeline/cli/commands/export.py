"""`ncf export`."""

from argparse import Namespace

from ncf_pipeline.cli.console import load_cli_config, open_store, print_status
from ncf_pipeline.cli.exports import run_exports


def export_tables(arguments: Namespace) -> int:
    """Bring every export up to the store's revision. The exit code is 1 if any of them failed."""
    config = load_cli_config(arguments)
    store = open_store(config)
    if not config.exports:
        print_status("The config has no exports; add a section [exports.NAME] with a uri.")
    elif not store.load_registry().revision:
        print_status("There are no tables to export yet; `ncf run` builds them.")
    elif store.is_locked:
        print_status("Waiting for a run to finish...")
    return run_exports(config)
