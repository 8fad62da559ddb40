"""The values and labels in the summary of a manifest."""

import re
from dataclasses import replace

import pytest

from ncf_pipeline.ingestion.row_reasons import RowReason
from ncf_pipeline.report.summary import (
    INTEREST_TARGET_NOTE,
    NOT_PERSONALIZED_NOTE,
    build_summary_rows,
    format_baseline_comparison,
    format_primary_metric,
)
from ncf_pipeline.store.manifest import EvaluationKind, Manifest
from tests.unit.store.builders import EVALUATION, INPUTS, MANIFEST, TRAINING, build_metric

UNMEASURED_EVALUATION = replace(EVALUATION, metrics=(), primary_metric=None, best_baseline=None)
REALIZED_METRICS = (
    build_metric("model", "ndcg@10", 0.125, evaluation=EvaluationKind.REALIZED, measured_version="2025-03-01.1"),
    build_metric("trending", "ndcg@10", 0.0625, evaluation=EvaluationKind.REALIZED),
)


def extract_numbers(text):
    """Return the numbers in `text` as formatted, apart from the k of a name such as ndcg@10."""
    return re.findall(r"(?<![@\d])[+-]?\d(?:[\d,.]*\d)?%?", text)


def build_evaluation(metric, baseline_value, gain, interval):
    ci_low, ci_high = interval
    metrics = (
        build_metric("model", metric, baseline_value + gain),
        build_metric("popularity", metric, baseline_value),
        build_metric("model", f"{metric}_gain", gain, ci_low=ci_low, ci_high=ci_high),
    )
    return replace(EVALUATION, metrics=metrics, primary_metric=metric)


def list_notes(manifest):
    return [text for label, text in build_summary_rows(manifest) if label == "note"]


def test_primary_metric_with_realized_metric_uses_holdout_value():
    evaluation = replace(EVALUATION, metrics=REALIZED_METRICS + EVALUATION.metrics)
    assert format_primary_metric(evaluation) == "ndcg@10 0.2500"


@pytest.mark.parametrize("evaluation", [None, UNMEASURED_EVALUATION])
def test_primary_metric_unmeasured_is_empty(evaluation):
    assert format_primary_metric(evaluation) == ""


@pytest.mark.parametrize(
    ("metric", "baseline_value", "expected_numbers"),
    [
        pytest.param("ndcg@10", 0.2, ["0.2500", "0.2000", "25.0%", "95%", "+5.0%", "+45.0%"], id="relative"),
        pytest.param("auc", 0.5, ["0.5500", "0.5000", "0.0500", "95%", "+0.0100", "+0.0900"], id="absolute_for_auc"),
        pytest.param(
            "ndcg@10", 0.0, ["0.0500", "0.0000", "0.0500", "95%", "+0.0100", "+0.0900"], id="absolute_for_zero_baseline"
        ),
    ],
)
def test_baseline_comparison_significant_gain_shows_lift_and_interval_in_one_unit(
    metric, baseline_value, expected_numbers
):
    text = format_baseline_comparison(build_evaluation(metric, baseline_value, 0.05, (0.01, 0.09)))
    assert extract_numbers(text) == expected_numbers


@pytest.mark.parametrize(
    ("gain", "interval", "expected_numbers"),
    [
        (0.05, (0.0, 0.1), ["0.2500", "0.2000", "95%", "+0.0%", "+50.0%"]),
        (-0.05, (-0.09, -0.01), ["0.1500", "0.2000", "95%", "-45.0%", "-5.0%"]),
    ],
)
def test_baseline_comparison_without_significant_gain_shows_no_lift(gain, interval, expected_numbers):
    text = format_baseline_comparison(build_evaluation("ndcg@10", 0.2, gain, interval))
    assert extract_numbers(text) == expected_numbers


@pytest.mark.parametrize(("ci_high", "is_worse"), [(-0.01, True), (0.0, False)])
def test_baseline_comparison_negative_gain_is_worse_only_if_significant(ci_high, is_worse):
    text = format_baseline_comparison(build_evaluation("ndcg@10", 0.2, -0.05, (-0.09, ci_high)))
    assert ("worse" in text) is is_worse


@pytest.mark.parametrize(
    ("evaluation", "expected_numbers"),
    [(UNMEASURED_EVALUATION, []), (build_evaluation("auc", 0.5, 0.05, (None, None)), ["0.5500", "0.5000"])],
)
def test_baseline_comparison_without_interval_shows_no_lift(evaluation, expected_numbers):
    assert extract_numbers(format_baseline_comparison(evaluation)) == expected_numbers


@pytest.mark.parametrize(
    ("manifest", "expected_labels"),
    [
        (Manifest(INPUTS, MANIFEST.outcome), ["data"]),
        (Manifest(INPUTS, MANIFEST.outcome, TRAINING), ["data", "model"]),
        (MANIFEST, ["data", "model", "holdout"]),
        (
            replace(MANIFEST, training=replace(TRAINING, sparse_data_warning="sparse")),
            ["data", "model", "holdout", "advice"],
        ),
    ],
)
def test_summary_rows_each_record_adds_its_label(manifest, expected_labels):
    assert [label for label, _ in build_summary_rows(manifest)] == expected_labels


def test_summary_rows_data_shows_sizes_and_unused_rows():
    text = dict(build_summary_rows(MANIFEST))["data"]
    assert extract_numbers(text) == ["12,345", "1,200", "34", "7"]
    assert RowReason.DUPLICATE in text


def test_summary_rows_model_shows_training_values():
    text = dict(build_summary_rows(MANIFEST))["model"]
    assert {"neumf", "12", "incremental", "2.5", "mode-reason"} <= set(re.findall(r"[\w.-]+", text))


def test_summary_rows_realized_metrics_name_measured_version():
    manifest = replace(MANIFEST, evaluation=replace(EVALUATION, metrics=EVALUATION.metrics + REALIZED_METRICS))
    assert re.search(r"0\.1250.*2025-03-01\.1.*0\.0625", dict(build_summary_rows(manifest))["realised"])


def test_summary_rows_disabled_personalization_adds_note():
    manifest = replace(MANIFEST, evaluation=replace(EVALUATION, is_personalized=False))
    assert list_notes(manifest) == [NOT_PERSONALIZED_NOTE]


def test_summary_rows_with_interest_as_target_include_note():
    assert list_notes(replace(MANIFEST, training=replace(TRAINING, is_interest_target=True))) == [INTEREST_TARGET_NOTE]
