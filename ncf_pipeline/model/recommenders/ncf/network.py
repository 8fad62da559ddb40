"""The weights of the four architectures: two embedding tables and an `InteractionLayer`."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.data.pairs import MatrixShape
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.interaction_layer import DenseLayer, Encoding, InteractionLayer
from ncf_pipeline.model.spec import ModelSpec


@dataclass(frozen=True)
class NetworkSpec:
    """The sizes of the two branches. `dot` and `gmf` have only the product branch, and `mlp` only the MLP branch."""

    architecture: str
    product_dim: int
    mlp_dim: int
    hidden_dims: tuple[int, ...]

    @classmethod
    def from_model_spec(cls, spec: ModelSpec) -> Self:
        return cls(
            architecture=spec.architecture,
            product_dim=cast(int, spec.hyperparameters["product_dim"]),
            mlp_dim=cast(int, spec.hyperparameters["mlp_dim"]),
            hidden_dims=cast(tuple[int, ...], spec.hyperparameters["hidden_dims"]),
        )

    def to_model_spec(self) -> ModelSpec:
        return ModelSpec(
            self.architecture,
            self.embedding_dim,
            {"product_dim": self.product_dim, "mlp_dim": self.mlp_dim, "hidden_dims": self.hidden_dims},
        )

    @property
    def embedding_dim(self) -> int:
        return self.product_dim + self.mlp_dim


class NCFNetwork:
    """The tensors of one network, with Xavier initial values.

    Attributes:
        customer_table: [C, embedding_dim + 1] Each row is [product branch | MLP branch | bias].
        offer_table: [O, embedding_dim + 1] The same layout.
        offer_priors: [O] The fixed part of each offer's bias: its log popularity, or the log odds of a response.
        customer_counts: [C] The number of interactions that each row was last trained on.
        offer_counts: [O] The same for offers.
        layer: The interaction layer.
    """

    def __init__(self, spec: NetworkSpec, matrix_shape: MatrixShape, seed: int) -> None:
        customer_count, offer_count = matrix_shape
        generator = torch.Generator().manual_seed(seed)
        layer_sizes = (2 * spec.mlp_dim, *spec.hidden_dims, 1) if spec.mlp_dim else ()
        mlp_layers = tuple(
            DenseLayer(_sample_xavier_matrix(output_size, input_size, generator), torch.zeros(output_size))
            for input_size, output_size in pairwise(layer_sizes)
        )
        self.spec = spec
        self.layer = InteractionLayer(torch.ones(spec.product_dim), mlp_layers)
        self.customer_table = _sample_xavier_matrix(customer_count, spec.embedding_dim + 1, generator)
        self.offer_table = _sample_xavier_matrix(offer_count, spec.embedding_dim + 1, generator)
        self.offer_priors = torch.zeros(offer_count)
        self.customer_counts = np.zeros(customer_count, np.int64)
        self.offer_counts = np.zeros(offer_count, np.int64)

    def move_to_device(self, device: str) -> None:
        self.layer = self.layer.map_tensors(lambda tensor: tensor.detach().to(device))
        self.customer_table = self.customer_table.to(device)
        self.offer_table = self.offer_table.to(device)
        self.offer_priors = self.offer_priors.to(device)

    def to_tensor(self, array: np.ndarray) -> Tensor:
        """Return `array` as a tensor on the network's device."""
        return torch.as_tensor(array, device=self.offer_table.device)

    def encode_customers(self, table_rows: Tensor) -> Encoding:
        vectors, biases = table_rows.split([self.spec.embedding_dim, 1], dim=1)
        return self.layer.encode_customers(vectors, biases[:, 0])

    def encode_offers(self, table_rows: Tensor, priors: Tensor) -> Encoding:
        vectors, biases = table_rows.split([self.spec.embedding_dim, 1], dim=1)
        return self.layer.encode_offers(vectors, biases[:, 0] + priors)

    def to_embeddings(self) -> Embeddings:
        customer_table = _to_numpy(self.customer_table)
        offer_table = _to_numpy(self.offer_table)
        layer = self.layer.map_tensors(lambda tensor: tensor.detach().cpu())
        return Embeddings(
            customer_vectors=customer_table[:, :-1],
            offer_vectors=offer_table[:, :-1],
            customer_biases=customer_table[:, -1],
            offer_biases=offer_table[:, -1],
            offer_priors=_to_numpy(self.offer_priors),
            customer_counts=self.customer_counts,
            offer_counts=self.offer_counts,
            interaction_layer=None if self.spec.architecture == "dot" else layer,
        )

    def to_checkpoint(self) -> Checkpoint:
        return Checkpoint(
            spec=self.spec.to_model_spec(),
            customer_arrays={"customers": _to_numpy(self.customer_table), "customers_seen": self.customer_counts},
            offer_arrays={
                "offers": _to_numpy(self.offer_table),
                "offers_seen": self.offer_counts,
                "offers_prior": _to_numpy(self.offer_priors),
            },
            shared_arrays=self.layer.to_arrays(),
        )

    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.customer_table = torch.from_numpy(checkpoint.customer_arrays["customers"])
        self.customer_counts = checkpoint.customer_arrays["customers_seen"]
        self.offer_table = torch.from_numpy(checkpoint.offer_arrays["offers"])
        self.offer_counts = checkpoint.offer_arrays["offers_seen"]
        self.offer_priors = torch.from_numpy(checkpoint.offer_arrays["offers_prior"])
        self.layer = InteractionLayer.from_arrays(checkpoint.shared_arrays)


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


def _sample_xavier_matrix(row_count: int, column_count: int, generator: torch.Generator) -> Tensor:
    return torch.nn.init.xavier_uniform_(torch.empty(row_count, column_count), generator=generator)
