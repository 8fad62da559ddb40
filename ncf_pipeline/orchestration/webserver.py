"""`ncf ui`: run Dagster's webserver and daemon on the loopback interface, and stop them together."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.errors import PipelineError, UsageError
from ncf_pipeline.orchestration.instance import prepare_dagster_home, validate_instance

HOST = "127.0.0.1"
# Runs the console script named by the first argument with this interpreter, whether or not it is on PATH.
CONSOLE_SCRIPT_LAUNCHER = """
import importlib.metadata, sys
sys.argv.pop(0)
importlib.metadata.entry_points(group="console_scripts")[sys.argv[0]].load()()
"""
COMMON_ARGUMENTS = ["-m", "ncf_pipeline.definitions", "--log-level", "warning", "--code-server-log-level", "warning"]
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SHUTDOWN_TIMEOUT_SECONDS = 10
POLL_INTERVAL_SECONDS = 0.1


def run_webserver(config: PipelineConfig, config_path: Path, port: int, print_status: Callable[[str], None]) -> None:
    """Serve the UI on `port` until this process receives one of `STOP_SIGNALS`."""
    if _is_port_open(port):
        raise UsageError(f"Port {port} is in use; choose another with --port.")
    home = prepare_dagster_home(config)
    validate_instance(home)  # Creates the databases before the webserver and the daemon can race to do so.
    environment = os.environ | {"DAGSTER_HOME": str(home), "NCF_CONFIG": str(config_path)}
    _set_stop_signal_handler(signal.default_int_handler)
    webserver_command = ["dagster-webserver", "--host", HOST, "--port", str(port), "--dagster-log-level", "warning"]
    processes = [_start_process(webserver_command, environment), _start_process(["dagster-daemon", "run"], environment)]
    try:
        is_listening = False
        while all(process.poll() is None for process in processes):
            if not is_listening and _is_port_open(port):
                is_listening = True
                print_status(f"Dagster is at http://{HOST}:{port}. Ctrl-C stops it.")
            time.sleep(POLL_INTERVAL_SECONDS)
        raise PipelineError("Dagster exited unexpectedly; its output is above.")
    except KeyboardInterrupt:
        print_status("Stopping.")
    finally:
        _set_stop_signal_handler(signal.SIG_IGN)
        _stop_processes(processes)


def _is_port_open(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


def _set_stop_signal_handler(handler: Any) -> None:
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, handler)


def _start_process(command: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
    """Start `command` as the leader of a process group, which will include its code server and that server's runs."""
    arguments = [sys.executable, "-c", CONSOLE_SCRIPT_LAUNCHER, *command, *COMMON_ARGUMENTS]
    return subprocess.Popen(arguments, env=environment, start_new_session=True, stdout=sys.stderr)


def _signal_process_group(group_id: int, signal_number: int) -> bool:
    """Return whether the group still had a process. Signal 0 only tests that."""
    try:
        os.killpg(group_id, signal_number)
    except ProcessLookupError:
        return False
    return True


def _stop_processes(processes: list[subprocess.Popen[bytes]]) -> None:
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
    for process in processes:
        _signal_process_group(process.pid, signal.SIGINT)
    for process in processes:
        while (process.poll() is None or _signal_process_group(process.pid, 0)) and time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL_SECONDS)
        _signal_process_group(process.pid, signal.SIGKILL)
        process.wait()
