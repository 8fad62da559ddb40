"""The output of every recommender, and the only input of scoring, health checks, alignment and the gate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.interaction_layer import Encoding, InteractionLayer

# A customer or an offer with fewer interactions is cold: its id embedding is never served.
MIN_WARM_INTERACTIONS = 5
ALL_ROWS = slice(None)


@dataclass(frozen=True)
class Embeddings:
    """Vectors and biases for C customers and O offers, and the function that combines them into a base logit.

    Attributes:
        customer_vectors: [C, D] float32.
        offer_vectors: [O, D] float32.
        customer_biases: [C] float32.
        offer_biases: [O] float32. The learned part of each offer's bias.
        offer_priors: [O] float32. The part of each offer's bias that only reflects its popularity. The head replaces it
            with the current trend. Zeros if the model has no such part.
        customer_counts: [C] int64. The number of interactions behind each vector. A vector with fewer than
            `MIN_WARM_INTERACTIONS` is cold, and is served only if it is encoded.
        offer_counts: [O] int64. The same for offers.
        interaction_layer: The weights that combine two vectors. None is a dot product. Its tensors are detached,
            and on the CPU.
        encodes_cold_customers: Whether a cold customer's vector and bias are computed from their events and attributes
            alone, without an id embedding, so that they may be served. A zero vector with a zero bias is not served.
        encodes_cold_offers: The same for offers.
        encodes_offer_attributes: Whether those of a cold offer come from its attributes, rather than its events.
        predicts_next_basket: Whether a customer's vector predicts their next basket, rather than lasting preferences.
    """

    customer_vectors: np.ndarray
    offer_vectors: np.ndarray
    customer_biases: np.ndarray
    offer_biases: np.ndarray
    offer_priors: np.ndarray
    customer_counts: np.ndarray
    offer_counts: np.ndarray
    interaction_layer: InteractionLayer | None = None
    encodes_cold_customers: bool = False
    encodes_cold_offers: bool = False
    encodes_offer_attributes: bool = False
    predicts_next_basket: bool = False

    @property
    def embedding_dim(self) -> int:
        return self.offer_vectors.shape[1]

    @cached_property
    def layer(self) -> InteractionLayer:
        """`interaction_layer`, or the layer that computes a dot product."""
        return self.interaction_layer or InteractionLayer(torch.ones(self.embedding_dim))

    @property
    def branch_dims(self) -> tuple[int, int]:
        """The sizes of a vector's product branch and MLP branch."""
        return self.layer.product_dim, self.layer.mlp_dim

    @property
    def warm_customer_mask(self) -> np.ndarray:
        return self.customer_counts >= MIN_WARM_INTERACTIONS

    @property
    def warm_offer_mask(self) -> np.ndarray:
        return self.offer_counts >= MIN_WARM_INTERACTIONS

    @property
    def encoded_customer_mask(self) -> np.ndarray:
        """Whether each customer is cold, and has an encoded vector or bias that may be served."""
        has_encoding = self.customer_vectors.any(1) | (self.customer_biases != 0)
        return self.encodes_cold_customers & ~self.warm_customer_mask & has_encoding

    @property
    def encoded_offer_mask(self) -> np.ndarray:
        """The same for offers."""
        has_encoding = self.offer_vectors.any(1) | (self.offer_biases != 0)
        return self.encodes_cold_offers & ~self.warm_offer_mask & has_encoding

    def reindex_rows(self, customer_indices: np.ndarray, offer_indices: np.ndarray) -> Self:
        """Return the rows at these indices. An index of -1 gives a row of zeros, which is cold and not encoded."""
        is_known_customer = customer_indices >= 0
        is_known_offer = offer_indices >= 0
        return replace(
            self,
            customer_vectors=self.customer_vectors[customer_indices] * is_known_customer[:, None],
            offer_vectors=self.offer_vectors[offer_indices] * is_known_offer[:, None],
            customer_biases=self.customer_biases[customer_indices] * is_known_customer,
            offer_biases=self.offer_biases[offer_indices] * is_known_offer,
            offer_priors=self.offer_priors[offer_indices] * is_known_offer,
            customer_counts=self.customer_counts[customer_indices] * is_known_customer,
            offer_counts=self.offer_counts[offer_indices] * is_known_offer,
        )

    def encode_customers(self, customers: np.ndarray | slice = ALL_ROWS) -> Encoding:
        vectors = torch.from_numpy(self.customer_vectors[customers])
        return self.layer.encode_customers(vectors, torch.from_numpy(self.customer_biases[customers]))

    def encode_offers(self, offers: np.ndarray | slice = ALL_ROWS) -> Encoding:
        vectors = torch.from_numpy(self.offer_vectors[offers])
        return self.layer.encode_offers(
            vectors, torch.from_numpy(self.offer_biases[offers] + self.offer_priors[offers])
        )

    def normalize_offer_vectors(self, offers: np.ndarray | slice = ALL_ROWS) -> Tensor:
        """Return the unit vectors that offer similarity is measured on: the product branch, if there is one."""
        similarity_dim = self.layer.product_dim or self.layer.mlp_dim
        return torch.nn.functional.normalize(torch.from_numpy(self.offer_vectors[offers, :similarity_dim]))

    def score_candidates(self, customers: np.ndarray, offers: np.ndarray) -> np.ndarray:
        """Return the base logits [B, K] of `customers` [B] with their candidate `offers` [B, K]."""
        columns = torch.from_numpy(offers)
        return self.layer.score_candidates(self.encode_customers(customers), self.encode_offers(), columns).numpy()
