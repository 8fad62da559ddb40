"""The store's record of each target that it has written to. It answers status queries without a connection.

An export never relies on a record to skip a write: the target is the source of truth.
"""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ncf_pipeline.config.export_targets import get_target_location
from ncf_pipeline.config.schema import ExportConfig
from ncf_pipeline.store.filesystem import write_json
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.serialization import CorruptStoreError, parse_record, read_document, serialize_record
from ncf_pipeline.uris import has_unset_variable, redact_uri

FILE_NAME_HASH_LENGTH = 16

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportRecord:
    """The last export to one target.

    Attributes:
        name: The export's name.
        location: The result of `get_target_location`.
        uri: The `uri` setting, redacted, and with its variables unexpanded.
        schema_name: The `schema` setting.
        table_names: The exported tables.
        revision_id: The id of the revision that the target has, or `NO_REVISION_ID` during a write.
        erasure_id: The id of the latest erasure that is complete in the target.
        has_revision: Whether the target has a readable revision.
    """

    name: Annotated[str, Field(alias="name")]
    location: Annotated[str, Field(alias="location")]
    uri: Annotated[str, Field(alias="uri")]
    schema_name: Annotated[str | None, Field(alias="schema")]
    table_names: Annotated[list[str], Field(alias="tables")]
    revision_id: Annotated[str, Field(alias="revision_id")]
    erasure_id: Annotated[str, Field(alias="erasure_id")]
    has_revision: Annotated[bool, Field(alias="has_revision")]

    def has_same_settings(self, export: ExportConfig) -> bool:
        return self.uri == redact_uri(export.uri) and self.schema_name == export.schema


class ExportRecords:
    """The files in the store's directory `exports`, one for each target."""

    def __init__(self, store: ModelStore) -> None:
        self._directory = store.path / "exports"

    def get_path(self, location: str) -> Path:
        location_hash = hashlib.sha256(location.encode()).hexdigest()[:FILE_NAME_HASH_LENGTH]
        return self._directory / f"{location_hash}.json"

    def list_records(self) -> list[ExportRecord]:
        """Return the records, most recently written first."""
        paths = sorted(self._directory.glob("*.json"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
        return [record for path in paths if (record := _read_record(path))]

    def find_record(self, export: ExportConfig) -> ExportRecord | None:
        """Return the record of the target of `export`. If a variable is unset, it is assumed to have its last value."""
        if has_unset_variable(export.uri):
            return next((record for record in self.list_records() if record.has_same_settings(export)), None)
        path = self.get_path(get_target_location(export))
        return _read_record(path) if path.exists() else None

    def save_record(self, record: ExportRecord) -> None:
        self._directory.mkdir(exist_ok=True)
        write_json(self.get_path(record.location), serialize_record(record))


def _read_record(path: Path) -> ExportRecord | None:
    try:
        return read_document(path, lambda document: parse_record(ExportRecord, document))
    except CorruptStoreError:
        logger.warning("The export record %s is corrupt, and is ignored; delete it, and run `ncf export`.", path)
        return None
