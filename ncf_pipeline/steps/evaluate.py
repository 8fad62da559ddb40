"""Step 4: check the embeddings' health, fit the head, measure it against the baselines, and apply the gate."""

import numpy as np

from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.evaluation.evaluator import Evaluator
from ncf_pipeline.model.evaluation.health import NON_FINITE_HEAD_ERROR, find_health_error
from ncf_pipeline.model.evaluation.metrics import MetricResult
from ncf_pipeline.model.ranking.baselines import Baseline
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.head_fitting import fit_head
from ncf_pipeline.model.ranking.linear_head import HeadFeatures
from ncf_pipeline.model.ranking.scorer import FactorizedScorer
from ncf_pipeline.model.ranking.scoring_rule import ScoringRule
from ncf_pipeline.partitions import MICROSECONDS_PER_DAY, TimeWindow
from ncf_pipeline.serving.model_files import load_embeddings
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.daily_pairing import measure_holdout_pairing
from ncf_pipeline.steps.gate import Challenger, apply_gate, build_gate_record
from ncf_pipeline.steps.head_features import build_head_features
from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.steps.realized_metrics import evaluate_previous_champion
from ncf_pipeline.steps.reference_version import ReferenceVersion
from ncf_pipeline.steps.results import (
    EvaluationResult,
    GatePass,
    Rejection,
    TrainingResult,
    ValidationResult,
    build_health_rejection,
)
from ncf_pipeline.steps.staged_files import (
    BASELINE_EMBEDDINGS_FILE,
    EVALUATION_EMBEDDINGS_FILE,
    REENCODED_EMBEDDINGS_FILE,
    SERVING_EMBEDDINGS_FILE,
)
from ncf_pipeline.store.manifest import EvaluationKind, EvaluationRecord, MetricRecord
from ncf_pipeline.store.parquet import write_rows
from ncf_pipeline.store.registry import TrainingMode
from ncf_pipeline.store.schema import MODEL_METRICS
from ncf_pipeline.store.serialization import CorruptStoreError, serialize_record
from ncf_pipeline.validation.pairing_history import describe_decay


def evaluate_model(
    context: RunContext, options: RunOptions, validation: ValidationResult, training: TrainingResult
) -> EvaluationResult | Rejection:
    context.report_progress("Checking the embeddings and fitting the head")
    inputs = validation.inputs
    parent = ReferenceVersion.load_parent(context, inputs)
    # Another architecture's variances and pairing AUCs are no reference.
    same_spec_parent = parent if parent and parent.training.spec == training.record.spec else None
    embeddings = load_embeddings(context.staging_directory / EVALUATION_EMBEDDINGS_FILE)
    serving_embeddings = load_embeddings(context.staging_directory / SERVING_EMBEDDINGS_FILE)
    for checked_embeddings in (embeddings, serving_embeddings):
        if health_error := _find_health_error(context, checked_embeddings, same_spec_parent):
            return build_health_rejection(health_error)

    split = context.dataset.split
    counts = CountFeatures.from_interactions(split.train, split, context.config.model)
    features = build_head_features(context.dataset, embeddings, counts)
    head = fit_head(split, features)
    scorer = head.build_scorer(features)
    if not scorer.head.is_finite:
        return build_health_rejection(NON_FINITE_HEAD_ERROR)
    evaluator = _build_evaluator(context, split)
    report = evaluator.evaluate_holdout(scorer, _fit_ablation_scorer(context, embeddings))
    rule = ScoringRule(head)
    served_scorer = scorer
    if replacement := _select_replacement(context, evaluator, scorer, report.replacement_baseline):
        rule = ScoringRule.fit_baseline(replacement, evaluator.baseline_builder, split, features)
        served_scorer = rule.build_scorer(features, split.exclude_responded, evaluator.offer_mask)

    pairing_split = split.select_next_baskets() if embeddings.predicts_next_basket else split
    holdout_pairing = measure_holdout_pairing(embeddings, pairing_split, context.partition)
    # Only a warm start can accumulate decay, and a full retrain is its remedy.
    is_incremental = training.record.mode is TrainingMode.INCREMENTAL
    decay_error = describe_decay(holdout_pairing, validation.pairing_history) if is_incremental else None
    if embeddings.predicts_next_basket:
        # The served vectors are encoded after the validation events, and so predict later ones.
        serving_embeddings = load_embeddings(context.staging_directory / REENCODED_EMBEDDINGS_FILE)
    challenger = Challenger(
        inputs, evaluator, counts, scorer, served_scorer, embeddings, serving_embeddings, decay_error
    )
    gate_decision = apply_gate(context, options, challenger)
    is_overridden = isinstance(gate_decision, GatePass) and gate_decision.is_overridden
    continues_history = _can_continue_pairing_history(same_spec_parent, validation) and not is_overridden

    metrics = _build_metric_records(report.metrics, EvaluationKind.HOLDOUT, inputs.version)
    warnings = []
    try:
        if training.record.has_timestamps and (realized := evaluate_previous_champion(context)):
            metrics += _build_metric_records(realized.metrics, EvaluationKind.REALIZED, realized.version)
    except CorruptStoreError as error:
        warnings.append(f"No realised metrics: {error}")
    write_rows(context.version_directory, MODEL_METRICS, inputs.version, list(map(serialize_record, metrics)))

    record = EvaluationRecord(
        head_weights=rule.head.weights,
        is_personalized=rule.head.is_personalized,
        metrics=tuple(metrics),
        primary_metric=report.primary_metric,
        best_baseline=report.best_baseline,
        calibration_curve=tuple(evaluator.compute_calibration_curve(served_scorer)),
        served_baseline=rule.baseline,
        pairing_history=validation.pairing_history if continues_history else tuple(holdout_pairing),
        gate=build_gate_record(gate_decision),
    )
    if isinstance(gate_decision, GatePass) and is_overridden:
        warnings.append(gate_decision.description)
    return EvaluationResult(record, gate_decision, tuple(warnings))


