"""The Dagster instance that records runs: in `DAGSTER_HOME` if that is set, or else in the store."""

import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from dagster import DagsterInstance
from dagster._core.instance.ref import InstanceRef
from filelock import FileLock

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.errors import UsageError, translate_disk_full_error

SETTINGS_FILE = "dagster.yaml"
# Dagster would otherwise capture the user's terminal as the run's compute log.
NO_COMPUTE_LOG_OVERRIDES = {
    "compute_logs": {"module": "dagster.core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}


def get_configured_home() -> str | None:
    return os.environ.get("DAGSTER_HOME")


def prepare_dagster_home(config: PipelineConfig) -> Path:
    """Return the instance's directory. It gets the packaged `dagster.yaml`, unless it is a user's existing instance."""
    configured_home = get_configured_home()
    home = Path(configured_home or Path(config.store.path) / "dagster").expanduser().absolute()
    home.mkdir(parents=True, exist_ok=True)
    settings_path = home / SETTINGS_FILE
    is_existing_instance = configured_home and any(home.iterdir())
    if not settings_path.exists() and not is_existing_instance:
        temporary_path = home / f".dagster.{os.getpid()}"
        temporary_path.write_bytes((files("ncf_pipeline.dagster_home") / SETTINGS_FILE).read_bytes())
        temporary_path.replace(settings_path)
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    return home


def open_instance(home: Path) -> DagsterInstance:
    """Open the instance under a lock: two processes that create its databases concurrently corrupt them."""
    logging.getLogger("alembic").setLevel(logging.ERROR)
    with FileLock(home / ".opening"), _translate_settings_errors(home):
        return DagsterInstance.from_ref(InstanceRef.from_dir(str(home), overrides=NO_COMPUTE_LOG_OVERRIDES))


def validate_instance(home: Path) -> None:
    """Create the instance's databases, and load the settings that only the daemon uses."""
    with open_instance(home) as instance, _translate_settings_errors(home):
        _ = instance.run_coordinator
        _ = instance.run_launcher


@contextmanager
def _translate_settings_errors(home: Path) -> Iterator[None]:
    """Dagster raises many exception types for its settings, and their messages may quote a password."""
    try:
        yield
    except Exception as error:
        if disk_full_error := translate_disk_full_error(error, home):
            raise disk_full_error from None
        position = getattr(error, "problem_mark", None)
        cause = f"invalid YAML on line {position.line + 1}" if position else type(error).__name__
        raise UsageError(
            f"Cannot open the Dagster instance of {home / SETTINGS_FILE} ({cause}); for details, run "
            f"`DAGSTER_HOME={shlex.quote(str(home))} dagster instance info`."
        ) from None
