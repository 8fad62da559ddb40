"""Find a column that shows which rows are not responses, so that `source.filter` should select on it."""

from ncf_pipeline.config.schema import ANY_FILTER_VALUE
from ncf_pipeline.database import Connection
from ncf_pipeline.ingestion.inference.questions import Question
from ncf_pipeline.ingestion.inference.value_profile import ColumnProfile, is_fixed_attribute
from ncf_pipeline.ingestion.inference.vocabulary import (
    CATEGORY_NAME_WORDS,
    FALSE_VALUES,
    has_name_word,
    has_response_participle,
    infer_outcome_type,
    is_reversal,
)
from ncf_pipeline.ingestion.outcomes import OutcomeType

FILTER_SETTING = "source.filter"
OUTCOME_SETTING = "source.columns.outcome"
MAX_OUTCOME_VALUE_COUNT = 30
# With fewer empty cells, a column such as `ordered_at` is merely incomplete.
MIN_EMPTY_FRACTION = 0.05


def build_filter_question(column: ColumnProfile, kept_values: list[str], finding: str, is_confident: bool) -> Question:
    """Return the question whether to keep only `kept_values`. `finding` completes the sentence "The column NAME…"."""
    message = (
        f"The column {column.name!r} {finding}; keep only the responses with {FILTER_SETTING}, or set "
        f'{OUTCOME_SETTING} = "" if every row is one.'
    )
    return Question(message, {FILTER_SETTING: {column.name: kept_values}}, is_confident)


def build_status_question(connection: Connection, column: ColumnProfile) -> Question | None:
    """Return a question for an order status such as paid or refunded, or a column such as `returned_at`."""
    question = _inspect_reversal_name(column) or _inspect_status_values(column) or _inspect_response_name(column)
    return question if question and not is_fixed_attribute(connection, column) else None


def _inspect_reversal_name(column: ColumnProfile) -> Question | None:
    if not is_reversal(column.name):
        return None
    unset_values = column.select_values(FALSE_VALUES - {"-1"})
    kept_values = [value.text for value in unset_values]
    unset_count = sum(value.row_count for value in unset_values)
    zero_count = column.number_count - column.positive_count - column.negative_count
    if zero_count and not column.values:
        kept_values = ["0"]
        unset_count = zero_count
    if column.empty_count:
        kept_values.append("")
    if not kept_values or unset_count == column.filled_count:
        return None
    return build_filter_question(column, kept_values, "may mark returns or cancellations", is_confident=False)


def _inspect_status_values(column: ColumnProfile) -> Question | None:
    """A column with only known outcomes, or with other kinds of event, is better mapped as the outcome."""
    values = [value.text for value in column.values]
    kept_values = [value for value in values if not is_reversal(value)]
    if not 0 < len(kept_values) < len(values) <= MAX_OUTCOME_VALUE_COUNT:
        return None
    kept_types = set(map(infer_outcome_type, kept_values))
    if has_name_word(column.name, CATEGORY_NAME_WORDS) or not kept_types <= {OutcomeType.RESPONSE, None}:
        return None
    if None not in kept_types and not column.empty_count:
        return None
    return build_filter_question(column, kept_values, "has values that look like returns or cancellations", True)


def _inspect_response_name(column: ColumnProfile) -> Question | None:
    if not has_response_participle(column.name) or not column.filled_count or column.is_flag:
        return None
    if column.empty_count < MIN_EMPTY_FRACTION * (column.empty_count + column.filled_count):
        return None
    return build_filter_question(column, [ANY_FILTER_VALUE], "may be filled only for responses", is_confident=False)
