"""The health check on embeddings with known defects."""

import numpy as np
import pytest

from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.evaluation.health import compute_embedding_statistics, find_health_error

CUSTOMER_COUNT = 50
OFFER_COUNT = 40


@pytest.fixture
def embeddings():
    """Random 8-dimensional embeddings, in which every customer and offer is warm."""
    generator = np.random.default_rng(0)
    return Embeddings(
        customer_vectors=generator.normal(0, 0.2, (CUSTOMER_COUNT, 8)).astype(np.float32),
        offer_vectors=generator.normal(0, 0.2, (OFFER_COUNT, 8)).astype(np.float32),
        customer_biases=np.zeros(CUSTOMER_COUNT, np.float32),
        offer_biases=np.zeros(OFFER_COUNT, np.float32),
        offer_priors=np.zeros(OFFER_COUNT, np.float32),
        customer_counts=np.full(CUSTOMER_COUNT, 10),
        offer_counts=np.full(OFFER_COUNT, 10),
    )


def inflate_offer_biases(embeddings, max_bias):
    """Make the offer biases dominate the logits, while the vectors keep their full rank."""
    embeddings.customer_vectors[:] *= 0.05
    embeddings.offer_biases[:] = np.linspace(-max_bias, max_bias, OFFER_COUNT)


def test_health_check_with_random_embeddings_passes(embeddings):
    assert find_health_error(embeddings) is None


def test_health_check_with_identical_customers_names_collapsed_table(embeddings):
    embeddings.customer_vectors[:] = embeddings.customer_vectors[0]
    assert "customer_embeddings" in find_health_error(embeddings)


def test_health_check_with_dominant_offer_biases_fails_despite_high_rank(embeddings):
    inflate_offer_biases(embeddings, max_bias=20)
    customer_statistics, _ = compute_embedding_statistics(embeddings)
    assert customer_statistics.effective_rank > 6
    assert "model.weight_decay" in find_health_error(embeddings)


def test_health_check_with_diverged_logits_names_only_learning_rate(embeddings):
    inflate_offer_biases(embeddings, max_bias=10_000)
    error = find_health_error(embeddings)
    assert "model.learning_rate" in error
    assert "model.weight_decay" not in error
