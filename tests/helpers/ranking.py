"""A top-k problem with a known result, at any number of customers."""

import numpy as np

from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.model.ranking.eligibility import Eligibility
from ncf_pipeline.model.ranking.top_k import compute_top_k

OFFER_COUNT = 2000
K = 3


def rank_tied_scores(customer_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rank equal scores, with only the pair (customer 0, offer 1) excluded.

    Returns:
        Each customer's top `K` offer indices, and each offer's top `K` customer indices.
    """
    excluded_pairs = PairSet.from_arrays(np.array([0]), np.array([1]), (customer_count, OFFER_COUNT))
    eligibility = Eligibility(np.ones(customer_count, bool), np.ones(OFFER_COUNT, bool), excluded_pairs)
    rankings = compute_top_k(np.zeros(OFFER_COUNT), eligibility, K, K)
    return rankings.recommendations.columns, rankings.audiences.columns
