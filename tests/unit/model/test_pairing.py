"""The pairing AUC, on planted preferences."""

from dataclasses import replace

import numpy as np
import pytest

from ncf_pipeline.model.evaluation.pairing import compute_pairing_auc
from tests.unit.model.builders import build_embeddings, sample_normal

SIZE = 400
INDICES = np.arange(SIZE)
# Each customer prefers the offer with their own index.
EMBEDDINGS = build_embeddings(np.eye(SIZE), np.eye(SIZE))


def test_pairing_auc_of_preferred_offers_is_one_whatever_the_biases():
    rng = np.random.default_rng(0)
    biased = replace(
        EMBEDDINGS, customer_biases=10 * sample_normal(rng, SIZE), offer_biases=10 * sample_normal(rng, SIZE)
    )
    assert compute_pairing_auc(biased, INDICES, INDICES) == (1, SIZE)


def test_pairing_auc_of_shuffled_ids_is_at_chance():
    rng = np.random.default_rng(0)
    vectors = sample_normal(rng, SIZE, 8)
    auc, _ = compute_pairing_auc(build_embeddings(vectors, vectors), INDICES, rng.permutation(SIZE))
    assert auc == pytest.approx(0.5, abs=0.05)


def test_pairing_auc_with_promoted_offer_uses_two_of_its_responses():
    offers = np.where(INDICES < 100, INDICES, SIZE - 1)
    auc, response_count = compute_pairing_auc(EMBEDDINGS, INDICES, offers)
    assert response_count == 102
    assert auc > 0.99


@pytest.mark.parametrize(
    ("customers", "offers"),
    [(np.full(SIZE, -1), INDICES), (np.zeros(SIZE, int), INDICES), (INDICES, np.zeros(SIZE, int))],
)
def test_pairing_auc_without_two_known_customers_and_offers_is_unmeasured(customers, offers):
    assert compute_pairing_auc(EMBEDDINGS, customers, offers) == (0.5, 0)
