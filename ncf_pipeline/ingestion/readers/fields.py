"""Expose the scalar leaves of nested objects and structs as columns, each named by its dotted path."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import duckdb
from duckdb.sqltypes import DuckDBPyType

from ncf_pipeline.database import quote_identifier, quote_literal
from ncf_pipeline.errors import UsageError
from ncf_pipeline.ingestion.column_mapping import TableSpec, get_last_segment

MAX_PATH_DEPTH = 5
MAX_NESTED_COLUMN_COUNT = 500
MAX_LISTED_PATHS = 10
CONTAINER_TYPE_IDS = ("struct", "tuple", "list", "array", "map", "union", "variant")
# The loader handles timestamps in microseconds. For each other unit, the type and the SQL that it is converted with.
TIMESTAMP_CONVERSIONS = {
    "TIMESTAMP_S": ("TIMESTAMP", "{}::TIMESTAMP"),
    "TIMESTAMP_MS": ("TIMESTAMP", "{}::TIMESTAMP"),
    "TIMESTAMP_NS": ("TIMESTAMP", "truncate_timestamp_ns({})"),
    "TIMESTAMPTZ_NS": ("TIMESTAMP WITH TIME ZONE", "truncate_timestamptz_ns({})"),
}
# The optional roles that restrict which rows or offers apply, so a container under their name must not be ignored.
RESTRICTING_ROLES = ("offer_id", "starts_at", "ends_at", "tenant")
# The arrays in which trackers and shops list the offers of one event.
OFFER_ARRAY_NAMES = ("items", "products", "line_items")
OFFER_ARRAY_FIX = "export one row for each item, as docs/sources.md shows under Nested data"


@dataclass(frozen=True)
class Field:
    """A column of a source, or a member of a nested object.

    Attributes:
        path: The column's name, followed by the key at each level of nesting.
        source_type: Its DuckDB type, or None for a container: an object, an array or a map.
    """

    path: tuple[str, ...]
    source_type: str | None

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def data_type(self) -> str:
        """The DuckDB type of a scalar field's `build_expression`."""
        data_type, _ = self._get_conversion()
        return data_type

    def build_expression(self) -> str:
        """Return the SQL that selects a scalar field from a DuckDB relation."""
        column, *keys = self.path
        expression = quote_identifier(column)
        for key in keys:
            expression = f"struct_extract({expression}, {quote_literal(key)})"
        _, template = self._get_conversion()
        return template.format(expression)

    def _get_conversion(self) -> tuple[str, str]:
        assert self.source_type is not None
        return TIMESTAMP_CONVERSIONS.get(self.source_type, (self.source_type, "{}"))


def list_relation_fields(relation: duckdb.DuckDBPyRelation) -> list[Field]:
    """Return the columns of `relation`, and the members of its structs down to `MAX_PATH_DEPTH`."""
    return list(_iterate_fields((), zip(relation.columns, relation.types, strict=True)))


def select_scalar_fields(fields: Iterable[Field], table_spec: TableSpec, source_name: str) -> dict[str, Field]:
    """Return by name the scalar top-level `fields`, and then the first `MAX_NESTED_COLUMN_COUNT` scalar nested ones.

    Raises:
        UsageError: A role of `table_spec` refers to a container.
    """
    top_level_fields = []
    nested_fields = []
    container_names = []
    for field in fields:
        if field.source_type is None:
            container_names.append(field.name)
        elif len(field.path) == 1:
            top_level_fields.append(field)
        else:
            nested_fields.append(field)
    fields_by_name: dict[str, Field] = {}
    for field in top_level_fields + nested_fields[:MAX_NESTED_COLUMN_COUNT]:
        fields_by_name.setdefault(field.name, field)
    _check_roles_are_scalar(table_spec, list(fields_by_name), container_names, source_name)
    _check_offers_are_not_in_array(table_spec, list(fields_by_name), container_names, source_name)
    return fields_by_name


def get_column_types(fields_by_name: Mapping[str, Field]) -> dict[str, str]:
    return {name: field.data_type for name, field in fields_by_name.items()}


def _iterate_fields(parent_path: tuple[str, ...], members: Iterable[tuple[str, DuckDBPyType]]) -> Iterator[Field]:
    for name, data_type in members:
        path = (*parent_path, name)
        is_container = data_type.id in CONTAINER_TYPE_IDS or str(data_type) == "JSON"
        yield Field(path, None if is_container else str(data_type))
        if data_type.id == "struct" and len(path) < MAX_PATH_DEPTH:
            yield from _iterate_fields(path, data_type.children)  # type: ignore[arg-type]


def _check_roles_are_scalar(
    table_spec: TableSpec, scalar_names: list[str], container_names: list[str], source_name: str
) -> None:
    scalar_roles = table_spec.match_columns(scalar_names)
    for role, (container_name, *_) in table_spec.match_columns(container_names).items():
        if role in scalar_roles:
            continue
        paths = [name for name in scalar_names if name.startswith(f"{container_name}.")]
        if getattr(table_spec.configured_columns, role):
            is_requested = True
        elif role in table_spec.required_roles:
            # The loader reports the missing role, and lists the paths among its candidates.
            is_requested = not paths
        else:
            is_requested = role in RESTRICTING_ROLES
        if not is_requested:
            continue
        fix = "export it as a column with one value in each row"
        if paths and table_spec.is_configurable:
            fix = f"set {table_spec.config_key}.columns.{role} to a path such as {', '.join(paths[:MAX_LISTED_PATHS])}"
        raise UsageError(
            f"The column {container_name!r} of {source_name} holds objects or arrays, so it cannot be {role}; {fix}."
        )


def _check_offers_are_not_in_array(
    table_spec: TableSpec, scalar_names: list[str], container_names: list[str], source_name: str
) -> None:
    if "offer_id" not in table_spec.find_missing_columns(scalar_names):
        return
    if table_spec.propose_column("offer_id", scalar_names):
        return
    for name in container_names:
        has_paths = any(scalar_name.startswith(f"{name}.") for scalar_name in scalar_names)
        if get_last_segment(name) in OFFER_ARRAY_NAMES and not has_paths:
            raise UsageError(
                f"{source_name} has no column for offer_id, but has the array {name!r}; {OFFER_ARRAY_FIX}."
            )
