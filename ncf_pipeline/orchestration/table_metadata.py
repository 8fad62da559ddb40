"""The metadata of the live tables and their exports. A data version is the revision that last changed the table."""

from dataclasses import dataclass

import dagster as dg
import pyarrow.parquet as pq

from ncf_pipeline.export.updates import ExportResult
from ncf_pipeline.orchestration.step_metadata import ROW_COUNT_KEY, Metadata
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.registry import VersionRegistry
from ncf_pipeline.store.schema import TableSchema, TableScope

REVISION_KEY = "revision"
URI_KEY = "dagster/uri"


@dataclass(frozen=True)
class LiveTable:
    data_version: str
    metadata: Metadata


def build_table_schema_metadata(store: ModelStore, table: TableSchema) -> Metadata:
    columns = [dg.TableColumn(column.name, column.data_type, column.description) for column in table.columns]
    return {
        "dagster/table_name": f"{store.warehouse_path.stem}.main.{table.name}",
        "dagster/column_schema": dg.TableSchema(columns),
        URI_KEY: str(store.warehouse_path),
    }


def describe_live_table(store: ModelStore, registry: VersionRegistry, table: TableSchema) -> LiveTable:
    """Describe one of the champion's tables. `registry` must have a champion."""
    revision = registry.find_last_change(table)
    assert revision and revision.champion, "Every champion has a revision."
    refreshed_lists = store.open_refreshed_lists(registry) if table.scope is TableScope.RECOMMENDATIONS else None
    directory = refreshed_lists or store.open_version(revision.champion)
    metadata = {
        **build_table_schema_metadata(store, table),
        ROW_COUNT_KEY: pq.read_metadata(directory.path / table.file_name).num_rows,
        REVISION_KEY: revision.number,
        "cause": revision.cause.value,
        "version": revision.champion,
    }
    return LiveTable(format_data_version(registry, revision.number), metadata)


def build_export_result(registry: VersionRegistry, result: ExportResult) -> dg.MaterializeResult:
    metadata: Metadata = {
        URI_KEY: result.location,
        ROW_COUNT_KEY: sum(result.row_counts.values()),
        REVISION_KEY: result.revision,
        "rows by table": result.row_counts,
    }
    data_version = dg.DataVersion(format_data_version(registry, result.revision))
    return dg.MaterializeResult(metadata=metadata, data_version=data_version)


def format_data_version(registry: VersionRegistry, revision_number: int) -> str:
    """The store's id distinguishes the revisions of a store that was deleted and built again."""
    return f"{revision_number}-{registry.store_id}"
