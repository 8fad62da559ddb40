"""A version's `manifest.json`: how it was built and what was measured. It never contains a customer id or a secret.

Each step contributes one record. On disk, the records' keys are merged into one flat object.
"""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from typing import Annotated

from pydantic import Field, PlainSerializer, PlainValidator

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.model.spec import ModelSpec
from ncf_pipeline.partitions import get_last_day
from ncf_pipeline.store.registry import TrainingMode
from ncf_pipeline.store.serialization import (
    JsonObject,
    parse_model_spec,
    parse_record,
    serialize_model_spec,
    serialize_record,
)

USED_ROWS_KEY = "used"

DaysByCheck = dict[str, tuple[date, ...]]
StoredModelSpec = Annotated[ModelSpec, PlainValidator(parse_model_spec), PlainSerializer(serialize_model_spec)]


def merge_days(days_by_check: DaysByCheck) -> set[date]:
    return set().union(*days_by_check.values())


class Severity(StrEnum):
    """The effect of a failed check: an error rejects the version, and a warning is only reported."""

    ERROR = "error"
    WARNING = "warning"


class EvaluationKind(StrEnum):
    HOLDOUT = "holdout"
    REALIZED = "realised"  # the previous champion's published lists, against the events that followed


@dataclass(frozen=True)
class CheckRecord:
    """The result of one check. Its keys, except `value`, are also the columns of `data_checks`.

    Attributes:
        passed: False for a failure, even if the user accepted it.
        observed: A description of the measurement, followed by the fix if the user should act.
        value: The finite number that decides the check, or None if nothing was measured.
    """

    name: Annotated[str, Field(alias="expectation")]
    severity: Annotated[Severity, Field(alias="severity")]
    passed: Annotated[bool, Field(alias="passed")]
    observed: Annotated[str, Field(alias="observed")]
    value: Annotated[float | None, Field(alias="value")] = None


@dataclass(frozen=True)
class MetricRecord:
    """One metric. Its keys are also the columns of `model_metrics`."""

    ranker: Annotated[str, Field(alias="ranker")]
    evaluation: Annotated[EvaluationKind, Field(alias="evaluation")]
    metric: Annotated[str, Field(alias="metric")]
    value: Annotated[float, Field(alias="value")]
    ci_low: Annotated[float | None, Field(alias="ci_low")]
    ci_high: Annotated[float | None, Field(alias="ci_high")]
    measured_version: Annotated[str, Field(alias="measured_version")]


@dataclass(frozen=True)
class DailyPairing:
    """The pairing AUC of one local day's responses, under a model that was not trained on them."""

    day: Annotated[date, Field(alias="day")]
    auc: Annotated[float, Field(alias="auc")]
    response_count: Annotated[int, Field(alias="responses")]


@dataclass(frozen=True)
class InputRecord:
    """What a version was built from.

    Attributes:
        version: The version's name.
        parent_version: The version that it is compared with, aligned to and, if incremental, started from.
        cutoff: The exclusive end of its events, in ISO 8601 and UTC.
        config: The config, without secrets. A setting that is newer than the version has its default.
        source_config_hash: A hash of the settings that decide how events are interpreted.
        interactions_hash: A hash of the events and all settings.
        fingerprint: A hash of all inputs. A partition whose fingerprint is already registered is not built again.
        row_counts: The number of source rows for each reason, including "used".
        checks: The results of the data checks.
        quarantined_days: The local days whose events were not trained on, by the check that found them anomalous.
        accepted_changes: The anomalous days that the user has accepted as a real change, by check.
        listed_customer_count: The number of customers from `source.customers`.
    """

    version: Annotated[str, Field(alias="version")]
    parent_version: Annotated[str | None, Field(alias="parent_version")]
    cutoff: Annotated[str, Field(alias="cutoff")]
    config: Annotated[PipelineConfig, Field(alias="config")]
    source_config_hash: Annotated[str, Field(alias="reading")]
    interactions_hash: Annotated[str, Field(alias="events")]
    fingerprint: Annotated[str, Field(alias="fingerprint")]
    row_counts: Annotated[dict[str, int], Field(alias="rows")]
    checks: Annotated[tuple[CheckRecord, ...], Field(alias="checks")]
    quarantined_days: Annotated[DaysByCheck, Field(alias="quarantined_days")] = field(default_factory=dict)
    accepted_changes: Annotated[DaysByCheck, Field(alias="accepted_changes")] = field(default_factory=dict)
    listed_customer_count: Annotated[int, Field(alias="listed_customers")] = 0

    @property
    def interaction_count(self) -> int:
        return self.row_counts[USED_ROWS_KEY]

    def get_last_day(self, timezone: str) -> date:
        return get_last_day(datetime.fromisoformat(self.cutoff), timezone)


