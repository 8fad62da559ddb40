"""Parquet files behind a manifest, in any `FileStorage`. Replacing the manifest makes a revision live.

A data file is never overwritten. Its name contains the store's id, which is how an export recognizes its own files.
"""

import json
import re
import uuid
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.export.targets.base import ExportedTable, RevisionUpdate, TargetState
from ncf_pipeline.store.parquet import get_arrow_schema
from ncf_pipeline.store.registry import STORE_ID_LENGTH
from ncf_pipeline.store.schema import TableSchema
from ncf_pipeline.store.serialization import parse_record, serialize_record

MANIFEST_FILE = "manifest.json"
FILE_ID_LENGTH = 8
# TABLE.rREVISION.FILE_ID.STORE_ID.parquet
DATA_FILE_PATTERN = re.compile(
    rf"[a-z_]+\.r\d+\.[0-9a-f]{{{FILE_ID_LENGTH}}}\.(?P<store_id>[0-9a-f]{{{STORE_ID_LENGTH}}})\.parquet"
)


class FileStorage(Protocol):
    """The files directly under one directory or prefix."""

    def list_file_sizes(self) -> dict[str, int]:
        """Return each file's size in bytes, by its name."""

    def read_file(self, name: str) -> bytes: ...

    def create_file(self, name: str) -> AbstractContextManager[pa.NativeFile]:
        """Open a new file, which is durable when the block ends. A failure may leave a part of it."""

    def replace_file(self, name: str, content: bytes) -> None:
        """Write a file atomically and durably."""

    def delete_file(self, name: str) -> None: ...


@dataclass(frozen=True)
class ManifestTable:
    file_name: Annotated[str, Field(alias="file")]
    row_count: Annotated[int, Field(alias="rows")]
    size_bytes: Annotated[int, Field(alias="bytes")]
    change_id: Annotated[str, Field(alias="change_id")]


@dataclass(frozen=True)
class ExportManifest:
    """`manifest.json`. `docs/exports.md` describes its keys, which are public."""

    format: Annotated[Literal["ncf_pipeline.export.v1"], Field(alias="format")]
    store_id: Annotated[str, Field(alias="store_id")]
    revision: Annotated[int, Field(alias="revision")]
    champion: Annotated[str | None, Field(alias="version")]
    erasure_id: Annotated[str, Field(alias="erasure_id")]
    removal_id: Annotated[str, Field(alias="removal_id")]
    tables: Annotated[dict[str, ManifestTable], Field(alias="tables")]
    previous_file_names: Annotated[list[str], Field(alias="previous_files")]

    @property
    def file_names(self) -> set[str]:
        return {table.file_name for table in self.tables.values()}


class ParquetTarget:
    """The `ExportTarget` of the store `store_id` in `storage`, which messages call `location`."""

    def __init__(self, storage: FileStorage, location: str, store_id: str) -> None:
        self._storage = storage
        self._location = location
        self._store_id = store_id
        self._manifest: ExportManifest | None = None

    def read_state(self) -> TargetState | None:
        file_sizes = self._storage.list_file_sizes()
        store_ids = {match["store_id"] for name in file_sizes if (match := DATA_FILE_PATTERN.fullmatch(name))}
        if MANIFEST_FILE in file_sizes:
            self._manifest = self._read_manifest()
            store_ids.add(self._manifest.store_id)
        if store_ids - {self._store_id}:
            raise PipelineError(f"{self._location} holds another store's export; delete it, or choose another uri.")
        return _build_state(self._manifest, file_sizes) if self._manifest else None

    def write_revision(self, update: RevisionUpdate) -> TargetState:
        self.remove_old_data()  # Otherwise the files of repeated failures would accumulate.
        tables = dict(self._manifest.tables) if self._manifest else {}
        for table in update.changed_tables:
            tables[table.name] = self._write_table(table, update)
        live_tables = {name: tables[name] for name in update.change_ids}
        manifest = ExportManifest(
            format="ncf_pipeline.export.v1",
            store_id=self._store_id,
            revision=update.revision,
            champion=update.champion,
            erasure_id=update.erasure_id,
            removal_id=update.removal_id,
            tables=live_tables,
            previous_file_names=self._list_retained_files(update, live_tables),
        )
        self._storage.replace_file(MANIFEST_FILE, json.dumps(serialize_record(manifest), indent=1).encode())
        self._manifest = manifest
        return _build_state(manifest, {table.file_name: table.size_bytes for table in live_tables.values()})

    def remove_old_data(self) -> None:
        listed_names = self._manifest.file_names.union(self._manifest.previous_file_names) if self._manifest else set()
        for name in self._storage.list_file_sizes():
            match = DATA_FILE_PATTERN.fullmatch(name)
            if match and match["store_id"] == self._store_id and name not in listed_names:
                self._storage.delete_file(name)

    def _read_manifest(self) -> ExportManifest:
        content = self._storage.read_file(MANIFEST_FILE)
        try:
            return parse_record(ExportManifest, json.loads(content))
        except ValueError:
            raise PipelineError(
                f"The {MANIFEST_FILE} in {self._location} is not an export's manifest; move it, or choose another uri."
            ) from None

    def _list_retained_files(self, update: RevisionUpdate, live_tables: dict[str, ManifestTable]) -> list[str]:
        """Return the superseded files that stay for readers of the previous manifest. A removal retains none."""
        if not self._manifest or self._manifest.removal_id != update.removal_id:
            return []
        return sorted(self._manifest.file_names - {table.file_name for table in live_tables.values()})

    def _write_table(self, table: TableSchema, update: RevisionUpdate) -> ManifestTable:
        file_id = uuid.uuid4().hex[:FILE_ID_LENGTH]
        file_name = f"{table.name}.r{update.revision}.{file_id}.{self._store_id}.parquet"
        row_count = 0
        with self._storage.create_file(file_name) as stream:
            with pq.ParquetWriter(stream, get_arrow_schema(table)) as writer:
                for batch in update.read_rows(table):
                    writer.write_batch(batch)
                    row_count += len(batch)
            size_bytes = stream.tell()
        return ManifestTable(file_name, row_count, size_bytes, update.change_ids[table.name])


def _build_state(manifest: ExportManifest, file_sizes: dict[str, int]) -> TargetState:
    tables = {}
    for name, table in manifest.tables.items():
        is_intact = file_sizes.get(table.file_name) == table.size_bytes
        tables[name] = ExportedTable(table.change_id, table.row_count) if is_intact else None
    return TargetState(manifest.revision, manifest.erasure_id, tables)
