"""Create the objects of an exported table, and load one of its slots. Nothing here commits, or blocks a reader."""

from collections.abc import Container, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ncf_pipeline.database import quote_identifier, quote_literal
from ncf_pipeline.export.targets.postgres.layout import POSTGRES_TYPES, Slot, get_slot_indexes, get_slot_name
from ncf_pipeline.export.targets.postgres.session import SchemaSession
from ncf_pipeline.store.parquet import get_arrow_schema
from ncf_pipeline.store.schema import TableSchema


def create_missing_relations(session: SchemaSession, table: TableSchema, existing_names: Container[str]) -> None:
    """Create the slots and the view of `table`. An existing view is never replaced, so its dependents are safe."""
    definitions = [f"{quote_identifier(column.name)} {POSTGRES_TYPES[column.data_type]}" for column in table.columns]
    for slot in Slot:
        slot_name = get_slot_name(table, slot)
        if slot_name not in existing_names:
            session.execute_file("create_slot", slot=session.qualify_name(slot_name), columns=", ".join(definitions))
    if table.name not in existing_names:
        _create_view(session, table)


def load_slot(session: SchemaSession, table: TableSchema, slot: Slot, batches: Iterator[pa.RecordBatch]) -> int:
    """Copy `batches` into an empty `slot`, index it, and return its row count."""
    slot_name = get_slot_name(table, slot)
    row_count = session.copy_rows(slot_name, get_arrow_schema(table), map(_sanitize_batch, batches))
    qualified_name = session.qualify_name(slot_name)
    for index_name, columns in get_slot_indexes(table, slot).items():
        column_list = ", ".join(map(quote_identifier, columns))
        session.execute_file(
            "create_index", index=quote_identifier(index_name), slot=qualified_name, columns=column_list
        )
    session.execute_sql(f"ANALYZE {qualified_name}")
    return row_count


def _create_view(session: SchemaSession, table: TableSchema) -> None:
    view = session.qualify_name(table.name)
    session.execute_file(
        "create_view",
        view=view,
        table_name=quote_literal(table.name),
        description=quote_literal(table.description),
        columns=", ".join(map(quote_identifier, table.column_names)),
        slot_a=session.qualify_name(get_slot_name(table, Slot.A)),
        slot_b=session.qualify_name(get_slot_name(table, Slot.B)),
    )
    statements = [
        f"COMMENT ON COLUMN {view}.{quote_identifier(column.name)} IS {quote_literal(column.description)}"
        for column in table.columns
    ]
    session.execute_sql(";".join(statements))


def _sanitize_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([_replace_nul_characters(array) for array in batch.columns], schema=batch.schema)


def _replace_nul_characters(array: pa.Array) -> pa.Array:
    """Return `array` with U+FFFD for each NUL character, which PostgreSQL's text cannot hold."""
    if array.type == pa.list_(pa.string()):
        return pa.ListArray.from_arrays(array.offsets, _replace_nul_characters(array.values), mask=array.is_null())
    if array.type != pa.string():
        return array
    *_, characters = array.buffers()
    # Searching the buffer is much faster than the replacement, which is rarely needed.
    if characters is None or b"\0" not in characters.to_pybytes():
        return array
    return pc.replace_substring(array, "\0", "\N{REPLACEMENT CHARACTER}")
