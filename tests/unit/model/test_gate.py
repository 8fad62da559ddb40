"""The quality gate, on models whose errors are planted."""

import numpy as np
import pytest

from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.evaluation import metrics
from ncf_pipeline.model.evaluation.evaluator import Evaluator
from ncf_pipeline.model.evaluation.gate import Comparison, compare_scorers
from ncf_pipeline.model.ranking.scorer import FactorizedScorer
from ncf_pipeline.model.statistics import is_significant
from tests.unit.model.builders import build_base_logit_scorer, build_embeddings, build_interactions

OFFER_COUNT = 20
PREFERRED_OFFER = 0
LOGIT_MAGNITUDE = 2
CUTOFF_DAY = 1


def build_evaluator(customer_count: int, is_labelled: bool = False, cutoff_day: float = CUTOFF_DAY) -> Evaluator:
    """On the days 0 and 1, each customer responds to `PREFERRED_OFFER` and, if `is_labelled`, ignores offer 1."""
    shown_offer_count = 2 if is_labelled else 1
    customers, offers, days = np.indices((customer_count, shown_offer_count, 2)).reshape(3, -1)
    matrix_shape = (customer_count, OFFER_COUNT)
    interactions = build_interactions(customers, offers, days, matrix_shape, is_response=offers == PREFERRED_OFFER)
    split = HoldoutSplit.from_cutoff(interactions, cutoff_day, exclude_responded=False)
    return Evaluator(split, np.ones(OFFER_COUNT, bool))


def build_scorer(customer_count: int, error_count: int) -> FactorizedScorer:
    """Return a scorer that ranks `PREFERRED_OFFER` last for `error_count` customers, and first for the others."""
    customer_vectors = np.where(np.arange(customer_count) < error_count, -1, 1)
    offer_vectors = np.where(np.arange(OFFER_COUNT) == PREFERRED_OFFER, LOGIT_MAGNITUDE, -LOGIT_MAGNITUDE)
    return build_base_logit_scorer(build_embeddings(customer_vectors[:, None], offer_vectors[:, None]))


def test_gate_with_large_significant_drop_reports_ndcg_of_both_models():
    comparisons = compare_scorers(build_evaluator(400), build_scorer(400, 24), build_scorer(400, 0))
    assert comparisons == [Comparison(metrics.NDCG, pytest.approx(0.94), pytest.approx(1), is_regression=True)]


def test_gate_with_labels_and_large_significant_drop_reports_order_and_log_loss_reduction():
    evaluator = build_evaluator(400, is_labelled=True)
    order, regression = compare_scorers(evaluator, build_scorer(400, 40), build_scorer(400, 0))
    assert order == Comparison("within_customer_auc", pytest.approx(0.9), pytest.approx(1), is_regression=True)
    assert regression.is_regression
    correct_reduction = np.log(2) - np.log1p(np.exp(-LOGIT_MAGNITUDE))
    incorrect_reduction = np.log(2) - np.log1p(np.exp(LOGIT_MAGNITUDE))
    assert regression.reference_value == pytest.approx(correct_reduction)
    assert regression.challenger_value == pytest.approx(0.9 * correct_reduction + 0.1 * incorrect_reduction)


@pytest.mark.parametrize(
    ("customer_count", "challenger_error_count", "parent_error_count", "is_labelled"),
    [
        pytest.param(400, 40, 40, False, id="equal"),
        pytest.param(400, 0, 200, False, id="better"),
        pytest.param(400, 16, 0, False, id="significant_but_small"),
        pytest.param(10, 2, 0, False, id="large_but_insignificant"),
        pytest.param(1, 1, 0, False, id="one_customer"),
        pytest.param(400, 0, 200, True, id="labelled_better"),
        pytest.param(1000, 10, 0, True, id="labelled_significant_but_small"),
        pytest.param(1000, 810, 800, True, id="labelled_small_relative_to_negative_parent_value"),
        pytest.param(10, 2, 0, True, id="labelled_large_but_insignificant"),
    ],
)
def test_gate_without_large_significant_drop_passes(
    customer_count, challenger_error_count, parent_error_count, is_labelled
):
    challenger = build_scorer(customer_count, challenger_error_count)
    parent = build_scorer(customer_count, parent_error_count)
    comparisons = compare_scorers(build_evaluator(customer_count, is_labelled), challenger, parent)
    assert {comparison.is_regression for comparison in comparisons} == {False}


def test_gate_with_empty_test_set_makes_no_comparison():
    evaluator = build_evaluator(400, cutoff_day=CUTOFF_DAY + 1)
    assert compare_scorers(evaluator, build_scorer(400, 400), build_scorer(400, 0)) == []


@pytest.mark.parametrize(("z_threshold", "expected"), [(1.99, True), (2.01, False)])
def test_significance_with_mean_of_two_standard_errors_depends_on_threshold(z_threshold, expected):
    assert is_significant(np.array([1.0, 3.0]), z_threshold) is expected


def test_gate_after_change_of_objective_with_one_trial_for_each_customer_compares_auc():
    customers, days = np.indices((400, 2)).reshape(2, -1)
    offers = customers % 2
    interactions = build_interactions(
        customers, offers, days, (400, OFFER_COUNT), is_response=offers == PREFERRED_OFFER
    )
    evaluator = Evaluator(HoldoutSplit.from_cutoff(interactions, CUTOFF_DAY, False), np.ones(OFFER_COUNT, bool))
    comparisons = compare_scorers(evaluator, build_scorer(400, 400), build_scorer(400, 0), has_same_objective=False)
    assert comparisons == [Comparison("auc", 0, 1, is_regression=True)]
