"""Apply `source.filter` to exports that fill an order's columns only on its first line."""

from ncf_pipeline.config.schema import ANY_FILTER_VALUE
from ncf_pipeline.database import Connection, execute_sql_file
from ncf_pipeline.ingestion.inference.vocabulary import TRUE_VALUES
from ncf_pipeline.ingestion.outcomes import DEFAULT_OUTCOME_VALUES, OutcomeType, normalize_outcome
from ncf_pipeline.ingestion.projection import get_filter_match_column

# A column belongs to the order if this fraction of the orders with several lines fill it exactly once, and this
# fraction of its empty cells are in an order that fills it.
MIN_ORDER_COLUMN_FRACTION = 0.8
# Beside such a value, an empty cell means false, although one click among a page's offers looks like an order.
LINE_FLAG_VALUES = TRUE_VALUES.union(DEFAULT_OUTCOME_VALUES[OutcomeType.RESPONSE])


def fill_order_lines(connection: Connection, source_filter: dict[str, tuple[str, ...]]) -> list[str]:
    """Filter each continuation line in the table `history` as its order is filtered.

    Returns:
        Warnings that count the empty cells of each column of `source_filter`, and say how they are treated.
    """
    match_columns = [get_filter_match_column(index) for index in range(len(source_filter))]
    warnings = []
    for match_column, (name, allowed_values) in zip(match_columns, source_filter.items(), strict=True):
        if ANY_FILTER_VALUE in allowed_values:
            continue  # The filter's purpose is to drop the empty cells.
        template_parameters = {"match_column": match_column, "matches_filters": " AND ".join(match_columns)}
        empty_count = _count_empty_cells(connection, template_parameters)
        is_flag = LINE_FLAG_VALUES.issuperset(map(normalize_outcome, allowed_values))
        if empty_count and not is_flag and _is_order_column(connection, template_parameters, empty_count):
            execute_sql_file(connection, "ingestion/fill_order_lines", template_parameters)
            remaining_count = _count_empty_cells(connection, template_parameters)
            warnings.append(
                f"{empty_count - remaining_count:,} row(s) with an empty cell in {name!r} are filtered as the other "
                "line with their customer and timestamp is, since they look like lines of one order."
            )
            empty_count = remaining_count
        if empty_count:
            warnings.append(
                f'{empty_count:,} row(s) are filtered out because their cell in {name!r} is empty; add "" to its '
                "values in source.filter to keep them."
            )
    return warnings


def _count_empty_cells(connection: Connection, template_parameters: dict[str, str]) -> int:
    ((empty_count,),) = execute_sql_file(
        connection, "ingestion/count_empty_filter_cells", template_parameters
    ).fetchall()
    return empty_count


def _is_order_column(connection: Connection, template_parameters: dict[str, str], empty_count: int) -> bool:
    (row,) = execute_sql_file(connection, "ingestion/group_order_lines", template_parameters).fetchall()
    filled_once_fraction, fillable_count = row
    return min(filled_once_fraction, fillable_count / empty_count) >= MIN_ORDER_COLUMN_FRACTION
