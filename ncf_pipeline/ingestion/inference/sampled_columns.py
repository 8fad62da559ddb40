"""Select the history's columns that the value profile examines."""

import re

from ncf_pipeline.config.schema import ColumnMapping
from ncf_pipeline.ingestion.column_mapping import DATA_VALUE_PATTERN
from ncf_pipeline.ingestion.detected_schema import DetectedSchema
from ncf_pipeline.ingestion.inference.vocabulary import has_response_participle, is_reversal
from ncf_pipeline.ingestion.projection import is_temporal_type

# The roles that the value profile looks for among the unused columns.
INFERRED_ROLES = ("outcome", "rating", "quantity")
# The types that cannot hold one of those roles.
UNSAMPLED_TYPE_PATTERN = re.compile(r"^(STRUCT|MAP|UNION|BLOB|UUID|TIME|INTERVAL|GEOMETRY)|\]$")


def list_unmapped_roles(configured_columns: ColumnMapping, schema: DetectedSchema) -> list[str]:
    """Return the `INFERRED_ROLES` that have neither a column nor a setting."""
    unmatched_roles = [role for role in INFERRED_ROLES if role not in schema.columns_by_role]
    return [role for role in unmatched_roles if getattr(configured_columns, role) is None]


def select_sampled_columns(
    configured_columns: ColumnMapping, schema: DetectedSchema, column_types: dict[str, str], filtered_columns: set[str]
) -> list[str]:
    """Return the rating column, and the unused ones while a role is unmapped.

    Args:
        configured_columns: `source.columns`.
        schema: The columns of one fragment.
        column_types: The DuckDB type of each column that can be read.
        filtered_columns: The columns of `source.filter`, which already decides what their values mean.
    """
    names = schema.columns_by_role.get("rating", [])
    if not configured_columns.rating:
        names = [name for name in names if name not in filtered_columns]
    if list_unmapped_roles(configured_columns, schema):
        unfiltered_names = [name for name in schema.unused_columns if name not in filtered_columns]
        names = names + [name for name in unfiltered_names if not _has_data_key(name)]
    return [name for name in names if name in column_types and _is_informative(name, column_types[name])]


def _is_informative(name: str, data_type: str) -> bool:
    """A timestamp matters only by its presence, in a column such as `returned_at` or `redeemed_at`."""
    if is_temporal_type(data_type):
        return is_reversal(name) or has_response_participle(name)
    return not UNSAMPLED_TYPE_PATTERN.search(data_type)


def _has_data_key(name: str) -> bool:
    """Return whether the path `name` has a key that may be an id, which a question must not quote."""
    _, *keys = name.split(".")
    return any(map(DATA_VALUE_PATTERN.search, keys))
