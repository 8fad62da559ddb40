"""Fused products that avoid a large intermediate tensor, and their gradients."""

import numpy as np
from numpy import ndarray as Array

from ncf_pipeline.model.kernels.compilation import FLOAT32_ZERO, compile_kernel


@compile_kernel
def compute_gathered_dot(left: Array, right: Array, columns: Array) -> Array:
    """Return `result[i, k] = left[i] · right[columns[i, k]]`, without gathering the rows of `right`."""
    result = np.empty(columns.shape, np.float32)
    for i in range(columns.shape[0]):
        left_row = left[i]
        total = FLOAT32_ZERO
        for k in range(columns.shape[1]):
            # An offer with a large weight is sampled several times in a row, so the previous product is reused.
            if k == 0 or columns[i, k] != columns[i, k - 1]:
                right_row = right[columns[i, k]]
                total = FLOAT32_ZERO
                for d in range(len(left_row)):
                    total += left_row[d] * right_row[d]
            result[i, k] = total
    return result


@compile_kernel
def compute_gathered_dot_gradients(left: Array, right: Array, columns: Array, gradient: Array) -> tuple[Array, Array]:
    """Return the gradients of `left` and `right`, given the `gradient` of `compute_gathered_dot`'s result."""
    left_gradient = np.zeros_like(left)
    right_gradient = np.zeros_like(right)
    for i in range(columns.shape[0]):
        pending_gradient = FLOAT32_ZERO
        for k in range(columns.shape[1]):
            pending_gradient += gradient[i, k]
            j = columns[i, k]
            if k + 1 < columns.shape[1] and columns[i, k + 1] == j:
                continue
            for d in range(left.shape[1]):
                left_gradient[i, d] += pending_gradient * right[j, d]
            for d in range(left.shape[1]):
                right_gradient[j, d] += pending_gradient * left[i, d]
            pending_gradient = FLOAT32_ZERO
    return left_gradient, right_gradient


@compile_kernel
def _apply_relu(value: np.float32) -> np.float32:
    return FLOAT32_ZERO if value < FLOAT32_ZERO else value


@compile_kernel
def compute_mlp_matrix(left: Array, right: Array, weights: Array) -> Array:
    """Return `result[i, j] = weights · relu(left[i] + right[:, j])`, without the [i, j, hidden] tensor."""
    result = np.zeros((len(left), right.shape[1]), np.float32)
    unrolled_unit_count = len(weights) // 4 * 4
    for i in range(len(left)):
        row = result[i]
        # Four hidden units in each pass over the row, which divides its loads and stores by four.
        for h in range(0, unrolled_unit_count, 4):
            left0, left1, left2, left3 = left[i, h], left[i, h + 1], left[i, h + 2], left[i, h + 3]
            right0, right1, right2, right3 = right[h], right[h + 1], right[h + 2], right[h + 3]
            weight0, weight1, weight2, weight3 = weights[h], weights[h + 1], weights[h + 2], weights[h + 3]
            for j in range(len(row)):
                row[j] += (
                    weight0 * _apply_relu(left0 + right0[j])
                    + weight1 * _apply_relu(left1 + right1[j])
                    + weight2 * _apply_relu(left2 + right2[j])
                    + weight3 * _apply_relu(left3 + right3[j])
                )
        for h in range(unrolled_unit_count, len(weights)):
            for j in range(len(row)):
                row[j] += weights[h] * _apply_relu(left[i, h] + right[h, j])
    return result


@compile_kernel
def compute_mlp_matrix_gradients(left: Array, right: Array, gradient: Array) -> tuple[Array, Array]:
    """Return the gradients of `compute_mlp_matrix`'s `left` and `right`, before scaling by its `weights`."""
    left_gradient = np.empty_like(left)
    right_gradient = np.zeros_like(right)
    for i in range(len(left)):
        row_gradient = gradient[i]
        for h in range(len(right)):
            activation_threshold = -left[i, h]
            unit_inputs = right[h]
            unit_gradient = right_gradient[h]
            total = FLOAT32_ZERO
            for j in range(len(row_gradient)):
                active_gradient = row_gradient[j] * np.float32(unit_inputs[j] > activation_threshold)
                total += active_gradient
                unit_gradient[j] += active_gradient
            left_gradient[i, h] = total
    return left_gradient, right_gradient


@compile_kernel
def multiply_gram_matrix(row_offsets: Array, columns: Array, values: Array, right: Array, left: Array) -> Array:
    """For the CSR matrix A, add `A @ right` to `left` and return `A.T @ left`, in one pass over A."""
    result = np.zeros_like(right)
    for i in range(len(left)):
        left_row = left[i]
        for entry in range(row_offsets[i], row_offsets[i + 1]):
            value = values[entry]
            right_row = right[columns[entry]]
            for d in range(len(left_row)):
                left_row[d] += value * right_row[d]
        for entry in range(row_offsets[i], row_offsets[i + 1]):
            value = values[entry]
            result_row = result[columns[entry]]
            for d in range(len(left_row)):
                result_row[d] += value * left_row[d]
    return result
