"""A connection to an export's schema, which executes the files in `sql/export/postgres`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ncf_pipeline.database import load_sql, quote_identifier, quote_literal
from ncf_pipeline.export.targets.postgres.layout import OWNERSHIP_COMMENT, STATE_TABLE

if TYPE_CHECKING:
    from adbc_driver_postgresql.dbapi import Connection


@dataclass(frozen=True)
class Relation:
    """A table, view, index or other object in the schema's namespace.

    Attributes:
        is_owned: Whether an export created it.
        has_pages: Whether it is an export's table with live or dead rows.
    """

    is_owned: bool
    has_pages: bool


class SchemaSession:
    """Statements on the schema `schema_name`. They take effect when the caller commits `connection`."""

    def __init__(self, connection: Connection, schema_name: str) -> None:
        self.connection = connection
        self.schema_name = schema_name

    def qualify_name(self, name: str) -> str:
        return f"{quote_identifier(self.schema_name)}.{quote_identifier(name)}"

    def execute_sql(self, sql: str) -> None:
        with self.connection.cursor() as cursor:
            # With None, this executes `sql` once. `executescript` would commit the open transaction first.
            cursor.executemany(sql, None)

    def execute_file(self, name: str, /, **template_parameters: str) -> None:
        """Execute every statement of a file. The caller must have quoted `template_parameters`."""
        self.execute_sql(self._render_file(name, template_parameters))

    def fetch_rows(self, name: str) -> list[dict[str, Any]]:
        """Return the result of a file that has one query."""
        with self.connection.cursor() as cursor:
            cursor.execute(self._render_file(name, {}))
            return cursor.fetch_arrow_table().to_pylist()

    def fetch_value(self, name: str) -> Any:
        (row,) = self.fetch_rows(name)
        (value,) = row.values()
        return value

    def list_relations(self) -> dict[str, Relation]:
        return {row["name"]: Relation(row["is_owned"], row["has_pages"]) for row in self.fetch_rows("list_relations")}

    def copy_rows(self, table_name: str, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> int:
        """Stream `batches` into an existing table with a binary COPY, and return the number of rows."""
        reader = pa.RecordBatchReader.from_batches(schema, batches)
        with self.connection.cursor() as cursor:
            return cursor.adbc_ingest(table_name, reader, mode="append", db_schema_name=self.schema_name)

    def _render_file(self, name: str, template_parameters: dict[str, str]) -> str:
        return load_sql(f"export/postgres/{name}").format(
            schema_literal=quote_literal(self.schema_name),
            state_table=self.qualify_name(STATE_TABLE),
            state_table_literal=quote_literal(STATE_TABLE),
            ownership_comment=quote_literal(OWNERSHIP_COMMENT),
            **template_parameters,
        )
