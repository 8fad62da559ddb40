"""The head's scores for cold offers: their vectors, and the demand that is predicted for new ones."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.linear_head import HeadFeatures, LinearHead
from ncf_pipeline.model.ranking.scorer import SCORE_SOURCES, ScoreSource
from tests.unit.model.builders import build_interactions, convert_mask_to_pairs, generate_embeddings, split_interactions

CUSTOMER_COUNT = 50
WARM_OFFER_COUNT = 20
EVENT_COUNT = 1000
DAY_COUNT = 60
# The first cold offer has one event, on day 0, and the others have none.
OLD_OFFER = WARM_OFFER_COUNT
NEW_OFFER = WARM_OFFER_COUNT + 1


def build_features(
    cold_count: int, encoding_source: ScoreSource | None = None, start_days: np.ndarray | None = None
) -> HeadFeatures:
    """Return the features of a catalogue in which all offers have the same attribute. The last has a zero vector."""
    rng = np.random.default_rng(0)
    matrix_shape = (CUSTOMER_COUNT, WARM_OFFER_COUNT + cold_count)
    customers = rng.integers(0, CUSTOMER_COUNT, EVENT_COUNT + 1)
    offers = np.append(rng.integers(0, WARM_OFFER_COUNT, EVENT_COUNT), OLD_OFFER)
    days = np.append(rng.uniform(0, DAY_COUNT, EVENT_COUNT), 0)
    events = build_interactions(customers, offers, days, matrix_shape)
    embeddings = generate_embeddings(rng, matrix_shape)
    embeddings = replace(
        embeddings,
        offer_counts=events.counts_by_offer,
        encodes_cold_offers=encoding_source is not None,
        encodes_offer_attributes=encoding_source is ScoreSource.ATTRIBUTES,
    )
    embeddings.offer_vectors[-1] = 0
    embeddings.offer_biases[-1] = 0
    counts = CountFeatures.from_interactions(events, split_interactions(events, exclude_responded=False), ModelConfig())
    attributes = Attributes(convert_mask_to_pairs(np.ones((events.offer_count, 1), bool)))
    return HeadFeatures.from_embeddings(embeddings, counts, attributes, start_days)


def compute_relative_demand(features: HeadFeatures) -> np.ndarray:
    trends = features.model.offer_features["trend"]
    return np.exp(trends - trends[:WARM_OFFER_COUNT].mean())


@pytest.mark.parametrize("encoding_source", [None, ScoreSource.ATTRIBUTES])
def test_new_offer_gets_demand_of_warm_offers_and_old_offer_does_not(encoding_source):
    demand = compute_relative_demand(build_features(3, encoding_source))
    assert demand[NEW_OFFER] == pytest.approx(1, abs=0.01)
    assert demand[OLD_OFFER] < 0.2


def test_catalogue_with_many_unused_rows_raises_demand_only_for_recent_start():
    start_days = np.full(WARM_OFFER_COUNT + 100, np.nan)
    start_days[NEW_OFFER] = DAY_COUNT
    demand = compute_relative_demand(build_features(100, start_days=start_days))
    assert demand[NEW_OFFER] == pytest.approx(1, abs=0.01)
    assert demand[NEW_OFFER + 1 :].max() < 0.05


@pytest.mark.parametrize("source", [ScoreSource.HISTORY, ScoreSource.ATTRIBUTES])
def test_encoded_offers_keep_their_vectors_and_name_their_sources(source):
    features = build_features(3, encoding_source=source)
    scorer = LinearHead({"intercept": 0, "personalization": 1}).build_scorer(features)
    offers = np.array([OLD_OFFER, NEW_OFFER, NEW_OFFER + 1])
    sources = [SCORE_SOURCES[index] for index in scorer.get_score_sources(np.zeros_like(offers), offers)]
    imputed_vectors = build_features(3).model.embeddings.offer_vectors[offers]
    assert sources == [source, source, ScoreSource.ATTRIBUTES]
    assert_array_equal((scorer.embeddings.offer_vectors[offers] == imputed_vectors).all(1), [False, False, True])
