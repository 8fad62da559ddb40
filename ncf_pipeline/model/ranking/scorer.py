"""The definition of the score. Lists, pair scores, metrics and explanations are all computed by this module.

    logit = customer_gain · offer_gain · (base logit − offer_mean_logit − customer_mean_logit)    personalization
          + offer_gain · (history_embedding · the offer's unit vector)                            similarity
          + offer_trend + offer_bias + customer_bias + repeat_term

Except for the MLP and the sparse repeat term, this is the dot product of one row of factors for the customer and one
for the offer. So a block of scores is one matrix product.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.model.data.sampling import split_into_slices
from ncf_pipeline.model.embeddings import Embeddings

# An offer that the version has never seen scores this much below its lowest-scoring offer.
UNKNOWN_OFFER_PENALTY = 0.1
PAIR_CHUNK_SIZE = 8192


class ScoreSource(StrEnum):
    """What a score is based on: the values of the published `source` column."""

    MODEL = "model"
    FALLBACK = "fallback"
    ATTRIBUTES = "attributes"
    BASELINE = "baseline"
    HISTORY = "history"


SCORE_SOURCES = list(ScoreSource)
_MODEL_INDEX = np.int8(SCORE_SOURCES.index(ScoreSource.MODEL))
_FALLBACK_INDEX = np.int8(SCORE_SOURCES.index(ScoreSource.FALLBACK))
_ATTRIBUTES_INDEX = np.int8(SCORE_SOURCES.index(ScoreSource.ATTRIBUTES))
_HISTORY_INDEX = np.int8(SCORE_SOURCES.index(ScoreSource.HISTORY))


@dataclass(frozen=True)
class HeadParameters:
    """The per-customer, per-offer and per-pair values in the formula above. All numbers are float32."""

    customer_gains: np.ndarray  # [C]
    customer_mean_logits: np.ndarray  # [C]
    history_embeddings: np.ndarray  # [C, D], or [C, 0] if there is no similarity term
    customer_biases: np.ndarray  # [C]
    offer_gains: np.ndarray  # [O]
    offer_mean_logits: np.ndarray  # [O]
    offer_trends: np.ndarray  # [O]
    offer_biases: np.ndarray  # [O]
    is_imputed: np.ndarray  # [O]: whether the offer's embedding comes from its attributes alone
    repeat_pairs: PairSet  # those of `PairFeatures`, or of a baseline
    repeat_terms: np.ndarray  # one for each of `repeat_pairs`
    fallback_bias: np.ndarray  # [1]: the bias of an unknown customer, or a cold one without terms of their own
    is_baseline: bool = False  # whether the terms are a baseline's, in which the embeddings have no effect

    @property
    def is_finite(self) -> bool:
        arrays = [value for value in vars(self).values() if isinstance(value, np.ndarray)]
        return all(np.isfinite(array).all() for array in arrays)


@dataclass(frozen=True)
class _FactorBlocks:
    """One side's factors, by term. A customer's block times the offer's block of the same name is that term."""

    product: Tensor  # [n, product_dim]
    similarity: Tensor  # [n, D]
    centered_customer_bias: Tensor  # [n], like the rest
    centered_offer_bias: Tensor
    head_customer_bias: Tensor
    head_offer_bias: Tensor


@dataclass(frozen=True)
class Factors:
    """n customers or n offers: logit = linear·linear' + gains·gains'·MLP(preactivations + preactivations') + repeat."""

    blocks: _FactorBlocks
    linear: Tensor  # the blocks, concatenated
    gains: Tensor
    preactivations: Tensor


@dataclass(frozen=True)
class ScoreTerms:
    """For n pairs: logit = interaction_gains · (the base logit without its biases) + the sum of the other fields."""

    interaction_gains: np.ndarray
    trend: np.ndarray
    offer_bias: np.ndarray
    customer_bias: np.ndarray
    similarity: np.ndarray
    repeat: np.ndarray


