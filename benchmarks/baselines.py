"""The alternating least squares (ALS) baseline from `implicit`, with one BLAS thread, as its documentation advises."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.recommenders.history_defaults import compute_recency_factors
from ncf_pipeline.model.recommenders.ncf.sampler import MIN_RECENCY_WEIGHT

# `AlternatingLeastSquares` is a factory, whose result's class depends on the device.
ALSModel = Any


class ALSParameters(NamedTuple):
    factors: int
    regularization: float
    alpha: float


def build_interaction_matrix(interactions: Interactions, use_recency: bool = False) -> csr_matrix:
    """Return the customer-by-offer matrix of responses, whose entries have a mean of 1.

    With `use_recency`, the entries are the pipeline's recency weights. Otherwise they are all equal.
    """
    responses = interactions.responses
    weights = compute_recency_factors(responses, MIN_RECENCY_WEIGHT) if use_recency else np.ones(len(responses.pairs))
    normalized_weights = (weights / weights.mean()).astype(np.float32)
    coordinates = (responses.pairs.customers, responses.pairs.offers)
    return csr_matrix((normalized_weights, coordinates), interactions.matrix_shape)


def fit_als(
    matrix: csr_matrix,
    parameters: ALSParameters,
    seed: int = 0,
    iteration_count: int = 12,
    on_iteration: Callable[[ALSModel], None] | None = None,
) -> ALSModel:
    """Fit ALS to `matrix`, and call `on_iteration` with the model after each iteration."""
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(**parameters._asdict(), iterations=iteration_count, random_state=seed)
        callback = (lambda *_: on_iteration(model)) if on_iteration else None
        model.fit(matrix, show_progress=False, callback=callback)
    return model


def compute_score_matrix(model: ALSModel) -> np.ndarray:
    """Return the score of every pair, with shape [customer_count, offer_count]."""
    return model.user_factors @ model.item_factors.T


def score_candidates(model: ALSModel, candidates: np.ndarray) -> np.ndarray:
    """Return the score of each offer index in `candidates`, which has one row for each customer."""
    return np.take_along_axis(compute_score_matrix(model), candidates, axis=1)
