"""The reader of Parquet files."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ncf_pipeline.database import escape_glob, execute_sql_file, load_sql
from ncf_pipeline.ingestion.readers.base import (
    FragmentQuery,
    ReadContext,
    SourceFragment,
    TimeFilter,
    alias_columns,
    format_appended_columns,
)
from ncf_pipeline.ingestion.readers.fields import Field, get_column_types, list_relation_fields, select_scalar_fields
from ncf_pipeline.ingestion.readers.files import SourceFile


@dataclass(frozen=True)
class ParquetSchema:
    """A file's fields, and the last path segment of those that are stored as INT96."""

    fields: tuple[Field, ...]
    int96_names: frozenset[str]


def scan_parquet(context: ReadContext, files: list[SourceFile]) -> Iterator[SourceFragment]:
    """Yield one fragment for each schema, so that no file's ids are cast to another file's type."""
    files_by_schema: dict[ParquetSchema, dict[str, str]] = defaultdict(dict)
    for file in files:
        path = f"s3://{file.path}" if file.is_remote else file.path
        files_by_schema[_read_schema(context, path)][path] = file.name
    for schema, file_names_by_path in files_by_schema.items():
        yield _build_fragment(context, schema, file_names_by_path)


def _read_schema(context: ReadContext, path: str) -> ParquetSchema:
    escaped_path = escape_glob(path)
    relation = context.connection.read_parquet(escaped_path, hive_partitioning=False)
    rows = execute_sql_file(context.connection, "ingestion/list_int96_columns", path=escaped_path).fetchall()
    return ParquetSchema(tuple(list_relation_fields(relation)), frozenset(name for (name,) in rows))


def _build_fragment(context: ReadContext, schema: ParquetSchema, file_names_by_path: dict[str, str]) -> SourceFragment:
    source_name = next(iter(file_names_by_path.values()))
    fields_by_name = select_scalar_fields(schema.fields, context.table_spec, source_name)
    expressions_by_name = {}
    for name, field in fields_by_name.items():
        expression = field.build_expression()
        is_int96 = field.data_type == "TIMESTAMP" and field.path[-1] in schema.int96_names
        # Spark and Hive write INT96 timestamps in UTC, but DuckDB reads them without a time zone.
        if is_int96 and not context.source.timezone:
            expression += " AT TIME ZONE 'UTC'"
        expressions_by_name[name] = expression

    def build_query(columns: list[str], _time_filter: TimeFilter | None) -> FragmentQuery:
        select_items = alias_columns(expressions_by_name[name] for name in columns)
        sql = load_sql("ingestion/read_parquet").format(columns=format_appended_columns(select_items))
        return FragmentQuery(sql, {"paths": list(map(escape_glob, file_names_by_path))})

    return SourceFragment(
        source_name=source_name,
        column_types=get_column_types(fields_by_name),
        build_query=build_query,
        file_names_by_path=file_names_by_path,
    )
