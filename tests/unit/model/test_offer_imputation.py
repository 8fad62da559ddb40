"""Embeddings that are imputed from offer attributes, against a ridge regression in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS, Embeddings
from ncf_pipeline.model.ranking import offer_imputation
from ncf_pipeline.model.ranking.offer_imputation import (
    RIDGE_PENALTY,
    AttributeRegression,
    ImputedEmbeddings,
    impute_cold_offer_embeddings,
)
from tests.unit.model.builders import PROPERTY_SETTINGS, SEEDS, convert_mask_to_pairs, generate_embeddings

TOLERANCE = 1e-5


def generate_offer_embeddings(is_warm: np.ndarray, seed: int = 0) -> Embeddings:
    embeddings = generate_embeddings(np.random.default_rng(seed), (2, len(is_warm)))
    return replace(embeddings, offer_counts=np.where(is_warm, MIN_WARM_INTERACTIONS, MIN_WARM_INTERACTIONS - 1))


def build_attributes(has_value: np.ndarray) -> Attributes:
    return Attributes(convert_mask_to_pairs(has_value))


def impute_embeddings(embeddings: Embeddings, attributes: Attributes | None) -> ImputedEmbeddings:
    regression = AttributeRegression.from_attributes(attributes, embeddings.warm_offer_mask)
    return impute_cold_offer_embeddings(embeddings, regression)


def predict_by_ridge(design: np.ndarray, targets: np.ndarray, is_warm: np.ndarray) -> np.ndarray:
    """Return every offer's prediction, by least squares on the warm rows and one penalty row for each column."""
    mean = targets[is_warm].mean(0)
    column_count = design.shape[1]
    augmented_design = np.vstack([design[is_warm], np.sqrt(RIDGE_PENALTY) * np.eye(column_count)])
    augmented_targets = np.concatenate([targets[is_warm] - mean, np.zeros((column_count, *mean.shape))])
    coefficients, *_ = np.linalg.lstsq(augmented_design, augmented_targets)
    return design @ coefficients + mean


@PROPERTY_SETTINGS
@given(seed=SEEDS)
def test_imputation_with_random_attributes_replaces_only_cold_offers_by_ridge_prediction(seed):
    rng = np.random.default_rng(seed)
    is_warm = rng.permutation(12) < 7
    has_value = rng.random((12, 5)) < 0.3
    embeddings = generate_offer_embeddings(is_warm, seed)

    result = impute_embeddings(embeddings, build_attributes(has_value))

    is_imputed = ~is_warm & (has_value & has_value[is_warm].any(0)).any(1)
    vectors = predict_by_ridge(has_value, embeddings.offer_vectors, is_warm)
    biases = predict_by_ridge(has_value, embeddings.offer_biases, is_warm)
    priors = predict_by_ridge(has_value, embeddings.offer_priors, is_warm) - embeddings.offer_priors[is_warm].mean()
    expected_vectors = np.where(is_imputed[:, None], vectors, embeddings.offer_vectors)
    assert_array_equal(result.is_imputed, is_imputed)
    assert_allclose(result.embeddings.offer_vectors, expected_vectors, atol=TOLERANCE)
    assert_allclose(
        result.embeddings.offer_biases, np.where(is_imputed, biases, embeddings.offer_biases), atol=TOLERANCE
    )
    assert_allclose(result.content_priors, priors * is_imputed, atol=TOLERANCE)


def test_imputation_with_shared_attribute_leaves_input_unmodified():
    is_warm = np.array([True, True, False])
    embeddings = generate_offer_embeddings(is_warm)
    result = impute_embeddings(embeddings, build_attributes(np.ones((3, 1), bool)))
    assert result.is_imputed.tolist() == [False, False, True]
    assert_array_equal(embeddings.offer_vectors, generate_offer_embeddings(is_warm).offer_vectors)


def test_imputation_above_value_limit_uses_only_most_common_values(monkeypatch):
    monkeypatch.setattr(offer_imputation, "MAX_ATTRIBUTE_VALUE_COUNT", 1)
    is_warm = np.array([True, True, True, False, False])
    has_value = np.eye(2, dtype=bool)[[0, 1, 1, 0, 1]]
    result = impute_embeddings(generate_offer_embeddings(is_warm), build_attributes(has_value))
    assert np.flatnonzero(result.is_imputed).tolist() == [4]


@pytest.mark.parametrize(
    ("is_warm", "has_value"),
    [
        pytest.param([True, True, False], None, id="no_attributes"),
        pytest.param([True, True, True], [True, True, True], id="no_cold_offer"),
        pytest.param([True, False, False], [True, True, True], id="one_warm_offer"),
        pytest.param([True, True, False], [False, False, True], id="no_warm_offer_with_value"),
    ],
)
def test_imputation_without_usable_attributes_changes_nothing(is_warm, has_value):
    embeddings = generate_offer_embeddings(np.array(is_warm))
    attributes = None if has_value is None else build_attributes(np.array(has_value)[:, None])
    result = impute_embeddings(embeddings, attributes)
    assert not result.is_imputed.any()
    assert not result.content_priors.any()
    assert_array_equal(result.embeddings.offer_vectors, embeddings.offer_vectors)
