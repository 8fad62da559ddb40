"""Part of the evaluation step: decide whether a challenger may replace the champion."""

from dataclasses import dataclass

from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.evaluation.evaluator import Evaluator
from ncf_pipeline.model.evaluation.gate import (
    CONFIG_CHANGE_Z_THRESHOLD,
    DEFAULT_Z_THRESHOLD,
    Comparison,
    compare_scorers,
    compare_values,
)
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.scorer import FactorizedScorer
from ncf_pipeline.steps.champion import build_reference_evaluation, select_gate_reference
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.options import GATE_CHECK_NAME, RunOptions
from ncf_pipeline.steps.reference_version import ReferenceVersion
from ncf_pipeline.steps.results import GatePass, Rejection
from ncf_pipeline.store.manifest import CheckRecord, InputRecord, Severity
from ncf_pipeline.store.registry import RejectionCause
from ncf_pipeline.validation.checks import to_check_value


@dataclass(frozen=True)
class Challenger:
    """The version that is being built.

    Attributes:
        inputs: Its parent and config.
        evaluator: Its test set.
        counts: The count features of its training set.
        model_scorer: Its evaluation checkpoint with its head.
        served_scorer: The same or, if that is significantly worse than a baseline, the best baseline.
        evaluation_embeddings: The evaluation checkpoint's embeddings.
        serving_embeddings: The copy of the checkpoint that was fine-tuned on the holdout.
        decay_error: Why it is worse than the recent realised metrics, or None.
    """

    inputs: InputRecord
    evaluator: Evaluator
    counts: CountFeatures
    model_scorer: FactorizedScorer
    served_scorer: FactorizedScorer
    evaluation_embeddings: Embeddings
    serving_embeddings: Embeddings
    decay_error: str | None


@dataclass(frozen=True)
class _ChampionComparison:
    """The challenger's primary metric minus the champion's, and why it must not replace the champion, if so."""

    difference: float | None = None
    failure: str | None = None


def apply_gate(context: RunContext, options: RunOptions, challenger: Challenger) -> GatePass | Rejection:
    champion = select_gate_reference(context, challenger.inputs)
    comparison = _ChampionComparison()
    description = "passed the health checks; there was no earlier version to compare with"
    # A champion whose customers have all been erased serves no list.
    if champion and len(champion.id_maps.customers):
        context.report_progress(f"Comparing with {champion.name}")
        comparison = _compare_with_champion(challenger, champion)
        description = f"passed the health checks, and is not significantly worse than {champion.name}"
    failure = comparison.failure or challenger.decay_error or _check_serving_model(challenger)
    if not failure:
        return GatePass(description, value=comparison.difference)
    if options.is_accepted(GATE_CHECK_NAME):
        description = f"{GATE_CHECK_NAME} was accepted by the user: {failure}"
        return GatePass(description, is_overridden=True, value=comparison.difference)
    override = options.format_override(context.partition, [GATE_CHECK_NAME])
    return Rejection(RejectionCause.GATE, f"{GATE_CHECK_NAME} failed: {failure}. {override}", comparison.difference)


def build_gate_record(decision: GatePass | Rejection) -> CheckRecord:
    if isinstance(decision, Rejection):
        return CheckRecord(
            GATE_CHECK_NAME, Severity.ERROR, passed=False, observed=decision.reason, value=decision.value
        )
    passed = not decision.is_overridden
    return CheckRecord(GATE_CHECK_NAME, Severity.ERROR, passed, decision.description, decision.value)


def _compare_with_champion(challenger: Challenger, champion: ReferenceVersion) -> _ChampionComparison:
    has_same_settings = champion.has_same_settings(challenger.inputs)
    shared_counts = challenger.counts if has_same_settings else None
    reference = build_reference_evaluation(champion, challenger.evaluator, shared_counts)
    has_same_objective = champion.training.is_labelled == reference.evaluator.split.train.is_labelled
    # A baseline must not hide a broken model, whose embeddings would still be published.
    scorer = challenger.served_scorer if reference.scorer.head.is_baseline else challenger.model_scorer
    z_threshold = DEFAULT_Z_THRESHOLD if has_same_settings else CONFIG_CHANGE_Z_THRESHOLD
    comparisons = compare_scorers(reference.evaluator, scorer, reference.scorer, has_same_objective, z_threshold)
    if not comparisons:
        failure = f"the test set has no response, so it allows no comparison with {champion.name}"
        return _ChampionComparison(failure=failure)
    primary_comparison, *_ = comparisons
    difference = to_check_value(primary_comparison.difference)
    regression = _find_regression(comparisons)
    if not regression:
        return _ChampionComparison(difference)
    if scorer is not challenger.served_scorer:
        # The champion must not stay live if it too is significantly worse than the baseline.
        champion_comparisons = compare_scorers(
            reference.evaluator, reference.scorer, challenger.served_scorer, has_same_objective=False
        )
        if _find_regression(champion_comparisons):
            return _ChampionComparison(difference)
    failure = f"significantly worse than {champion.name} on the same test set: {regression.format_values()}"
    return _ChampionComparison(difference, failure)


def _check_serving_model(challenger: Challenger) -> str | None:
    """The served copy has been trained on the validation sample, so it must not be worse on it than the original."""
    sample = challenger.evaluator.split.validation_sample
    evaluation_scores = sample.score_embeddings(challenger.evaluation_embeddings)
    if not len(evaluation_scores):
        return None
    comparison = compare_values(
        sample.metric_name, sample.score_embeddings(challenger.serving_embeddings), evaluation_scores
    )
    if not comparison.is_regression:
        return None
    return f"fine-tuning on the holdout made the served model significantly worse: {comparison.format_values()}"


def _find_regression(comparisons: list[Comparison]) -> Comparison | None:
    return next((comparison for comparison in comparisons if comparison.is_regression), None)
