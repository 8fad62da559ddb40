"""The head's scores for cold customers, on data with planted preferences."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.ranking.cold_customers import FOLD_IN_COUNT_EXPONENT, FOLD_IN_SMOOTHING, embed_cold_customers
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.head_fitting import fit_head
from ncf_pipeline.model.ranking.linear_head import HeadFeatures
from ncf_pipeline.model.ranking.scorer import SCORE_SOURCES, FactorizedScorer, ScoreSource
from tests.unit.model.builders import build_embeddings, build_interactions, generate_embeddings

CUSTOMER_COUNT = 420
OFFER_COUNT = 20
WARM_CUSTOMERS = np.arange(200)
SHORT_HISTORY_CUSTOMERS = np.arange(200, 400)
# These have no event in the training set or the holdout.
EVENTLESS_CUSTOMERS = np.arange(400, CUSTOMER_COUNT)
CUTOFF_DAY = 40


@dataclass(frozen=True)
class PlantedHistory:
    split: HoldoutSplit
    embeddings: Embeddings
    true_logits: np.ndarray  # [C, O]

    def build_features(self) -> HeadFeatures:
        counts = CountFeatures.from_interactions(self.split.train, self.split, ModelConfig())
        return HeadFeatures.from_embeddings(self.embeddings, counts, attributes=None)

    def fit_scorer(self) -> FactorizedScorer:
        features = self.build_features()
        return fit_head(self.split, features).build_scorer(features)


def generate_history(
    is_labelled: bool, is_encoded: bool, warm_weight: float = 1, short_history_weight: float = 1
) -> PlantedHistory:
    """Sample events from the embeddings' logits, with the dot product scaled by each segment's weight."""
    rng = np.random.default_rng(0)
    offer_vectors = rng.normal(size=(OFFER_COUNT, 2))
    embeddings = build_embeddings(rng.normal(size=(CUSTOMER_COUNT, 2)), offer_vectors - offer_vectors.mean(0))
    embeddings.customer_biases[:] = rng.normal(size=CUSTOMER_COUNT)
    logits = embeddings.customer_vectors @ embeddings.offer_vectors.T
    logits[WARM_CUSTOMERS] *= warm_weight
    logits += embeddings.customer_biases[:, None]
    logits[SHORT_HISTORY_CUSTOMERS] *= short_history_weight
    train_customers = np.append(WARM_CUSTOMERS.repeat(12), SHORT_HISTORY_CUSTOMERS.repeat(3))
    holdout_customers = np.append(WARM_CUSTOMERS, SHORT_HISTORY_CUSTOMERS).repeat(4)
    customers = np.append(train_customers, holdout_customers)
    days = np.append(rng.uniform(0, CUTOFF_DAY, len(train_customers)), np.full(len(holdout_customers), CUTOFF_DAY))
    if is_labelled:
        offers = rng.integers(0, OFFER_COUNT, len(customers))
        is_response = rng.logistic(size=len(customers)) < logits[customers, offers]
    else:
        offers = (logits[customers] + rng.gumbel(size=(len(customers), OFFER_COUNT))).argmax(1)
        is_response = np.ones(len(customers), bool)
    interactions = build_interactions(customers, offers, days, logits.shape, is_response=is_response)
    split = HoldoutSplit.from_cutoff(interactions, CUTOFF_DAY, exclude_responded=True)
    split = replace(split, is_validation_customer=np.ones(CUSTOMER_COUNT, bool))
    embeddings = replace(embeddings, customer_counts=split.train.counts_by_customer, encodes_cold_customers=is_encoded)
    return PlantedHistory(split, embeddings, logits)


def score_customers(scorer: FactorizedScorer, customers: np.ndarray) -> np.ndarray:
    offers = np.tile(np.arange(OFFER_COUNT), len(customers))
    return scorer.score_pairs(customers.repeat(OFFER_COUNT), offers).reshape(-1, OFFER_COUNT)


def get_sources(scorer: FactorizedScorer, customers: np.ndarray) -> set[ScoreSource]:
    return {SCORE_SOURCES[index] for index in scorer.get_score_sources(customers, np.zeros_like(customers))}


def compute_personal_correlation(history: PlantedHistory, scorer: FactorizedScorer, customers: np.ndarray) -> float:
    """Correlate the true and the predicted logits, without the offers' and the customers' means."""
    logits = np.stack([history.true_logits[customers], score_customers(scorer, customers)])
    logits -= logits.mean(1, keepdims=True)
    logits -= logits.mean(2, keepdims=True)
    return np.corrcoef(logits.reshape(2, -1))[0, 1]


def test_fold_in_with_labels_matches_naive_reference():
    rng = np.random.default_rng(0)
    customers = np.repeat(np.arange(6), [8, 8, 8, 1, 4, 0])
    offers = rng.integers(0, 3, len(customers))
    is_response = rng.random(len(customers)) < 0.5
    events = build_interactions(customers, offers, np.arange(len(customers)), (6, 3), is_response=is_response)
    embeddings = replace(generate_embeddings(rng, (6, 3)), customer_counts=events.counts_by_customer)

    folded, (segment,) = embed_cold_customers(embeddings, events)

    expected = np.column_stack([embeddings.customer_vectors, embeddings.customer_biases])
    mean_row = expected[:3].mean(0)
    for customer in (3, 4):
        deviations = []
        for event in np.flatnonzero(customers == customer):
            peers = customers[(customers < 3) & (offers == offers[event]) & (is_response == is_response[event])]
            deviations.append((expected[peers] - mean_row).sum(0) / (len(peers) + FOLD_IN_SMOOTHING))
        expected[customer] = mean_row + sum(deviations) / len(deviations) ** FOLD_IN_COUNT_EXPONENT
    assert_allclose(np.column_stack([folded.customer_vectors, folded.customer_biases]), expected, atol=1e-5)
    assert np.flatnonzero(segment.customer_mask).tolist() == [3, 4]


@pytest.mark.parametrize("is_labelled", [False, True])
@pytest.mark.parametrize(("is_encoded", "min_correlation"), [(False, 0.25), (True, 0.9)])
def test_short_history_with_validation_gain_is_scored_from_events(is_labelled, is_encoded, min_correlation):
    history = generate_history(is_labelled, is_encoded)
    scorer = history.fit_scorer()
    assert get_sources(scorer, SHORT_HISTORY_CUSTOMERS) == {ScoreSource.HISTORY}
    assert compute_personal_correlation(history, scorer, SHORT_HISTORY_CUSTOMERS) > min_correlation


@pytest.mark.parametrize("is_encoded", [False, True])
def test_short_history_without_validation_gain_keeps_fallback(is_encoded):
    scorer = generate_history(True, is_encoded, short_history_weight=0).fit_scorer()
    assert get_sources(scorer, WARM_CUSTOMERS) == {ScoreSource.MODEL}
    assert scorer.head.customer_gains[WARM_CUSTOMERS].all()
    assert get_sources(scorer, SHORT_HISTORY_CUSTOMERS) == {ScoreSource.FALLBACK}
    assert_allclose(score_customers(scorer, SHORT_HISTORY_CUSTOMERS) - scorer.fallback_logits, 0, atol=1e-6)


def test_cold_id_embedding_without_encoder_changes_no_score():
    history = generate_history(is_labelled=False, is_encoded=False)
    expected = score_customers(history.fit_scorer(), np.arange(CUSTOMER_COUNT))
    is_cold = ~history.embeddings.warm_customer_mask
    history.embeddings.customer_vectors[is_cold] = 7
    history.embeddings.customer_biases[is_cold] = 7
    assert_allclose(score_customers(history.fit_scorer(), np.arange(CUSTOMER_COUNT)), expected, atol=1e-6)


def test_cold_segment_weights_change_no_warm_score():
    history = generate_history(is_labelled=False, is_encoded=False)
    features = history.build_features().select_cold_segments([])
    warm_scorer = fit_head(history.split, features).build_scorer(features)
    assert_array_equal(
        score_customers(history.fit_scorer(), WARM_CUSTOMERS), score_customers(warm_scorer, WARM_CUSTOMERS)
    )


def test_encoded_attributes_without_validation_rows_or_warm_gain_give_true_logits():
    history = generate_history(is_labelled=True, is_encoded=True, warm_weight=0)
    scorer = history.fit_scorer()
    errors = score_customers(scorer, EVENTLESS_CUSTOMERS) - history.true_logits[EVENTLESS_CUSTOMERS]
    assert not scorer.head.customer_gains[WARM_CUSTOMERS].any()
    assert get_sources(scorer, EVENTLESS_CUSTOMERS) == {ScoreSource.ATTRIBUTES}
    assert np.abs(errors).mean() < 0.3


def test_zero_encoding_keeps_fallback():
    history = generate_history(is_labelled=True, is_encoded=True)
    history.embeddings.customer_vectors[EVENTLESS_CUSTOMERS] = 0
    history.embeddings.customer_biases[EVENTLESS_CUSTOMERS] = 0
    assert get_sources(history.fit_scorer(), EVENTLESS_CUSTOMERS) == {ScoreSource.FALLBACK}
