"""One result of each step, and a run's context."""

from dataclasses import replace
from datetime import date
from pathlib import Path

from ncf_pipeline.config.schema import StoreConfig
from ncf_pipeline.ingestion.extraction import StagingSummary
from ncf_pipeline.partitions import Partition
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.results import (
    EmbeddingResult,
    EvaluationResult,
    ExtractionResult,
    GatePass,
    PublicationResult,
    Rejection,
    ScoringResult,
    Skip,
    StepResults,
    TrainingResult,
    ValidationResult,
)
from ncf_pipeline.store.registry import RejectionCause
from tests.unit.store.builders import EVALUATION, INPUTS, SCORING, TRAINING

SKIP = Skip("skip-reason", INPUTS, ("skip-warning",))
VALIDATION_REJECTION = Rejection(RejectionCause.VALIDATION, "validation-reason")
HEALTH_REJECTION = Rejection(RejectionCause.HEALTH, "health-reason")
GATE_REJECTION = Rejection(RejectionCause.GATE, "gate-reason")

PUBLISHED = StepResults(
    extraction=ExtractionResult(StagingSummary(12_352, 34, 2, True, True, is_before_first_event=False)),
    validation=ValidationResult(INPUTS, ("validation-warning",), rejection=None),
    training=TrainingResult(TRAINING),
    evaluation=EvaluationResult(EVALUATION, GatePass("gate-description"), ("evaluation-warning",)),
    embedding=EmbeddingResult({"customer_cosine": 0.875}),
    scoring=ScoringResult(SCORING, ("scoring-warning",)),
    publication=PublicationResult(INPUTS.version, INPUTS.version, False, ("publication-warning",)),
)
EVALUATED = replace(PUBLISHED, embedding=None, scoring=None, publication=None)
SKIPPED = StepResults(PUBLISHED.extraction, SKIP)
REJECTED_BY_VALIDATION = StepResults(
    PUBLISHED.extraction, replace(PUBLISHED.validation, rejection=VALIDATION_REJECTION, is_registered=True)
)
REJECTED_BY_HEALTH_CHECK = replace(EVALUATED, evaluation=HEALTH_REJECTION)
REJECTED_BY_GATE = replace(EVALUATED, evaluation=replace(PUBLISHED.evaluation, gate_decision=GATE_REJECTION))
REJECTED_BY_EMBEDDING = replace(EVALUATED, embedding=HEALTH_REJECTION)


def build_context(store_directory: Path, day: int = 2) -> RunContext:
    """Return the context of that `day` of March 2025."""
    config = replace(INPUTS.config, store=StoreConfig(str(store_directory)))
    return RunContext(config, Partition(date(2025, 3, day), 1, "UTC"), report_progress=lambda message: None)
