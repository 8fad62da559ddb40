"""Dropout whose masks are random slices of one pool, because drawing each mask is slow on a CPU."""

import numpy as np
import torch
from torch import Tensor

# The minimum size of the pool, relative to the activations.
POOL_SIZE_RATIO = 2


class PooledDropout:
    def __init__(self, probability: float, rng: np.random.Generator) -> None:
        self.probability = probability
        self.rng = rng
        self.pool = torch.zeros(0)

    def __call__(self, activations: Tensor) -> Tensor:
        size = activations.numel()
        if not self.probability or not size:
            return activations
        if len(self.pool) < POOL_SIZE_RATIO * size:
            is_kept = self.rng.random((POOL_SIZE_RATIO + 1) * size) >= self.probability
            self.pool = torch.from_numpy(is_kept / np.float32(1 - self.probability)).to(activations.device)
        start = self.rng.integers(len(self.pool) - size + 1)
        return activations * self.pool[start : start + size].view_as(activations)
