"""The metadata that Dagster shows for each step's asset, from the steps' results. It never contains a customer id."""

from typing import Any

import dagster as dg

from ncf_pipeline.model.evaluation.metric_names import MODEL_RANKER
from ncf_pipeline.steps.results import (
    EmbeddingResult,
    EvaluationResult,
    ExtractionResult,
    PublicationResult,
    ScoringResult,
    StepResults,
    TrainingResult,
)
from ncf_pipeline.steps.runner import Step, StepRunner
from ncf_pipeline.store.manifest import EvaluationKind, EvaluationRecord, TrainingRecord
from ncf_pipeline.store.schema import OFFER_SCORES
from ncf_pipeline.store.serialization import serialize_model_spec

type Metadata = dict[str, Any]

ROW_COUNT_KEY = "dagster/row_count"
INLINE_FIGURES = ("lift", "training")


def build_step_metadata(runner: StepRunner, step: Step) -> Metadata | None:
    """Describe the output of `step`, which has just been executed, or return None if it has none.

    Numbers are top-level entries, because Dagster plots only those.
    """
    results = runner.state.results
    metadata: Metadata
    match step, results:
        case Step.EXTRACT, StepResults(extraction=ExtractionResult(summary=summary)):
            metadata = {
                ROW_COUNT_KEY: summary.row_count,
                "cutoff": runner.context.partition.cutoff.isoformat(),
                "catalogue offers": summary.offer_count,
                "listed customers": summary.customer_count,
                "exclusions": summary.exclusion_count,
            }
        case Step.VALIDATE, _:
            metadata = _build_validation_metadata(results)
        case Step.TRAIN, StepResults(training=TrainingResult(record=training)):
            metadata = _build_training_metadata(training)
        case Step.EVALUATE, StepResults(evaluation=EvaluationResult(record=evaluation)):
            metadata = _build_evaluation_metadata(evaluation)
        case Step.EMBED, StepResults(training=TrainingResult(record=training), embedding=EmbeddingResult(drift=drift)):
            metadata = {
                ROW_COUNT_KEY: training.customer_count + training.offer_count,
                "dimensions": training.spec.embedding_dim,
                **{f"{table_name} variance": variance for table_name, variance in training.variances.items()},
                **drift,
            }
        case Step.SCORE, StepResults(scoring=ScoringResult(record=scoring)):
            row_counts = scoring.table_row_counts
            metadata = {ROW_COUNT_KEY: row_counts[OFFER_SCORES.name], "rows by table": row_counts, **scoring.drift}
        case _:
            return None
    return metadata | {"version": results.version} if results.version else metadata


def get_step_data_version(results: StepResults, step: Step) -> dg.DataVersion | None:
    """Return the fingerprint of the validated inputs, and from then on the version's name too."""
    inputs = results.validation.inputs if results.validation else None
    if not inputs:
        return None
    return dg.DataVersion(inputs.fingerprint if step is Step.VALIDATE else f"{inputs.version}-{inputs.fingerprint}")


def build_publication_metadata(
    runner: StepRunner, publication: PublicationResult, summary_lines: list[str]
) -> Metadata:
    summary = "\n".join(summary_lines).replace("`", "'")  # A backtick in a message would end the code block.
    return {
        "champion": publication.champion or "none",
        "warehouse": str(runner.context.store.warehouse_path),
        "summary": dg.MetadataValue.md(f"```\n{summary}\n```"),
    }


def build_report_metadata(runner: StepRunner, version: str) -> Metadata:
    """Write the report of `version`, and return its path and its main figures."""
    from ncf_pipeline.report.html import write_report  # Imported lazily: Matplotlib is slow to import.

    runner.context.report_progress("Writing the report")
    report = write_report(runner.context.store, version)
    metadata: Metadata = {"version": version, "report": dg.MetadataValue.path(report.path)}
    for name in INLINE_FIGURES:
        if report.figures[name]:
            metadata[name] = dg.MetadataValue.md(f"![{name}]({report.figures[name]})")
    return metadata


def _build_validation_metadata(results: StepResults) -> Metadata:
    metadata: Metadata = {check.name: check.value for check in results.checks if check.value is not None}
    if inputs := results.validation.inputs if results.validation else None:
        metadata |= {ROW_COUNT_KEY: inputs.interaction_count, "rows by reason": inputs.row_counts}
    if results.skip:
        metadata["outcome"] = f"no new version: {results.skip.reason}"
    return metadata


def _build_training_metadata(record: TrainingRecord) -> Metadata:
    return {
        "mode": record.mode.value,
        "mode reason": record.mode_reason,
        "model spec": serialize_model_spec(record.spec),
        "architecture reason": record.architecture_reason,
        "customers": record.customer_count,
        "offers": record.offer_count,
        "epochs": record.epoch_count,
        "training seconds": record.duration_seconds,
    }


def _build_evaluation_metadata(record: EvaluationRecord) -> Metadata:
    """Return all of the model's metrics, and the primary metric of each baseline."""
    metadata: Metadata = {}
    for metric in record.metrics:
        suffix = "" if metric.evaluation is EvaluationKind.HOLDOUT else f" ({metric.evaluation})"
        if metric.ranker == MODEL_RANKER:
            metadata[f"{metric.metric}{suffix}"] = metric.value
        elif metric.metric == record.primary_metric:
            metadata[f"{metric.metric} of {metric.ranker}{suffix}"] = metric.value
    if record.gate and record.gate.value is not None:
        metadata[record.gate.name] = record.gate.value
    return metadata | {"head": record.head_weights}
