"""Expose a library's stream of Arrow batches to DuckDB."""

import tempfile
from collections.abc import Callable

import pyarrow as pa

from ncf_pipeline.ingestion.readers.base import (
    FragmentQuery,
    ReadContext,
    SourceFragment,
    TimeFilter,
    build_table_query,
)
from ncf_pipeline.ingestion.readers.fields import Field, get_column_types, list_relation_fields, select_scalar_fields

STREAM_VIEW = "source_stream"
PUSHDOWN_TYPES = ("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")

# Takes top-level column names, and an optional top-level column with an exclusive upper bound in ISO 8601. Registers
# the rows below that bound, and those where the column is null, with `register_stream`.
type StreamLoader = Callable[[list[str], tuple[str, str] | None], None]


def register_stream(context: ReadContext, batches: pa.RecordBatchReader) -> None:
    """Copy `batches` to a temporary file, and expose that as `STREAM_VIEW`.

    If DuckDB consumed the stream itself, it would replace the class and the error code of a failure with its own.
    """
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with (
        tempfile.NamedTemporaryFile(dir=context.temporary_directory, delete=False) as copy,
        pa.ipc.new_stream(copy, batches.schema, options=options) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)
    context.connection.register(STREAM_VIEW, pa.ipc.open_stream(pa.OSFile(copy.name)))


def build_stream_fragment(
    context: ReadContext, schema: pa.Schema, load_stream: StreamLoader, source_name: str
) -> SourceFragment:
    """Return the fragment of a table with `schema`, which pushes the columns and the cutoff down to `load_stream`."""
    fields = list_relation_fields(context.connection.from_arrow(schema.empty_table()))
    fields_by_name = select_scalar_fields(fields, context.table_spec, source_name)

    def build_query(columns: list[str], time_filter: TimeFilter | None) -> FragmentQuery:
        selected_fields = [fields_by_name[name] for name in columns]
        top_level_columns = list(dict.fromkeys(field.path[0] for field in selected_fields))
        upper_bound = None
        if time_filter and _supports_pushdown(time_field := fields_by_name[time_filter.column]):
            upper_bound = (time_field.name, time_filter.format_upper_bound(time_field.data_type))
        load_stream(top_level_columns, upper_bound)
        return build_table_query(STREAM_VIEW, [field.build_expression() for field in selected_fields])

    return SourceFragment(source_name, get_column_types(fields_by_name), build_query)


def _supports_pushdown(time_field: Field) -> bool:
    return len(time_field.path) == 1 and time_field.source_type in PUSHDOWN_TYPES
