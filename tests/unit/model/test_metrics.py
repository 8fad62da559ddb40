"""Ranking metrics and AUC, against known values and scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.evaluation import metrics
from ncf_pipeline.model.evaluation.evaluator import Evaluator

OFFER_COUNT = 50
TRAIN_DAY = 0.0
CUTOFF_DAY = 1.0
HOLDOUT_DAY = 2.0


def build_evaluator(train_pairs, holdout_pairs):
    """Return an evaluator of (customer index, offer index) pairs, for which a responded pair is ineligible."""
    rows = [(customer, TRAIN_DAY, offer) for customer, offer in train_pairs]
    rows += [(customer, HOLDOUT_DAY, offer) for customer, offer in holdout_pairs]
    customers, days, offers = map(np.array, zip(*sorted(rows), strict=True))
    interactions = Interactions.from_sorted_arrays(customers, offers, days, (customers.max() + 1, OFFER_COUNT))
    holdout = HoldoutSplit.from_cutoff(interactions, CUTOFF_DAY, exclude_responded=True)
    return Evaluator(holdout, np.ones(OFFER_COUNT, bool))


def compute_ranking_metrics(evaluator, offer_scores):
    """Return each metric's value for each evaluated customer, when all are ranked by `offer_scores`."""
    return metrics.compute_ranking_metrics(evaluator.rank_responders(offer_scores), evaluator.test_set.responses.pairs)


def test_hit_rate_with_tied_scores_does_not_favour_lowest_offer_index():
    evaluator = build_evaluator(
        train_pairs=[(customer, OFFER_COUNT - 1) for customer in range(1000)],
        holdout_pairs=[(customer, 0) for customer in range(1000)],
    )
    hit_rates = compute_ranking_metrics(evaluator, np.zeros(OFFER_COUNT))["hit_rate@10"]
    eligible_offer_count = OFFER_COUNT - 1
    assert hit_rates.mean() == pytest.approx(10 / eligible_offer_count, abs=0.03)


def test_recall_with_ineligible_holdout_pair_ignores_that_pair():
    evaluator = build_evaluator(train_pairs=[(0, 0), (1, 0)], holdout_pairs=[(0, 0), (1, 0), (1, 30)])
    descending_scores = -np.arange(OFFER_COUNT, dtype=float)
    assert evaluator.responders.tolist() == [1]
    assert compute_ranking_metrics(evaluator, descending_scores)["recall@10"].tolist() == [0]


def test_auc_with_tied_scores_matches_scikit_learn():
    row_count = 5000
    generator = np.random.default_rng(0)
    logits = generator.normal(size=row_count).round(1)
    labels = generator.random(row_count) < 1 / (1 + np.exp(-logits))
    point_estimate, *_ = metrics.compute_auc(metrics.PairedBootstrap(np.arange(row_count)), logits, labels)
    assert point_estimate == pytest.approx(roc_auc_score(labels, logits), abs=1e-3)


def test_within_customer_auc_with_tied_scores_matches_scikit_learn():
    generator = np.random.default_rng(0)
    customers = generator.integers(0, 60, 300)
    scores = generator.integers(0, 4, 300).astype(np.float32)
    labels = generator.random(300) < 0.3
    masks = [customers == customer for customer in np.unique(customers)]
    expected = [roc_auc_score(labels[mask], scores[mask]) for mask in masks if 0 < labels[mask].mean() < 1]
    assert metrics.compute_within_customer_auc(customers, scores, labels) == pytest.approx(expected)
