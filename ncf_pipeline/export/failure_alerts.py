"""Alerts about failed exports. Commands, runs and a sensor all retry an export, so a repeated failure is sent once."""

import hashlib
from contextlib import suppress

from ncf_pipeline.alerts import AlertEvent, send_alert
from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.export.revision_ids import get_current_revision_id
from ncf_pipeline.store.model_store import ModelStore


def send_export_alert(config: PipelineConfig, name: str, error: PipelineError, partition_key: str | None) -> None:
    """Send `error`, unless the export `name` last failed with the same error at the same revision."""
    if not config.schedule.webhook:
        return
    store = ModelStore(config.store.path)
    failure = f"{get_current_revision_id(store.load_registry())} {error}"
    failure_hash = hashlib.sha256(failure.encode()).hexdigest()
    hash_path = store.alerts_directory / f"{name}.last_failure"
    if hash_path.exists() and hash_path.read_text() == failure_hash:
        return
    send_alert(config, AlertEvent.FAILED, partition_key, str(error))
    with suppress(OSError):  # The failure may be a full disk.
        store.alerts_directory.mkdir(exist_ok=True)
        hash_path.write_text(failure_hash)
