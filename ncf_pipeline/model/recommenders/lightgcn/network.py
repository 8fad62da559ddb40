"""LightGCN's weights, their spectral initialization, and their conversion to `Embeddings` and to a `Checkpoint`."""

import math

import numpy as np
import torch

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import MatrixShape
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS, Embeddings
from ncf_pipeline.model.recommenders.lightgcn.graph import (
    BipartiteGraph,
    compute_edge_weights,
    normalize_edge_weights,
    normalize_rows,
)
from ncf_pipeline.model.recommenders.svd import SparseMatrix, compute_truncated_svd
from ncf_pipeline.model.spec import ModelSpec

# The keys of `ModelSpec.hyperparameters`.
LAYER_COUNT_KEY = "layer_count"
LOGIT_SCALE_KEY = "logit_scale"

# The initial rank is at most the smaller side of the matrix divided by this.
MAX_RANK_DIVISOR = 3
# Relative to the singular vectors, whose entries are scaled to a mean square of 1.
INITIAL_NOISE_STD = 0.1


class LightGCNNetwork:
    """The state of a model of N = C + O nodes: the customers, followed by the offers.

    Attributes:
        table: [N, D] The id embeddings, which are the input of the first layer. A cold or new node's row is zero.
        biases: [N] The customers' biases, followed by the offers' priors.
        counts: [N] Each node's interactions in the data that was last trained on.
        layer_count: The number of propagation layers.
        logit_scale: The factor on the cosine of two vectors, for an unlabelled history.
    """

    def __init__(self, spec: ModelSpec, matrix_shape: MatrixShape) -> None:
        self.spec = spec
        self.layer_count = int(_get_number(spec, LAYER_COUNT_KEY))
        self.logit_scale = _get_number(spec, LOGIT_SCALE_KEY)
        customer_count, offer_count = matrix_shape
        node_count = customer_count + offer_count
        self.customer_nodes = slice(customer_count)
        self.offer_nodes = slice(customer_count, node_count)
        self.table = torch.zeros(node_count, spec.embedding_dim)
        self.biases = np.zeros(node_count, np.float32)
        self.counts = np.zeros(node_count, np.int64)

    def initialize_table(self, interactions: Interactions, seed: int) -> None:
        """Set the table, on the CPU, to the leading singular vectors of the normalized adjacency matrix, plus noise."""
        responses = interactions.engagements.responses
        pairs = responses.pairs
        values = normalize_edge_weights(pairs, compute_edge_weights(responses))
        matrix = SparseMatrix(pairs.row_offsets, pairs.offers, values, interactions.offer_count)
        rank = min(self.spec.embedding_dim, max(1, min(pairs.matrix_shape) // MAX_RANK_DIVISOR))
        svd = compute_truncated_svd(matrix, rank, seed)
        factors = torch.cat([svd.left_vectors[:, :rank], svd.right_vectors[:, :rank]])
        normalize_rows(factors)
        self.table = torch.empty(self.table.shape)
        self.table.normal_(std=INITIAL_NOISE_STD, generator=torch.Generator().manual_seed(seed))
        self.table[:, :rank].add_(factors, alpha=math.sqrt(self.spec.embedding_dim))

    def move_to_device(self, device: str) -> None:
        self.table = self.table.to(device)

    def set_statistics(self, interactions: Interactions, customer_biases: np.ndarray, offer_priors: np.ndarray) -> None:
        self.counts = np.concatenate([interactions.counts_by_customer, interactions.counts_by_offer])
        self.biases = np.concatenate([customer_biases, offer_priors])

    def find_cold_nodes(self) -> np.ndarray:
        return np.flatnonzero(self.counts < MIN_WARM_INTERACTIONS)

    def count_changed_events(self, interactions: Interactions) -> int:
        """Return a lower bound on the number of events that were added or removed since the last training."""
        return int(np.abs(interactions.counts_by_customer - self.counts[self.customer_nodes]).sum())

    def compute_embeddings(self, interactions: Interactions) -> Embeddings:
        """Propagate the table over the graph of `interactions`."""
        responses = interactions.engagements.responses
        graph = BipartiteGraph(responses.pairs, self.table.device)
        adjacency = graph.build_normalized_adjacency(compute_edge_weights(responses), torch.float32)
        propagated = adjacency.propagate_vectors(self.table, self.layer_count)
        if not interactions.is_labelled:
            normalize_rows(propagated)
            propagated *= math.sqrt(self.logit_scale)
        vectors = propagated.cpu().numpy()
        return Embeddings(
            customer_vectors=vectors[self.customer_nodes],
            offer_vectors=vectors[self.offer_nodes],
            customer_biases=self.biases[self.customer_nodes],
            offer_biases=np.zeros(interactions.offer_count, np.float32),
            offer_priors=self.biases[self.offer_nodes],
            customer_counts=self.counts[self.customer_nodes],
            offer_counts=self.counts[self.offer_nodes],
            encodes_cold_customers=True,
        )

    def to_checkpoint(self) -> Checkpoint:
        arrays = {"table": self.table.cpu().numpy(), "biases": self.biases, "counts": self.counts}
        return Checkpoint(
            self.spec,
            customer_arrays={f"customer_{name}": array[self.customer_nodes] for name, array in arrays.items()},
            offer_arrays={f"offer_{name}": array[self.offer_nodes] for name, array in arrays.items()},
        )

    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        def concatenate_sides(name: str) -> np.ndarray:
            sides = [checkpoint.customer_arrays[f"customer_{name}"], checkpoint.offer_arrays[f"offer_{name}"]]
            return np.concatenate(sides)

        self.table = torch.from_numpy(concatenate_sides("table"))
        self.biases = concatenate_sides("biases")
        self.counts = concatenate_sides("counts")


def _get_number(spec: ModelSpec, key: str) -> float:
    value = spec.hyperparameters[key]
    if not isinstance(value, int | float):
        raise TypeError(f"The hyperparameter {key} of {spec.architecture} must be a number, got {value!r}.")
    return value
