"""SHAP values of a score, in logits, over each embedding dimension and the head's other terms.

The background is one point: the mean warm customer with the mean warm offer. Shapley values are additive, so the head's
terms and the product branch have closed forms, and only the MLP branch needs KernelSHAP.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.data.sampling import sample_warm_rows
from ncf_pipeline.model.ranking.kernel_shap import build_solver_matrix, sample_coalitions
from ncf_pipeline.model.ranking.scorer import FactorizedScorer

BACKGROUND_SAMPLE_SIZE = 4096
COALITION_CHUNK_PAIR_COUNT = 16


class HeadTerm(StrEnum):
    """The head's terms. The values are public: columns of `shap_values`, and keys of `Explanation.shap_values`."""

    TREND = "trend"
    OFFER_BIAS = "offer_appeal"
    CUSTOMER_BIAS = "customer_level"
    SIMILARITY = "likeness"
    REPEAT = "own_past"


@dataclass(frozen=True)
class ShapValues:
    """For n pairs. A pair's values sum to its logit minus its base value."""

    customer_dimensions: np.ndarray  # [n, D]
    offer_dimensions: np.ndarray  # [n, D]
    head_terms: dict[HeadTerm, np.ndarray]  # each [n]
    base_values: np.ndarray  # [n]
    logits: np.ndarray  # [n]


@dataclass(frozen=True)
class InteractionShapValues:
    """The Shapley values of the base logit without its biases."""

    customer_dimensions: Tensor  # [n, D]
    offer_dimensions: Tensor  # [n, D]
    background_logit: float


