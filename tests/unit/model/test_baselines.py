"""The personal baselines against dense references, and their calibration."""

import numpy as np
import pytest
from hypothesis import given

from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.model.ranking import item_knn
from ncf_pipeline.model.ranking.baselines import Baseline, BaselineBuilder
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.linear_head import HeadFeatures
from ncf_pipeline.model.ranking.scoring_rule import ScoringRule
from tests.unit.model.builders import (
    PROPERTY_SETTINGS,
    SEEDS,
    build_interactions,
    generate_embeddings,
    split_interactions,
)

MATRIX_SHAPE = CUSTOMER_COUNT, OFFER_COUNT = (40, 15)
ALL_CUSTOMERS = np.arange(CUSTOMER_COUNT)
ALL_OFFERS = np.ones(OFFER_COUNT, bool)


def generate_history(rng, event_count=200, response_rate=1.0):
    customers, offers = (rng.integers(0, count, event_count) for count in MATRIX_SHAPE)
    is_response = rng.random(event_count) < response_rate
    return build_interactions(customers, offers, 30 * rng.random(event_count), MATRIX_SHAPE, is_response=is_response)


def count_responses(interactions):
    counts = np.zeros(MATRIX_SHAPE)
    np.add.at(counts, (interactions.customers, interactions.offers), interactions.is_response)
    return counts


def score_matrix(scorer):
    return scorer.score_pairs(*np.indices(MATRIX_SHAPE).reshape(2, -1)).reshape(MATRIX_SHAPE)


@PROPERTY_SETTINGS
@given(SEEDS)
def test_item_knn_matches_dense_cosine_on_eligible_pairs(seed):
    rng = np.random.default_rng(seed)
    history = generate_history(rng)
    offer_mask = rng.random(OFFER_COUNT) < 0.8
    matrix = (count_responses(history) > 0).astype(float)
    normalized = matrix / np.sqrt(matrix.sum(0) + item_knn.SIMILARITY_SHRINKAGE)
    similarities = normalized.T @ normalized * (1 - np.eye(OFFER_COUNT))

    model = item_knn.ItemKnn.from_interactions(history, offer_mask)
    pairs, scores = model.score_customers(ALL_CUSTOMERS, history.responses.pairs)

    actual = np.zeros(MATRIX_SHAPE)
    actual[pairs.customers, pairs.offers] = scores
    np.testing.assert_allclose(actual, matrix @ similarities * offer_mask * (1 - matrix), rtol=1e-5)


def test_item_knn_with_short_lists_keeps_best_offers(monkeypatch):
    model = item_knn.ItemKnn.from_interactions(generate_history(np.random.default_rng(0)), ALL_OFFERS)
    no_pairs = PairSet.create_empty(MATRIX_SHAPE)
    _, all_scores = model.score_customers(np.array([3]), no_pairs)
    monkeypatch.setattr(item_knn, "SCORED_OFFERS_PER_CUSTOMER", 4)
    _, best_scores = model.score_customers(np.array([3]), no_pairs)
    assert sorted(best_scores) == sorted(all_scores)[-4:]


def test_most_bought_orders_by_own_count_and_then_popularity():
    history = generate_history(np.random.default_rng(0), event_count=1000)
    counts = count_responses(history)
    logits = score_matrix(BaselineBuilder(history, False, ALL_OFFERS).build_scorer(Baseline.MOST_BOUGHT, ALL_CUSTOMERS))
    expected_keys = counts * len(history) + counts.sum(0)
    assert (np.diff(np.take_along_axis(expected_keys, np.argsort(logits), axis=1)) >= 0).all()


@pytest.mark.parametrize("response_rate", [1.0, 0.3])
@pytest.mark.parametrize("baseline", Baseline)
def test_calibrated_baseline_keeps_order_of_each_customer(baseline, response_rate):
    rng = np.random.default_rng(0)
    split = split_interactions(generate_history(rng, 1000, response_rate), exclude_responded=False)
    counts = CountFeatures.from_interactions(split.train, split, ModelConfig())
    features = HeadFeatures.from_embeddings(generate_embeddings(rng, MATRIX_SHAPE), counts, attributes=None)
    builder = BaselineBuilder(split.train, False, ALL_OFFERS)

    rule = ScoringRule.fit_baseline(baseline, builder, split, features)

    calibrated_logits = score_matrix(rule.build_scorer(features, False, ALL_OFFERS))
    order = np.argsort(score_matrix(builder.build_scorer(baseline, ALL_CUSTOMERS)))
    steps = np.diff(np.take_along_axis(calibrated_logits, order, axis=1))
    assert steps.min() > -1e-5
    assert steps.max() > 0
