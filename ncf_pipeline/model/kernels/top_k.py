"""Top-k selection along the rows and the columns of a block of scores.

A heap is a pair of arrays, `scores` and `indices`. Its root is its worst entry: the lowest score and, among equal
scores, the highest index.
"""

import numpy as np
from numpy import ndarray as Array

from ncf_pipeline.model.kernels.compilation import compile_kernel

NEGATIVE_INFINITY = np.float32(-np.inf)
# Scores are tested against the threshold in vectorized chunks of this size, and most chunks are then skipped.
SCAN_CHUNK_SIZE = 32
# Heaps are updated in groups of this size, which stay in the CPU cache.
HEAP_GROUP_SIZE = 64
# The threshold estimate uses one group of lanes for each K_PER_LANE_GROUP of k, so there are always more than k lanes.
LANE_GROUP_SIZE = 64
K_PER_LANE_GROUP = 48

# A CSR matrix: row offsets, int32 columns and float32 values.
SparseRows = tuple[Array, Array, Array]


@compile_kernel
def _replace_heap_root(scores: Array, indices: Array, score: float, index: int) -> None:
    node = 0
    while 2 * node + 1 < len(scores):
        child = 2 * node + 1
        if child + 1 < len(scores) and (scores[child + 1], -indices[child + 1]) < (scores[child], -indices[child]):
            child += 1
        if (score, -index) <= (scores[child], -indices[child]):
            break
        scores[node] = scores[child]
        indices[node] = indices[child]
        node = child
    scores[node] = score
    indices[node] = index


@compile_kernel
def _estimate_top_k_threshold(row: Array, k: int, lane_maxima: Array) -> np.float32:
    """Return a strict lower bound of the k best scores of `row`: just under the k-th largest maximum of its lanes."""
    lane_maxima[:] = -np.inf
    for start in range(0, len(row), len(lane_maxima)):
        chunk = row[start : start + len(lane_maxima)]
        for j in range(len(chunk)):
            lane_maxima[j] = chunk[j] if chunk[j] > lane_maxima[j] else lane_maxima[j]
    threshold = NEGATIVE_INFINITY
    for maximum in lane_maxima:
        rank = np.int32(0)
        for j in range(len(lane_maxima)):
            rank = np.int32(rank + (lane_maxima[j] >= maximum))
        threshold = max(threshold, maximum if rank >= k else NEGATIVE_INFINITY)
    return np.nextafter(threshold, NEGATIVE_INFINITY)


@compile_kernel
def select_row_top_k(block: Array, start_columns: Array, k: int) -> tuple[Array, Array]:
    """Return the scores and columns of each row's k best entries, best first, padded with scores of -inf.

    Row i is scanned cyclically from `start_columns[i]`. Among equal scores, the first one scanned ranks highest.
    """
    scores = np.full((len(block), k), -np.inf, np.float32)
    columns = np.zeros((len(block), k), np.int32)
    lane_maxima = np.empty(LANE_GROUP_SIZE * (1 + k // K_PER_LANE_GROUP), np.float32)
    for i in range(len(block)):
        top_scores = scores[i]
        top_columns = columns[i]
        threshold = _estimate_top_k_threshold(block[i], k, lane_maxima)
        for scan_start, scan_end in ((start_columns[i], block.shape[1]), (0, start_columns[i])):
            for start in range(scan_start, scan_end, SCAN_CHUNK_SIZE):
                chunk = block[i, start : min(start + SCAN_CHUNK_SIZE, scan_end)]
                has_candidate = False
                for j in range(len(chunk)):
                    has_candidate |= chunk[j] > threshold
                if not has_candidate:
                    continue
                for j in range(len(chunk)):
                    if chunk[j] > threshold:
                        position = k - 1
                        while position > 0 and top_scores[position - 1] < chunk[j]:
                            top_scores[position] = top_scores[position - 1]
                            top_columns[position] = top_columns[position - 1]
                            position -= 1
                        top_scores[position] = chunk[j]
                        top_columns[position] = start + j
                        threshold = max(threshold, top_scores[k - 1])
    return scores, columns


@compile_kernel
def update_column_top_k(block: Array, row_indices: Array, scores: Array, indices: Array) -> None:
    """Push each column of `block` into that column's heap. `row_indices` labels the rows, and must be ascending."""
    for start in range(0, len(scores), HEAP_GROUP_SIZE):
        thresholds = scores[start : start + HEAP_GROUP_SIZE, 0].copy()
        for i in range(len(block)):
            chunk = block[i, start : start + HEAP_GROUP_SIZE]
            has_candidate = False
            for j in range(len(chunk)):
                has_candidate |= chunk[j] > thresholds[j]
            if has_candidate:
                for j in range(len(chunk)):
                    if chunk[j] > thresholds[j]:
                        _replace_heap_root(scores[start + j], indices[start + j], chunk[j], row_indices[i])
                        thresholds[j] = scores[start + j, 0]


@compile_kernel
def merge_heaps(scores: Array, indices: Array, other_scores: Array, other_indices: Array) -> None:
    """Push the entries of each other heap into the corresponding heap of `scores` and `indices`."""
    for i in range(len(scores)):
        for j in range(scores.shape[1]):
            if (other_scores[i, j], -other_indices[i, j]) > (scores[i, 0], -indices[i, 0]):
                _replace_heap_root(scores[i], indices[i], other_scores[i, j], other_indices[i, j])


@compile_kernel
def sort_heaps(scores: Array, indices: Array) -> None:
    """Sort each heap in place, best first."""
    for i in range(len(scores)):
        for end in range(scores.shape[1] - 1, 0, -1):
            score = scores[i, end]
            index = indices[i, end]
            scores[i, end] = scores[i, 0]
            indices[i, end] = indices[i, 0]
            _replace_heap_root(scores[i, :end], indices[i, :end], score, index)


@compile_kernel
def select_product_top_k(
    left: SparseRows, right: SparseRows, excluded: SparseRows, rows: Array, column_count: int, k: int
) -> tuple[Array, Array]:
    """Return the scores and columns of the k best entries in each of `rows` of the product `left @ right`.

    All values must be positive. The entries of `excluded` are skipped. A result row is an unsorted heap, padded with
    scores of 0.
    """
    left_offsets, left_columns, left_values = left
    right_offsets, right_columns, right_values = right
    excluded_offsets, excluded_columns, _ = excluded
    scores = np.zeros((len(rows), k), np.float32)
    columns = np.zeros((len(rows), k), np.int32)
    sums = np.zeros(column_count, np.float32)
    nonzero_columns = np.empty(column_count + 1, np.int32)
    for i, row in enumerate(rows):
        nonzero_count = 0
        for left_entry in range(left_offsets[row], left_offsets[row + 1]):
            inner = left_columns[left_entry]
            for right_entry in range(right_offsets[inner], right_offsets[inner + 1]):
                column = right_columns[right_entry]
                nonzero_columns[nonzero_count] = column
                nonzero_count += sums[column] == 0
                sums[column] += left_values[left_entry] * right_values[right_entry]
        sums[excluded_columns[excluded_offsets[row] : excluded_offsets[row + 1]]] = 0
        for column in nonzero_columns[:nonzero_count]:
            if sums[column] > scores[i, 0]:
                _replace_heap_root(scores[i], columns[i], sums[column], column)
            sums[column] = 0
    return scores, columns
