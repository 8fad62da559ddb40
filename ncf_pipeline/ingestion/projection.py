"""Build the SQL expressions of `insert_fragment.sql`, which convert a fragment's columns to a raw table's columns."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from ncf_pipeline.config.schema import ANY_FILTER_VALUE
from ncf_pipeline.database import quote_literal
from ncf_pipeline.ingestion.column_mapping import ID_ROLES, TIMESTAMP_ROLES
from ncf_pipeline.ingestion.readers.base import TimeFilter, format_appended_columns, get_column_alias

INTEGER_TYPE_PATTERN = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?")
TEXT_CAST_MACROS_BY_TYPE = {"DOUBLE": "double_to_text", "FLOAT": "float_to_text", "BLOB": "bytes_to_text"}
# A row that has a value only in these roles, such as a totals row, is empty.
MEASURE_ROLES = ("rating", "quantity")
# The expected number of rows in the value profile's sample.
SAMPLE_ROW_COUNT = 50_000
HASH_RANGE = 2.0**64


def is_temporal_type(data_type: str) -> bool:
    return data_type == "DATE" or data_type.startswith("TIMESTAMP")


def is_integer_type(data_type: str) -> bool:
    return bool(INTEGER_TYPE_PATTERN.fullmatch(data_type))


def get_filter_match_column(filter_index: int) -> str:
    """Return the raw table's column for one filter. It is NULL where the filter rejects an empty cell."""
    return f"filter_match_{filter_index}"


def get_text_cast_macro(data_type: str) -> str:
    """Return the macro in `create_cast_macros.sql` that converts a value of the DuckDB type `data_type` to text."""
    if is_integer_type(data_type):
        return "integer_to_text"
    return TEXT_CAST_MACROS_BY_TYPE.get(data_type, "value_to_text")


@dataclass(frozen=True)
class ColumnFilter:
    """Keeps the rows whose `column`, as text, is one of `allowed_values`."""

    column: str
    allowed_values: tuple[str, ...]


