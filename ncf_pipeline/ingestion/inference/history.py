"""Decide what the columns of a loaded history mean."""

from dataclasses import dataclass
from datetime import datetime

from ncf_pipeline.config.schema import SourceConfig
from ncf_pipeline.database import Connection, execute_sql_file
from ncf_pipeline.ingestion.detected_schema import DetectedSchema
from ncf_pipeline.ingestion.inference.numeric_columns import (
    MAX_STAR_COUNT,
    RATING_SETTING,
    THRESHOLD_SETTING,
    THRESHOLDS_BY_SCALE,
    build_numeric_outcome_question,
    build_quantity_question,
    build_rating_question,
    build_threshold_question,
    has_only_half_multiples,
    is_five_star_scale,
)
from ncf_pipeline.ingestion.inference.offer_column import build_offer_column_questions
from ncf_pipeline.ingestion.inference.outcome_columns import build_outcome_question
from ncf_pipeline.ingestion.inference.placeholder_ids import build_placeholder_id_questions
from ncf_pipeline.ingestion.inference.questions import Question, merge_questions
from ncf_pipeline.ingestion.inference.row_filters import FILTER_SETTING
from ncf_pipeline.ingestion.inference.sampled_columns import list_unmapped_roles
from ncf_pipeline.ingestion.inference.value_profile import ColumnProfile, is_fixed_attribute, profile_columns
from ncf_pipeline.ingestion.projection import SAMPLE_ROW_COUNT
from ncf_pipeline.partitions import to_epoch_microseconds

# The roles in the order in which a column is tried for them.
QUESTION_BUILDERS = {
    "outcome": build_outcome_question,
    "rating": build_rating_question,
    "quantity": build_quantity_question,
}


@dataclass(frozen=True)
class HistoryInference:
    """What the history's values show.

    Attributes:
        min_positive_rating: The configured or inferred threshold, or None if ratings are not used.
        questions: What the config must still decide.
    """

    min_positive_rating: float | None
    questions: list[Question]


def infer_history(
    connection: Connection, source: SourceConfig, schema: DetectedSchema, cutoff: datetime | None
) -> HistoryInference:
    """Examine the `selected_rows` of `connection` that are before `cutoff`, if that is not None."""
    cutoff_microseconds = to_epoch_microseconds(cutoff) if cutoff else None
    execute_sql_file(
        connection, "ingestion/sample_history", cutoff=cutoff_microseconds, sample_row_count=SAMPLE_ROW_COUNT
    )
    columns = profile_columns(connection)
    rating_column = next(
        (column for column in columns if column.name in schema.columns_by_role.get("rating", [])), None
    )
    unused_columns = [column for column in columns if column.name in schema.unused_columns]

    questions = _build_unused_column_questions(connection, unused_columns, list_unmapped_roles(source.columns, schema))
    if outcome_columns := schema.columns_by_role.get("outcome"):
        rows = execute_sql_file(connection, "ingestion/count_numeric_outcomes", cutoff=cutoff_microseconds).fetchall()
        if question := build_numeric_outcome_question(outcome_columns[0], dict(rows), source.outcomes):
            questions.append(question)
    questions += build_offer_column_questions(connection, source.columns, schema)
    if source.anonymous_ids is None:
        questions += build_placeholder_id_questions(connection, schema, cutoff_microseconds)
    rating_inference = _infer_threshold(connection, source, rating_column)
    has_threshold = source.outcomes.min_positive_rating is not None
    if has_threshold and schema.columns_by_role and "rating" not in schema.columns_by_role:
        questions.append(Question(f"{THRESHOLD_SETTING} is set, but there is no rating column; set {RATING_SETTING}."))
    return HistoryInference(rating_inference.min_positive_rating, questions + rating_inference.questions)


def _build_unused_column_questions(
    connection: Connection, columns: list[ColumnProfile], unmapped_roles: list[str]
) -> list[Question]:
    """Return the questions for `unmapped_roles`. A column is a candidate for one role at most."""
    questions_by_role: dict[str, list[Question]] = {role: [] for role in unmapped_roles}
    for column in columns:
        for role in unmapped_roles:
            if question := QUESTION_BUILDERS[role](connection, column):
                questions_by_role[role].append(question)
                break
    return [question for questions in questions_by_role.values() for question in _merge_alternatives(questions)]


def _merge_alternatives(questions: list[Question]) -> list[Question]:
    """Merge the `questions` of one role, apart from confident filters, which can apply together with any answer."""
    filter_questions = [
        question for question in questions if question.is_confident and FILTER_SETTING in question.proposal
    ]
    alternatives = [question for question in questions if question not in filter_questions]
    return filter_questions + merge_questions(alternatives)


def _infer_threshold(connection: Connection, source: SourceConfig, column: ColumnProfile | None) -> HistoryInference:
    """Use the rating `column` if it is configured, or if both its name and its values show five-star ratings."""
    threshold = source.outcomes.min_positive_rating
    if column is None or not column.filled_count:
        return HistoryInference(threshold, [])
    is_configured = bool(source.columns.rating) or threshold is not None
    if not column.number_count:
        message = (
            f"The rating column {column.name!r} has no numbers; name it in source.columns.outcome instead, and list "
            f'its values under source.outcomes, or set {RATING_SETTING} = "".'
        )
        is_ignorable = not is_configured and is_fixed_attribute(connection, column)
        return HistoryInference(None, [] if is_ignorable else [Question(message, {RATING_SETTING: ""})])
    if threshold is not None:
        return HistoryInference(threshold, [])
    if not is_configured and is_fixed_attribute(connection, column):
        # An offer's average rating is not a customer's. Whole stars may be either.
        questions = [Question(build_threshold_question(column).message, {RATING_SETTING: ""})]
        return HistoryInference(None, questions if has_only_half_multiples(column) else [])
    if is_five_star_scale(column):
        return HistoryInference(THRESHOLDS_BY_SCALE[MAX_STAR_COUNT], [])
    if not is_configured and len(column.normalized_values) == 1:
        return HistoryInference(None, [])
    return HistoryInference(None, [build_threshold_question(column)])
