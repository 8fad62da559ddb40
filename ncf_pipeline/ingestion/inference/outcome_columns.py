"""Find an outcome in an unmapped column: a binary flag, or a small set of outcome values."""

from itertools import permutations

from ncf_pipeline.config.schema import OutcomeMapping
from ncf_pipeline.database import Connection
from ncf_pipeline.ingestion.column_mapping import get_last_segment, split_words
from ncf_pipeline.ingestion.inference.questions import Question, SettingValue
from ncf_pipeline.ingestion.inference.row_filters import (
    FILTER_SETTING,
    MAX_OUTCOME_VALUE_COUNT,
    OUTCOME_SETTING,
    build_filter_question,
    build_status_question,
)
from ncf_pipeline.ingestion.inference.value_profile import ColumnProfile, is_fixed_attribute
from ncf_pipeline.ingestion.inference.vocabulary import (
    CATEGORY_NAME_WORDS,
    FALSE_VALUES,
    FLAG_NAME_WORDS,
    NEGATING_PREFIXES,
    NEGATIONS,
    OUTCOME_NAME_WORDS,
    QUANTITY_NAME_WORDS,
    STATUS_NAME_WORDS,
    TRUE_VALUES,
    has_name_word,
    has_response_participle,
    infer_outcome_type,
    is_likely_opt_out,
)
from ncf_pipeline.ingestion.outcomes import DEFAULT_OUTCOME_VALUES, OutcomeType, classify_outcomes, normalize_outcome

# In a larger set, one word such as "share" or "sale" is likely a coincidence.
MAX_WEAK_EVIDENCE_VALUE_COUNT = 3
MIN_RECOGNIZED_VALUE_FRACTION = 0.3
SETTINGS_BY_TYPE = {
    OutcomeType.RESPONSE: "positive",
    OutcomeType.INTEREST: "interest",
    OutcomeType.REFUSAL: "negative",
    OutcomeType.IMPRESSION: "exposure",
    OutcomeType.IGNORED: "ignore",
}
NO_OUTCOME_ANSWER = 'or set outcome = "" if every row is a response'


def build_outcome_question(connection: Connection, column: ColumnProfile) -> Question | None:
    """Return the question whether `column` is the outcome, or None if its values do not suggest that."""
    if status_question := build_status_question(connection, column):
        return status_question
    is_quantity = column.is_numeric and has_name_word(column.name, QUANTITY_NAME_WORDS)
    if column.is_flag and not (is_quantity and column.negative_count):
        return _build_flag_question(connection, column)
    if not is_quantity and len(column.normalized_values) > 1 and len(column.values) <= MAX_OUTCOME_VALUE_COUNT:
        return _build_value_set_question(connection, column)
    return None


def propose_outcome_lists(values: list[str]) -> dict[str, SettingValue]:
    """Return the `[source.outcomes]` lists for those of `values` that have a likely meaning, but no default one."""
    values_by_setting: dict[str, list[str]] = {}
    for outcome in classify_outcomes(values, OutcomeMapping()):
        likely_type = infer_outcome_type(outcome.value)
        if outcome.normalized_value in TRUE_VALUES:
            likely_type = OutcomeType.RESPONSE
        elif outcome.normalized_value == "-1":
            likely_type = OutcomeType.REFUSAL
        elif outcome.normalized_value in FALSE_VALUES:
            likely_type = OutcomeType.IMPRESSION
        if likely_type and not outcome.outcome_type:
            setting = "suppress" if is_likely_opt_out(outcome.value) else SETTINGS_BY_TYPE[likely_type]
            listed_values = values_by_setting.setdefault(f"source.outcomes.{setting}", [])
            if outcome.normalized_value not in map(normalize_outcome, listed_values):
                listed_values.append(outcome.value)
    return dict(values_by_setting)


