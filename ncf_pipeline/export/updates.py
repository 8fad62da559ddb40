"""Bring the configured exports up to the store's revision. Importing this module loads no target's libraries."""

import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ncf_pipeline.config.export_targets import get_target_location, get_target_type
from ncf_pipeline.config.exports import list_export_tables
from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.errors import PipelineError, UsageError, describe_error
from ncf_pipeline.export.records import ExportRecord, ExportRecords
from ncf_pipeline.export.revision_ids import (
    NO_REVISION_ID,
    get_change_id,
    get_current_revision_id,
    get_erasure_id,
    get_removal_id,
    get_revision_time,
)
from ncf_pipeline.export.status import lacks_erasure
from ncf_pipeline.export.targets.base import ExportTarget, RevisionUpdate, TargetOpener, TargetState
from ncf_pipeline.store.identity import check_store_tenant
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.registry import VersionRegistry
from ncf_pipeline.store.schema import TableSchema
from ncf_pipeline.uris import redact_uri

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class ExportResult:
    """An export that has the store's revision.

    Attributes:
        name: The export's name.
        revision: The revision's number.
        location: The target, without credentials.
        row_counts: The number of rows of each exported table.
        was_current: Whether the target already had that revision.
    """

    name: str
    revision: int
    location: str
    row_counts: dict[str, int]
    was_current: bool


@dataclass(frozen=True)
class ExportSummary:
    """The exports that succeeded, and the error of each other one by its name."""

    results: list[ExportResult]
    errors: dict[str, PipelineError]


def update_exports(config: PipelineConfig) -> ExportSummary:
    """Call `update_export` for every export. One that fails does not stop the others."""
    results = []
    errors = {}
    for name in config.exports:
        try:
            if result := update_export(config, name):
                results.append(result)
        except PipelineError as error:
            errors[name] = error
    return ExportSummary(results, errors)


def update_export(config: PipelineConfig, name: str) -> ExportResult | None:
    """Bring the export `name` up to the store's revision, under the store's write lock.

    Returns:
        None if the store has no revision yet.

    Raises:
        PipelineError: The export failed, for any reason.
    """
    if name not in config.exports:
        raise UsageError(f"The export {name} is not in the config; add [exports.{name}].")
    updater = ExportUpdater(config, name)
    try:
        return updater.update_export()
    except Exception as error:
        raise PipelineError(updater.describe_failure(error)) from None


class ExportUpdater:
    """One attempt to update the export `name`. It tracks what the target holds, for the message of a failure."""

    def __init__(self, config: PipelineConfig, name: str) -> None:
        self._name = name
        self._export = config.exports[name]
        self._tables = list_export_tables(self._export)
        self._tenant = config.source.tenant
        self._store = ModelStore(config.store.path)
        self._records = ExportRecords(self._store)
        self._has_previous_revision = False
        self._lacks_erasure = False

    def update_export(self) -> ExportResult | None:
        # Taking the lock would create the store's directory.
        if not self._store.load_registry().revision:
            return None
        check_store_tenant(self._store, self._tenant)
        with self._store.acquire_write_lock():
            registry = self._store.load_registry()
            record = self._records.find_record(self._export)
            self._has_previous_revision = record is not None and record.has_revision
            self._lacks_erasure = lacks_erasure(record, registry)
            open_target: TargetOpener = pkgutil.resolve_name(get_target_type(self._export).opener)
            with open_target(self._export, registry.store_id) as target:
                return self._update_target(target, registry, record.erasure_id if record else NO_REVISION_ID)

    def describe_failure(self, error: Exception) -> str:
        cause = str(error) if isinstance(error, OSError) else describe_error(error)
        sentences = [f"The export {self._name} failed. {cause.rstrip('.')}."]
        if self._has_previous_revision:
            sentences.append("Its previous revision is still readable.")
        if self._lacks_erasure:
            sentences.append("The erasure is incomplete until this export succeeds.")
        sentences.append("`ncf export` retries it.")
        return " ".join(sentences)

    def _update_target(self, target: ExportTarget, registry: VersionRegistry, last_erasure_id: str) -> ExportResult:
        self._has_previous_revision = False  # The target may have been deleted, or replaced by another store's.
        state = target.read_state()
        self._has_previous_revision = state is not None and state.is_intact
        record = self._build_pending_record(last_erasure_id)
        update = self._plan_update(registry, state, record)
        _check_erasure_is_retained(state, update)
        was_current = state is not None and not update.changed_tables and set(state.tables) == set(update.change_ids)
        if state is None or not was_current:
            state = target.write_revision(update)
        self._has_previous_revision = False
        target.remove_old_data()
        self._lacks_erasure = False
        revision_id = get_current_revision_id(registry)
        self._records.save_record(
            replace(record, revision_id=revision_id, erasure_id=update.erasure_id, has_revision=True)
        )
        row_counts = {name: table.row_count for name in update.change_ids if (table := state.tables[name])}
        return ExportResult(self._name, state.revision, record.location, row_counts, was_current)

    def _plan_update(
        self, registry: VersionRegistry, state: TargetState | None, pending_record: ExportRecord
    ) -> RevisionUpdate:
        from ncf_pipeline.store.table_sources import TableSources  # Imported lazily: it needs PyArrow.

        versions = self._store.open_all_versions(registry)
        sources = TableSources(registry, versions, self._store.open_refreshed_lists(registry))

        def read_rows(table: TableSchema) -> Iterator[pa.RecordBatch]:
            # A later erasure must know of every target that has received a row, even from an export that was killed.
            self._records.save_record(pending_record)
            return sources.read_live_rows(table)

        change_ids = {table.name: get_change_id(registry, table) for table in self._tables}
        exported_tables = state.tables if state else {}
        exported_ids = {name: table.change_id for name, table in exported_tables.items() if table}
        return RevisionUpdate(
            revision=registry.revision,
            champion=registry.champion.version if registry.champion else None,
            erasure_id=get_erasure_id(registry),
            removal_id=get_removal_id(registry),
            change_ids=change_ids,
            changed_tables=[table for table in self._tables if exported_ids.get(table.name) != change_ids[table.name]],
            read_rows=read_rows,
        )

    def _build_pending_record(self, erasure_id: str) -> ExportRecord:
        return ExportRecord(
            name=self._name,
            location=get_target_location(self._export),
            uri=redact_uri(self._export.uri),
            schema_name=self._export.schema,
            table_names=[table.name for table in self._tables],
            revision_id=NO_REVISION_ID,
            erasure_id=erasure_id,
            has_revision=self._has_previous_revision,
        )


def _check_erasure_is_retained(state: TargetState | None, update: RevisionUpdate) -> None:
    """Refuse to write erased customers back from a store that was restored from an older backup."""
    if state and get_revision_time(state.erasure_id) > get_revision_time(update.erasure_id):
        raise PipelineError(
            f"It has an erasure of {get_revision_time(state.erasure_id)} that the store lacks. If the store was "
            "restored, run `ncf forget` again, in one command, for every customer erased since the backup."
        )
