"""Where each published table's rows are in the store. The warehouse and the exports are both built from this."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ncf_pipeline.store.parquet import get_arrow_schema
from ncf_pipeline.store.registry import VersionRegistry
from ncf_pipeline.store.schema import CHAMPION_HISTORY, MODEL_VERSIONS, REVISIONS, TableSchema, TableScope
from ncf_pipeline.store.serialization import CorruptStoreError, serialize_record
from ncf_pipeline.store.version import ArtifactDirectory

# A batch of 128-dimensional embeddings takes 32 MiB.
READ_BATCH_ROW_COUNT = 65_536

logger = logging.getLogger(__name__)


class TableSources:
    """The files and records of one revision.

    Args:
        registry: The versions' statuses.
        versions: Every retained version by name, in the order in which they were built.
        refreshed_lists: The champion's lists under the current eligibility, if they differ from its own.
    """

    def __init__(
        self,
        registry: VersionRegistry,
        versions: Mapping[str, ArtifactDirectory],
        refreshed_lists: ArtifactDirectory | None,
    ) -> None:
        self._registry = registry
        self._versions = list(versions.values())
        self._champion = versions[registry.champion.version] if registry.champion else None
        self._refreshed_lists = refreshed_lists
        self._snapshot_paths_by_table: dict[str, list[Path]] = {}

    def list_snapshot_files(self, table: TableSchema) -> list[Path]:
        """Return the files that hold the rows of `table` for every retained version."""
        if table.name not in self._snapshot_paths_by_table:
            self._snapshot_paths_by_table[table.name] = _list_readable_files(self._versions, table)
        return self._snapshot_paths_by_table[table.name]

    def list_live_files(self, table: TableSchema) -> list[Path]:
        """Return the verified files that hold the live rows of `table`, whose scope must not be the registry."""
        if table.scope is TableScope.ALL_VERSIONS:
            return self.list_snapshot_files(table)
        if table.scope is TableScope.RECOMMENDATIONS:
            return _list_own_file(self._refreshed_lists or self._champion, table)
        return _list_own_file(self._champion, table)

    def build_registry_table(self, table: TableSchema) -> pa.Table:
        """Return the rows of a `table` whose scope is the registry. Its timestamps are ISO 8601 text."""
        records_by_table: dict[str, Sequence[object]] = {
            MODEL_VERSIONS.name: self._registry.versions,
            CHAMPION_HISTORY.name: self._registry.champion_periods,
            REVISIONS.name: self._registry.revisions,
        }
        rows = [serialize_record(record) for record in records_by_table[table.name]]
        return pa.table({name: [row[name] for row in rows] for name in table.column_names})

    def read_live_rows(self, table: TableSchema) -> Iterator[pa.RecordBatch]:
        """Return the live rows of `table` with its declared schema, in batches of bounded size.

        Raises:
            CorruptStoreError: A file does not match its checksum. That is checked before the first batch is requested.
        """
        if table.scope is TableScope.REGISTRY:
            batches = self.build_registry_table(table).to_batches()
        else:
            batches = _read_batches(self.list_live_files(table))
        schema = get_arrow_schema(table)
        return (_cast_batch(batch, schema) for batch in batches)


def _read_batches(paths: list[Path]) -> Iterator[pa.RecordBatch]:
    for path in paths:
        # With pre_buffer, the reader retains every row group that it has read.
        with pq.ParquetFile(path, pre_buffer=False) as file:
            yield from file.iter_batches(READ_BATCH_ROW_COUNT, use_threads=False)


def _cast_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Return `batch` with `schema`. A column that is newer than the batch's file is null, as in the warehouse."""
    arrays = [batch[name] if name in batch.column_names else pa.nulls(len(batch)) for name in schema.names]
    return pa.record_batch(arrays, names=schema.names).cast(schema)


def _list_own_file(directory: ArtifactDirectory | None, table: TableSchema) -> list[Path]:
    if directory and directory.has_file(table.file_name):
        return [directory.get_verified_path(table.file_name)]
    return []


def _list_readable_files(versions: list[ArtifactDirectory], table: TableSchema) -> list[Path]:
    """Return `table`'s file of each version. A corrupt one is omitted, so that it does not block later publications.

    The files that are copied into `main` are all verified, and are listed oldest first. A view reads only its first
    file when it is created, so only that one, the newest, is verified here.
    """
    is_copied = table.scope is TableScope.ALL_VERSIONS
    paths: list[Path] = []
    for version in reversed(versions):
        try:
            if not version.has_file(table.file_name):
                continue
            path = version.path / table.file_name
            if is_copied or not paths or not path.exists():
                version.get_verified_path(table.file_name)
            paths.append(path)
        except CorruptStoreError as error:
            logger.warning("Omitted from the published tables: %s", error)
    return paths[::-1] if is_copied else paths
