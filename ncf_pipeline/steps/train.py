"""Step 3: train the models that the run's plan calls for."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ncf_pipeline.database import get_resource_limits
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS
from ncf_pipeline.model.fitting import EpochRecord, FittedModels, ModelFitter
from ncf_pipeline.model.recommenders.device import train_with_cpu_fallback
from ncf_pipeline.serving.model_files import EvaluationCheckpoints, save_checkpoints, save_embeddings
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.memory_limit import check_memory_limit
from ncf_pipeline.steps.objective import select_objective
from ncf_pipeline.steps.reference_version import ReferenceVersion
from ncf_pipeline.steps.results import TrainingResult, ValidationResult
from ncf_pipeline.steps.staged_files import (
    BASELINE_EMBEDDINGS_FILE,
    EVALUATION_EMBEDDINGS_FILE,
    REENCODED_EMBEDDINGS_FILE,
    SERVING_EMBEDDINGS_FILE,
)
from ncf_pipeline.steps.training_plan import TrainingPlan, plan_training
from ncf_pipeline.store.artifacts import CHECKPOINT_FILE
from ncf_pipeline.store.manifest import TrainingRecord
from ncf_pipeline.store.parquet import write_rows
from ncf_pipeline.store.schema import EMBEDDING_HEALTH

# Below these sizes, the summary warns that the history is sparse for collaborative filtering.
RECOMMENDED_INTERACTION_COUNT = 100_000
RECOMMENDED_ACTIVE_CUSTOMER_COUNT = 10_000
RECOMMENDED_PERCENTILE_99_COUNT = 50


@dataclass(frozen=True)
class _TrainingOutput:
    plan: TrainingPlan
    models: FittedModels
    duration_seconds: float


def train_model(context: RunContext, validation: ValidationResult) -> TrainingResult:
    parent = ReferenceVersion.load_parent(context, validation.inputs)
    parent_manifest = parent.artifacts.manifest if parent else None
    objective = select_objective(
        context.dataset.inferred_interactions, validation.inputs, parent_manifest, context.dataset.has_interest
    )
    context.dataset.save_objective(objective.is_labelled)
    interactions = context.dataset.interactions
    split = context.dataset.split
    dataset = split.build_dataset(interactions)
    torch.set_num_threads(min(torch.get_num_threads(), get_resource_limits().core_count))
    training = train_with_cpu_fallback(partial(_run_training, context, validation, parent), context.config.model)
    plan = training.output.plan
    models = training.output.models

    serving_embeddings = models.serving_model.compute_embeddings(dataset)
    save_embeddings(context.staging_directory / SERVING_EMBEDDINGS_FILE, serving_embeddings)
    _save_evaluation_models(context, models)
    _write_embedding_health(context, validation.inputs.version, models.epochs)

    last_full_retrain = context.partition.last_day
    if plan.warm_start_parent:
        last_full_retrain = plan.warm_start_parent.training.last_full_retrain
    final_statistics = models.epochs[-1].statistics
    record = TrainingRecord(
        is_labelled=interactions.is_labelled,
        has_timestamps=split.has_timestamps,
        holdout_start=split.holdout_start,
        holdout_days=float(np.ptp(split.holdout.days)) if split.has_timestamps and len(split.holdout) else None,
        sparse_data_warning=_get_sparse_data_warning(interactions),
        mode=plan.mode,
        mode_reason=plan.mode_reason,
        last_full_retrain=last_full_retrain,
        spec=plan.selection.spec,
        branch_dims=serving_embeddings.branch_dims,
        architecture_reason=plan.selection.reason,
        epoch_count=len(models.epochs),
        duration_seconds=round(training.output.duration_seconds, 3),
        customer_count=interactions.customer_count,
        offer_count=interactions.offer_count,
        variances={table.table_name: table.variance for table in final_statistics if not np.isnan(table.variance)},
        is_objective_provisional=objective.is_provisional,
        has_interest=context.dataset.has_interest,
        is_interest_target=context.dataset.is_interest_target,
        searched_interaction_count=plan.searched_interaction_count,
    )
    return TrainingResult(record, (*objective.warnings, *training.warnings))


def _run_training(
    context: RunContext, validation: ValidationResult, parent: ReferenceVersion | None, config: ModelConfig
) -> _TrainingOutput:
    """Select and fit the models. `config` is `context.config.model`, with the device to train on."""
    start_time = time.perf_counter()
    plan = plan_training(context, validation, parent, config)
    check_memory_limit(plan.selection.spec, context.dataset.interactions.matrix_shape)
    models = _fit_models(context, plan, config)
    return _TrainingOutput(plan, models, time.perf_counter() - start_time)


def _fit_models(context: RunContext, plan: TrainingPlan, config: ModelConfig) -> FittedModels:
    def report_epoch(record: EpochRecord) -> None:
        context.report_progress(
            f"Training {record.architecture} ({plan.mode}): epoch {record.epoch}, loss {record.loss:.3f}"
        )

    fitter = ModelFitter(context.dataset.interactions, context.dataset.split, config, report_epoch)
    if parent := plan.warm_start_parent:
        checkpoints = parent.load_checkpoints()
        baseline = parent.restore_model(checkpoints.baseline, config) if checkpoints.baseline else None
        return fitter.fit_incremental(parent.restore_model(checkpoints.model, config), baseline)
    return fitter.fit_full(plan.selection.spec)


def _save_evaluation_models(context: RunContext, models: FittedModels) -> None:
    train = context.dataset.split.train_dataset
    embeddings = models.evaluation_model.compute_embeddings(train)
    save_embeddings(context.staging_directory / EVALUATION_EMBEDDINGS_FILE, embeddings)
    if embeddings.predicts_next_basket:
        reencoded_embeddings = models.serving_model.compute_embeddings(train)
        save_embeddings(context.staging_directory / REENCODED_EMBEDDINGS_FILE, reencoded_embeddings)
    baseline_path = context.staging_directory / BASELINE_EMBEDDINGS_FILE
    baseline_checkpoint = None
    if models.baseline_model:
        save_embeddings(baseline_path, models.baseline_model.compute_embeddings(train))
        baseline_checkpoint = models.baseline_model.to_checkpoint()
    else:
        baseline_path.unlink(missing_ok=True)  # An earlier execution of this step may have written one.
    checkpoints = EvaluationCheckpoints(models.evaluation_model.to_checkpoint(), baseline_checkpoint)
    save_checkpoints(context.version_directory / CHECKPOINT_FILE, checkpoints)


def _write_embedding_health(context: RunContext, version: str, epochs: list[EpochRecord]) -> None:
    rows = [
        {
            "table_name": statistics.table_name,
            "epoch": record.epoch,
            "variance": statistics.variance,
            "effective_rank": statistics.effective_rank,
            "mean_cosine": statistics.mean_cosine,
            "loss": record.loss,
        }
        for record in epochs
        for statistics in record.statistics
    ]
    write_rows(context.version_directory, EMBEDDING_HEALTH, version, rows)


def _get_sparse_data_warning(interactions: Interactions) -> str | None:
    active_customer_count = int((interactions.counts_by_customer > MIN_WARM_INTERACTIONS).sum())
    percentile_99_count = min(
        int(np.quantile(counts[counts > 0], 0.99))
        for counts in (interactions.counts_by_customer, interactions.counts_by_offer)
    )
    findings = []
    if len(interactions) < RECOMMENDED_INTERACTION_COUNT:
        findings.append(f"{len(interactions):,} interactions (under {RECOMMENDED_INTERACTION_COUNT:,})")
    if active_customer_count < RECOMMENDED_ACTIVE_CUSTOMER_COUNT:
        findings.append(
            f"{active_customer_count:,} customers with more than {MIN_WARM_INTERACTIONS} interactions "
            f"(under {RECOMMENDED_ACTIVE_CUSTOMER_COUNT:,})"
        )
    if percentile_99_count < RECOMMENDED_PERCENTILE_99_COUNT:
        findings.append(
            f"{percentile_99_count} interactions at the 99th percentile of customers or offers "
            f"(under {RECOMMENDED_PERCENTILE_99_COUNT})"
        )
    if not findings:
        return None
    return f"The history is sparse for collaborative filtering: {'; '.join(findings)}."