def _select_replacement(
    context: RunContext, evaluator: Evaluator, scorer: FactorizedScorer, holdout_replacement: Baseline | None
) -> Baseline | None:
    """A sequence model's list is rebuilt after each basket, so it must also be worse on the next baskets alone."""
    if not holdout_replacement or not scorer.embeddings.predicts_next_basket:
        return holdout_replacement
    return evaluator.select_next_basket_replacement(scorer, uses_trend=context.config.model.trend)


def _can_continue_pairing_history(parent: ReferenceVersion | None, validation: ValidationResult) -> bool:
    """The realised AUCs describe one kind of model, so another kind starts from those of its own holdout."""
    if not parent or not parent.evaluation.pairing_history or validation.is_history_rewritten:
        return False
    return parent.has_same_settings(validation.inputs)


def _find_health_error(context: RunContext, embeddings: Embeddings, parent: ReferenceVersion | None) -> str | None:
    # The variance depends on the hyperparameters, so only a parent with the same ones is a valid reference.
    has_reference = parent and parent.inputs.config.model == context.config.model
    return find_health_error(embeddings, parent.training.variances if parent and has_reference else None)


def _fit_ablation_scorer(context: RunContext, model_embeddings: Embeddings) -> FactorizedScorer:
    """Return a plain matrix factorization: the dot product's own logit, with a head that only calibrates it."""
    baseline_path = context.staging_directory / BASELINE_EMBEDDINGS_FILE
    embeddings = load_embeddings(baseline_path) if baseline_path.exists() else model_embeddings
    split = context.dataset.split
    features = HeadFeatures.from_embeddings(embeddings, CountFeatures.for_baseline(split.train), attributes=None)
    return fit_head(split, features, allow_disabling_personalization=False).build_scorer(features)


def _build_evaluator(context: RunContext, split: HoldoutSplit) -> Evaluator:
    """Evaluate over the offers that were known at the start of the holdout, and were active during it."""
    rules = context.dataset.rules
    id_maps = context.dataset.id_maps
    # An offer without events or a start date may have joined the catalogue after the holdout.
    offer_mask = (split.train.counts_by_offer > 0) | ~np.isnan(context.dataset.offer_start_days)
    if split.has_timestamps:
        holdout_start = round(split.holdout_start * MICROSECONDS_PER_DAY)
        offer_mask &= rules.get_active_offers(
            id_maps, TimeWindow(holdout_start, context.partition.serving_window.start)
        )
    return Evaluator(split, offer_mask)


def _build_metric_records(results: list[MetricResult], kind: EvaluationKind, version: str) -> list[MetricRecord]:
    return [
        MetricRecord(result.ranker, kind, result.metric, result.value, result.ci_low, result.ci_high, version)
        for result in results
    ]
