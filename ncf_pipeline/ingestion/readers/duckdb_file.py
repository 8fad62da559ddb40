"""The reader of DuckDB files, which it attaches read-only."""

from collections.abc import Iterator

from ncf_pipeline.database import execute_sql_file, quote_identifier, quote_literal
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.ingestion.readers.base import (
    FragmentQuery,
    ReadContext,
    SourceFragment,
    TimeFilter,
    build_table_query,
    choose_schema_table,
)
from ncf_pipeline.ingestion.readers.fields import get_column_types, list_relation_fields, select_scalar_fields
from ncf_pipeline.ingestion.readers.files import SourceFile

# The name under which `attach_source.sql` attaches a file.
ATTACHED_DATABASE = "source"
DEFAULT_SCHEMA = "main"


def scan_duckdb(context: ReadContext, files: list[SourceFile]) -> Iterator[SourceFragment]:
    """Yield one table from each of `files`."""
    for file in files:
        if file.is_remote:
            raise PipelineError(
                f"{file.name} is a DuckDB file in S3; copy it to a local disk, or export it as Parquet."
            )
        template_parameters = {"path": quote_literal(file.path)}
        tables = execute_sql_file(context.connection, "ingestion/attach_source", template_parameters).fetchall()
        table = choose_schema_table(context, tables, DEFAULT_SCHEMA, file.name)
        quoted_table = ".".join(map(quote_identifier, (ATTACHED_DATABASE, *table)))
        yield _build_fragment(context, quoted_table, file.name)
        context.connection.execute(f"DETACH {ATTACHED_DATABASE}")


def _build_fragment(context: ReadContext, quoted_table: str, source_name: str) -> SourceFragment:
    fields = list_relation_fields(context.connection.sql(f"FROM {quoted_table}"))
    fields_by_name = select_scalar_fields(fields, context.table_spec, source_name)

    def build_query(columns: list[str], _time_filter: TimeFilter | None) -> FragmentQuery:
        return build_table_query(quoted_table, [fields_by_name[name].build_expression() for name in columns])

    return SourceFragment(source_name, get_column_types(fields_by_name), build_query)
