"""What the commands share: loading the config, opening the store, and printing status messages."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from ncf_pipeline.config.loading import DEMO_CONFIG_PATH, find_config, load_config
from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.progress import ProgressCallback
from ncf_pipeline.store.model_store import ModelStore


def print_status(message: str) -> None:
    """Print `message` to standard error, so that standard output contains only results."""
    print(message, file=sys.stderr, flush=True)


def load_cli_config(arguments: Namespace) -> PipelineConfig:
    """Load the config that `--config` names, or else the default one."""
    config_path = find_config(arguments.config)
    if config_path == DEMO_CONFIG_PATH:
        print_status("There is no ncf.toml in the current directory, so the embedded demo is used.")
    return load_config(config_path)


def open_store(config: PipelineConfig) -> ModelStore:
    """Return the configured store, which must exist, after recovering it from any interrupted write."""
    store = ModelStore(config.store.path)
    store.check_initialized()
    store.recover_if_needed()
    return store


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that updates one status line in a terminal, and otherwise prints one line for each stage."""
    if not sys.stderr.isatty():
        yield _create_stage_printer()
        return
    from rich.console import Console
    from rich.status import Status
    from rich.text import Text

    with Status("Starting", console=Console(stderr=True)) as status:
        yield lambda message: status.update(Text(message))


def _create_stage_printer() -> ProgressCallback:
    current_stage = ""

    def print_stage(message: str) -> None:
        nonlocal current_stage
        stage, _, _ = message.partition(":")
        if stage != current_stage:
            current_stage = stage
            print_status(f"{stage}...")

    return print_stage
