"""The randomized SVD of Halko, Martinsson and Tropp (2011), for the sparse matrices that initialize embeddings."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.kernels.products import multiply_gram_matrix

POWER_ITERATION_COUNT = 3
OVERSAMPLING = 8
# A fixed number of chunks, so that floating-point sums do not depend on the number of cores.
CHUNK_COUNT = 4
MIN_EIGENVALUE = 1e-12


@dataclass(frozen=True)
class SparseMatrix:
    """A float32 matrix A in CSR form."""

    row_offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    column_count: int

    def multiply_basis(self, basis: Tensor) -> tuple[Tensor, Tensor]:
        """Return `A @ basis` and `A.T @ A @ basis`."""
        row_count = len(self.row_offsets) - 1
        right = basis.contiguous().numpy()
        left = np.zeros((row_count, right.shape[1]), np.float32)
        chunk_boundaries = np.searchsorted(self.row_offsets, np.linspace(0, len(self.values), CHUNK_COUNT + 1))
        chunk_boundaries[-1] = row_count

        def multiply_chunk(start: int, end: int) -> np.ndarray:
            row_offsets = self.row_offsets[start : end + 1]
            return multiply_gram_matrix(row_offsets, self.columns, self.values, right, left[start:end])

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            chunk_products = list(pool.map(multiply_chunk, chunk_boundaries[:-1], chunk_boundaries[1:]))
        return torch.from_numpy(left), torch.from_numpy(np.sum(chunk_products, axis=0))


@dataclass(frozen=True)
class TruncatedSVD:
    """K components of a matrix, the largest first."""

    left_vectors: Tensor  # [row count, K]
    singular_values: Tensor  # [K]
    right_vectors: Tensor  # [column count, K]


def compute_degree_scales(degrees: np.ndarray) -> np.ndarray:
    """Return a factor for each row or column with these sums, so that the largest do not dominate the SVD."""
    return (degrees + degrees[degrees > 0].mean() / 2) ** -0.5


def compute_truncated_svd(matrix: SparseMatrix, rank: int, seed: int) -> TruncatedSVD:
    """Return the `rank + OVERSAMPLING` largest components, or one for each column if those are fewer."""
    generator = torch.Generator().manual_seed(seed)
    basis = torch.randn(matrix.column_count, min(matrix.column_count, rank + OVERSAMPLING), generator=generator)
    for _ in range(POWER_ITERATION_COUNT):
        _, gram_product = matrix.multiply_basis(basis)
        basis = torch.linalg.qr(gram_product).Q
    projection, gram_product = matrix.multiply_basis(basis)
    eigenvalues, eigenvectors = torch.linalg.eigh(basis.T @ gram_product)
    singular_values = eigenvalues.flip(0).clamp(min=MIN_EIGENVALUE).sqrt()
    rotation = eigenvectors.flip(1)
    return TruncatedSVD(projection @ (rotation / singular_values), singular_values, basis @ rotation)
