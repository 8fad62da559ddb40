"""Embeddings for cold offers, by a ridge regression from catalogue attributes to the warm offers' embeddings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.sampling import subsample_evenly
from ncf_pipeline.model.embeddings import Embeddings

MAX_TRAINING_OFFER_COUNT = 20_000
MAX_ATTRIBUTE_VALUE_COUNT = 2048
RIDGE_PENALTY = 2.0


@dataclass(frozen=True)
class AttributeRegression:
    """A ridge regression from attributes to any values of the warm offers.

    Attributes:
        attributes: The attributes of all O offers.
        training_offers: [n] A sample of the warm offers.
        design: [n, V] Their binary matrix over `used_values`.
        used_values: [V] Their most common attribute values.
        is_predictable: [O] Whether an offer is cold, and has one of `used_values`.
    """

    attributes: Attributes
    training_offers: np.ndarray
    design: torch.Tensor
    used_values: np.ndarray
    is_predictable: np.ndarray

    @classmethod
    def from_attributes(cls, attributes: Attributes | None, is_warm: np.ndarray) -> Self | None:
        """Return None if there is nothing to learn from, or nothing to predict."""
        if attributes is None or is_warm.all() or is_warm.sum() < 2:
            return None
        training_offers = subsample_evenly(np.flatnonzero(is_warm), MAX_TRAINING_OFFER_COUNT)
        design, used_values = _build_design_matrix(attributes, training_offers)
        is_used_entry = np.isin(attributes.entry_values, used_values)
        has_used_value = np.bincount(attributes.entry_rows, is_used_entry, len(is_warm)) > 0
        return cls(attributes, training_offers, design, used_values, ~is_warm & has_used_value)

    @cached_property
    def _cholesky_factor(self) -> torch.Tensor:
        regularized_gram = self.design.T @ self.design + RIDGE_PENALTY * torch.eye(len(self.used_values))
        factor: torch.Tensor = torch.linalg.cholesky(regularized_gram)
        return factor

    def predict_values(self, values: np.ndarray) -> np.ndarray:
        """Fit the warm rows of `values`, [O] or [O, K], and return float32 predictions of the same shape."""
        targets = torch.from_numpy(values[self.training_offers]).float().reshape(len(self.training_offers), -1)
        target_means = targets.mean(0)
        coefficients = torch.zeros(self.attributes.value_count, len(target_means))
        moments = self.design.T @ (targets - target_means)
        coefficients[self.used_values] = torch.cholesky_solve(moments, self._cholesky_factor)
        entry_values = torch.from_numpy(self.attributes.entry_values).long()
        row_offsets = torch.from_numpy(self.attributes.matrix.row_offsets[:-1])
        deviations = embedding_bag(entry_values, coefficients, row_offsets, mode="sum")
        return (deviations + target_means).numpy().reshape(values.shape)


@dataclass(frozen=True)
class ImputedEmbeddings:
    embeddings: Embeddings
    is_imputed: np.ndarray  # [O]
    content_priors: np.ndarray  # [O]: a cold offer's predicted prior, relative to the mean; zero for the others


def impute_cold_offer_embeddings(embeddings: Embeddings, regression: AttributeRegression | None) -> ImputedEmbeddings:
    """Predict the vector and bias of each cold offer that is not encoded, and shares an attribute with a warm one."""
    if regression is None:
        offer_count = len(embeddings.offer_counts)
        return ImputedEmbeddings(embeddings, np.zeros(offer_count, bool), np.zeros(offer_count, np.float32))
    is_imputed = regression.is_predictable & ~embeddings.encoded_offer_mask
    predicted_vectors = regression.predict_values(embeddings.offer_vectors)
    imputed_embeddings = replace(
        embeddings,
        offer_vectors=np.where(is_imputed[:, None], predicted_vectors, embeddings.offer_vectors),
        offer_biases=np.where(is_imputed, regression.predict_values(embeddings.offer_biases), embeddings.offer_biases),
    )
    mean_prior = embeddings.offer_priors[regression.training_offers].mean()
    content_priors = regression.predict_values(embeddings.offer_priors) - mean_prior
    return ImputedEmbeddings(imputed_embeddings, is_imputed, content_priors * regression.is_predictable)


def _build_design_matrix(attributes: Attributes, offers: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
    """Return the dense binary matrix of `offers` by their most common attribute values, and those values."""
    rows, entry_indices = attributes.matrix.gather_rows(offers)
    values = attributes.entry_values[entry_indices]
    value_counts = np.bincount(values, minlength=attributes.value_count)
    used_value_count = min(MAX_ATTRIBUTE_VALUE_COUNT, int(np.count_nonzero(value_counts)))
    used_values = np.argsort(-value_counts, kind="stable")[:used_value_count]
    column_by_value = np.full(attributes.value_count, -1)
    column_by_value[used_values] = np.arange(used_value_count)
    columns = column_by_value[values]
    is_used = columns >= 0
    design = torch.zeros(len(offers), used_value_count)
    design[rows[is_used], columns[is_used]] = 1
    return design, used_values
