"""Find the catalogue columns that may say whether an offer can be recommended."""

from dataclasses import dataclass

from ncf_pipeline.database import Connection, execute_sql_file
from ncf_pipeline.ingestion.column_mapping import split_words
from ncf_pipeline.ingestion.inference.questions import Question
from ncf_pipeline.ingestion.inference.value_profile import ColumnProfile, profile_columns
from ncf_pipeline.ingestion.inference.vocabulary import (
    DESCRIPTIVE_NAME_WORDS,
    FALSE_VALUES,
    NEGATIONS,
    STATUS_NAME_WORDS,
    STOP_WORDS,
    TRUE_VALUES,
    Availability,
    has_name_word,
    infer_availability,
)

FILTER_SETTING = "source.offers.filter"
MAX_STATUS_VALUE_COUNT = 8
MAX_CODE_COUNT = 4
MIN_RECOGNIZED_VALUE_FRACTION = 0.5


@dataclass(frozen=True)
class _Candidate:
    """The values that would mark an available offer, and whether the column's words clearly say so."""

    eligible_values: list[str]
    is_likely: bool


def build_availability_questions(connection: Connection) -> list[Question]:
    """Return one question if the table `raw_offers` has a flag or a status that may restrict eligibility."""
    execute_sql_file(connection, "ingestion/sample_offers")
    likely_filter = {}
    possible_filter = {}
    for column in profile_columns(connection):
        candidate = _inspect_flag(column) if column.is_flag else _inspect_status(column) or _inspect_codes(column)
        if candidate and candidate.is_likely:
            likely_filter[column.name] = candidate.eligible_values
        elif candidate:
            possible_filter[column.name] = candidate.eligible_values
    if not likely_filter and not possible_filter:
        return []
    names = ", ".join(map(repr, likely_filter | possible_filter))
    message = (
        f"The catalogue's column(s) {names} may say which offers are available; set {FILTER_SETTING} to the values of "
        "the offers that may be recommended, or to {} if all may be."
    )
    return [Question(message, {FILTER_SETTING: likely_filter or possible_filter}, is_confident=bool(likely_filter))]


def _inspect_flag(column: ColumnProfile) -> _Candidate | None:
    meaning = infer_availability(column.name)
    if meaning is None and has_name_word(column.name, DESCRIPTIVE_NAME_WORDS):
        return None
    eligible_values = [value.text for value in column.select_values(TRUE_VALUES)]
    if meaning is Availability.UNAVAILABLE:
        eligible_values = [value.text for value in column.select_values(FALSE_VALUES)] or [""]
    # Another word may qualify the meaning, as in `sold_by_weight`.
    name_words = set(split_words(column.name)) - STOP_WORDS - NEGATIONS
    is_unqualified = all(map(infer_availability, name_words))
    return _Candidate(eligible_values, is_likely=meaning is not None and is_unqualified)


def _inspect_status(column: ColumnProfile) -> _Candidate | None:
    meanings = {value.text: infer_availability(value.text) for value in column.values}
    recognized_count = sum(meaning is not None for meaning in meanings.values())
    has_unavailable_value = Availability.UNAVAILABLE in meanings.values()
    is_recognized = recognized_count >= MIN_RECOGNIZED_VALUE_FRACTION * len(meanings)
    if len(meanings) > MAX_STATUS_VALUE_COUNT or not (is_recognized or has_unavailable_value):
        return None
    available_values = [value for value, meaning in meanings.items() if meaning is Availability.AVAILABLE]
    if available_values:
        is_constant = len(available_values) == len(meanings)
        return None if is_constant else _Candidate(available_values, is_likely=is_recognized and has_unavailable_value)
    other_values = [value for value, meaning in meanings.items() if meaning is None]
    if column.empty_count:
        other_values.append("")
    return _Candidate(other_values, is_likely=False) if has_unavailable_value and other_values else None


def _inspect_codes(column: ColumnProfile) -> _Candidate | None:
    """Find values such as 1 and 2 under a name such as `status`. The most frequent one is likeliest to be available."""
    has_status_name = has_name_word(column.name, STATUS_NAME_WORDS) or infer_availability(column.name) is not None
    if not has_status_name or not 1 < len(column.values) <= MAX_CODE_COUNT:
        return None
    if all(infer_availability(value.text) is Availability.AVAILABLE for value in column.values):
        return None
    most_frequent_value = max(column.values, key=lambda value: value.row_count)
    return _Candidate([most_frequent_value.text], is_likely=False)