@dataclass(frozen=True)
class ShapExplainer:
    scorer: FactorizedScorer
    background_customer: Tensor  # [D]
    background_offer: Tensor  # [D]
    background_terms: dict[HeadTerm, float]
    coalition_masks: Tensor  # [S + 1, M], ending with the full coalition
    solver_matrix: Tensor  # [S + 1, M]

    @classmethod
    def from_scorer(cls, scorer: FactorizedScorer, sample_count: int, seed: int) -> Self:
        """Prepare an explainer that samples `sample_count` coalitions of the MLP's inputs, from `seed`."""
        embeddings = scorer.embeddings
        customers = sample_warm_rows(embeddings.customer_counts, BACKGROUND_SAMPLE_SIZE)
        offers = sample_warm_rows(embeddings.offer_counts, BACKGROUND_SAMPLE_SIZE)
        masks, weights = sample_coalitions(max(2, 2 * embeddings.layer.mlp_dim), sample_count, seed)
        return cls(
            scorer=scorer,
            background_customer=torch.from_numpy(embeddings.customer_vectors[customers]).mean(0),
            background_offer=torch.from_numpy(embeddings.offer_vectors[offers]).mean(0),
            background_terms={
                HeadTerm.TREND: float(scorer.head.offer_trends[offers].mean()),
                HeadTerm.OFFER_BIAS: float(scorer.head.offer_biases[offers].mean()),
                HeadTerm.CUSTOMER_BIAS: float(scorer.head.customer_biases[customers].mean()),
                HeadTerm.SIMILARITY: 0.0,
                HeadTerm.REPEAT: 0.0,
            },
            coalition_masks=torch.from_numpy(np.vstack([masks, np.ones(masks.shape[1])])).float(),
            solver_matrix=torch.from_numpy(build_solver_matrix(masks, weights)),
        )

    def explain_pairs(self, customers: np.ndarray, offers: np.ndarray) -> ShapValues:
        """Explain the pairs `customers` [n] and `offers` [n]. An index of -1 is unknown to the model."""
        embeddings = self.scorer.embeddings
        terms = self.scorer.decompose_pairs(customers, offers)
        interaction = self.explain_interaction(
            torch.from_numpy(embeddings.customer_vectors[customers]), torch.from_numpy(embeddings.offer_vectors[offers])
        )
        term_values = {
            HeadTerm.TREND: terms.trend,
            HeadTerm.OFFER_BIAS: terms.offer_bias,
            HeadTerm.CUSTOMER_BIAS: terms.customer_bias,
            HeadTerm.SIMILARITY: terms.similarity,
            HeadTerm.REPEAT: terms.repeat,
        }
        gains = terms.interaction_gains
        background_logits = (gains * interaction.background_logit).astype(np.float64)
        return ShapValues(
            customer_dimensions=interaction.customer_dimensions.numpy() * gains[:, None],
            offer_dimensions=interaction.offer_dimensions.numpy() * gains[:, None],
            head_terms={
                term: values.astype(np.float64) - self.background_terms[term] for term, values in term_values.items()
            },
            base_values=background_logits + sum(self.background_terms.values()),
            logits=self.scorer.score_pairs(customers, offers),
        )

    def explain_interaction(self, customer_vectors: Tensor, offer_vectors: Tensor) -> InteractionShapValues:
        """Explain the interaction layer at n pairs of vectors, each [n, D]."""
        product = self._explain_product_branch(customer_vectors, offer_vectors)
        if not self.scorer.embeddings.layer.mlp_layers:
            return product
        mlp = self._explain_mlp_branch(customer_vectors, offer_vectors)
        return InteractionShapValues(
            customer_dimensions=torch.column_stack([product.customer_dimensions, mlp.customer_dimensions]),
            offer_dimensions=torch.column_stack([product.offer_dimensions, mlp.offer_dimensions]),
            background_logit=product.background_logit + mlp.background_logit,
        )

    def _explain_product_branch(self, customer_vectors: Tensor, offer_vectors: Tensor) -> InteractionShapValues:
        """In a product of two factors, each one's Shapley value is its change times the other's midpoint."""
        layer = self.scorer.embeddings.layer
        branch = slice(layer.product_dim)
        customers = customer_vectors[:, branch]
        offers = offer_vectors[:, branch]
        background_customer = self.background_customer[branch]
        background_offer = self.background_offer[branch]
        customer_values = layer.product_weights * (customers - background_customer) * (offers + background_offer) / 2
        offer_values = layer.product_weights * (offers - background_offer) * (customers + background_customer) / 2
        background_logit = float(layer.product_weights @ (background_customer * background_offer))
        return InteractionShapValues(customer_values.double(), offer_values.double(), background_logit)

    def _explain_mlp_branch(self, customer_vectors: Tensor, offer_vectors: Tensor) -> InteractionShapValues:
        layer = self.scorer.embeddings.layer
        branch = slice(layer.product_dim, None)
        background_inputs = torch.cat([self.background_customer[branch], self.background_offer[branch]])
        background_preactivations = layer.mlp_layers[0](background_inputs)
        background_logit = layer.apply_mlp(background_preactivations)
        input_changes = torch.column_stack([customer_vectors[:, branch], offer_vectors[:, branch]]) - background_inputs
        chunks = input_changes.split(COALITION_CHUNK_PAIR_COUNT)
        coalition_logits = torch.cat([self._score_coalitions(background_preactivations, chunk) for chunk in chunks])
        values = (coalition_logits - background_logit).double() @ self.solver_matrix
        customer_values, offer_values = values.chunk(2, dim=1)
        return InteractionShapValues(customer_values, offer_values, float(background_logit))

    def _score_coalitions(self, background_preactivations: Tensor, input_changes: Tensor) -> Tensor:
        """Return the MLP's outputs [n, S + 1]. The first layer is linear, so all coalitions take one matrix product."""
        layer = self.scorer.embeddings.layer
        pair_count = len(input_changes)
        contributions = input_changes.T[:, :, None] * layer.mlp_layers[0].weight.T[:, None]  # [M, n, H]
        offsets = background_preactivations.repeat(pair_count)
        preactivations = torch.addmm(offsets, self.coalition_masks, contributions.flatten(1))
        return layer.apply_mlp(preactivations.view(len(self.coalition_masks), pair_count, -1)).T
