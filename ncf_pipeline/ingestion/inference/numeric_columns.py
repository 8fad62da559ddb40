"""Find ratings and signed quantities, and decide whether a rating's scale is clear."""

import math

from ncf_pipeline.config.schema import OutcomeMapping
from ncf_pipeline.database import Connection
from ncf_pipeline.ingestion.inference.questions import Question, SettingValue
from ncf_pipeline.ingestion.inference.value_profile import ColumnProfile, is_fixed_attribute
from ncf_pipeline.ingestion.inference.vocabulary import (
    OTHER_NUMBER_NAME_WORDS,
    PRICE_NAME_WORDS,
    QUANTITY_NAME_WORDS,
    RATING_NAME_WORDS,
    has_name_word,
)
from ncf_pipeline.ingestion.outcomes import MIN_SCALE_VALUE_COUNT, get_listed_values, is_above_one, normalize_outcome

RATING_SETTING = "source.columns.rating"
THRESHOLD_SETTING = "source.outcomes.min_positive_rating"
QUANTITY_SETTING = "source.columns.quantity"
MAX_STAR_COUNT = 5
# The usual lowest positive rating, by the top of the scale.
THRESHOLDS_BY_SCALE = {MAX_STAR_COUNT: 4, 10: 7, 100: 70}
# On any other scale, this fraction of the range is below the proposed threshold.
THRESHOLD_RANGE_FRACTION = 0.7
MIN_RATING_VALUE_COUNT = 3
MAX_SHORT_SCALE = 10
# Without a rating's name, numbers that start above this are as likely prices.
MAX_LOWEST_RATING = 2
# Ratings are skewed to the top of their scale, counts to the bottom, and codes to neither. A skew is a mean that is
# this fraction of the range, and this many standard errors, from the middle.
MIN_SKEW_FRACTION = 0.05
MIN_SKEW_STANDARD_ERRORS = 3
# A column with more negative values is centred on zero, as a difference or a coordinate is.
MAX_RETURN_FRACTION = 0.35
# A few stray numbers among binary labels are unknown outcomes, and not a scale.
MIN_SCALE_ROW_FRACTION = 0.1


def is_five_star_scale(column: ColumnProfile) -> bool:
    """Return whether `column` has whole or half stars up to 5. A 0 could mean either unrated or worst."""
    return has_only_half_multiples(column) and min(column.numbers) > 0 and max(column.numbers) == MAX_STAR_COUNT


def build_threshold_question(column: ColumnProfile) -> Question:
    """Return the question for a rating column whose scale, or whose meaning, is not certain."""
    message = (
        f"The scale of the ratings in the column {column.name!r} is unclear; set {THRESHOLD_SETTING} to the lowest "
        f'rating that is a response, or set {RATING_SETTING} = "" if they are not the customers\' ratings.'
    )
    is_known_scale = max(column.numbers, default=None) in THRESHOLDS_BY_SCALE
    return Question(message, _propose_rating(column.name, column.numbers), is_confident=is_known_scale)


def build_rating_question(connection: Connection, column: ColumnProfile) -> Question | None:
    """Return the question whether the unmapped `column` is a rating, or None if its values do not suggest that."""
    if not column.is_numeric or column.is_flag or len(column.normalized_values) == 1:
        return None
    has_rating_name = has_name_word(column.name, RATING_NAME_WORDS)
    is_candidate = (
        bool(column.numbers) if has_rating_name else has_only_half_multiples(column) and _has_rating_values(column)
    )
    if not is_candidate or is_fixed_attribute(connection, column):
        return None
    message = (
        f"The column {column.name!r} looks like a rating scale; set {RATING_SETTING} to it and {THRESHOLD_SETTING} to "
        'the lowest rating that is a response, or set rating = "" there if it is not a rating.'
    )
    has_rating_shape = min(column.numbers) <= MAX_LOWEST_RATING and _compute_skew_sign(column) > 0
    is_confident = max(column.numbers) in THRESHOLDS_BY_SCALE and (has_rating_name or has_rating_shape)
    return Question(message, _propose_rating(column.name, column.numbers), is_confident)


