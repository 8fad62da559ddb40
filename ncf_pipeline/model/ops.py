"""Differentiable operations that dominate the run time, with faster CPU implementations than PyTorch's own."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.kernels import products

# A logit this far below the largest adds nothing to a float32 sum of exponentials.
MIN_LOGIT = -30.0


def _to_numpy(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _GatheredDot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, columns: Tensor) -> Tensor:
        ctx.arrays = _to_numpy(left, right, columns)
        return torch.from_numpy(products.compute_gathered_dot(*ctx.arrays))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        left_gradient, right_gradient = products.compute_gathered_dot_gradients(*ctx.arrays, *_to_numpy(gradient))
        return torch.from_numpy(left_gradient), torch.from_numpy(right_gradient), None


class _MLPMatrix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(left, right, weights)
        return torch.from_numpy(products.compute_mlp_matrix(*_to_numpy(left, right.T, weights)))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        left, right, weights = ctx.saved_tensors
        left_sums, right_sums = products.compute_mlp_matrix_gradients(*_to_numpy(left, right.T, gradient))
        left_gradient = torch.from_numpy(left_sums)
        right_gradient = torch.from_numpy(right_sums).T
        weight_gradient = (left_gradient * left).sum(0) + (right_gradient * right).sum(0)
        return left_gradient * weights, right_gradient * weights, weight_gradient


class _Softplus(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor) -> Tensor:
        ctx.save_for_backward(logits)
        return logits.relu().sub_(logits.abs().sigmoid_().log_())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (logits,) = ctx.saved_tensors
        return logits.sigmoid().mul_(gradient)


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, biases: Tensor, offsets: Tensor) -> Tensor:
        logits = offsets.add_(biases).addmm_(left, right.T)
        maxima = logits.amax(1).clamp_(min=MIN_LOGIT)
        # The exponential of a very negative number takes a slow path on a CPU.
        exponentials = logits.sub_(maxima[:, None]).clamp_(min=MIN_LOGIT).exp_()
        sums = exponentials.sum(1)
        ctx.save_for_backward(left, right, exponentials, sums)
        return maxima + sums.log()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        left, right, exponentials, sums = ctx.saved_tensors
        scales = gradient / sums
        left_gradient = (exponentials @ right).mul_(scales[:, None])
        return left_gradient, exponentials.T @ (left * scales[:, None]), scales @ exponentials, None


def compute_log_partition(left: Tensor, right: Tensor, biases: Tensor, offsets: Tensor) -> Tensor:
    """Return [B]: the log-sum-exp of each row of `left @ right.T + biases + offsets`. `offsets` is overwritten."""
    return _LogPartition.apply(left, right, biases, offsets)


def softplus(logits: Tensor) -> Tensor:
    """Return log(1 + exp(logits)). PyTorch's version calls `log1p`, which is several times slower on a CPU."""
    return _Softplus.apply(logits)


def gather_rows(table: Tensor, indices: Tensor) -> Tensor:
    """Return `table[indices]`, by the operation whose backward pass is fast and deterministic on the device."""
    if not table.is_cpu:
        return table[indices]
    return table.index_select(0, indices.flatten()).view(*indices.shape, *table.shape[1:])


def sum_into_rows(table: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    """Return `table` with `rows` added at `indices`, by the operation that is fast and deterministic on the device."""
    if not table.is_cpu:
        return table.index_put((indices,), rows, accumulate=True)
    return table.index_add(0, indices, rows)


def compute_gathered_dot(left: Tensor, right: Tensor, columns: Tensor) -> Tensor:
    """Return [B, K]: the dot products of `left` [B, D] with the rows of `right` [N, D] at `columns` [B, K]."""
    if left.is_cpu:
        return _GatheredDot.apply(left, right, columns)
    return (gather_rows(right, columns) @ left[:, :, None])[:, :, 0]


def compute_mlp_matrix(left: Tensor, right: Tensor, weights: Tensor) -> Tensor:
    """Return [B, N]: `weights` [H] · relu(`left` [B, H] + `right` [N, H]) for every pair of rows."""
    if left.is_cpu:
        return _MLPMatrix.apply(left, right, weights)
    return (left[:, None] + right).relu() @ weights
