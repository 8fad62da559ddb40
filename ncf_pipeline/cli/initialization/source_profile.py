"""Read a source for `ncf init`, and collect everything that its config must decide."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from ncf_pipeline.config.schema import OutcomeMapping, PipelineConfig, SourceConfig
from ncf_pipeline.database import Connection, execute_sql_file
from ncf_pipeline.errors import UsageError
from ncf_pipeline.ingestion.cleaning import register_outcome_types
from ncf_pipeline.ingestion.column_mapping import MissingColumnError
from ncf_pipeline.ingestion.detected_schema import DetectedSchema
from ncf_pipeline.ingestion.extraction import SourceExtract
from ncf_pipeline.ingestion.inference.numeric_columns import RATING_SETTING
from ncf_pipeline.ingestion.inference.outcome_columns import propose_outcome_lists
from ncf_pipeline.ingestion.inference.questions import Question, SettingValue
from ncf_pipeline.ingestion.outcomes import OUTCOME_CONFIG_HINT, ClassifiedOutcome, classify_outcomes
from ncf_pipeline.ingestion.response_delays import ResponseDelays, measure_response_delays
from ncf_pipeline.ingestion.time_range import TimeRange

MAX_LISTED_VALUES = 20
DEFAULT_ATTRIBUTION_DAYS = OutcomeMapping().attribution_days
UNBOUNDED_CUTOFF = datetime(9999, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class SourceProfile:
    """A summary of a source's parsed rows. The defaults describe a source that could not be read."""

    schema: DetectedSchema = DetectedSchema()
    time_range: TimeRange = TimeRange()
    row_count: int = 0
    customer_count: int = 0
    offer_count: int = 0
    undated_row_count: int = 0
    row_counts_by_outcome: dict[str, int] = field(default_factory=dict)
    row_counts_by_tenant: dict[str, int] = field(default_factory=dict)
    response_delays: ResponseDelays | None = None
    min_positive_rating: float | None = None

    @property
    def outcomes(self) -> list[ClassifiedOutcome]:
        return classify_outcomes(self.row_counts_by_outcome, OutcomeMapping())

    @property
    def unknown_outcomes(self) -> list[str]:
        """The first `MAX_LISTED_VALUES` outcome values that have no default meaning."""
        return [outcome.value for outcome in self.outcomes if outcome.outcome_type is None][:MAX_LISTED_VALUES]


def inspect_source(source: SourceConfig) -> tuple[SourceProfile | None, list[Question]]:
    """Return the profile of `source`, or None if a setting prevents reading it, and all the questions that it raises.

    After a missing column, the source is read again with a provisional mapping, to find the remaining questions.
    """
    questions: list[Question] = []
    while True:
        try:
            profile, value_questions = _profile_source(source)
        except MissingColumnError as error:
            questions.append(_build_columns_question(error))
            remapped_source = _apply_column_proposals(source, error)
            if remapped_source == source:
                return None, questions
            source = remapped_source
        except UsageError as error:
            return None, [*questions, Question(str(error))]
        else:
            return profile, [*questions, *value_questions, *_build_profile_questions(profile, value_questions)]


def _build_columns_question(error: MissingColumnError) -> Question:
    proposal: dict[str, SettingValue] = {
        f"{error.table_spec.config_key}.columns.{role}": column or "" for role, column in error.proposals.items()
    }
    message = str(error)
    if error.table_spec.config_key == "source" and _is_id_unmapped(error):
        message += (
            " To have the values profiled too, delete this config, and repeat `ncf init` with --column ROLE=NAME."
        )
    if not any(error.proposals.values()):
        return Question(message)
    return Question(message, proposal, is_confident=all(error.proposals.values()))


def _is_id_unmapped(error: MissingColumnError) -> bool:
    return any(role in error.table_spec.required_roles and not column for role, column in error.proposals.items())


def _apply_column_proposals(source: SourceConfig, error: MissingColumnError) -> SourceConfig:
    """Return `source` with each missing role mapped to its proposal or to none, or unchanged if an id is missing."""
    table_spec = error.table_spec
    if _is_id_unmapped(error):
        return source
    columns_by_role = {role: column or "" for role, column in error.proposals.items()}
    columns = replace(table_spec.configured_columns, **columns_by_role)
    if source.offers and table_spec.config_key == "source.offers":
        return replace(source, offers=replace(source.offers, columns=columns))
    return replace(source, columns=columns)


def _profile_source(source: SourceConfig) -> tuple[SourceProfile, list[Question]]:
    """Read every row of `source`, and return its summary and the questions that its values raise."""
    with (
        TemporaryDirectory() as temporary_directory,
        closing(SourceExtract(PipelineConfig(source), Path(temporary_directory), cutoff=None)) as extract,
    ):
        (row,) = execute_sql_file(extract.connection, "ingestion/profile_source").fetchall()
        row_count, customer_count, offer_count, undated_row_count, row_counts_by_outcome, row_counts_by_tenant = row
        profile = SourceProfile(
            schema=extract.history_schema,
            time_range=extract.get_time_range(UNBOUNDED_CUTOFF),
            row_count=row_count,
            customer_count=customer_count,
            offer_count=offer_count,
            undated_row_count=undated_row_count,
            row_counts_by_outcome=row_counts_by_outcome or {},
            row_counts_by_tenant=row_counts_by_tenant or {},
            min_positive_rating=extract.min_positive_rating,
        )
        response_delays = _measure_source_delays(extract.connection, profile.outcomes)
        return replace(profile, response_delays=response_delays), extract.questions


def _measure_source_delays(connection: Connection, outcomes: list[ClassifiedOutcome]) -> ResponseDelays | None:
    register_outcome_types(connection, outcomes)
    execute_sql_file(connection, "ingestion/open_source_events")
    return measure_response_delays(connection, DEFAULT_ATTRIBUTION_DAYS)


def _build_profile_questions(profile: SourceProfile, value_questions: list[Question]) -> list[Question]:
    questions = []
    if not profile.row_count:
        questions.append(Question("The source has no rows yet."))
    elif "occurred_at" in profile.schema.columns_by_role and not profile.time_range.latest:
        questions.append(Question("No timestamp could be parsed; set source.time_format."))
    outcome_columns = profile.schema.columns_by_role.get("outcome", [])
    is_rating = any(question.proposal.get(RATING_SETTING) in outcome_columns for question in value_questions)
    if profile.unknown_outcomes and not is_rating:
        questions.append(_build_unknown_outcomes_question(profile.unknown_outcomes))
    row_counts_by_tenant = profile.row_counts_by_tenant
    if len(row_counts_by_tenant) > 1:
        tenants = ", ".join(list(row_counts_by_tenant)[:MAX_LISTED_VALUES])
        largest_tenant = max(row_counts_by_tenant, key=row_counts_by_tenant.__getitem__)
        questions.append(
            Question(f"Which tenant to use, of {tenants}; set source.tenant.", {"source.tenant": largest_tenant})
        )
    return questions


def _build_unknown_outcomes_question(values: list[str]) -> Question:
    message = f"The meaning of {', '.join(map(repr, values))}; list each {OUTCOME_CONFIG_HINT}."
    if proposal := propose_outcome_lists(values):
        return Question(message, proposal, is_confident=True)
    return Question(message, {"source.outcomes.ignore": values})
