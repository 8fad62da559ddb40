"""DuckDB connections with the pipeline's settings, and execution of the files in `sql/`."""

import os
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

if TYPE_CHECKING:
    import pyarrow as pa

Connection = duckdb.DuckDBPyConnection
OFFLINE_SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# DuckDB spills to disk above a third of the memory or this size, which leaves the rest to the model.
DUCKDB_MEMORY_DIVISOR = 3
MAX_DUCKDB_MEMORY_BYTES = 3 << 30
# DuckDB's default memory_limit, as a fraction of the container's or machine's memory.
DUCKDB_DEFAULT_MEMORY_FRACTION = 0.8


@dataclass(frozen=True)
class ResourceLimits:
    core_count: int
    memory_bytes: int


@cache
def get_resource_limits() -> ResourceLimits:
    """Return the cores and memory available to this process. DuckDB's defaults reflect a container's limits."""
    with duckdb.connect() as connection:
        thread_count, memory_limit = execute_sql_file(connection, "common/get_resource_limits").fetchall()[0]
    core_count = min(thread_count, os.process_cpu_count() or thread_count)
    return ResourceLimits(core_count, int(memory_limit / DUCKDB_DEFAULT_MEMORY_FRACTION))


def connect_duckdb(temporary_directory: Path, database: Path | str = ":memory:", **settings: Any) -> Connection:
    """Open `database` in UTC, with bounded memory, spilling under `temporary_directory`."""
    limits = get_resource_limits()
    resource_settings: dict[str, Any] = {
        "threads": limits.core_count,
        "memory_limit": f"{min(limits.memory_bytes // DUCKDB_MEMORY_DIVISOR, MAX_DUCKDB_MEMORY_BYTES)}B",
        "temp_directory": str(temporary_directory / "spill"),
    }
    connection = duckdb.connect(database, config=OFFLINE_SETTINGS | settings | resource_settings)
    configure_session(connection, "UTC")
    return connection


def configure_session(connection: Connection, timezone: str) -> None:
    execute_sql_file(connection, "common/configure_session", timezone=timezone)


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_literal(value: object) -> str:
    """Quote `value` as a string literal, for the statements that accept no bound parameter."""
    return "'" + str(value).replace("'", "''") + "'"


def escape_glob(path: Path | str) -> str:
    """Escape the characters of `path` that DuckDB's file readers treat as a glob."""
    return "".join(f"[{character}]" if character in "*?[" else character for character in str(path))


@cache
def load_sql(name: str) -> str:
    """Return the text of `sql/{name}.sql`."""
    return (files("ncf_pipeline.sql") / f"{name}.sql").read_text(encoding="utf-8")


def execute_sql_file(
    connection: Connection, name: str, template_parameters: dict[str, str] | None = None, /, **parameters: Any
) -> Connection:
    """Execute every statement of `sql/{name}.sql`, and return `connection` with the last statement's result.

    Args:
        connection: The connection to execute on.
        name: The file's path under `sql/`, without its extension.
        template_parameters: SQL fragments for the file's `{placeholders}`. The caller must have quoted them.
        parameters: Values to bind to the file's `$parameters`.
    """
    sql = load_sql(name)
    if template_parameters:
        sql = sql.format_map(template_parameters)
    for statement in connection.extract_statements(sql):
        connection.execute(statement, {key: parameters[key] for key in statement.named_parameters})
    return connection


def fetch_arrow_table(connection: Connection, name: str, **parameters: Any) -> pa.Table:
    """Return the result of `sql/{name}.sql`, which must be a single SELECT."""
    return connection.sql(load_sql(name), params=parameters).to_arrow_table()
