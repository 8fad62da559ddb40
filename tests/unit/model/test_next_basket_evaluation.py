"""The comparison of a sequence model with the baselines on each customer's first held-out basket."""

import numpy as np
import pytest

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.evaluation.evaluator import Evaluator
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.linear_head import HeadFeatures, LinearHead
from tests.unit.model.builders import build_embeddings

CUSTOMER_COUNT = 60
OFFER_COUNT = 80
CUTOFF_DAY = 100
OLD_OFFER = 0
TRENDING_OFFER = 1
FIRST_RARE_OFFER = 20


def build_evaluator(next_offers):
    """Half of the customers are test customers, who take `next_offers` after the cutoff and `OLD_OFFER` later."""
    test_customers = np.arange(len(next_offers))
    other_customers = np.arange(len(next_offers), CUSTOMER_COUNT)
    events = [(customer, offer, 1) for customer in other_customers for offer in (OLD_OFFER, *range(2, 14))]
    events += [(customer, TRENDING_OFFER, CUTOFF_DAY - 1) for customer in other_customers[:10]]
    events += [(customer, 2, 1) for customer in test_customers]
    events += [(customer, offer, CUTOFF_DAY + 1) for customer, offer in zip(test_customers, next_offers, strict=True)]
    events += [(customer, OLD_OFFER, CUTOFF_DAY + 50) for customer in test_customers]
    customers, offers, days = np.array(sorted(events, key=lambda event: (event[0], event[2]))).T
    interactions = Interactions.from_sorted_arrays(customers, offers, days.astype(float), (CUSTOMER_COUNT, OFFER_COUNT))
    split = HoldoutSplit.from_cutoff(interactions, CUTOFF_DAY, exclude_responded=True)
    return Evaluator(split, np.ones(OFFER_COUNT, bool))


def build_scorer(evaluator):
    """Return a model that predicts one rare offer for each customer, and ranks the other rare offers next."""
    customer_vectors = np.eye(OFFER_COUNT)[FIRST_RARE_OFFER:]
    # The head centres each offer's logits, so one customer who is not tested lowers these offers for all the others.
    customer_vectors[-1, :FIRST_RARE_OFFER] = 100
    embeddings = build_embeddings(customer_vectors, np.eye(OFFER_COUNT))
    features = HeadFeatures.from_embeddings(embeddings, CountFeatures.for_baseline(evaluator.split.train), None)
    return LinearHead({"intercept": 0.0, "personalization": 1.0}).build_scorer(features)


def test_model_that_predicts_next_basket_is_not_worse_although_later_events_are_popular():
    evaluator = build_evaluator(FIRST_RARE_OFFER + np.arange(30))
    assert evaluator.select_next_basket_replacement(build_scorer(evaluator), uses_trend=True) is None


def test_model_that_misses_popular_next_basket_is_worse():
    evaluator = build_evaluator(np.full(30, 3))
    assert evaluator.select_next_basket_replacement(build_scorer(evaluator), uses_trend=False) is not None


@pytest.mark.parametrize("uses_trend", [True, False])
def test_model_that_misses_trending_next_basket_is_worse_only_if_it_uses_trend(uses_trend):
    evaluator = build_evaluator(np.full(30, TRENDING_OFFER))
    replacement = evaluator.select_next_basket_replacement(build_scorer(evaluator), uses_trend)
    assert replacement == ("trending" if uses_trend else None)


def test_next_baskets_of_split_are_each_customers_earliest_held_out_events():
    next_offers = FIRST_RARE_OFFER + np.arange(30)
    holdout = build_evaluator(next_offers).split.select_next_baskets().holdout
    np.testing.assert_array_equal(holdout.offers, next_offers)
