"""Run `ncf` commands with an injected fault, each in a fork of this process, which imports the libraries once.

Each line of standard input is a JSON object with the arguments of `run_forked_command`. Each line of standard output
is that function's result.
"""

import json
import mmap
import os
import resource
import signal
import sys
import traceback
from importlib import import_module

import pytest

from ncf_pipeline.cli.main import main as run_ncf
from ncf_pipeline.steps.runner import Step
from tests.helpers.patches import disable_plots

# The modules that `ncf run` imports lazily.
PRELOADED_MODULES = [
    "great_expectations",
    "ncf_pipeline.orchestration.launcher",
    "ncf_pipeline.report.html",
    *(f"ncf_pipeline.steps.{step.name.lower()}" for step in Step),
]
# The audit events of the calls that change the store's directory tree.
FILESYSTEM_EVENTS = {"os.rename", "os.mkdir", "shutil.rmtree", "os.chmod"}
UNCAUGHT_EXCEPTION_EXIT_CODE = 70


def preload_pipeline() -> None:
    for module_name in PRELOADED_MODULES:
        import_module(module_name)
    disable_plots(pytest.MonkeyPatch())


def run_forked_command(
    arguments: list[str], log_path: str, kill_at_call: int | None, max_file_bytes: int | None
) -> dict[str, int]:
    """Run `ncf` in a child process, and return its exit code and its number of filesystem calls.

    Args:
        arguments: The command line.
        log_path: The file that receives the child's standard output and standard error.
        kill_at_call: The number, from 1, of the filesystem call before which the child receives SIGKILL.
        max_file_bytes: The size beyond which the child cannot write a file.
    """
    # Anonymous memory that the parent can read after the child has been killed.
    shared_call_count = memoryview(mmap.mmap(-1, 8)).cast("q")

    def count_filesystem_call(event: str, _arguments: tuple) -> None:
        if event in FILESYSTEM_EVENTS:
            shared_call_count[0] += 1
            if shared_call_count[0] == kill_at_call:
                os.kill(os.getpid(), signal.SIGKILL)

    child_pid = os.fork()
    if child_pid == 0:
        redirect_output(log_path)
        sys.addaudithook(count_filesystem_call)
        if max_file_bytes is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
        run_and_exit(arguments)
    _, wait_status = os.waitpid(child_pid, 0)
    return {"exit_code": os.waitstatus_to_exitcode(wait_status), "filesystem_call_count": shared_call_count[0]}


def redirect_output(log_path: str) -> None:
    with open(log_path, "w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())


def run_and_exit(arguments: list[str]) -> None:
    """Exit without the `atexit` handlers, which belong to the parent process."""
    try:
        exit_code = run_ncf(arguments)
    except BaseException:
        traceback.print_exc()
        exit_code = UNCAUGHT_EXCEPTION_EXIT_CODE
    sys.stdout.flush()
    os._exit(exit_code)


def main() -> None:
    preload_pipeline()
    for line in sys.stdin:
        result = run_forked_command(**json.loads(line))
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
