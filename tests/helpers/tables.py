"""Delta and Iceberg tables whose directories also hold obsolete rows."""

from pathlib import Path
from typing import Any

import polars as pl
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.table import Table

DELETED_CUSTOMER_ID = "deleted"
DELETE_PREDICATE = f"customer_id = '{DELETED_CUSTOMER_ID}'"


def _split_with_deleted_rows(history: pl.DataFrame) -> list[pl.DataFrame]:
    """Return `history` in two parts, each with additional rows of `DELETED_CUSTOMER_ID`."""
    deleted_rows = history.head(10).with_columns(customer_id=pl.lit(DELETED_CUSTOMER_ID))
    split_index = len(history) // 2
    return [pl.concat([part, deleted_rows]) for part in (history[:split_index], history[split_index:])]


def write_delta_table(history: pl.DataFrame, location: Path | str, **write_options: Any) -> None:
    """Write `history` by two appends, a delete and a compaction."""
    first_part, second_part = _split_with_deleted_rows(history)
    write_deltalake(location, first_part.to_arrow(), **write_options)
    DeltaTable(location).delete(DELETE_PREDICATE)
    write_deltalake(location, second_part.to_arrow(), mode="append")
    table = DeltaTable(location)
    table.optimize.compact()
    table.delete(DELETE_PREDICATE)


def create_iceberg_table(history: pl.DataFrame, location: Path | str, **catalog_properties: str) -> Table:
    """Return an empty table with the schema of `history`."""
    catalog = InMemoryCatalog("test", warehouse=str(location), **catalog_properties)
    catalog.create_namespace("sales")
    return catalog.create_table("sales.history", history.to_arrow().schema, location=str(location))


def write_iceberg_table(history: pl.DataFrame, location: Path | str, **catalog_properties: str) -> Table:
    """Write `history` by two appends, a delete and a rewrite."""
    table = create_iceberg_table(history, location, **catalog_properties)
    for part in _split_with_deleted_rows(history):
        table.append(part.to_arrow())
    table.delete(DELETE_PREDICATE)
    table.overwrite(table.scan().to_arrow())
    return table