def _build_flag_question(connection: Connection, column: ColumnProfile) -> Question | None:
    name_type = infer_outcome_type(column.name)
    is_outcome_name = has_name_word(column.name, OUTCOME_NAME_WORDS)
    if not _is_response_participle(column.name) and is_fixed_attribute(connection, column):
        return None
    true_values = [value.text for value in column.select_values(TRUE_VALUES)]
    false_values = [value.text for value in column.select_values(FALSE_VALUES)]
    finding = "is a binary flag, which may be the outcome"
    is_confident = _is_default_response_name(column.name) or (is_outcome_name and name_type is None)
    if name_type in (OutcomeType.REFUSAL, OutcomeType.IGNORED):
        kept_values = [*false_values, ""] if column.empty_count else false_values
        return build_filter_question(column, kept_values, finding, is_confident=False)
    if not false_values:
        return build_filter_question(column, true_values, finding, is_confident)
    message = f"The column {column.name!r} {finding}; set {OUTCOME_SETTING} to it, {NO_OUTCOME_ANSWER}."
    proposal = {OUTCOME_SETTING: column.name} | propose_outcome_lists(true_values + false_values)
    return Question(message, proposal, is_confident)


def _is_default_response_name(name: str) -> bool:
    """Return whether `name` is like `is_click` or `coupon_redeemed`, and not like `first_order` or `on_sale`."""
    words = [word for word in split_words(get_last_segment(name)) if word not in FLAG_NAME_WORDS]
    if len(words) != 1 and not _is_response_participle(name):
        return False
    if not NEGATIONS.isdisjoint(words):
        return False
    return words[-1] in DEFAULT_OUTCOME_VALUES[OutcomeType.RESPONSE]


def _is_response_participle(name: str) -> bool:
    """Return whether `name` ends with a word such as `redeemed`."""
    return name.casefold().endswith("ed") and has_response_participle(name)


def _build_value_set_question(connection: Connection, column: ColumnProfile) -> Question | None:
    values = [value.text for value in column.values]
    likely_types = [infer_outcome_type(value) for value in values]
    recognized_types = [outcome_type for outcome_type in likely_types if outcome_type]
    if set(likely_types) == {OutcomeType.RESPONSE}:
        return None
    if has_name_word(column.name, CATEGORY_NAME_WORDS) and not all(likely_types):
        return None
    has_response = OutcomeType.RESPONSE in recognized_types
    has_contrast = has_response and len(set(recognized_types)) > 1
    is_recognized = has_contrast and len(recognized_types) >= MIN_RECOGNIZED_VALUE_FRACTION * len(values)
    if not is_recognized and (
        not _has_weak_evidence(column, recognized_types) or is_fixed_attribute(connection, column)
    ):
        return None
    message = (
        f"The column {column.name!r} has {len(values)} distinct values, which look like outcomes; set "
        f"{OUTCOME_SETTING} to it, or keep only the responses with {FILTER_SETTING}, {NO_OUTCOME_ANSWER}."
    )
    proposal = {OUTCOME_SETTING: column.name} | propose_outcome_lists(values)
    return Question(message, proposal, is_confident=is_recognized and all(likely_types) and not column.empty_count)


def _has_weak_evidence(column: ColumnProfile, recognized_types: list[OutcomeType]) -> bool:
    values = column.normalized_values
    if has_name_word(column.name, OUTCOME_NAME_WORDS | STATUS_NAME_WORDS) or _is_response_participle(column.name):
        return True
    if {"yes", "no"} <= values or OutcomeType.REFUSAL in recognized_types:
        return True
    if len(values) > MAX_WEAK_EVIDENCE_VALUE_COUNT:
        return False
    has_response = any(infer_outcome_type(value) is OutcomeType.RESPONSE for value in values)
    negations = NEGATIONS.union(NEGATING_PREFIXES)
    has_opposites = any(
        second in (negation + first, first + negation)
        for first, second in permutations(values, 2)
        for negation in negations
    )
    return has_response or has_opposites
