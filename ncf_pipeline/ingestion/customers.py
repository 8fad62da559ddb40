"""Check the table of `source.customers`, and stage its attributes as labels. No message quotes one of its cells."""

from dataclasses import dataclass
from pathlib import Path

from ncf_pipeline.database import Connection, escape_glob, execute_sql_file
from ncf_pipeline.errors import PipelineError, UsageError
from ncf_pipeline.ingestion.readers.base import ReadContext
from ncf_pipeline.ingestion.timestamps import DAY_FIRST, MONTH_FIRST, AmbiguousDateOrderError, parse_text_timestamps

# Rows of `customer_id` and `label`. It stays in the staging directory, and is in no version.
CUSTOMER_ATTRIBUTES_FILE = "customer_attributes.parquet"
# A rarer value, such as a name or an email address, could identify a customer.
MIN_CUSTOMERS_PER_VALUE = 5
# A number or a date has a label for its quantile bin at each of these resolutions. Tuned on Starbucks' validation data.
QUANTILE_BIN_COUNTS = (2, 4, 8, 16, 32)
# A column holds numbers or dates if this fraction of its values do, which tolerates placeholders such as "unknown".
MIN_TYPED_FRACTION = 0.8
# With attributes for a smaller fraction of the history's customers, the run warns of a truncated table.
MIN_COVERED_FRACTION = 0.5
# So it does if the table has lost this fraction of its customers since the parent version.
MAX_LOST_FRACTION = 0.1


@dataclass(frozen=True)
class StagedCustomers:
    customer_count: int
    warnings: tuple[str, ...] = ()


def parse_date_attributes(context: ReadContext) -> None:
    """Fill the table `attribute_dates` from the columns of `customers` that hold dates.

    Raises:
        UsageError: `time_format` is invalid, or it is unset and a column's order of day and month is ambiguous.
    """
    connection = context.connection
    rows = execute_sql_file(
        connection, "ingestion/find_date_attributes", min_date_fraction=MIN_TYPED_FRACTION
    ).fetchall()
    for (attribute_name,) in rows:
        execute_sql_file(connection, "ingestion/select_date_attribute", attribute_name=attribute_name)
        try:
            parse_text_timestamps(context, "attribute_column", "date_micros")
        except AmbiguousDateOrderError:
            raise UsageError(
                f"The order of day and month is ambiguous in the column {attribute_name!r} of source.customers; set "
                f'source.customers.time_format to "{DAY_FIRST}", "{MONTH_FIRST}" or a pattern such as "%d/%m/%y".'
            ) from None
        execute_sql_file(connection, "ingestion/insert_attribute_dates")


def check_customer_coverage(connection: Connection, anonymous_ids: list[str]) -> list[str]:
    """Return a warning if the table `customers` lacks most of the history's customers.

    Raises:
        PipelineError: It has none of them. Opt-outs and exclusions would not match its ids either.
    """
    ((listed_count, history_count, matched_count),) = execute_sql_file(
        connection, "ingestion/count_listed_customers", anonymous_ids=anonymous_ids
    ).fetchall()
    if not listed_count:
        raise PipelineError("source.customers has no customer, or none of this tenant; export it again.")
    if history_count and not matched_count:
        raise PipelineError(
            f"None of the {listed_count:,} ids in source.customers is in the history; export the ids as the history "
            "has them, or name another column in source.customers.columns.customer_id."
        )
    if matched_count >= MIN_COVERED_FRACTION * history_count:
        return []
    return [
        f"source.customers has only {matched_count:,} of the history's {history_count:,} customers, so the others have "
        "no attributes; check that its export is complete."
    ]


def check_customer_loss(customer_count: int, parent_customer_count: int) -> list[str]:
    """Return a warning if the table has shrunk since the parent version. The count is 0 if it is not configured."""
    if not 0 < customer_count < (1 - MAX_LOST_FRACTION) * parent_customer_count:
        return []
    return [
        f"source.customers has {customer_count:,} customers, and had {parent_customer_count:,} for the parent version; "
        "check that its export is complete."
    ]


def stage_customers(connection: Connection, path: Path) -> StagedCustomers:
    """Write the customers who are not in the table `erased_customers` to `path`, with their labels."""
    ((customer_count, label_count),) = execute_sql_file(
        connection,
        "ingestion/stage_customers",
        path=str(path),
        escaped_path=escape_glob(path),
        bin_counts=list(QUANTILE_BIN_COUNTS),
        min_numeric_fraction=MIN_TYPED_FRACTION,
        min_customer_count=MIN_CUSTOMERS_PER_VALUE,
    ).fetchall()
    if label_count or not customer_count:
        return StagedCustomers(customer_count)
    warning = (
        f"source.customers has no attribute value that {MIN_CUSTOMERS_PER_VALUE} customers share, so the model learns "
        "nothing from it; add columns such as a region or an age."
    )
    return StagedCustomers(customer_count, (warning,))
