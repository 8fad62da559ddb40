"""The graph of customers and offers, and LightGCN's propagation over it (He et al., 2020).

Its N = C + O nodes are the customers, followed by the offers.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ncf_pipeline.model.data.interactions import ResponseIndex
from ncf_pipeline.model.data.pairs import PairSet, compute_row_offsets

# Sparse products are limited by memory bandwidth. Their sums are still accumulated in float32.
TRAINING_DTYPE = torch.bfloat16
MIN_NORM = 1e-6


@dataclass(frozen=True)
class _SparseRows:
    """A matrix in CSR form, whose entries are the graph's E edges."""

    row_offsets: Tensor  # [row count + 1]
    columns: Tensor  # [E]
    edges: Tensor  # [E]: each entry's index among the graph's pairs

    @classmethod
    def from_entries(cls, rows: np.ndarray, columns: np.ndarray, row_count: int, device: torch.device) -> Self:
        order = np.argsort(rows, kind="stable")
        arrays = (compute_row_offsets(rows, row_count), columns[order], order)
        return cls(*(torch.tensor(array, dtype=torch.int32, device=device) for array in arrays))

    def multiply_vectors(self, values: Tensor, vectors: Tensor) -> Tensor:
        # One thread sums each row in a fixed order, so the result does not depend on scheduling, on any device.
        return embedding_bag(
            self.columns, vectors, self.row_offsets, mode="sum", per_sample_weights=values, include_last_offset=True
        )


class BipartiteGraph:
    """An undirected edge for each of E `pairs`, stored on `device`."""

    def __init__(self, pairs: PairSet, device: torch.device) -> None:
        customer_count, offer_count = pairs.matrix_shape
        self.pairs = pairs
        self.device = device
        self.customer_rows = _SparseRows.from_entries(pairs.customers, pairs.offers, customer_count, device)
        self.offer_rows = _SparseRows.from_entries(pairs.offers, pairs.customers, offer_count, device)

    def build_adjacency(self, edge_values: Tensor) -> "AdjacencyMatrix":
        """Return the symmetric matrix [N, N] with `edge_values` [E], in the order of `pairs`."""
        return AdjacencyMatrix(self, edge_values, edge_values.index_select(0, self.offer_rows.edges))

    def build_normalized_adjacency(self, edge_weights: np.ndarray, dtype: torch.dtype) -> "AdjacencyMatrix":
        """Return the matrix of `normalize_edge_weights`, with entries of `dtype`."""
        values = normalize_edge_weights(self.pairs, edge_weights)
        return self.build_adjacency(torch.tensor(values, dtype=dtype, device=self.device))


@dataclass(frozen=True)
class AdjacencyMatrix:
    """A symmetric matrix A [N, N]. Its products round their operand to the dtype of its values, and return float32."""

    graph: BipartiteGraph
    customer_values: Tensor  # [E], in the order of `graph.customer_rows`
    offer_values: Tensor  # [E], in the order of `graph.offer_rows`

    def multiply_vectors(self, vectors: Tensor) -> Tensor:
        """Return `A @ vectors`, for `vectors` [N, D]."""
        return self._sum_neighbours(vectors.to(self.customer_values.dtype)).float()

    def propagate_vectors(self, vectors: Tensor, layer_count: int) -> Tensor:
        """Return the mean of `A^k @ vectors` for k from 0 to `layer_count`, by Horner's method.

        The map is linear and symmetric, so applying it to the gradient of its result gives the gradient of `vectors`.
        """
        inputs = vectors.to(self.customer_values.dtype)
        total = inputs
        for _ in range(layer_count):
            total = self._sum_neighbours(total).add_(inputs)
        return total.float().div_(layer_count + 1)

    def _sum_neighbours(self, vectors: Tensor) -> Tensor:
        customer_vectors, offer_vectors = torch.split(vectors, list(self.graph.pairs.matrix_shape))
        customer_sums = self.graph.customer_rows.multiply_vectors(self.customer_values, offer_vectors)
        offer_sums = self.graph.offer_rows.multiply_vectors(self.offer_values, customer_vectors)
        return torch.cat([customer_sums, offer_sums])


def compute_edge_weights(responses: ResponseIndex) -> np.ndarray:
    """Return the weight [E] of each of `responses.pairs`, which grows sublinearly with its repeats."""
    return np.sqrt(responses.count_by_pair())


def normalize_edge_weights(pairs: PairSet, edge_weights: np.ndarray) -> np.ndarray:
    """Return the positive `edge_weights` [E], each divided by the geometric mean of its nodes' weighted degrees."""
    customer_degrees = np.bincount(pairs.customers, edge_weights)[pairs.customers]
    offer_degrees = np.bincount(pairs.offers, edge_weights)[pairs.offers]
    return np.asarray(edge_weights / np.sqrt(customer_degrees * offer_degrees), np.float32)


def normalize_rows(vectors: Tensor) -> Tensor:
    """Scale the nonzero rows of `vectors` [N, D] to unit length in place, and return their previous norms [N, 1]."""
    norms: Tensor = torch.linalg.vector_norm(vectors, dim=1, keepdim=True).clamp_(min=MIN_NORM)
    vectors.div_(norms)
    return norms
