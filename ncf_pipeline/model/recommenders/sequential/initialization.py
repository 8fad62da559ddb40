"""Initial offer vectors from the SVD of a co-occurrence matrix, which saves passes of gradient descent."""

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.data.pairs import compute_pair_keys, compute_row_offsets
from ncf_pipeline.model.data.sequences import Sequences
from ncf_pipeline.model.recommenders.svd import SparseMatrix, compute_degree_scales, compute_truncated_svd

# The constants below were tuned on each customer's last training event in MovieLens-1M and Amazon Beauty.
# Two events co-occur if they are at most this many of a customer's baskets apart.
MAX_BASKET_DISTANCE = 3
SAMPLED_PAIRS_PER_EVENT = 16
MAX_SAMPLED_PAIR_COUNT = 4_000_000
# A vector is divided by its norm to this power, and all are then scaled to the mean norm.
NORM_EXPONENT = 0.8
MEAN_NORM = 0.6
MIN_NORM = 1e-6


def compute_cooccurrence_vectors(sequences: Sequences, offer_count: int, dim: int, rng: np.random.Generator) -> Tensor:
    """Return [offer_count, dim]. An offer that co-occurs with no other has a zero vector."""
    vectors = torch.zeros(offer_count, dim)
    left_offers, right_offers = _sample_cooccurrences(sequences, rng)
    if not len(left_offers):
        return vectors
    matrix = _build_normalized_matrix(left_offers, right_offers, offer_count)
    svd = compute_truncated_svd(matrix, dim, seed=int(rng.integers(2**31)))
    # The leading component is popularity, which the offer priors already model.
    factors = (svd.left_vectors * svd.singular_values.sqrt())[:, 1 : dim + 1]
    vectors[:, : factors.shape[1]] = factors
    vectors /= vectors.norm(dim=1, keepdim=True).clamp(min=MIN_NORM) ** NORM_EXPONENT
    norms = vectors.norm(dim=1)[np.diff(matrix.row_offsets) > 0]
    return vectors * (MEAN_NORM / norms.mean().clamp(min=MIN_NORM))


def _sample_cooccurrences(sequences: Sequences, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the offers of random pairs of positive events that co-occur."""
    events = np.flatnonzero(sequences.is_positive)
    pair_count = min(SAMPLED_PAIRS_PER_EVENT * len(events), MAX_SAMPLED_PAIR_COUNT)
    events = events[np.linspace(0, len(events), pair_count, endpoint=False).astype(np.int64)]
    start_baskets, end_baskets = sequences.find_basket_ranges(events, MAX_BASKET_DISTANCE)
    other_events = rng.integers(sequences.event_offsets[start_baskets], sequences.event_offsets[end_baskets])
    left_offers = sequences.offers[events]
    right_offers = sequences.offers[other_events]
    is_used = sequences.is_positive[other_events] & (left_offers != right_offers)
    return left_offers[is_used], right_offers[is_used]


def _build_normalized_matrix(left_offers: np.ndarray, right_offers: np.ndarray, offer_count: int) -> SparseMatrix:
    """Return the symmetric matrix of log counts, scaled so that the most popular offers do not dominate its SVD."""
    forward_keys = compute_pair_keys(left_offers, right_offers, offer_count)
    backward_keys = compute_pair_keys(right_offers, left_offers, offer_count)
    keys, counts = np.unique(np.concatenate([forward_keys, backward_keys]), return_counts=True)
    rows, columns = np.divmod(keys, offer_count)
    values = np.log1p(counts)
    scales = compute_degree_scales(np.bincount(rows, values, offer_count))
    values *= scales[rows] * scales[columns]
    row_offsets = compute_row_offsets(rows, offer_count)
    return SparseMatrix(row_offsets, columns.astype(np.int32), values.astype(np.float32), offer_count)
