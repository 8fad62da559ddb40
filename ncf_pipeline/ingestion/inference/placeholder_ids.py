"""Find a customer id that stands for all anonymous customers."""

import re
from dataclasses import dataclass, field

from ncf_pipeline.database import Connection, execute_sql_file
from ncf_pipeline.ingestion.detected_schema import DetectedSchema
from ncf_pipeline.ingestion.inference.questions import Question

CUSTOMER_SAMPLE_ROW_COUNT = 200_000
INSPECTED_CUSTOMER_COUNT = 20
MIN_ROW_COUNT = 20
# No real customer has such an id.
PLACEHOLDER_PATTERN = re.compile(
    r"-\d|[-?]+|0{8}-[0-]+|[(<\[]?(guest|anon(ymous)?|unknown|undefined|none|nil|n/?a|not.?set|walk.?in|gast)"
    r"(.?(user|customer))?[)>\]]?",
    re.IGNORECASE,
)
# Such an id may be a real customer's, unless it has this many times the rows of any other.
SENTINEL_PATTERN = re.compile(r"\D*0+|-?9{3,}|-\d+")
MIN_SENTINEL_MULTIPLIER = 3
# Any other id must dominate far more, and on most days, which a bot's burst does not.
MIN_DOMINANT_MULTIPLIER = 10
MIN_DOMINANT_ROW_FRACTION = 0.1
MIN_DOMINANT_DAY_FRACTION = 0.5
MIN_DOMINANT_DAY_COUNT = 7


@dataclass(frozen=True)
class CustomerActivity:
    """One customer's sampled rows, and the days that have one. Each is a count, and a fraction of the sample's."""

    customer_id: str = field(repr=False)
    row_count: int
    row_fraction: float
    day_count: int
    day_fraction: float


def build_placeholder_id_questions(
    connection: Connection, schema: DetectedSchema, cutoff: int | None
) -> list[Question]:
    """Return one question if the `selected_rows` before `cutoff`, in epoch microseconds, have likely placeholders."""
    rows = execute_sql_file(
        connection,
        "ingestion/find_frequent_customers",
        cutoff=cutoff,
        sample_row_count=CUSTOMER_SAMPLE_ROW_COUNT,
        limit=INSPECTED_CUSTOMER_COUNT,
    ).fetchall()
    customers = [CustomerActivity(*row) for row in rows]
    placeholders = [customer for customer in customers if _has_placeholder_value(customer, customers)]
    is_confident = bool(placeholders)
    if not placeholders and _is_first_dominant(customers):
        placeholders = customers[:1]
    if not placeholders:
        return []
    column_name, *_ = schema.columns_by_role["customer_id"]
    row_fraction = sum(customer.row_fraction for customer in placeholders)
    message = (
        f"The column {column_name!r} has {len(placeholders)} id(s) that look like a placeholder for guests, in "
        f"{row_fraction:.0%} of the rows; list them in source.anonymous_ids, as `ncf init` does, or set it to [] if "
        "they are real customers."
    )
    proposed_ids = [customer.customer_id for customer in placeholders]
    return [Question(message, {"source.anonymous_ids": proposed_ids}, is_confident)]


def _has_placeholder_value(customer: CustomerActivity, customers: list[CustomerActivity]) -> bool:
    if customer.row_count < MIN_ROW_COUNT:
        return False
    if PLACEHOLDER_PATTERN.fullmatch(customer.customer_id):
        return True
    ordinary_counts = [other.row_count for other in customers if not _is_special_id(other.customer_id)]
    is_dominant = bool(ordinary_counts) and customer.row_count >= MIN_SENTINEL_MULTIPLIER * max(ordinary_counts)
    return is_dominant and _is_special_id(customer.customer_id)


def _is_special_id(customer_id: str) -> bool:
    return bool(PLACEHOLDER_PATTERN.fullmatch(customer_id) or SENTINEL_PATTERN.fullmatch(customer_id))


def _is_first_dominant(customers: list[CustomerActivity]) -> bool:
    if len(customers) < INSPECTED_CUSTOMER_COUNT:
        return False
    first, second, *_ = customers
    return (
        first.row_count >= max(MIN_ROW_COUNT, MIN_DOMINANT_MULTIPLIER * second.row_count)
        and first.row_fraction >= MIN_DOMINANT_ROW_FRACTION
        and first.day_count >= MIN_DOMINANT_DAY_COUNT
        and first.day_fraction >= MIN_DOMINANT_DAY_FRACTION
    )
