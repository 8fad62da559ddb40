"""The head's features that are derived from a model's embeddings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.interactions import ResponseIndex
from ncf_pipeline.model.data.sampling import sample_warm_rows, split_into_slices
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS, Embeddings
from ncf_pipeline.model.ranking.cold_customers import ColdSegment, embed_cold_customers
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.new_offers import estimate_new_offer_features
from ncf_pipeline.model.ranking.offer_imputation import AttributeRegression, impute_cold_offer_embeddings
from ncf_pipeline.model.ranking.pair_features import FeatureColumns

SIMILARITY_HALF_LIVES_SESSIONS = {"similarity_to_latest": 1.0, "similarity_to_recent": 8.0}
# Added to a customer's total recency weight, which shrinks the history embedding of a short history.
HISTORY_WEIGHT_SMOOTHING = 0.2
IMPUTED_OFFER_CONFIDENCE = 0.8
# The sample sizes for the mean logits.
REFERENCE_CUSTOMER_COUNT = 256
REFERENCE_OFFER_COUNT = 64
CHUNK_ROW_COUNT = 8192


@dataclass(frozen=True)
class EmbeddingFeatures:
    """The base logit's decomposition into `offer_mean_logits + customer_mean_logits + personalization`, and more.

    Attributes:
        embeddings: The model's embeddings, with estimates for the cold customers and offers that it does not encode.
        offer_mean_logits: [O] Each offer's mean base logit over warm customers.
        customer_mean_logits: [C] Each customer's mean base logit over warm offers, relative to the overall mean.
        customer_confidences: [C] 0 for a cold customer, and approaching 1 with more interactions.
        cold_segments: The cold customers who have a vector that may be served.
        offer_confidences: [O] The same for offers, but a cold offer with an imputed or encoded vector has one too.
        is_imputed: [O] Whether an offer's embedding comes from its attributes alone.
        offer_features: Columns of shape [O], including those of `CountFeatures`.
        history_embeddings: Columns of shape [C, D]: the recency-weighted mean unit vector of a customer's offers.
    """

    embeddings: Embeddings
    offer_mean_logits: np.ndarray
    customer_mean_logits: np.ndarray
    customer_confidences: np.ndarray
    cold_segments: list[ColdSegment]
    offer_confidences: np.ndarray
    is_imputed: np.ndarray
    offer_features: FeatureColumns
    history_embeddings: FeatureColumns

    @classmethod
    def from_embeddings(
        cls,
        embeddings: Embeddings,
        counts: CountFeatures,
        attributes: Attributes | None,
        offer_start_days: np.ndarray | None,
    ) -> Self:
        regression = AttributeRegression.from_attributes(attributes, embeddings.warm_offer_mask)
        imputed = impute_cold_offer_embeddings(embeddings, regression)
        is_imputed = imputed.is_imputed | (embeddings.encoded_offer_mask & embeddings.encodes_offer_attributes)
        embeddings, cold_segments = embed_cold_customers(imputed.embeddings, counts.interactions)
        reference_offers = sample_warm_rows(embeddings.offer_counts, REFERENCE_OFFER_COUNT)
        offer_mean_logits, customer_mean_logits = _compute_mean_logits(embeddings, reference_offers)
        offer_confidences = _compute_offer_confidences(embeddings, imputed.is_imputed)
        # The part of an offer's mean logit that its popularity does not explain.
        residual_biases = offer_mean_logits - counts.offer_features.get("popularity", embeddings.offer_priors)
        residual_biases -= residual_biases[reference_offers].mean()
        offer_features = counts.offer_features | {
            "residual_offer_bias": residual_biases * offer_confidences * ~is_imputed,
            "content_prior": imputed.content_priors * (1 - embeddings.offer_counts / MIN_WARM_INTERACTIONS),
        }
        if regression:
            offer_features = estimate_new_offer_features(offer_features, counts, regression, offer_start_days)
        history_embeddings = {}
        if counts.use_recency:
            history_embeddings = _compute_history_embeddings(embeddings, counts.interactions.engagements.responses)
        return cls(
            embeddings=embeddings,
            offer_mean_logits=offer_mean_logits,
            customer_mean_logits=customer_mean_logits,
            customer_confidences=_compute_confidences(embeddings.customer_counts),
            cold_segments=cold_segments,
            offer_confidences=offer_confidences,
            is_imputed=is_imputed,
            offer_features=offer_features,
            history_embeddings=history_embeddings,
        )


def _compute_confidences(interaction_counts: np.ndarray) -> np.ndarray:
    is_warm = interaction_counts >= MIN_WARM_INTERACTIONS
    return (is_warm * interaction_counts / (interaction_counts + 1.0)).astype(np.float32)


def _compute_offer_confidences(embeddings: Embeddings, is_imputed: np.ndarray) -> np.ndarray:
    """A model that encodes cold offers has itself shrunk the vectors of those with few events."""
    if embeddings.encodes_cold_offers:
        confidences = (embeddings.warm_offer_mask | embeddings.encoded_offer_mask).astype(np.float32)
    else:
        confidences = _compute_confidences(embeddings.offer_counts)
    return np.where(is_imputed, np.float32(IMPUTED_OFFER_CONFIDENCE), confidences)


def _compute_mean_logits(embeddings: Embeddings, reference_offers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each offer's mean base logit, and each customer's relative to the overall mean."""
    score_all_pairs = embeddings.layer.score_all_pairs
    customers = embeddings.encode_customers()
    offers = embeddings.encode_offers()
    reference_customers = sample_warm_rows(embeddings.customer_counts, REFERENCE_CUSTOMER_COUNT)
    customer_sample = customers.select_rows(torch.from_numpy(reference_customers))
    offer_sample = offers.select_rows(torch.from_numpy(reference_offers))
    offer_chunks = split_into_slices(len(embeddings.offer_counts), CHUNK_ROW_COUNT)
    customer_chunks = split_into_slices(len(embeddings.customer_counts), CHUNK_ROW_COUNT)
    offer_means = torch.cat(
        [score_all_pairs(customer_sample, offers.select_rows(rows)).mean(0) for rows in offer_chunks]
    )
    customer_means = torch.cat(
        [score_all_pairs(customers.select_rows(rows), offer_sample).mean(1) for rows in customer_chunks]
    )
    overall_mean = offer_means[reference_offers].mean()
    return offer_means.numpy(), (customer_means - overall_mean).numpy()


def _compute_history_embeddings(embeddings: Embeddings, responses: ResponseIndex) -> FeatureColumns:
    pairs = responses.pairs
    unit_vectors = embeddings.normalize_offer_vectors()
    offers = torch.from_numpy(pairs.offers)
    row_offsets = torch.from_numpy(pairs.row_offsets[:-1].astype(np.int32))
    has_warm_offer = embeddings.warm_offer_mask[pairs.offers]
    history_embeddings = {}
    for name, half_life in SIMILARITY_HALF_LIVES_SESSIONS.items():
        weights = responses.compute_recency_weights(half_life) * has_warm_offer
        total_weights = np.bincount(pairs.customers, weights, len(embeddings.customer_counts))
        weights /= (total_weights + HISTORY_WEIGHT_SMOOTHING)[pairs.customers]
        sums = embedding_bag(
            offers, unit_vectors, row_offsets, mode="sum", per_sample_weights=torch.from_numpy(weights)
        )
        history_embeddings[name] = sums.numpy()
    return history_embeddings
