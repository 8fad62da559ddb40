"""Deterministic subsamples and chunks, which bound the cost and the memory of a computation."""

import numpy as np

from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS


def subsample_evenly(values: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced entries of `values`."""
    return values[np.linspace(0, len(values) - 1, min(max_count, len(values))).astype(np.int64)]


def sample_warm_rows(interaction_counts: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` indices of warm rows or, if fewer than two are warm, of rows with any interaction."""
    rows = np.flatnonzero(interaction_counts >= MIN_WARM_INTERACTIONS)
    if len(rows) < 2:
        rows = np.flatnonzero(interaction_counts)
    return subsample_evenly(rows, max_count)


def split_into_slices(row_count: int, slice_size: int) -> list[slice]:
    return [slice(start, start + slice_size) for start in range(0, row_count, slice_size)]
