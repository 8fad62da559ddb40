"""Which exports lack a revision or an erasure, according to the store's records. Nothing here connects or locks."""

from ncf_pipeline.config.exports import list_export_tables
from ncf_pipeline.config.schema import ExportConfig, PipelineConfig
from ncf_pipeline.export.records import ExportRecord, ExportRecords
from ncf_pipeline.export.revision_ids import NO_REVISION_ID, get_current_revision_id, get_erasure_id
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.registry import VersionRegistry


def list_outdated_exports(config: PipelineConfig) -> list[str]:
    """Return the names of the exports that lack the store's revision, or whose settings have changed."""
    if not config.exports:
        return []
    store = ModelStore(config.store.path)
    registry = store.load_registry()
    if not registry.revision:
        return []
    records = ExportRecords(store)
    return [
        name
        for name, export in config.exports.items()
        if not _is_export_current(export, records.find_record(export), registry)
    ]


def list_exports_without_erasure(config: PipelineConfig) -> list[str]:
    """Return the names of the configured exports that are not known to have the latest erasure."""
    store = ModelStore(config.store.path)
    registry = store.load_registry()
    records = ExportRecords(store)
    return [name for name, export in config.exports.items() if lacks_erasure(records.find_record(export), registry)]


def describe_unconfigured_exports(config: PipelineConfig) -> list[str]:
    """Return a warning for each target that is no longer configured, and that lacks the latest erasure."""
    store = ModelStore(config.store.path)
    registry = store.load_registry()
    records = ExportRecords(store)
    configured_records = [records.find_record(export) for export in config.exports.values()]
    return [
        f"The erasure is incomplete: the export {record.name} was written to {record.location}, which is no longer in "
        "the config and may hold erased customers. Configure it again and run `ncf export`, or delete that copy and "
        f"then {records.get_path(record.location)}."
        for record in records.list_records()
        if record not in configured_records and lacks_erasure(record, registry)
    ]


def lacks_erasure(record: ExportRecord | None, registry: VersionRegistry) -> bool:
    """Return whether the target of `record` may hold an erased customer. A target without a record may."""
    erasure_id = get_erasure_id(registry)
    return erasure_id != NO_REVISION_ID and (record is None or record.erasure_id != erasure_id)


def _is_export_current(export: ExportConfig, record: ExportRecord | None, registry: VersionRegistry) -> bool:
    return (
        record is not None
        and record.revision_id == get_current_revision_id(registry)
        and record.table_names == [table.name for table in list_export_tables(export)]
    )
