"""Defaults that several models derive from a history in the same way."""

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions, ResponseIndex

# Tuned on the validation splits of the datasets in docs/accuracy.md.
RECENCY_HALF_LIFE_SESSIONS = 3.5


def select_size(size_by_min_offer_count: dict[int, int], interactions: Interactions) -> int:
    """Return the largest size whose key the mean number of offers for each customer reaches."""
    offers_per_customer = interactions.mean_offers_per_customer
    return max(size for minimum, size in size_by_min_offer_count.items() if offers_per_customer >= minimum)


def compute_recency_factors(responses: ResponseIndex, min_weight: float) -> np.ndarray:
    """Return the factor on each pair's weight in a loss, which falls toward `min_weight` with its age."""
    return min_weight + responses.compute_recency_weights(RECENCY_HALF_LIFE_SESSIONS)
