"""`ncf ui` in its own process."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.helpers.environment import LOOPBACK_HOST, find_free_port, is_port_open, wait_until
from tests.helpers.project import CliProject


@contextmanager
def start_ui(project: CliProject) -> Iterator[str]:
    """Yield the UI's URL. On exit, assert that Ctrl-C stops the command and all of its child processes."""
    port = find_free_port()
    process = project.start_process("ui", "--port", port, stdout=None, stderr=None)
    try:
        wait_until(lambda: is_port_open(port) or process.poll() is not None)
        assert process.poll() is None, "`ncf ui` exited before it opened its port."
        yield f"http://{LOOPBACK_HOST}:{port}"
    finally:
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 0
    wait_until(lambda: not _has_child_processes(project), timeout_seconds=10)


def _has_child_processes(project: CliProject) -> bool:
    """Return whether a process is running with the `NCF_CONFIG` that `ncf ui` gives to its children."""
    variable = f"NCF_CONFIG={project.config_path}".encode()
    for environment_path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if variable in environment_path.read_bytes():
                return True
        except OSError:  # The process has exited, or belongs to another user.
            continue
    return False
