"""KernelSHAP (Lundberg and Lee, 2017): Shapley values as a weighted least-squares fit over coalitions of features."""

from math import comb

import numpy as np

# Up to this many features, every coalition is used, and the values are exact.
MAX_EXACT_FEATURE_COUNT = 12
MIN_SAMPLE_PAIRS_PER_FEATURE = 2


def sample_coalitions(feature_count: int, sample_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return coalition masks [S, M] and their Shapley kernel weights [S]. Each sample is paired with its complement."""
    if feature_count <= MAX_EXACT_FEATURE_COUNT:
        masks = (np.arange(1, 2**feature_count - 1)[:, None] >> np.arange(feature_count)) & 1
        weights = [1 / (comb(feature_count, size) * size * (feature_count - size)) for size in masks.sum(1)]
        return masks, np.array(weights)
    pair_count = max(sample_count // 2, MIN_SAMPLE_PAIRS_PER_FEATURE * feature_count)
    # The sizes are evenly spaced quantiles of the lower half of the kernel's mass, which makes all weights equal.
    possible_sizes = np.arange(1, feature_count)
    cumulative_mass = np.cumsum(1 / (possible_sizes * (feature_count - possible_sizes)))
    quantiles = (np.arange(pair_count) + 0.5) / pair_count * cumulative_mass[-1] / 2
    sizes = possible_sizes[np.searchsorted(cumulative_mass, quantiles)]
    masks = np.random.default_rng(seed).random((pair_count, feature_count)).argsort(1) < sizes[:, None]
    # Single-feature coalitions cycle through the features, so that none is left out.
    is_singleton = sizes == 1
    masks[is_singleton] = np.eye(feature_count, dtype=bool)[np.arange(is_singleton.sum()) % feature_count]
    return np.vstack([masks, ~masks]).astype(np.int64), np.ones(2 * pair_count)


def build_solver_matrix(masks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the [S + 1, M] linear map from coalition gains to Shapley values.

    The last input is the gain of the full coalition, which the values are constrained to sum to.
    """
    coalition_count, feature_count = masks.shape
    system = np.ones((feature_count + 1, feature_count + 1))
    system[:-1, :-1] = masks.T @ (masks * weights[:, None])
    system[-1, -1] = 0
    right_hand_sides = np.zeros((feature_count + 1, coalition_count + 1))
    right_hand_sides[:-1, :-1] = masks.T * weights
    right_hand_sides[-1, -1] = 1
    return np.linalg.solve(system, right_hand_sides)[:-1].T
