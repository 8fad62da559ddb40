"""A DuckDB connection for a user's query on the warehouse. It cannot read or write any other file."""

from collections.abc import Sequence
from pathlib import Path

import duckdb

from ncf_pipeline.database import Connection, configure_session, connect_duckdb, execute_sql_file, quote_literal
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.schema import TABLES, TableSchema, TableScope


def connect_for_query(
    store: ModelStore, query: str, timezone: str, temporary_directory: Path, writable_paths: Sequence[Path]
) -> Connection:
    """Return a connection with the warehouse as its default database, and with its settings locked.

    Args:
        store: The store to query.
        query: The user's query. The snapshots that it names are made available.
        timezone: The session's time zone.
        temporary_directory: A private directory, which the connection may write to.
        writable_paths: The only other files that it may write.
    """
    connection = connect_duckdb(temporary_directory)
    configure_session(connection, timezone)
    try:
        execute_sql_file(connection, "warehouse/attach_for_query", {"path": quote_literal(store.warehouse_path)})
    except duckdb.Error:
        raise PipelineError(
            f"Cannot open {store.warehouse_path}; delete it, and the next command rebuilds it."
        ) from None
    lowercase_query = query.lower()
    for table in TABLES.values():
        if table.scope is not TableScope.REGISTRY and "snapshots" in lowercase_query and table.name in lowercase_query:
            _create_snapshot_view(connection, store, table)
    execute_sql_file(
        connection,
        "warehouse/restrict_file_access",
        directories=[str(temporary_directory)],
        paths=[str(path.absolute()) for path in writable_paths],
    )
    return connection


def _create_snapshot_view(connection: Connection, store: ModelStore, table: TableSchema) -> None:
    """Shadow the warehouse's view with one that PyArrow reads, since DuckDB can write any path that it may read."""
    import pyarrow.dataset

    from ncf_pipeline.store.parquet import get_arrow_schema

    versions = [store.open_version(record.version) for record in store.load_registry().versions]
    paths = [version.get_verified_path(table.file_name) for version in versions if version.has_file(table.file_name)]
    dataset = pyarrow.dataset.dataset(list(map(str, paths)), schema=get_arrow_schema(table), format="parquet")
    connection.register(f"{table.name}_files", dataset)
    connection.execute(f"CREATE VIEW memory.snapshots.{table.name} AS FROM {table.name}_files")