@dataclass(frozen=True)
class TrainingRecord:
    """How a version was trained.

    Attributes:
        is_labelled: Whether the model was trained on observed negatives.
        has_timestamps: Whether the holdout was split by time.
        holdout_start: `HoldoutSplit.holdout_start`.
        holdout_days: The holdout's duration. With responses only, a score is a probability over this many days.
        last_full_retrain: The last day covered by the most recent full retrain among this version's ancestors.
        branch_dims: `Embeddings.branch_dims`. Two versions can be aligned only if these are equal.
        variances: The variance of each embedding table after the last epoch.
        is_objective_provisional: Whether the next version infers `is_labelled` again instead of inheriting it.
        has_interest: Whether the history had interest events. It is None in a version of store format 1.
        is_interest_target: Whether they were the target, for lack of responses.
        searched_interaction_count: The size of the history when the architecture was selected. It is None in a version
            of store format 1.
    """

    is_labelled: Annotated[bool, Field(alias="labelled")]
    has_timestamps: Annotated[bool, Field(alias="timed")]
    holdout_start: Annotated[float, Field(alias="holdout_start")]
    holdout_days: Annotated[float | None, Field(alias="holdout_days")]
    sparse_data_warning: Annotated[str | None, Field(alias="advice")]
    mode: Annotated[TrainingMode, Field(alias="mode")]
    mode_reason: Annotated[str, Field(alias="mode_reason")]
    last_full_retrain: Annotated[date, Field(alias="last_full")]
    spec: Annotated[StoredModelSpec, Field(alias="model_spec")]
    branch_dims: Annotated[tuple[int, int], Field(alias="branch_dims")]
    architecture_reason: Annotated[str, Field(alias="architecture_reason")]
    epoch_count: Annotated[int, Field(alias="epochs")]
    duration_seconds: Annotated[float, Field(alias="training_seconds")]
    customer_count: Annotated[int, Field(alias="customers")]
    offer_count: Annotated[int, Field(alias="offers")]
    variances: Annotated[dict[str, float], Field(alias="variance")]
    is_objective_provisional: Annotated[bool, Field(alias="objective_provisional")] = False
    has_interest: Annotated[bool | None, Field(alias="has_interest")] = None
    is_interest_target: Annotated[bool, Field(alias="interest_target")] = False
    searched_interaction_count: Annotated[int | None, Field(alias="searched_interactions")] = None


@dataclass(frozen=True)
class EvaluationRecord:
    """A version's head and test metrics.

    Attributes:
        primary_metric: None if the test set had no response.
        served_baseline: The baseline that is served instead of the model, and that `head_weights` then calibrate.
        pairing_history: The recent realised pairing AUCs, with which the next run compares its new events.
        gate: The gate's decision, whose value is `GatePass.value`. It is None in a version of store format 1.
    """

    head_weights: Annotated[dict[str, float], Field(alias="head")]
    is_personalized: Annotated[bool, Field(alias="uses_network")]
    metrics: Annotated[tuple[MetricRecord, ...], Field(alias="metrics")]
    primary_metric: Annotated[str | None, Field(alias="headline")]
    best_baseline: Annotated[str | None, Field(alias="best_baseline")]
    calibration_curve: Annotated[tuple[tuple[float, float], ...], Field(alias="calibration")]
    served_baseline: Annotated[str | None, Field(alias="served_baseline")] = None
    pairing_history: Annotated[tuple[DailyPairing, ...], Field(alias="pairing_history")] = ()
    gate: Annotated[CheckRecord | None, Field(alias="gate")] = None

    def find_metric(
        self, ranker: str | None, metric: str | None, evaluation: EvaluationKind = EvaluationKind.HOLDOUT
    ) -> MetricRecord | None:
        for record in self.metrics:
            if (record.ranker, record.metric, record.evaluation) == (ranker, metric, evaluation):
                return record
        return None


@dataclass(frozen=True)
class AlignmentRecord:
    """The matrices with which published = trained @ rotation, under the keys "customer" and "offer"."""

    rotations: Annotated[dict[str, list[list[float]]], Field(alias="alignment")]


@dataclass(frozen=True)
class ScoringRecord:
    """A version's recommendation tables. They are refreshed when `eligibility_hash` is no longer current."""

    eligibility_hash: Annotated[str, Field(alias="eligibility")]
    table_row_counts: Annotated[dict[str, int], Field(alias="tables")]
    drift: Annotated[dict[str, float], Field(alias="drift")]


@dataclass(frozen=True)
class OutcomeRecord:
    rejection_reason: Annotated[str | None, Field(alias="rejected")]
    warnings: Annotated[tuple[str, ...], Field(alias="warnings")]


@dataclass(frozen=True)
class Manifest:
    """A version's records. A rejected version lacks those of the steps that it did not reach."""

    inputs: InputRecord
    outcome: OutcomeRecord
    training: TrainingRecord | None = None
    evaluation: EvaluationRecord | None = None
    alignment: AlignmentRecord | None = None
    scoring: ScoringRecord | None = None

    @classmethod
    def from_document(cls, document: JsonObject) -> Manifest:
        return cls(
            inputs=parse_record(InputRecord, document),
            outcome=parse_record(OutcomeRecord, document),
            training=parse_record(TrainingRecord, document) if "mode" in document else None,
            evaluation=parse_record(EvaluationRecord, document) if "metrics" in document else None,
            alignment=parse_record(AlignmentRecord, document) if "alignment" in document else None,
            scoring=parse_record(ScoringRecord, document) if "eligibility" in document else None,
        )

    def to_document(self) -> JsonObject:
        document: JsonObject = {}
        for record in (self.inputs, self.outcome, self.training, self.evaluation, self.scoring, self.alignment):
            if record:
                document |= serialize_record(record)
        return document
