"""Build a new `warehouse.duckdb` from the registry and the versions' files."""

from pathlib import Path

from ncf_pipeline.database import (
    Connection,
    connect_duckdb,
    escape_glob,
    execute_sql_file,
    quote_identifier,
    quote_literal,
)
from ncf_pipeline.store.registry import VersionRegistry
from ncf_pipeline.store.schema import TABLES, TableSchema, TableScope
from ncf_pipeline.store.table_sources import TableSources
from ncf_pipeline.store.version import ArtifactDirectory


def build_warehouse(
    path: Path,
    registry: VersionRegistry,
    versions: dict[str, ArtifactDirectory],
    refreshed_lists: ArtifactDirectory | None,
    temporary_directory: Path,
) -> None:
    """Write a read-only DuckDB file at `path`.

    Args:
        path: The file to create.
        registry: The versions' statuses.
        versions: Every retained version by name, in the order in which they were built.
        refreshed_lists: The champion's lists under the current eligibility, if they differ from its own.
        temporary_directory: Where DuckDB may spill.
    """
    tables = TableSources(registry, versions, refreshed_lists)
    with connect_duckdb(temporary_directory) as connection:
        execute_sql_file(connection, "warehouse/begin_build", {"path": quote_literal(path)})
        for table in TABLES.values():
            if table.scope is TableScope.REGISTRY:
                connection.register("records", tables.build_registry_table(table))
                _create_table(connection, table, "FROM records")
                continue
            snapshot_paths = tables.list_snapshot_files(table)
            connection.execute(f"CREATE VIEW snapshots.{table.name} AS {_build_select_query(table, snapshot_paths)}")
            _add_comments(connection, table, "VIEW", f"snapshots.{table.name}")
            _create_table(connection, table, _build_select_query(table, tables.list_live_files(table)))
        execute_sql_file(connection, "warehouse/commit_build")
    path.chmod(0o444)


def _build_select_query(table: TableSchema, paths: list[Path]) -> str:
    if not paths:
        null_columns = [f"NULL::{column.data_type} AS {quote_identifier(column.name)}" for column in table.columns]
        return f"SELECT {', '.join(null_columns)} WHERE false"
    path_literals = ", ".join(quote_literal(escape_glob(path)) for path in paths)
    return f"SELECT * FROM read_parquet([{path_literals}], hive_partitioning = false)"


def _create_table(connection: Connection, table: TableSchema, select_query: str) -> None:
    columns = ", ".join(f"{quote_identifier(column.name)} {column.data_type}" for column in table.columns)
    template_parameters = {"table": table.name, "columns": columns, "select_query": select_query}
    execute_sql_file(connection, "warehouse/create_table", template_parameters)
    _add_comments(connection, table, "TABLE", f"main.{table.name}")


def _add_comments(connection: Connection, table: TableSchema, object_type: str, qualified_name: str) -> None:
    statements = [f"COMMENT ON {object_type} {qualified_name} IS {quote_literal(table.description)}"]
    for column in table.columns:
        column_name = f"{qualified_name}.{quote_identifier(column.name)}"
        statements.append(f"COMMENT ON COLUMN {column_name} IS {quote_literal(column.description)}")
    connection.execute(";".join(statements))
