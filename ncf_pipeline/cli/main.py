"""The entry point of `ncf`. Results go to standard output; progress and errors go to standard error."""

import gc
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from typing import assert_never

from ncf_pipeline.cli.parser import Command, build_parser
from ncf_pipeline.errors import PipelineError, translate_disk_full_error
from ncf_pipeline.model.kernels.openmp import configure_openmp_wait_policy

# Runs a command, and returns its exit code. None means 0.
type CommandHandler = Callable[[Namespace], int | None]

INTERRUPTED_EXIT_CODE = 130
# Importing the libraries allocates millions of long-lived objects. Collecting at the default threshold takes seconds.
GC_ALLOCATION_THRESHOLD = 200_000
# These commands spend most of their time on imports, and leave no file or lock open.
SHORT_LIVED_COMMANDS = (Command.SCORE, Command.EXPLAIN)


def run_console_script() -> int:
    """Call `main` with threads and garbage collection tuned for a process that runs one command."""
    configure_openmp_wait_policy()
    command_name = sys.argv[1] if len(sys.argv) > 1 else None
    if command_name in SHORT_LIVED_COMMANDS:
        gc.disable()
        exit_code = main()
        with suppress(BrokenPipeError):
            sys.stdout.flush()
        os._exit(exit_code)  # Skips PyTorch's teardown, which takes half a second.
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    exit_code = main()
    gc.freeze()  # Skips the collection at interpreter shutdown.
    return exit_code


def main(argv: list[str] | None = None) -> int:
    """Run the command in `argv`, or else in `sys.argv`, and return its exit code.

    A `PipelineError` or `OSError` is printed as one line. Any other exception is a bug, and propagates.
    """
    arguments = build_parser().parse_args(argv)
    _configure_output()
    try:
        handler = _import_handler(arguments.command)
        return handler(arguments) or 0
    except KeyboardInterrupt:
        print("Interrupted. No partial result was written.", file=sys.stderr)
        return INTERRUPTED_EXIT_CODE
    except BrokenPipeError:
        # The consumer, such as `head`, has exited. Discard the buffered output, or the final flush would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        pipeline_error = _to_pipeline_error(error)
        if pipeline_error is None:
            raise
        print(f"ncf: {pipeline_error}", file=sys.stderr)
        return pipeline_error.exit_code


def _import_handler(command: Command) -> CommandHandler:
    """Import only the module of `command`, so that no command loads another's libraries."""
    handler: CommandHandler
    match command:
        case Command.INIT:
            from ncf_pipeline.cli.commands.init import create_config as handler
        case Command.RUN:
            from ncf_pipeline.cli.commands.run import run_pipeline as handler
        case Command.EXPORT:
            from ncf_pipeline.cli.commands.export import export_tables as handler
        case Command.UI:
            from ncf_pipeline.cli.commands.run import start_ui as handler
        case Command.SQL:
            from ncf_pipeline.cli.commands.sql import run_query as handler
        case Command.SCORE:
            from ncf_pipeline.cli.commands.score import score_pairs as handler
        case Command.EXPLAIN:
            from ncf_pipeline.cli.commands.score import explain_pair as handler
        case Command.VERSIONS:
            from ncf_pipeline.cli.commands.versions import list_versions as handler
        case Command.REPORT:
            from ncf_pipeline.cli.commands.versions import open_report as handler
        case Command.PROMOTE:
            from ncf_pipeline.cli.commands.versions import promote_version as handler
        case Command.ROLLBACK:
            from ncf_pipeline.cli.commands.versions import roll_back_champion as handler
        case Command.FORGET:
            from ncf_pipeline.cli.commands.versions import erase_customers as handler
        case _:
            assert_never(command)
    return handler


def _configure_output() -> None:
    """Write UTF-8 in any locale, and send the package's log to the current standard error."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.getLogger("ncf_pipeline").handlers = [logging.StreamHandler()]


def _to_pipeline_error(error: Exception) -> PipelineError | None:
    """Return the error to print for `error`, or None if it needs a traceback."""
    if isinstance(error, PipelineError):
        return error
    if disk_full_error := translate_disk_full_error(error, "the store"):
        return disk_full_error
    if not isinstance(error, OSError):
        return None
    if error.filename:
        return PipelineError(f"{error.strerror or error}: {error.filename}.")
    return PipelineError(f"{error}.")
