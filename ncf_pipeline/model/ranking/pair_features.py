"""The head's features of a pair's own past: its earlier responses, and its interest events."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import MatrixShape, PairSet, merge_pair_sets, rank_within_groups
from ncf_pipeline.model.ranking.trend import compute_decayed_counts

FeatureColumns = dict[str, np.ndarray]

REPEAT_HALF_LIVES_DAYS = {"response_count_14d": 14, "response_count_60d": 60}
# Added to a decayed count before its logarithm.
DECAYED_COUNT_SMOOTHING = 0.05
# An offer's repeat rate is shrunk toward PRIOR_REPEAT_COUNT / PRIOR_RESPONDER_COUNT.
PRIOR_REPEAT_COUNT = 3
PRIOR_RESPONDER_COUNT = 6


@dataclass(frozen=True)
class PairFeatures:
    """Sparse feature columns. Every feature of a pair outside `pairs` is zero.

    Attributes:
        pairs: The pairs with an interest event and, if they may be recommended again, those with a response.
        columns: One value for each of `pairs`. There is no column if no kind of pair applies.
        covers_cold_customers: Whether the features also apply to cold customers. Interest does, since most visitors
            of a shop have few events, and no better signal.
    """

    pairs: PairSet
    columns: FeatureColumns
    covers_cold_customers: bool = False

    @classmethod
    def create_empty(cls, matrix_shape: MatrixShape) -> Self:
        return cls(PairSet.create_empty(matrix_shape), {})

    @classmethod
    def from_interactions(cls, interactions: Interactions, exclude_responded: bool, use_recency: bool) -> Self:
        groups = []
        if not exclude_responded:
            groups.append((interactions.responses.pairs, _compute_repeat_features(interactions, use_recency)))
        if interactions.has_interest:
            groups.append((interactions.interests.pairs, _compute_interest_features(interactions, use_recency)))
        if not groups:
            return cls.create_empty(interactions.matrix_shape)
        pairs = merge_pair_sets([group_pairs for group_pairs, _ in groups])
        columns = {}
        for group_pairs, group_columns in groups:
            indices = (
                slice(None) if group_pairs is pairs else pairs.find_indices(group_pairs.customers, group_pairs.offers)
            )
            for name, values in group_columns.items():
                columns[name] = np.zeros(len(pairs), np.float32)
                columns[name][indices] = values
        return cls(pairs, columns, interactions.has_interest)


def _compute_repeat_features(interactions: Interactions, use_recency: bool) -> FeatureColumns:
    responses = interactions.responses
    pairs = responses.pairs
    response_counts = responses.count_by_pair()
    session_counts = np.ones(interactions.customer_count, np.float32)
    np.maximum.at(session_counts, pairs.customers[responses.pair_indices], responses.sessions_ago + 1)
    repeat_counts = np.bincount(pairs.offers, response_counts - 1, interactions.offer_count)
    responder_counts = np.bincount(pairs.offers, minlength=interactions.offer_count)
    repeat_rates = (repeat_counts + PRIOR_REPEAT_COUNT) / (responder_counts + PRIOR_RESPONDER_COUNT)
    features = {
        "has_responded": np.ones(len(pairs)),
        "has_one_response": response_counts == 1,
        "response_count": np.log(response_counts),
        "session_count": np.log(session_counts)[pairs.customers],
        "offer_repeat_rate": np.log(repeat_rates)[pairs.offers],
    }
    if use_recency:
        half_lives = tuple(REPEAT_HALF_LIVES_DAYS.values())
        decayed_counts = compute_decayed_counts(responses.pair_indices, responses.days, len(pairs), half_lives)
        features |= zip(REPEAT_HALF_LIVES_DAYS, np.log(DECAYED_COUNT_SMOOTHING + decayed_counts).T, strict=True)
        last_days = responses.days[responses.is_last]
        features["days_since_last_response"] = np.log1p(last_days.max(initial=0) - last_days)
        features["response_span_days"] = np.log1p(last_days - responses.days[responses.is_first])
    return features


def _compute_interest_features(interactions: Interactions, use_recency: bool) -> FeatureColumns:
    interests = interactions.interests
    pairs = interests.pairs
    features = {
        "has_interest": np.ones(len(pairs)),
        "interest_count": np.log(interests.count_by_pair()),
        "interest_offer_count": np.log(np.diff(pairs.row_offsets)[pairs.customers]),
    }
    if interactions.is_intent.any():
        is_intent = interactions.is_intent[interactions.is_interest]
        features["has_intent"] = np.bincount(interests.pair_indices, is_intent, len(pairs)) > 0
    if use_recency:
        last_days = interests.days[interests.is_last]
        features["days_since_last_interest"] = np.log1p(last_days.max() - last_days)
        features["interest_recency_rank"] = np.log1p(rank_within_groups(pairs.customers, -last_days))
    return features