def build_quantity_question(connection: Connection, column: ColumnProfile) -> Question | None:
    """Return the question whether the negative values of the unmapped `column` are returns, or None."""
    if not column.is_numeric or not column.negative_count or not column.positive_count:
        return None
    has_quantity_name = has_name_word(column.name, QUANTITY_NAME_WORDS)
    if not has_quantity_name:
        has_few_negatives = column.negative_count <= MAX_RETURN_FRACTION * column.number_count
        if not has_few_negatives or has_name_word(column.name, OTHER_NUMBER_NAME_WORDS):
            return None
        if is_fixed_attribute(connection, column):
            return None
    message = (
        f"The column {column.name!r} has negative numbers, which may be returns; set {QUANTITY_SETTING} to it, or set "
        'quantity = "" there if they are not.'
    )
    has_other_name = has_name_word(column.name, OTHER_NUMBER_NAME_WORDS | PRICE_NAME_WORDS)
    is_confident = column.has_only_integers and not has_other_name
    return Question(message, {QUANTITY_SETTING: column.name}, is_confident)


def build_numeric_outcome_question(
    column_name: str, row_fractions_by_value: dict[str, float], mapping: OutcomeMapping
) -> Question | None:
    """Return a question if the outcome column is a scale, on which 0 or 1 would take its meaning as a label.

    Args:
        column_name: The outcome column.
        row_fractions_by_value: The fraction of the rows that has each of its numeric values.
        mapping: The configured outcome values.
    """
    values = set(map(normalize_outcome, row_fractions_by_value))
    scale_values = set(filter(is_above_one, values))
    scale_fraction = sum(
        fraction for value, fraction in row_fractions_by_value.items() if normalize_outcome(value) in scale_values
    )
    listed_values = get_listed_values(mapping)
    has_many_values = len(scale_values) >= MIN_SCALE_VALUE_COUNT or "0" not in values
    label_values = values & {"0", "1"}
    if not has_many_values or scale_fraction < MIN_SCALE_ROW_FRACTION or label_values <= listed_values:
        return None
    message = (
        f"The outcome column {column_name!r} is a numeric scale, on which 1 and 0 do not mean true and false; list "
        f"every value under source.outcomes, or name the column in {RATING_SETTING} instead of source.columns.outcome, "
        f"and set {THRESHOLD_SETTING}."
    )
    numbers = set(map(float, scale_values | label_values))
    return Question(message, _propose_rating(column_name, numbers), is_confident=max(numbers) in THRESHOLDS_BY_SCALE)


def _propose_rating(column_name: str, numbers: set[float]) -> dict[str, SettingValue]:
    lowest = min(numbers, default=0)
    highest = max(numbers, default=MAX_STAR_COUNT)
    threshold = THRESHOLDS_BY_SCALE.get(math.ceil(highest))
    if threshold is None or lowest < 0:
        threshold = math.ceil(lowest + THRESHOLD_RANGE_FRACTION * (highest - lowest))
    return {RATING_SETTING: column_name, THRESHOLD_SETTING: threshold}


def has_only_half_multiples(column: ColumnProfile) -> bool:
    return bool(column.numbers) and all((2 * number).is_integer() for number in column.numbers)


def _has_rating_values(column: ColumnProfile) -> bool:
    """Return whether a column without a rating's name is skewed high on a short scale, or uniform on a usual one."""
    lowest = min(column.numbers)
    highest = max(column.numbers)
    if lowest < 0 or has_name_word(column.name, QUANTITY_NAME_WORDS | PRICE_NAME_WORDS | OTHER_NUMBER_NAME_WORDS):
        return False
    is_usual_scale = highest in THRESHOLDS_BY_SCALE
    is_short_scale = lowest <= 1 and highest <= MAX_SHORT_SCALE and len(column.numbers) >= MIN_RATING_VALUE_COUNT
    skew_sign = _compute_skew_sign(column)
    if skew_sign > 0:
        return is_usual_scale or is_short_scale
    return skew_sign == 0 and is_usual_scale and is_short_scale


def _compute_skew_sign(column: ColumnProfile) -> int:
    """Return 1 if the numbers are skewed to the top of their range, -1 if to the bottom, and otherwise 0."""
    middle = (min(column.numbers) + max(column.numbers)) / 2
    value_range = max(column.numbers) - min(column.numbers)
    total = sum((value.number - middle) * value.row_count for value in column.values if value.number is not None)
    mean_offset = total / column.number_count
    max_standard_error = value_range / 2 / math.sqrt(column.number_count)
    if abs(mean_offset) <= max(MIN_SKEW_FRACTION * value_range, MIN_SKEW_STANDARD_ERRORS * max_standard_error):
        return 0
    return 1 if mean_offset > 0 else -1
