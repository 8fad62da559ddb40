"""What each step returns. The records are saved between steps, and never contain a customer id."""

from dataclasses import dataclass

from ncf_pipeline.ingestion.extraction import StagingSummary
from ncf_pipeline.store.manifest import (
    CheckRecord,
    DailyPairing,
    EvaluationRecord,
    InputRecord,
    ScoringRecord,
    TrainingRecord,
)
from ncf_pipeline.store.registry import RejectionCause

HEALTH_CHECK_NAME = "embeddings_are_healthy"


@dataclass(frozen=True)
class Rejection:
    """The version must not go live. Later steps do nothing, and publication records the rejection.

    Only a rejection by the gate has a `value`, which is defined as in `GatePass`.
    """

    cause: RejectionCause
    reason: str
    value: float | None = None


def build_health_rejection(health_error: str) -> Rejection:
    return Rejection(RejectionCause.HEALTH, f"{HEALTH_CHECK_NAME} failed: {health_error}")


@dataclass(frozen=True)
class Skip:
    """There is no version to build. Publication still applies the eligibility rules that were read.

    Attributes:
        reason: Why there is none.
        inputs: The validated inputs, or None if there was no event to validate. Their version name stays unused.
        warnings: Messages for the run's summary.
    """

    reason: str
    inputs: InputRecord | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class ExtractionResult:
    summary: StagingSummary


@dataclass(frozen=True)
class ValidationResult:
    """A version to build, or to record as rejected.

    Attributes:
        inputs: The version's name, parent and data checks.
        warnings: Messages for the run's summary.
        rejection: Set if a check of severity "error" failed, and was not accepted.
        is_history_rewritten: Whether the user accepted a change to the parent's events, which requires a full retrain.
        is_registered: Whether the store already holds this version, as rejected, from the same inputs.
        pairing_history: The parent's record of realised pairing AUCs, extended by the new days that are not anomalous.
    """

    inputs: InputRecord
    warnings: tuple[str, ...]
    rejection: Rejection | None
    is_history_rewritten: bool = False
    is_registered: bool = False
    pairing_history: tuple[DailyPairing, ...] = ()


@dataclass(frozen=True)
class TrainingResult:
    record: TrainingRecord
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class GatePass:
    """The gate allows the version to go live.

    Attributes:
        description: Why it does.
        is_overridden: Whether the gate found a regression, and the user accepted it.
        value: The version's primary metric minus the champion's on the same test set, or None without a comparison.
    """

    description: str
    is_overridden: bool = False
    value: float | None = None


@dataclass(frozen=True)
class EvaluationResult:
    """The metrics of a healthy model, and the gate's decision."""

    record: EvaluationRecord
    gate_decision: GatePass | Rejection
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class EmbeddingResult:
    drift: dict[str, float]


@dataclass(frozen=True)
class ScoringResult:
    record: ScoringRecord
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class PublicationResult:
    """What changed in the store.

    Attributes:
        new_version: The version that this run registered, whether valid or rejected.
        champion: The champion after this run.
        were_lists_refreshed: Whether the champion's lists changed to follow new eligibility rules.
        warnings: Messages for the run's summary.
    """

    new_version: str | None
    champion: str | None
    were_lists_refreshed: bool
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class StepResults:
    """The results of a run so far. A step that has not run, or had nothing to do, has None."""

    extraction: ExtractionResult | None = None
    validation: ValidationResult | Skip | None = None
    training: TrainingResult | None = None
    evaluation: EvaluationResult | Rejection | None = None
    embedding: EmbeddingResult | Rejection | None = None
    scoring: ScoringResult | None = None
    publication: PublicationResult | None = None

    @property
    def skip(self) -> Skip | None:
        return self.validation if isinstance(self.validation, Skip) else None

    @property
    def rejection(self) -> Rejection | None:
        validation = self.validation.rejection if isinstance(self.validation, ValidationResult) else None
        evaluation = self.evaluation.gate_decision if isinstance(self.evaluation, EvaluationResult) else self.evaluation
        return next(
            (result for result in (validation, evaluation, self.embedding) if isinstance(result, Rejection)), None
        )

    @property
    def version(self) -> str | None:
        return self.validation.inputs.version if isinstance(self.validation, ValidationResult) else None

    @property
    def checks(self) -> tuple[CheckRecord, ...]:
        return self.validation.inputs.checks if self.validation and self.validation.inputs else ()

    @property
    def warnings(self) -> tuple[str, ...]:
        evaluation = self.evaluation if isinstance(self.evaluation, EvaluationResult) else None
        results = (self.validation, self.training, evaluation, self.scoring, self.publication)
        return tuple(warning for result in results if result for warning in result.warnings)