@dataclass(frozen=True)
class FactorizedScorer:
    """Embeddings with their head. In arrays of pairs, an index of -1 is a customer or offer that was never seen."""

    embeddings: Embeddings
    head: HeadParameters

    @cached_property
    def _offer_terms(self) -> np.ndarray:
        return self.head.offer_trends + self.head.offer_biases

    @property
    def fallback_logits(self) -> np.ndarray:
        """Each offer's logit for an unknown customer, or a cold one without terms of their own."""
        return self._offer_terms + self.head.fallback_bias

    def get_customer_factors(self, customers: np.ndarray) -> Factors:
        head = self.head
        encoding = self.embeddings.encode_customers(customers)
        gains = torch.from_numpy(head.customer_gains[customers])
        blocks = _FactorBlocks(
            product=encoding.product_vectors * gains[:, None],
            similarity=torch.from_numpy(head.history_embeddings[customers]),
            centered_customer_bias=gains * (encoding.biases - torch.from_numpy(head.customer_mean_logits[customers])),
            centered_offer_bias=gains,
            head_customer_bias=torch.from_numpy(head.customer_biases[customers]),
            head_offer_bias=torch.ones_like(gains),
        )
        return Factors(blocks, _concatenate_blocks(blocks), gains, encoding.preactivations)

    def get_offer_factors(self, offers: np.ndarray) -> Factors:
        head = self.head
        encoding = self.embeddings.encode_offers(offers)
        gains = torch.from_numpy(head.offer_gains[offers])
        unit_vectors = self.embeddings.normalize_offer_vectors(offers)[:, : head.history_embeddings.shape[1]]
        blocks = _FactorBlocks(
            product=encoding.product_vectors * gains[:, None],
            similarity=unit_vectors * gains[:, None],
            centered_customer_bias=gains,
            centered_offer_bias=gains * (encoding.biases - torch.from_numpy(head.offer_mean_logits[offers])),
            head_customer_bias=torch.ones_like(gains),
            head_offer_bias=torch.from_numpy(self._offer_terms[offers]),
        )
        # Every block of customers reads the offers' factors by column.
        linear = _to_column_major(_concatenate_blocks(blocks))
        return Factors(blocks, linear, gains, _to_column_major(encoding.preactivations))

    def score_all_pairs(self, customers: np.ndarray, offers: Factors, column_by_offer: np.ndarray) -> np.ndarray:
        """Return the logits [B, N] of known `customers` [B] with N offers.

        Args:
            customers: Customer indices.
            offers: The result of `get_offer_factors`, which can be reused for every block of customers.
            column_by_offer: [O] Each offer's position in `offers`, or -1.
        """
        layer = self.embeddings.layer
        factors = self.get_customer_factors(customers)
        if layer.mlp_layers:
            mlp_outputs = layer.apply_mlp_all_pairs(factors.preactivations, offers.preactivations)
            mlp_outputs.mul_(offers.gains).mul_(factors.gains[:, None])
            logits = mlp_outputs.addmm_(factors.linear, offers.linear.T).numpy()
        else:
            logits = (factors.linear @ offers.linear.T).numpy()
        if len(self.head.repeat_pairs):
            rows, pair_indices = self.head.repeat_pairs.gather_rows(customers)
            columns = column_by_offer[self.head.repeat_pairs.offers[pair_indices]]
            is_scored = columns >= 0
            logits[rows[is_scored], columns[is_scored]] += self.head.repeat_terms[pair_indices[is_scored]]
        return logits

    def score_pairs(self, customers: np.ndarray, offers: np.ndarray) -> np.ndarray:
        """Return the logits [n] of the pairs `customers` [n] and `offers` [n]."""
        layer = self.embeddings.layer
        logits = self._get_customer_biases(customers) + self._get_offer_terms(offers)
        known_pairs = np.flatnonzero((customers >= 0) & (offers >= 0))
        for chunk in split_into_slices(len(known_pairs), PAIR_CHUNK_SIZE):
            pairs = known_pairs[chunk]
            customer_factors = self.get_customer_factors(customers[pairs])
            offer_factors = self.get_offer_factors(offers[pairs])
            chunk_logits = (customer_factors.linear * offer_factors.linear).sum(1)
            if layer.mlp_layers:
                mlp_outputs = layer.apply_mlp(customer_factors.preactivations + offer_factors.preactivations)
                chunk_logits += customer_factors.gains * offer_factors.gains * mlp_outputs
            logits[pairs] = chunk_logits.numpy()
        logits[known_pairs] += self._get_repeat_terms(customers[known_pairs], offers[known_pairs])
        return logits

    def decompose_pairs(self, customers: np.ndarray, offers: np.ndarray) -> ScoreTerms:
        """Return the terms of `score_pairs`, for explanations."""
        is_known = (customers >= 0) & (offers >= 0)
        customer_factors = self.get_customer_factors(customers)
        offer_factors = self.get_offer_factors(offers)
        left = customer_factors.blocks
        right = offer_factors.blocks
        trends = np.where(offers < 0, self.head.offer_trends.min(), self.head.offer_trends[offers])
        centered_offer_biases = (left.centered_offer_bias * right.centered_offer_bias).numpy() * is_known
        centered_customer_biases = (left.centered_customer_bias * right.centered_customer_bias).numpy() * is_known
        return ScoreTerms(
            interaction_gains=(customer_factors.gains * offer_factors.gains).numpy() * is_known,
            trend=trends,
            offer_bias=self._get_offer_terms(offers) - trends + centered_offer_biases,
            customer_bias=self._get_customer_biases(customers) + centered_customer_biases,
            similarity=(left.similarity * right.similarity).sum(1).numpy() * is_known,
            repeat=self._get_repeat_terms(customers, offers) * is_known,
        )

    def get_score_sources(self, customers: np.ndarray, offers: np.ndarray) -> np.ndarray:
        """Return each pair's index in `SCORE_SOURCES`. That of two cold sides with vectors is the customer's."""
        if self.head.is_baseline:
            return np.full(len(customers), SCORE_SOURCES.index(ScoreSource.BASELINE), np.int8)
        customer_sources = self.get_customer_sources(customers)
        offer_sources = self.get_offer_sources(offers)
        sources = np.where(customer_sources == _MODEL_INDEX, offer_sources, customer_sources)
        sources[offer_sources == _FALLBACK_INDEX] = _FALLBACK_INDEX
        if len(self.head.repeat_pairs):
            has_own_past = (customers >= 0) & (offers >= 0) & self.head.repeat_pairs.contains_pairs(customers, offers)
            sources[has_own_past & (sources == _FALLBACK_INDEX)] = _HISTORY_INDEX
        return sources

    def get_customer_sources(self, customers: np.ndarray) -> np.ndarray:
        """Return the index in `SCORE_SOURCES` of what each customer's own terms are based on."""
        return np.where(customers < 0, _FALLBACK_INDEX, self._customer_sources[customers])

    def get_offer_sources(self, offers: np.ndarray) -> np.ndarray:
        """Return the index in `SCORE_SOURCES` of what each offer's vector is based on."""
        return np.where(offers < 0, _FALLBACK_INDEX, self._offer_sources[offers])

    @cached_property
    def _customer_sources(self) -> np.ndarray:
        """[C] A cold customer has the fallback unless one of their terms differs from an unknown customer's."""
        head = self.head
        has_own_terms = (
            (head.customer_gains > 0) | head.history_embeddings.any(1) | (head.customer_biases != head.fallback_bias)
        )
        cold_sources = np.where(self.embeddings.customer_counts > 0, _HISTORY_INDEX, _ATTRIBUTES_INDEX)
        cold_sources[~has_own_terms] = _FALLBACK_INDEX
        return np.where(self.embeddings.warm_customer_mask, _MODEL_INDEX, cold_sources)

    @cached_property
    def _offer_sources(self) -> np.ndarray:
        """[O] A cold offer with a gain has a vector from its attributes or, if it is not imputed, from its events."""
        cold_sources = np.where(self.head.offer_gains > 0, _HISTORY_INDEX, _FALLBACK_INDEX)
        cold_sources[self.head.is_imputed] = _ATTRIBUTES_INDEX
        return np.where(self.embeddings.warm_offer_mask, _MODEL_INDEX, cold_sources)

    def reindex_rows(self, customer_indices: np.ndarray, offer_indices: np.ndarray) -> "FactorizedScorer":
        """Return the same scores for other customers and offers, given each one's index in this scorer, or -1."""
        head = self.head
        is_known_customer = customer_indices >= 0
        is_known_offer = offer_indices >= 0
        repeat_pairs, repeat_indices = head.repeat_pairs.reindex_pairs(customer_indices, offer_indices)
        reindexed_head = replace(
            head,
            customer_gains=head.customer_gains[customer_indices] * is_known_customer,
            customer_mean_logits=head.customer_mean_logits[customer_indices],
            history_embeddings=head.history_embeddings[customer_indices] * is_known_customer[:, None],
            customer_biases=self._get_customer_biases(customer_indices),
            offer_gains=head.offer_gains[offer_indices] * is_known_offer,
            offer_mean_logits=head.offer_mean_logits[offer_indices],
            offer_trends=np.zeros(len(offer_indices), np.float32),
            offer_biases=self._get_offer_terms(offer_indices),
            is_imputed=head.is_imputed[offer_indices] & is_known_offer,
            repeat_pairs=repeat_pairs,
            repeat_terms=head.repeat_terms[repeat_indices],
        )
        return FactorizedScorer(self.embeddings.reindex_rows(customer_indices, offer_indices), reindexed_head)

    def _get_customer_biases(self, customers: np.ndarray) -> np.ndarray:
        return np.where(customers < 0, self.head.fallback_bias, self.head.customer_biases[customers])

    def _get_offer_terms(self, offers: np.ndarray) -> np.ndarray:
        return np.where(offers < 0, self._offer_terms.min() - UNKNOWN_OFFER_PENALTY, self._offer_terms[offers])

    def _get_repeat_terms(self, customers: np.ndarray, offers: np.ndarray) -> np.ndarray:
        if not len(self.head.repeat_pairs):
            return np.zeros(len(customers), np.float32)
        pair_indices = self.head.repeat_pairs.find_indices(customers, offers)
        return self.head.repeat_terms[pair_indices] * (pair_indices >= 0)


def _concatenate_blocks(blocks: _FactorBlocks) -> Tensor:
    return torch.column_stack(list(vars(blocks).values()))


def _to_column_major(matrix: Tensor) -> Tensor:
    return matrix.T.contiguous().T
