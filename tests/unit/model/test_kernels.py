"""The Numba kernels and their autograd wrappers, against plain NumPy and PyTorch."""

import numpy as np
import pytest
import torch

from ncf_pipeline.model import ops
from ncf_pipeline.model.kernels.sparse import sample_row_entries
from ncf_pipeline.model.kernels.top_k import select_row_top_k


def generate_parameters(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator, requires_grad=True) for shape in shapes]


def assert_same_gradients(actual_output, expected_output, parameters):
    actual_gradients = torch.autograd.grad(actual_output.square().sum(), parameters)
    expected_gradients = torch.autograd.grad(expected_output.square().sum(), parameters)
    torch.testing.assert_close(actual_gradients, expected_gradients, rtol=1e-4, atol=1e-4)


def test_gathered_dot_gradients_match_pytorch():
    left, right = generate_parameters((7, 6), (9, 6))
    column_indices = torch.randint(len(right), (7, 4), generator=torch.Generator().manual_seed(1))
    actual = ops.compute_gathered_dot(left, right, column_indices)
    expected = right[column_indices] @ left[:, :, None]
    assert_same_gradients(actual, expected, [left, right])


def test_mlp_matrix_gradients_match_pytorch():
    left, right, output_weight = generate_parameters((7, 6), (9, 6), (6,))
    actual = ops.compute_mlp_matrix(left, right, output_weight)
    expected = (left[:, None] + right).relu() @ output_weight
    assert_same_gradients(actual, expected, [left, right, output_weight])


@pytest.mark.parametrize("row_length", [1, 7, 500])
def test_row_sampling_matches_systematic_sampling_by_weight(row_length):
    row_start = 3
    repeat_count = 20
    sample_count = 8
    generator = np.random.default_rng(row_length)
    row_offsets = np.array([0, row_start, row_start + row_length])
    cumulative_weights = np.append(0, generator.random(row_start + row_length).cumsum())
    random_offsets = generator.random(repeat_count)
    row_indices = np.ones(repeat_count, np.int64)

    actual = sample_row_entries(row_offsets, cumulative_weights, row_indices, random_offsets, sample_count)

    quantiles = (np.arange(sample_count) + random_offsets[:, None]) / sample_count
    row_weight = cumulative_weights[-1] - cumulative_weights[row_start]
    targets = cumulative_weights[row_start] + quantiles * row_weight
    expected = np.searchsorted(cumulative_weights, targets, side="right") - 1
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("seed", range(20))
def test_row_top_k_with_ties_and_masked_entries_matches_stable_sort(seed):
    row_count = 5
    generator = np.random.default_rng(seed)
    distinct_score_count = generator.integers(2, 400)
    column_count = generator.integers(1, 600)
    scores = generator.integers(0, distinct_score_count, (row_count, column_count)).astype(np.float32)
    scores[generator.random(scores.shape) < generator.random()] = -np.inf
    k = int(generator.integers(1, min(150, column_count) + 1))

    top_scores, top_columns = select_row_top_k(scores, np.zeros(row_count, np.int64), k)

    expected_columns = np.argsort(-scores, kind="stable")[:, :k]
    is_unmasked = top_scores > -np.inf
    np.testing.assert_array_equal(top_scores, np.take_along_axis(scores, expected_columns, axis=1))
    np.testing.assert_array_equal(top_columns[is_unmasked], expected_columns[is_unmasked])
