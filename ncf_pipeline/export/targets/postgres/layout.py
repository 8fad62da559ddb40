"""The names, types and indexes of the database objects of an export."""

from enum import StrEnum

from ncf_pipeline.store import schema
from ncf_pipeline.store.schema import TableSchema

INTERNAL_PREFIX = "_ncf_"
STATE_TABLE = f"{INTERNAL_PREFIX}export"
# The comment on each internal table, by which an export recognizes its own. Existing exports depend on this text.
OWNERSHIP_COMMENT = "Internal to an ncf_pipeline export. Query the views instead, and do not edit this comment."

POSTGRES_TYPES = {
    "VARCHAR": "text",
    "INTEGER": "integer",
    "BIGINT": "bigint",
    "DOUBLE": "double precision",
    "BOOLEAN": "boolean",
    "TIMESTAMPTZ": "timestamptz",
    "FLOAT[]": "real[]",
    "VARCHAR[]": "text[]",
}
# The columns of each index of the tables that grow with the customers or the offers.
INDEXES_BY_TABLE: dict[str, list[tuple[str, ...]]] = {
    schema.OFFER_SCORES.name: [("customer_id", "rank"), ("offer_id",)],
    schema.OFFER_AUDIENCES.name: [("offer_id", "rank"), ("customer_id",)],
    schema.SIMILAR_OFFERS.name: [("offer_id", "rank")],
    schema.OFFERS.name: [("offer_id",)],
    schema.SHAP_VALUES.name: [("customer_id", "rank")],
    schema.CUSTOMER_EMBEDDINGS.name: [("customer_id",)],
    schema.OFFER_EMBEDDINGS.name: [("offer_id",)],
}


class Slot(StrEnum):
    A = "a"
    B = "b"


def get_slot_name(table: TableSchema, slot: Slot) -> str:
    return f"{INTERNAL_PREFIX}{table.name}_{slot}"


def get_slot_indexes(table: TableSchema, slot: Slot) -> dict[str, tuple[str, ...]]:
    """Return the columns of each index of a slot, by the index's name."""
    indexes = INDEXES_BY_TABLE.get(table.name, [])
    return {"_".join([get_slot_name(table, slot), *columns]): columns for columns in indexes}


def list_relation_names(table: TableSchema) -> list[str]:
    """Return the names of the view and the slots of `table`."""
    return [table.name, *(get_slot_name(table, slot) for slot in Slot)]


def list_reserved_names(table: TableSchema) -> list[str]:
    """Return the names of the view, the slots and the indexes of `table`."""
    return [*list_relation_names(table), *(name for slot in Slot for name in get_slot_indexes(table, slot))]
