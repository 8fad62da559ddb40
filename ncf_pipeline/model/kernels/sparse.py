"""Sampling, masking and aggregation over sparse entries."""

import numpy as np
from numpy import ndarray as Array

from ncf_pipeline.model.kernels.compilation import compile_kernel

# A binary search is faster than a linear scan above this many entries for each sample.
BINARY_SEARCH_ENTRIES_PER_SAMPLE = 16


@compile_kernel
def sample_row_entries(
    row_offsets: Array, cumulative_weights: Array, rows: Array, uniform_values: Array, sample_count: int
) -> Array:
    """Sample entries from rows of a CSR matrix in proportion to their weights, by systematic sampling.

    Args:
        row_offsets: The matrix's row offsets.
        cumulative_weights: The running sum of all entries' weights, starting with 0.
        rows: [B] The rows to sample from.
        uniform_values: [B] A random number in [0, 1) for each row.
        sample_count: The number of samples from each row.

    Returns:
        [B, sample_count] Entry indices, ascending within each row.
    """
    entries = np.empty((len(rows), sample_count), np.int64)
    preceding_counts = np.empty(sample_count + 1, np.int64)
    for i, row in enumerate(rows):
        start = row_offsets[row]
        end = row_offsets[row + 1]
        spacing = (cumulative_weights[end] - cumulative_weights[start]) / sample_count
        entries[i] = start
        if end - start > BINARY_SEARCH_ENTRIES_PER_SAMPLE * sample_count:
            for k in range(sample_count):
                target_weight = cumulative_weights[start] + (k + uniform_values[i]) * spacing
                entries[i, k] += np.searchsorted(cumulative_weights[start + 1 : end], target_weight, "right")
            continue
        # A branch-free scan: count the entries that end before each sample.
        preceding_counts[:] = 0
        for entry in range(start + 1, end):
            next_sample = int((cumulative_weights[entry] - cumulative_weights[start]) / spacing - uniform_values[i] + 1)
            preceding_counts[min(sample_count, next_sample)] += 1
        for k in range(sample_count):
            preceding_counts[k + 1] += preceding_counts[k]
            entries[i, k] += preceding_counts[k]
    return entries


@compile_kernel
def mask_row_entries(
    row_offsets: Array, offers: Array, customers: Array, column_by_offer: Array, block: Array, value: float
) -> None:
    """Set `block[i, column_by_offer[offer]]` to `value` for each offer in the CSR row `customers[i]`.

    An offer with a negative column is skipped.
    """
    for i, customer in enumerate(customers):
        for entry in range(row_offsets[customer], row_offsets[customer + 1]):
            column = column_by_offer[offers[entry]]
            if column >= 0:
                block[i, column] = value


@compile_kernel
def compute_decayed_sums(
    groups: Array, days: Array, weights: Array, end_day: float, decay_by_age: Array, bins_per_day: int, group_count: int
) -> Array:
    """Return [group_count, F]: each group's sum of `weights * decay_by_age[age bin]`, over entries before `end_day`."""
    sums = np.zeros((group_count, decay_by_age.shape[1]))
    for i in range(len(days)):
        if days[i] < end_day:
            group_sums = sums[groups[i]]
            age_bin = min(int((end_day - days[i]) * bins_per_day), len(decay_by_age) - 1)
            decays = decay_by_age[age_bin]
            for f in range(len(decays)):
                group_sums[f] += weights[i] * decays[f]
    return sums


@compile_kernel
def mask_sequence_prefixes(
    offers: Array, starts: Array, ends: Array, max_scan_count: int, column_by_offer: Array, values: Array
) -> Array:
    """Return a copy of `values` [N] for each range i, with -inf at the columns of `offers[starts[i] : ends[i]]`.

    A range that extends the previous one continues its scan. Any other covers only its last `max_scan_count` entries.
    An offer with a negative column is skipped.
    """
    result = np.empty((len(starts), len(values)), np.float32)
    row = values.copy()
    for i in range(len(starts)):
        scan_start = max(starts[i], ends[i] - max_scan_count)
        if i > 0 and starts[i] == starts[i - 1] and scan_start <= ends[i - 1] <= ends[i]:
            scan_start = ends[i - 1]
        else:
            for j in range(len(values)):
                row[j] = values[j]
        for entry in range(scan_start, ends[i]):
            column = column_by_offer[offers[entry]]
            if column >= 0:
                row[column] = -np.inf
        for j in range(len(values)):
            result[i, j] = row[j]
    return result
