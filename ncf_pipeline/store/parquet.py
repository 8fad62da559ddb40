"""Read Parquet files, and write a published table's file with its declared schema."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ncf_pipeline.store.schema import TableSchema

ARROW_TYPES = {
    "VARCHAR": pa.string(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
    "FLOAT[]": pa.list_(pa.float32()),
    "VARCHAR[]": pa.list_(pa.string()),
}
# Large tables are written in batches of this many rows, which bounds the memory of their text columns.
BATCH_ROW_COUNT = 500_000

# Values by column name: Arrow arrays, NumPy arrays (2-D for a list column) or lists.
ColumnBatch = Mapping[str, Any]


def read_parquet(path: Path, *columns: str) -> pa.Table:
    """Read `columns`, or all of them, from exactly this file: `path` is not interpreted as a dataset."""
    with pq.ParquetFile(path) as file:
        return file.read(list(columns) or None)


def read_column(path: Path, column: str) -> pa.Array:
    return read_parquet(path, column)[column].combine_chunks()


def get_arrow_schema(table: TableSchema) -> pa.Schema:
    return pa.schema([(column.name, ARROW_TYPES[column.data_type]) for column in table.columns])


def write_table(directory: Path, table: TableSchema, version: str, batches: Iterable[ColumnBatch]) -> int:
    """Write `table`'s file in `directory`, and return its row count. A batch has every column except `version`."""
    schema = get_arrow_schema(table)
    _, *data_fields = schema
    text_columns = [field.name for field in schema if field.type == pa.string()]
    row_count = 0
    with pq.ParquetWriter(directory / table.file_name, schema, use_dictionary=text_columns) as writer:
        for batch in batches:
            arrays = [_to_arrow_array(batch[field.name], field.type) for field in data_fields]
            batch_row_count = len(arrays[0])
            writer.write_table(pa.table([pa.repeat(version, batch_row_count), *arrays], schema=schema))
            row_count += batch_row_count
    return row_count


def write_rows(directory: Path, table: TableSchema, version: str, rows: list[dict[str, Any]]) -> None:
    """Write a small table from `rows`, each of which has every column except `version`."""
    _, *data_columns = table.column_names
    write_table(directory, table, version, [{name: [row[name] for row in rows] for name in data_columns}])


def _to_arrow_array(values: Any, arrow_type: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        values = pa.FixedSizeListArray.from_arrays(values.astype(np.float32).ravel(), values.shape[1])
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values.cast(arrow_type)
    return pa.array(values, arrow_type)
