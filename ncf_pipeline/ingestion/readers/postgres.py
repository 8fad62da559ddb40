"""The reader of PostgreSQL tables and views."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ncf_pipeline.database import load_sql, quote_identifier, quote_literal
from ncf_pipeline.ingestion.readers.arrow_stream import STREAM_VIEW, register_stream
from ncf_pipeline.ingestion.readers.base import (
    FragmentQuery,
    ReadContext,
    SourceFragment,
    TimeFilter,
    build_table_query,
    choose_schema_table,
    get_column_alias,
)
from ncf_pipeline.ingestion.readers.fields import Field, get_column_types, select_scalar_fields
from ncf_pipeline.postgres import PostgresOperation, connect_postgres, translate_postgres_errors
from ncf_pipeline.uris import redact_uri

if TYPE_CHECKING:
    from adbc_driver_postgresql.dbapi import Cursor

DEFAULT_SCHEMA = "public"
READ_OPERATION = PostgresOperation(
    verb="read",
    privilege_fix="connect as a user who may select every row",
    causes_by_sqlstate={
        "22": "the server cannot compute or encode one of its values; correct the view or the value",
        "55000": "it is not ready to be read; if it is a materialized view, refresh it",
    },
)


def scan_postgres(context: ReadContext) -> Iterator[SourceFragment]:
    """Yield one table or view, streamed from the server in a read-only transaction."""
    uri = context.source.uri
    with connect_postgres(uri, READ_OPERATION) as connection, connection.cursor() as cursor:
        cursor.execute(load_sql("ingestion/configure_postgres")).fetchall()
        fields_by_table = defaultdict(list)
        column_rows = cursor.execute(load_sql("ingestion/list_postgres_columns")).fetchall()
        ungranted_columns_by_table = defaultdict(list)
        for schema_name, table_name, column_name, data_type, is_granted in column_rows:
            if not is_granted:
                ungranted_columns_by_table[schema_name, table_name].append(column_name)
            fields_by_table[schema_name, table_name].append(Field((column_name,), data_type))
        table = choose_schema_table(context, fields_by_table, DEFAULT_SCHEMA, redact_uri(uri))
        quoted_table = ".".join(map(quote_identifier, table))
        errors_by_column = {
            name: f"Cannot read {redact_uri(uri)}: permission denied for the column {name!r} of {quoted_table}; "
            "grant SELECT on it."
            for name in ungranted_columns_by_table[table]
        }
        fragment = _build_fragment(context, cursor, quoted_table, fields_by_table[table])
        yield replace(fragment, errors_by_column=errors_by_column)


def _build_fragment(context: ReadContext, cursor: Cursor, quoted_table: str, fields: list[Field]) -> SourceFragment:
    source_name = redact_uri(context.source.uri)
    column_types = get_column_types(select_scalar_fields(fields, context.table_spec, source_name))

    def build_query(columns: list[str], time_filter: TimeFilter | None) -> FragmentQuery:
        server_items = []
        expressions = []
        for index, name in enumerate(columns):
            column = quote_identifier(name)
            alias = get_column_alias(index)
            if column_types[name] == "VARCHAR":
                server_items.append(f"{column}::text AS {alias}")
                expressions.append(alias)
                continue
            # The driver overflows on an infinite date or timestamp, so that is sent as text in a second column.
            server_items.append(f"CASE WHEN isfinite({column}) THEN {column} END AS {alias}")
            server_items.append(f"CASE WHEN NOT isfinite({column}) THEN {column}::text END AS {alias}_infinity")
            expressions.append(f"coalesce({alias}, {alias}_infinity::{column_types[name]})")
        server_query = load_sql("ingestion/read_postgres").format(
            columns=", ".join(server_items), table=quoted_table, predicate=_build_predicate(time_filter, column_types)
        )
        with translate_postgres_errors(context.source.uri, READ_OPERATION):
            cursor.execute(server_query)
            # The reader that `fetch_record_batch` returns drops the SQLSTATE of an error in the middle of the stream.
            register_stream(context, cursor._results.reader)  # type: ignore[union-attr]
        return build_table_query(STREAM_VIEW, expressions)

    return SourceFragment(source_name, column_types, build_query)


def _build_predicate(time_filter: TimeFilter | None, column_types: dict[str, str]) -> str:
    if time_filter is None:
        return "true"
    column = quote_identifier(time_filter.column)
    upper_bound = time_filter.format_upper_bound(column_types[time_filter.column])
    return f"{column} < {quote_literal(upper_bound)} OR {column} IS NULL"
