"""The base logit of a customer vector p and an offer vector q (He et al., 2017). Training and scoring both use it.

    base logit = h·(p ⊙ q)  +  MLP(p' ⊕ q')  +  customer bias  +  offer bias

A vector is the concatenation [product branch | MLP branch], and either branch may be empty.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model import ops

# The size limit of the [customers, offers, hidden] tensor of an MLP with several hidden layers.
MAX_CPU_ACTIVATION_COUNT = 1 << 20
MAX_GPU_ACTIVATION_COUNT = 1 << 28


@dataclass(frozen=True)
class Encoding:
    """The inputs of the base logit that depend on only one side: n customers, or n offers."""

    product_vectors: Tensor  # [n, product_dim]
    preactivations: Tensor  # [n, H]: this side's contribution to the MLP's first layer
    biases: Tensor  # [n]

    def select_rows(self, rows: Tensor | slice) -> Self:
        return type(self)(self.product_vectors[rows], self.preactivations[rows], self.biases[rows])


@dataclass(frozen=True)
class DenseLayer:
    weight: Tensor  # [outputs, inputs]
    bias: Tensor  # [outputs]

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.nn.functional.linear(inputs, self.weight, self.bias)


@dataclass(frozen=True)
class InteractionLayer:
    """The weights that combine two vectors into a base logit.

    Attributes:
        product_weights: [product_dim] The vector h. All ones give a dot product.
        mlp_layers: The MLP's layers, with a ReLU between them and one output. Empty if there is no MLP branch.
    """

    product_weights: Tensor
    mlp_layers: tuple[DenseLayer, ...] = ()

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        """Deserialize the result of `to_arrays`. Other entries of `arrays` are ignored."""
        mlp_layers: list[DenseLayer] = []
        while f"layers.{len(mlp_layers)}.weight" in arrays:
            prefix = f"layers.{len(mlp_layers)}"
            weight = torch.from_numpy(arrays[f"{prefix}.weight"])
            bias = torch.from_numpy(arrays[f"{prefix}.bias"])
            mlp_layers.append(DenseLayer(weight, bias))
        return cls(torch.from_numpy(arrays["h"]), tuple(mlp_layers))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Serialize the weights. The names are written to the store."""
        tensors = {"h": self.product_weights}
        for index, layer in enumerate(self.mlp_layers):
            tensors[f"layers.{index}.weight"] = layer.weight
            tensors[f"layers.{index}.bias"] = layer.bias
        return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}

    @property
    def product_dim(self) -> int:
        return len(self.product_weights)

    @property
    def mlp_dim(self) -> int:
        return self.mlp_layers[0].weight.shape[1] // 2 if self.mlp_layers else 0

    @property
    def is_dot_product(self) -> bool:
        return not self.mlp_layers and bool((self.product_weights == 1).all())

    @property
    def tensors(self) -> list[Tensor]:
        return [self.product_weights, *(tensor for layer in self.mlp_layers for tensor in (layer.weight, layer.bias))]

    def map_tensors(self, function: Callable[[Tensor], Tensor]) -> Self:
        """Return a layer of `function(tensor)` for each of this layer's tensors."""
        mlp_layers = tuple(DenseLayer(function(layer.weight), function(layer.bias)) for layer in self.mlp_layers)
        return type(self)(function(self.product_weights), mlp_layers)

    def encode_customers(self, vectors: Tensor, biases: Tensor) -> Encoding:
        product_vectors, preactivations = vectors.split([self.product_dim, self.mlp_dim], dim=1)
        if self.mlp_layers:
            first_layer = self.mlp_layers[0]
            preactivations = torch.addmm(first_layer.bias, preactivations, first_layer.weight[:, : self.mlp_dim].T)
        return Encoding(product_vectors * self.product_weights, preactivations, biases)

    def encode_offers(self, vectors: Tensor, biases: Tensor) -> Encoding:
        product_vectors, preactivations = vectors.split([self.product_dim, self.mlp_dim], dim=1)
        if self.mlp_layers:
            preactivations = preactivations @ self.mlp_layers[0].weight[:, self.mlp_dim :].T
        return Encoding(product_vectors.contiguous(), preactivations, biases)

    def apply_mlp(self, preactivations: Tensor) -> Tensor:
        """Apply the MLP after its first layer: [..., H] -> [...]."""
        outputs = preactivations
        for layer in self.mlp_layers[1:]:
            outputs = layer(outputs.relu())
        return outputs[..., 0]

    def apply_mlp_all_pairs(self, customer_preactivations: Tensor, offer_preactivations: Tensor) -> Tensor:
        """Apply the MLP to every pair: [B, H], [N, H] -> [B, N]."""
        if len(self.mlp_layers) == 2:
            output_layer = self.mlp_layers[1]
            outputs = ops.compute_mlp_matrix(customer_preactivations, offer_preactivations, output_layer.weight[0])
            return outputs.add_(output_layer.bias)
        # With row-major activations, each later layer is one matrix product instead of a batch of small ones.
        offer_preactivations = offer_preactivations.contiguous()
        activation_limit = MAX_CPU_ACTIVATION_COUNT if customer_preactivations.is_cpu else MAX_GPU_ACTIVATION_COUNT
        chunks = customer_preactivations.split(max(1, activation_limit // offer_preactivations.numel()))
        return torch.cat([self.apply_mlp(chunk[:, None] + offer_preactivations) for chunk in chunks])

    def score_all_pairs(self, customers: Encoding, offers: Encoding) -> Tensor:
        """Return the base logits [B, N] of every customer with every offer."""
        logits = torch.addmm(offers.biases, customers.product_vectors, offers.product_vectors.T)
        logits.add_(customers.biases[:, None])
        if self.mlp_layers:
            logits.add_(self.apply_mlp_all_pairs(customers.preactivations, offers.preactivations))
        return logits

    def score_candidates(self, customers: Encoding, offers: Encoding, columns: Tensor) -> Tensor:
        """Return the base logits [B, K] of each customer with the rows of `offers` at `columns` [B, K]."""
        logits = ops.compute_gathered_dot(customers.product_vectors, offers.product_vectors, columns)
        logits = logits + ops.gather_rows(offers.biases, columns) + customers.biases[:, None]
        if self.mlp_layers:
            preactivations = customers.preactivations[:, None] + ops.gather_rows(offers.preactivations, columns)
            logits = logits + self.apply_mlp(preactivations)
        return logits
