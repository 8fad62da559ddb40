"""Optimizers: one for embedding tables, which updates only the rows in the batch, and one for weight matrices."""

import torch
from torch import Tensor

# The weight of a new gradient in the second moment. A row's first updates use their plain mean instead.
MIN_MOMENT_UPDATE_WEIGHT = 0.01
EPSILON = 1e-12
MUON_MOMENTUM = 0.9
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEP_COUNT = 5


class RowwiseRMSprop:
    """RMSprop with one second moment for each row of `table`, so that its state is much smaller than the table."""

    def __init__(self, table: Tensor) -> None:
        self.table = table
        self.second_moments = torch.zeros(len(table), device=table.device)
        self.step_counts = torch.zeros(len(table), device=table.device)

    def step(self, rows: Tensor, gradient: Tensor, learning_rate: float) -> None:
        """Update the distinct `rows` [B] of the table in place. `gradient` [B, D] is overwritten."""
        step_counts = self.step_counts[rows] + 1
        mean_squares = torch.linalg.vector_norm(gradient, dim=1).square_().div_(gradient.shape[1])
        update_weights = step_counts.reciprocal().clamp_(min=MIN_MOMENT_UPDATE_WEIGHT)
        second_moments = self.second_moments[rows].lerp_(mean_squares, update_weights)
        self.step_counts[rows] = step_counts
        self.second_moments[rows] = second_moments
        step_sizes = (second_moments.sqrt() + EPSILON).reciprocal_().mul_(-learning_rate)
        self.table.index_add_(0, rows, gradient.mul_(step_sizes[:, None]))


class Muon:
    """Nesterov momentum whose update is orthogonalized (Jordan et al., 2024), for a stack of weight matrices.

    `torch.optim.Muon` computes in bfloat16, which most CPUs emulate slowly, and takes one matrix at a time.
    """

    def __init__(self, matrices: Tensor) -> None:
        self.matrices = matrices
        self.momentum = torch.zeros_like(matrices)

    def step(self, gradient: Tensor, learning_rate: float, weight_decay: float) -> None:
        """Update the matrices [n, input size, output size] in place."""
        self.momentum.lerp_(gradient, 1 - MUON_MOMENTUM)
        update = _orthogonalize_matrices(gradient.lerp(self.momentum, MUON_MOMENTUM))
        _, input_size, output_size = gradient.shape
        self.matrices.mul_(1 - learning_rate * weight_decay)
        self.matrices.sub_(update, alpha=learning_rate * max(1, output_size / input_size) ** 0.5)


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Return `matrices` with their singular values moved close to 1, by a Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + EPSILON)
    for _ in range(NEWTON_SCHULZ_STEP_COUNT):
        gram = matrices @ matrices.mT
        polynomial = gram.baddbmm(gram, gram, beta=cubic, alpha=quintic)
        matrices = matrices.baddbmm(polynomial, matrices, beta=linear)
    return matrices
