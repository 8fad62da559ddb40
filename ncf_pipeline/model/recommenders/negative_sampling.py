"""Sampling without replacement, for the negatives that a batch shares."""

import numpy as np

from ncf_pipeline.model.data.pairs import mark_group_starts

INCLUSION_ITERATION_COUNT = 6


def compute_inclusion_probabilities(weights: np.ndarray, sample_size: int) -> np.ndarray:
    """Return probabilities in proportion to `weights`, capped at 1, whose sum is about `sample_size`."""
    if np.count_nonzero(weights) <= sample_size:
        return (weights > 0).astype(np.float64)
    probabilities = weights
    for _ in range(INCLUSION_ITERATION_COUNT):
        probabilities = np.minimum(1, probabilities * (sample_size / probabilities.sum()))
    return probabilities


def draw_systematic_sample(cumulative_probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return distinct indices, each included with exactly its inclusion probability."""
    points = np.arange(rng.random(), cumulative_probabilities[-1], 1)
    indices = np.searchsorted(cumulative_probabilities, points, side="right")
    return indices[mark_group_starts(indices)]


class PeriodicSampler:
    """Includes each index at regular intervals, from a random phase, so that its count has almost no variance.

    An index that is a negative too seldom by chance gets too high a score. Unlike in a systematic sample, the indices
    that are drawn together also differ from one draw to the next.
    """

    def __init__(self, probabilities: np.ndarray, rng: np.random.Generator) -> None:
        self.probabilities = probabilities
        self._phases = rng.random(len(probabilities))

    def draw_sample(self) -> np.ndarray:
        self._phases += self.probabilities
        indices = np.flatnonzero(self._phases >= 1)
        self._phases[indices] -= 1
        return indices
