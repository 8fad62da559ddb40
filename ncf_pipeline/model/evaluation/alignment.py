"""Rotate a version's embeddings onto its parent's, so that a vector keeps its meaning, and measure what still moves."""

from dataclasses import dataclass

import numpy as np

from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.statistics import MIN_POSITIVE, PSEUDOCOUNT

PSI_BIN_COUNT = 10


@dataclass(frozen=True)
class MatchedVectors:
    """The vectors [n, D] of the ids that are warm in both versions."""

    current: np.ndarray  # as trained
    parent: np.ndarray  # as published

    @property
    def covariance(self) -> np.ndarray:
        return self.current.T.astype(np.float64) @ self.parent / max(1, len(self.current))


def compute_rotations(
    embeddings: Embeddings, customers: MatchedVectors, offers: MatchedVectors
) -> tuple[np.ndarray, np.ndarray]:
    """Return the customers' and the offers' rotations [D, D], such that published = trained @ rotation.

    The two tables of a dot product share one rotation, which preserves their dot products.
    """
    if embeddings.interaction_layer is None:
        rotation = _solve_procrustes(customers.covariance + offers.covariance, embeddings)
        return rotation, rotation
    return _solve_procrustes(customers.covariance, embeddings), _solve_procrustes(offers.covariance, embeddings)


def _solve_procrustes(covariance: np.ndarray, embeddings: Embeddings) -> np.ndarray:
    """Return the best orthogonal map (Schönemann, 1966) that does not mix the product and MLP branches."""
    product_dim = embeddings.layer.product_dim
    rotation = np.eye(embeddings.embedding_dim)
    for branch in (slice(product_dim), slice(product_dim, None)):
        if covariance[branch, branch].any():
            left, _, right = np.linalg.svd(covariance[branch, branch])
            rotation[branch, branch] = left @ right
    return rotation.astype(np.float32)


def compute_median_cosine(left: np.ndarray, right: np.ndarray) -> float:
    """Return the median cosine between corresponding rows."""
    norm_products = np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1)
    return float(np.median((left * right).sum(1) / np.maximum(norm_products, MIN_POSITIVE)))


def compute_psi(current_scores: np.ndarray, parent_scores: np.ndarray) -> float:
    """Return the population stability index of `current_scores`, over the deciles of `parent_scores`."""
    edges = np.unique(np.quantile(parent_scores, np.arange(1, PSI_BIN_COUNT) / PSI_BIN_COUNT))
    current_fractions = _compute_bin_fractions(current_scores, edges)
    parent_fractions = _compute_bin_fractions(parent_scores, edges)
    return float((current_fractions - parent_fractions) @ np.log(current_fractions / parent_fractions))


def _compute_bin_fractions(scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
    smoothed_counts = np.bincount(np.searchsorted(edges, scores), minlength=len(edges) + 1) + PSEUDOCOUNT
    return smoothed_counts / smoothed_counts.sum()