@dataclass(frozen=True)
class FragmentProjection:
    """The conversion of one fragment. A source column's name reaches the SQL only as a quoted literal.

    Attributes:
        column_types: The DuckDB type of every column, including `partition_columns`.
        partition_columns: The columns that exist only in Hive partition paths, in the order of
            `fragment_files.partition_values`.
        columns_by_role: The columns of each role.
        key_role: The role whose column identifies a repeated header row.
        filters: The conditions of `source.filter`.
        attribute_columns: The columns to collect in the `attributes` list.
        sampled_columns: The columns to collect there instead, and only in the rows that the sample may include.
        cutoff: The time from which rows may be skipped, or None to read all rows.
        has_time_pattern: Whether text timestamps are left unparsed, for the configured `strptime` pattern.
        keeps_timestamp_text: Whether to keep the text of parsed timestamps too. That is slow on a large table.
    """

    column_types: dict[str, str]
    partition_columns: list[str]
    columns_by_role: dict[str, list[str]]
    key_role: str
    filters: list[ColumnFilter]
    attribute_columns: Collection[str]
    sampled_columns: Collection[str]
    cutoff: datetime | None
    has_time_pattern: bool
    keeps_timestamp_text: bool

    @cached_property
    def selected_columns(self) -> list[str]:
        """Every column that has a role, is filtered on, or is an attribute."""
        names = [name for columns in self.columns_by_role.values() for name in columns]
        names += [column_filter.column for column_filter in self.filters]
        names += self.attribute_columns
        return list(dict.fromkeys(names))

    @cached_property
    def queried_columns(self) -> list[str]:
        """The selected and sampled columns that the fragment's query must return."""
        names = dict.fromkeys([*self.selected_columns, *self.sampled_columns])
        return [name for name in names if name not in self.partition_columns]

    @cached_property
    def precomputed_columns(self) -> list[str]:
        """The columns whose text is computed once, because it is costly or is referenced in every row."""
        id_columns = [name for role in ID_ROLES for name in self.columns_by_role.get(role, [])]
        return [name for name in self.selected_columns if self.column_types[name] == "VARCHAR" or name in id_columns]

    @cached_property
    def time_filter(self) -> TimeFilter | None:
        """The filter on the first `occurred_at` column with a temporal type. Text is filtered after it is parsed."""
        if self.cutoff is None:
            return None
        for name in self.columns_by_role.get("occurred_at", []):
            if is_temporal_type(self.column_types[name]):
                return TimeFilter(name, self.cutoff)
        return None

    def build_template_parameters(self) -> dict[str, str]:
        """Return the select lists and conditions for the placeholders of `insert_fragment.sql`."""
        return {
            "text_columns": format_appended_columns(self._build_text_columns()),
            "derived_columns": format_appended_columns(self._build_derived_columns()),
            "output_columns": ", ".join(self._build_output_columns()),
            "is_before_cutoff": self._build_cutoff_condition(),
            "is_empty_row": self._build_empty_row_condition(),
            "is_repeated_header": self._build_header_condition(),
            "matches_filters": self._build_filter_condition(),
        }

    def build_bound_parameters(self) -> dict[str, Any]:
        """Return the values of the `$parameters` in the conditions."""
        parameters: dict[str, Any] = {"key_column_name": self._get_primary_column(self.key_role), "cutoff": self.cutoff}
        for index, column_filter in enumerate(self.filters):
            parameters[f"allowed_values_{index}"] = list(column_filter.allowed_values)
        return parameters

    def _get_primary_column(self, role: str) -> str:
        return self.columns_by_role[role][0]

    def _build_value(self, name: str) -> str:
        """Return the expression for the column `name` in its source type."""
        if name in self.partition_columns:
            return f"partition_values[{self.partition_columns.index(name) + 1}]"
        return get_column_alias(self.queried_columns.index(name))

    def _build_text_cast(self, name: str) -> str:
        return f"{get_text_cast_macro(self.column_types[name])}({self._build_value(name)})"

    def _build_text(self, name: str) -> str:
        """Return the expression for the column `name` as normalized text.

        A column outside `precomputed_columns` is cast where it is referenced, because the text of a typed timestamp
        is rarely evaluated.
        """
        if name in self.precomputed_columns:
            return f"text_{self.selected_columns.index(name)}"
        return self._build_text_cast(name)

    def _build_role_text(self, role: str) -> str:
        return f"coalesce({', '.join(map(self._build_text, self.columns_by_role[role]))})"

    def _build_role_timestamp(self, role: str) -> str:
        """Return the expression for `role` in epoch microseconds. `timestamps.py` handles what it leaves NULL."""
        name = self._get_primary_column(role)
        data_type = self.column_types[name]
        if is_temporal_type(data_type):
            return f"timestamp_to_micros({self._build_value(name)})"
        if self.has_time_pattern:
            return "NULL"
        if is_integer_type(data_type):
            return f"epoch_to_micros({self._build_value(name)})"
        return f"parse_timestamp({self._build_role_text(role)})"

    def _build_text_columns(self) -> list[str]:
        return [f"{self._build_text_cast(name)} AS {self._build_text(name)}" for name in self.precomputed_columns]

    def _build_derived_columns(self) -> list[str]:
        """Return the timestamps and, for the sample, a key from 0 to 1 that depends only on the pair."""
        roles = [role for role in self.columns_by_role if role in TIMESTAMP_ROLES]
        select_items = [f"{self._build_role_timestamp(role)} AS {role}" for role in roles]
        if self.sampled_columns:
            pair_hash = f"hash({', '.join(map(self._build_role_text, ID_ROLES))})"
            select_items.append(f"{pair_hash}::DOUBLE / {HASH_RANGE:e} AS pair_key")
        return select_items

    def _build_output_columns(self) -> list[str]:
        select_items = []
        for role in self.columns_by_role:
            text = self._build_role_text(role)
            if role not in TIMESTAMP_ROLES:
                select_items.append(f"{text} AS {role}")
            elif self.keeps_timestamp_text:
                select_items += [role, f"{text} AS {role}_text"]
            else:
                select_items += [role, f"CASE WHEN {role} IS NULL THEN {text} END AS {role}_text"]
        for index in range(len(self.filters)):
            select_items.append(f"{self._build_filter_match(index)} AS {get_filter_match_column(index)}")
        if self.attribute_columns:
            attributes = _build_attribute_list({name: self._build_text(name) for name in self.attribute_columns})
            select_items.append(f"{attributes} AS attributes")
        if self.sampled_columns:
            select_items += self._build_sample_columns()
        return select_items

    def _build_sample_columns(self) -> list[str]:
        """Return the select items that keep the sampled columns of every row that the final sample can include.

        That sample is the rows whose `sample_key` is at most `SAMPLE_ROW_COUNT` over the number of rows. The number is
        not yet known, but `row_number` is a lower bound of it.
        """
        values = _build_attribute_list({name: self._build_sampled_text(name) for name in self.sampled_columns})
        is_candidate = f"pair_key * row_number <= {SAMPLE_ROW_COUNT}"
        return [
            f"CASE WHEN {is_candidate} THEN pair_key END AS sample_key",
            f"CASE WHEN {is_candidate} THEN {values} END AS attributes",
        ]

    def _build_sampled_text(self, name: str) -> str:
        """Return the column `name` as text. VARCHAR is left to the profile, which normalizes each value once."""
        return self._build_value(name) if self.column_types[name] == "VARCHAR" else self._build_text_cast(name)

    def _build_empty_row_condition(self) -> str:
        measure_columns = [name for role in MEASURE_ROLES for name in self.columns_by_role.get(role, [])]
        names = [name for name in self.selected_columns if name not in measure_columns]
        return " AND ".join(f"{self._build_text(name)} IS NULL" for name in names or self.selected_columns)

    def _build_cutoff_condition(self) -> str:
        if self.time_filter is None:
            return "true"
        value = self._build_value(self.time_filter.column)
        return f"({value} < $cutoff OR {value} IS NULL)"

    def _build_header_condition(self) -> str:
        name = self._get_primary_column(self.key_role)
        if self.column_types[name] != "VARCHAR":
            return "false"
        return f"{self._build_value(name)} = $key_column_name"

    def _build_filter_match(self, index: int) -> str:
        text = self._build_text(self.filters[index].column)
        is_allowed = f"list_contains($allowed_values_{index}, coalesce({text}, ''))"
        if ANY_FILTER_VALUE in self.filters[index].allowed_values:
            is_allowed += f" OR {text} IS NOT NULL"
        return f"CASE WHEN {is_allowed} THEN true WHEN {text} IS NOT NULL THEN false END"

    def _build_filter_condition(self) -> str:
        return (
            " AND ".join(f"({self._build_filter_match(index)}) IS TRUE" for index in range(len(self.filters))) or "true"
        )


def _build_attribute_list(values_by_column: dict[str, str]) -> str:
    items = [f"{{'column': {quote_literal(name)}, 'value': {value}}}" for name, value in values_by_column.items()]
    return f"[{', '.join(items)}]"
