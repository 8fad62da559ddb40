"""Load any source into a raw table: a DuckDB table with a column for each role.

Ids are normalized text, and timestamps are microseconds since the Unix epoch. `create_raw_table.sql` lists the other
columns.
"""

import re
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import unquote

import pyarrow as pa

from ncf_pipeline.database import Connection, configure_session, execute_sql_file, quote_identifier
from ncf_pipeline.errors import PipelineError, UsageError
from ncf_pipeline.ingestion.column_mapping import ID_ROLES, TIMESTAMP_ROLES, TableSpec, find_columns_by_name
from ncf_pipeline.ingestion.detected_schema import DetectedSchema
from ncf_pipeline.ingestion.inference.sampled_columns import select_sampled_columns
from ncf_pipeline.ingestion.projection import ColumnFilter, FragmentProjection, get_filter_match_column, is_integer_type
from ncf_pipeline.ingestion.read_errors import READ_ERRORS, translate_read_error
from ncf_pipeline.ingestion.readers.base import ReadContext, SourceFragment
from ncf_pipeline.ingestion.readers.registry import scan_source
from ncf_pipeline.ingestion.timestamps import is_strptime_pattern, parse_text_timestamps

HIVE_PARTITION_PATTERN = re.compile(r"([^/=]+)=([^/]*)/")
HIVE_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
# The presence of these roles changes the meaning of every row, so all fragments of a source must agree on it.
UNIFORM_ROLES = ("occurred_at", "outcome")


@dataclass(frozen=True)
class ReadOptions:
    """How to load a source.

    Attributes:
        default_timezone: The time zone of timestamps without an offset, unless the source configures one.
        cutoff: The time from which rows may be skipped. Rows with text or epoch timestamps are loaded regardless.
        filter: For each column, the values whose rows are not marked `is_filtered_out`.
        keep_attributes: Whether to keep the columns without a role, and the text of every timestamp.
        keep_sample: Whether to keep a sample of the columns that the value profile examines.
    """

    default_timezone: str
    cutoff: datetime | None = None
    filter: dict[str, tuple[str, ...]] = field(default_factory=dict)
    keep_attributes: bool = False
    keep_sample: bool = False


def load_source_table(context: ReadContext, table: str, options: ReadOptions) -> DetectedSchema:
    """Create or replace the raw table `table` with the rows of `context.source`, and return the detected columns.

    This sets the connection's time zone to the source's. After an error, the table is incomplete and must not be used.

    Raises:
        UsageError: A setting is missing, or does not match the source.
        TransientError: The source is unreachable or locked.
        PipelineError: The source is missing, corrupt or malformed.
    """
    connection = context.connection
    configure_session(connection, context.source.timezone or options.default_timezone)
    execute_sql_file(connection, "ingestion/create_cast_macros")
    _create_raw_table(connection, table, context.table_spec, len(options.filter))
    schema = DetectedSchema()
    try:
        with closing(scan_source(context)) as fragments:
            for fragment in fragments:
                fragment_schema = insert_fragment(context, fragment, table, options, schema)
                schema = schema.merge_schema(fragment_schema)
    except READ_ERRORS as error:
        raise translate_read_error(error, context) from None
    _check_unclosed_quotes(connection, table)
    for role in schema.columns_by_role:
        if role in ID_ROLES and not schema.has_integer_ids:
            _normalize_ids(connection, table, role)
    for role in schema.columns_by_role:
        if role in TIMESTAMP_ROLES:
            parse_text_timestamps(context, table, role)
    return schema


def insert_fragment(
    context: ReadContext, fragment: SourceFragment, table: str, options: ReadOptions, previous_schema: DetectedSchema
) -> DetectedSchema:
    """Append the rows of `fragment` to `table`, and return its schema, which must agree with `previous_schema`."""
    partition_columns = _list_partition_columns(fragment)
    column_types = fragment.column_types | dict.fromkeys(partition_columns, "VARCHAR")
    schema = _detect_schema(context.table_spec, column_types, fragment.source_name)
    _check_uniform_roles(schema, previous_schema, fragment.source_name)
    filters = _resolve_filters(options, context.table_spec, column_types, fragment.source_name)
    sampled_columns = []
    if options.keep_sample:
        readable_types = {name: column_types[name] for name in column_types if name not in fragment.errors_by_column}
        filtered_columns = {column_filter.column for column_filter in filters}
        sampled_columns = select_sampled_columns(
            context.table_spec.configured_columns, schema, readable_types, filtered_columns
        )
    projection = FragmentProjection(
        column_types=column_types,
        partition_columns=partition_columns,
        columns_by_role=schema.columns_by_role,
        key_role=context.table_spec.required_roles[0],
        filters=filters,
        attribute_columns=schema.unused_columns if options.keep_attributes else (),
        sampled_columns=sampled_columns,
        cutoff=options.cutoff,
        has_time_pattern=is_strptime_pattern(context.source.time_format),
        keeps_timestamp_text=options.keep_attributes,
    )
    for name in projection.queried_columns:
        if message := fragment.errors_by_column.get(name):
            raise PipelineError(message)
    query = fragment.build_query(projection.queried_columns, projection.time_filter)
    template_parameters = projection.build_template_parameters()
    template_parameters |= {"table": quote_identifier(table), "fragment_query": query.sql}
    bound_parameters = query.parameters | projection.build_bound_parameters()
    context.connection.register("fragment_files", _build_file_table(fragment, partition_columns))
    execute_sql_file(context.connection, "ingestion/insert_fragment", template_parameters, **bound_parameters)
    if fragment.has_global_row_numbers:
        execute_sql_file(context.connection, "ingestion/renumber_rows", template_parameters)
    return schema


