"""Rotations between versions, and the measures of drift."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.evaluation.alignment import (
    MatchedVectors,
    compute_median_cosine,
    compute_psi,
    compute_rotations,
)
from tests.unit.model.builders import EMBEDDING_DIM, PROPERTY_SETTINGS, SEEDS, generate_embeddings

MATRIX_SHAPE = (20, 15)
TOLERANCE = 1e-4


def generate_rotation(rng: np.random.Generator) -> np.ndarray:
    return np.linalg.qr(rng.normal(size=(EMBEDDING_DIM, EMBEDDING_DIM))).Q


def align_with_rotated_parent(
    embeddings: Embeddings, customer_rotation: np.ndarray, offer_rotation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    customers = MatchedVectors(embeddings.customer_vectors, embeddings.customer_vectors @ customer_rotation)
    offers = MatchedVectors(embeddings.offer_vectors, embeddings.offer_vectors @ offer_rotation)
    return compute_rotations(embeddings, customers, offers)


@PROPERTY_SETTINGS
@given(seed=SEEDS)
def test_rotations_of_dot_product_with_rotated_parent_recover_that_rotation(seed):
    rng = np.random.default_rng(seed)
    rotation = generate_rotation(rng)
    actual = align_with_rotated_parent(generate_embeddings(rng, MATRIX_SHAPE), rotation, rotation)
    assert_allclose(actual, [rotation, rotation], atol=TOLERANCE)


def test_rotations_of_dot_product_with_differently_rotated_tables_preserve_dot_products():
    rng = np.random.default_rng(0)
    embeddings = generate_embeddings(rng, MATRIX_SHAPE)
    parent_rotations = generate_rotation(rng), generate_rotation(rng)
    customer_rotation, offer_rotation = align_with_rotated_parent(embeddings, *parent_rotations)
    actual = (embeddings.customer_vectors @ customer_rotation) @ (embeddings.offer_vectors @ offer_rotation).T
    assert_allclose(actual, embeddings.customer_vectors @ embeddings.offer_vectors.T, atol=TOLERANCE)


def test_rotations_with_interaction_layer_recover_rotation_of_each_table():
    rng = np.random.default_rng(0)
    expected = generate_rotation(rng), generate_rotation(rng)
    actual = align_with_rotated_parent(generate_embeddings(rng, MATRIX_SHAPE, "mlp"), *expected)
    assert_allclose(actual, expected, atol=TOLERANCE)


def test_rotations_with_two_branches_are_orthogonal_and_block_diagonal():
    rng = np.random.default_rng(0)
    embeddings = generate_embeddings(rng, MATRIX_SHAPE, "neumf")
    product_dim, _ = embeddings.branch_dims
    for rotation in align_with_rotated_parent(embeddings, generate_rotation(rng), generate_rotation(rng)):
        assert_allclose(rotation @ rotation.T, np.eye(EMBEDDING_DIM), atol=TOLERANCE)
        assert not rotation[:product_dim, product_dim:].any()
        assert not rotation[product_dim:, :product_dim].any()


def test_rotations_without_matched_ids_are_identity():
    embeddings = generate_embeddings(np.random.default_rng(0), MATRIX_SHAPE)
    no_vectors = MatchedVectors(np.zeros((0, EMBEDDING_DIM)), np.zeros((0, EMBEDDING_DIM)))
    assert_allclose(compute_rotations(embeddings, no_vectors, no_vectors), [np.eye(EMBEDDING_DIM)] * 2)


def test_median_cosine_with_zero_vector_counts_it_as_orthogonal():
    left = np.array([[2.0, 0], [3, 4], [0, 0]])
    right = np.array([[5.0, 0], [2, 0], [1, 1]])
    assert compute_median_cosine(left, right) == pytest.approx(0.6)


def test_psi_with_reordered_scores_is_zero():
    scores = np.random.default_rng(0).random(200)
    assert compute_psi(scores[::-1], scores) == 0


def test_psi_with_shifted_scores_matches_definition():
    parent_scores = np.arange(1000.0)
    # A shift of 50 moves half of the lowest decile to the highest. Each bin has a pseudocount of 0.5.
    parent_fraction, lowest_fraction, highest_fraction = np.array([100.5, 50.5, 150.5]) / 1005
    expected = sum(
        (fraction - parent_fraction) * np.log(fraction / parent_fraction)
        for fraction in (lowest_fraction, highest_fraction)
    )
    assert compute_psi(parent_scores + 50, parent_scores) == pytest.approx(expected)
