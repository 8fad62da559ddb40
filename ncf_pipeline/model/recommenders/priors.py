"""Statistics that are fixed before training: each offer's prior bias, and the noise level of the matrix."""

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.statistics import PSEUDOCOUNT, compute_base_log_odds, compute_smoothed_log_odds


def compute_offer_log_odds(interactions: Interactions) -> np.ndarray:
    """Return [O]: the log odds of each offer's response rate over its trials, shrunk toward the overall rate."""
    offers = interactions.offers[interactions.is_trial]
    labels = interactions.is_response[interactions.is_trial]
    response_counts = np.bincount(offers, labels, interactions.offer_count)
    trial_counts = np.bincount(offers, minlength=interactions.offer_count)
    return compute_smoothed_log_odds(response_counts, trial_counts, compute_base_log_odds(labels))


def compute_log_popularity(offer_weights: np.ndarray) -> np.ndarray:
    """Return the log of each offer's weight, relative to the mean of the nonzero weights."""
    return np.log((offer_weights + PSEUDOCOUNT) / offer_weights[offer_weights > 0].mean())


def compute_noise_level(customer_weights: np.ndarray, offer_weights: np.ndarray, entry_count: int) -> float:
    """Return the largest singular value of a matrix of `entry_count` random entries of unit variance.

    The matrix has a row or a column for each nonzero weight. An L2 penalty suppresses every factor that is weaker than
    itself, so it is scaled by this value.
    """
    entries_per_customer = entry_count / np.count_nonzero(customer_weights)
    entries_per_offer = entry_count / np.count_nonzero(offer_weights)
    return float(np.sqrt(entries_per_customer) + np.sqrt(entries_per_offer))