def parse_hive_partitions(file_name: str) -> dict[str, str]:
    """Return the column values in the `key=value` directories of the relative path `file_name`."""
    return {
        key: "" if value == HIVE_NULL_VALUE else unquote(value)
        for key, value in HIVE_PARTITION_PATTERN.findall(file_name)
    }


def _create_raw_table(connection: Connection, table: str, table_spec: TableSpec, filter_count: int) -> None:
    column_definitions = [f"{get_filter_match_column(index)} BOOLEAN" for index in range(filter_count)]
    for role in table_spec.roles:
        if role in TIMESTAMP_ROLES:
            column_definitions += [f"{role} BIGINT", f"{role}_text VARCHAR"]
        else:
            column_definitions.append(f"{role} VARCHAR")
    template_parameters = {"table": quote_identifier(table), "role_columns": ", ".join(column_definitions)}
    execute_sql_file(connection, "ingestion/create_raw_table", template_parameters)


def _list_partition_columns(fragment: SourceFragment) -> list[str]:
    """Return the Hive partition keys that are not also columns inside the files."""
    keys = {key for file_name in fragment.file_names_by_path.values() for key in parse_hive_partitions(file_name)}
    return sorted(keys - fragment.column_types.keys())


def _build_file_table(fragment: SourceFragment, partition_columns: list[str]) -> pa.Table:
    """Return one row for each `file_path` of the fragment's query, with its name and its Hive partition values."""
    file_names_by_path = fragment.file_names_by_path or {"": fragment.source_name}
    partition_values = []
    for file_name in file_names_by_path.values():
        values_by_key = parse_hive_partitions(file_name)
        partition_values.append([values_by_key.get(key) for key in partition_columns])
    return pa.table(
        {
            "file_path": list(file_names_by_path),
            "file_name": list(file_names_by_path.values()),
            "partition_values": pa.array(partition_values, pa.list_(pa.string())),
        }
    )


def _detect_schema(table_spec: TableSpec, column_types: dict[str, str], source_name: str) -> DetectedSchema:
    columns_by_role = table_spec.match_columns(column_types)
    used_columns = {name for columns in columns_by_role.values() for name in columns}
    unused_columns = tuple(name for name in column_types if name not in used_columns)
    missing_roles = table_spec.find_missing_columns(column_types)
    missing_roles += table_spec.find_unmapped_columns(columns_by_role, unused_columns)
    if missing_roles:
        raise table_spec.build_missing_column_error(missing_roles, list(column_types), source_name)
    id_columns = [name for role in ID_ROLES for name in columns_by_role.get(role, [])]
    has_integer_ids = all(is_integer_type(column_types[name]) for name in id_columns)
    return DetectedSchema(columns_by_role, unused_columns, has_integer_ids)


def _check_uniform_roles(schema: DetectedSchema, previous_schema: DetectedSchema, source_name: str) -> None:
    if not previous_schema.columns_by_role:
        return
    for role in UNIFORM_ROLES:
        if (role in schema.columns_by_role) != (role in previous_schema.columns_by_role):
            raise PipelineError(
                f"{source_name} and the files before it disagree on whether there is a column for {role}; "
                "add it to all files or to none."
            )


def _resolve_filters(
    options: ReadOptions, table_spec: TableSpec, column_types: dict[str, str], source_name: str
) -> list[ColumnFilter]:
    filters = []
    for name, allowed_values in options.filter.items():
        columns = find_columns_by_name(name, column_types)
        if not columns:
            raise UsageError(f"{source_name} has no column {name!r}, which {table_spec.config_key}.filter names.")
        filters.append(ColumnFilter(columns[0], allowed_values))
    return filters


def _check_unclosed_quotes(connection: Connection, table: str) -> None:
    template_parameters = {"table": quote_identifier(table)}
    if row := execute_sql_file(connection, "ingestion/find_unclosed_quotes", template_parameters).fetchone():
        file_name, row_number = row
        raise PipelineError(
            f"{file_name}, row {row_number}: an unclosed quote extends over the following rows; close or remove it."
        )


def _normalize_ids(connection: Connection, table: str, role: str) -> None:
    """Restore integer ids that were exported as floats, and raise an error if one has lost digits."""
    template_parameters = {"table": quote_identifier(table), "id_column": role}
    execute_sql_file(connection, "ingestion/normalize_float_ids", template_parameters)
    if row := execute_sql_file(connection, "ingestion/find_rounded_ids", template_parameters).fetchone():
        file_name, row_number = row
        raise PipelineError(
            f"{file_name}, row {row_number}: {role} was rounded to a form such as 1.2E+15, so its digits are lost; "
            "export the column as text."
        )
