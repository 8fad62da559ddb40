"""The labelled rows that summarize a manifest, after a run and at the top of a report."""

from ncf_pipeline.ingestion.row_reasons import RowReason
from ncf_pipeline.model.evaluation.metric_names import MODEL_RANKER, NDCG, get_gain_name
from ncf_pipeline.store.manifest import EvaluationKind, EvaluationRecord, Manifest, TrainingRecord

SummaryRow = tuple[str, str]  # label, text

NOT_PERSONALIZED_NOTE = (
    "Personalization is disabled for warm customers: its gain on the validation set is not significant."
)
SERVED_BASELINE_NOTE = "The model is significantly worse than a baseline, so the ranking of {baseline} replaces it."
INTEREST_TARGET_NOTE = "The history has few or no responses, so the scores predict interest events, such as views."


def format_primary_metric(evaluation: EvaluationRecord | None) -> str:
    """Return the model's primary metric and its value, or "" if it was not measured."""
    record = evaluation.find_metric(MODEL_RANKER, evaluation.primary_metric) if evaluation else None
    return f"{record.metric} {record.value:.4f}" if record else ""


def format_baseline_comparison(evaluation: EvaluationRecord) -> str:
    """Describe the gain and its interval in one unit: relative to the baseline for NDCG, and absolute for an AUC."""
    gain = evaluation.find_metric(MODEL_RANKER, get_gain_name(evaluation.primary_metric))
    baseline = evaluation.find_metric(evaluation.best_baseline, evaluation.primary_metric)
    if not gain or not baseline:
        return "not measured: the test set has no response"
    values = f"{format_primary_metric(evaluation)} against {baseline.value:.4f} for {baseline.ranker}"
    if gain.ci_low is None or gain.ci_high is None:
        return f"{values}: the test set has too few responders for an interval"

    def format_gain(value: float) -> str:
        is_relative = baseline.metric == NDCG and baseline.value > 0
        return f"{value / baseline.value:+.1%}" if is_relative else f"{value:+.4f}"

    if gain.ci_high < 0:
        conclusion = "significantly worse"
    elif gain.ci_low <= 0:
        conclusion = "no significant difference"
    else:
        conclusion = f"a lift of {format_gain(gain.value).removeprefix('+')}"
    return f"{values}: {conclusion} (95% interval {format_gain(gain.ci_low)} to {format_gain(gain.ci_high)})"


def build_summary_rows(manifest: Manifest) -> list[SummaryRow]:
    rows = [("data", _describe_data(manifest))]
    if manifest.training:
        rows.append(("model", _describe_training(manifest.training)))
    if manifest.evaluation:
        rows += _build_evaluation_rows(manifest.evaluation)
    if manifest.training and manifest.training.is_interest_target:
        rows.append(("note", INTEREST_TARGET_NOTE))
    if manifest.training and manifest.training.sparse_data_warning:
        rows.append(("advice", manifest.training.sparse_data_warning))
    return rows


def _describe_data(manifest: Manifest) -> str:
    sizes = f"{manifest.inputs.interaction_count:,} interactions"
    if manifest.training:
        sizes += f", {manifest.training.customer_count:,} customers, {manifest.training.offer_count:,} offers"
    row_counts = manifest.inputs.row_counts
    unused_counts = [f"{reason}: {row_count:,}" for reason, row_count in row_counts.items() if reason != RowReason.USED]
    return "; ".join([sizes, *unused_counts])


def _describe_training(training: TrainingRecord) -> str:
    return (
        f"{training.spec.architecture}, {training.spec.embedding_dim} dimensions; "
        f"{training.mode} retrain in {training.duration_seconds:.1f} s ({training.mode_reason})"
    )


def _build_evaluation_rows(evaluation: EvaluationRecord) -> list[SummaryRow]:
    rows = [("holdout", format_baseline_comparison(evaluation))]
    if evaluation.served_baseline:
        rows.append(("note", SERVED_BASELINE_NOTE.format(baseline=evaluation.served_baseline)))
    elif not evaluation.is_personalized:
        rows.append(("note", NOT_PERSONALIZED_NOTE))
    if comparison := _format_realized_comparison(evaluation):
        rows.append(("realised", comparison))
    return rows


def _format_realized_comparison(evaluation: EvaluationRecord) -> str | None:
    model = evaluation.find_metric(MODEL_RANKER, NDCG, EvaluationKind.REALIZED)
    baselines = [
        record
        for record in evaluation.metrics
        if record.evaluation is EvaluationKind.REALIZED and record.metric == NDCG and record.ranker != MODEL_RANKER
    ]
    if not model or not baselines:
        return None
    best = max(baselines, key=lambda record: record.value)
    return f"{NDCG} {model.value:.4f} for {model.measured_version}; {best.value:.4f} for {best.ranker}"
