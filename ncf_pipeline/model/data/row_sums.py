"""Sums of a matrix's rows within groups, without a copy of the gathered rows."""

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from ncf_pipeline.model.data.pairs import compute_row_offsets


def sum_row_groups(
    matrix: np.ndarray, row_indices: np.ndarray, sorted_groups: np.ndarray, group_count: int
) -> np.ndarray:
    """Return [group_count, columns]: the sum of `matrix[row_indices]` within each group."""
    offsets = torch.from_numpy(compute_row_offsets(sorted_groups, group_count)[:-1]).long()
    return embedding_bag(torch.from_numpy(row_indices).long(), torch.from_numpy(matrix), offsets, mode="sum").numpy()
