"""Notice that the column matched as `offer_id` is the key of an order line, as Magento's `item_id` is."""

from ncf_pipeline.config.schema import ColumnMapping
from ncf_pipeline.database import Connection, execute_sql_file
from ncf_pipeline.ingestion.column_mapping import DEFAULT_COLUMN_ALIASES, find_columns_by_name
from ncf_pipeline.ingestion.detected_schema import DetectedSchema
from ncf_pipeline.ingestion.inference.questions import Question

OFFER_SETTING = "source.columns.offer_id"
MIN_ROW_COUNT = 100
MIN_DISTINCT_FRACTION = 0.9


def build_offer_column_questions(
    connection: Connection, configured_columns: ColumnMapping, schema: DetectedSchema
) -> list[Question]:
    """Return one question if nearly every row has its own offer id, and another column has an offer id's name."""
    aliases = DEFAULT_COLUMN_ALIASES["offer_id"]
    other_columns = [name for alias in aliases for name in find_columns_by_name(alias, schema.unused_columns)]
    if configured_columns.offer_id or not other_columns:
        return []
    ((row_count, distinct_count),) = execute_sql_file(connection, "ingestion/count_distinct_offers").fetchall()
    if row_count < MIN_ROW_COUNT or distinct_count < MIN_DISTINCT_FRACTION * row_count:
        return []
    column_name, *_ = schema.columns_by_role["offer_id"]
    message = (
        f"The column {column_name!r} has a different value in nearly every row, so it may identify order lines and "
        f"not offers; set {OFFER_SETTING} to it or to {' or '.join(map(repr, other_columns))}."
    )
    return [Question(message, {OFFER_SETTING: other_columns[0]}, is_confident=True)]
