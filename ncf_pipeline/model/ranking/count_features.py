"""The head's features that are counted from the interactions, without any model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.ranking.pair_features import DECAYED_COUNT_SMOOTHING, FeatureColumns, PairFeatures
from ncf_pipeline.model.ranking.trend import compute_decayed_counts, compute_decayed_counts_by_flag, compute_trend
from ncf_pipeline.model.statistics import PSEUDOCOUNT, compute_base_log_odds, compute_smoothed_log_odds

TREND_FEATURES = ("trend", "interest_trend")
RECENT_ACTIVITY_HALF_LIFE_DAYS = 14
RECENT_RATE_HALF_LIFE_DAYS = 7


@dataclass(frozen=True)
class CountFeatures:
    """Named feature columns of `interactions`.

    Attributes:
        interactions: The events that were counted.
        use_recency: Whether features may depend on the order of events.
        offer_features: Columns of shape [O].
        customer_features: Columns of shape [C].
        pair_features: Sparse columns over the pairs with a past of their own.
    """

    interactions: Interactions
    use_recency: bool
    offer_features: FeatureColumns
    customer_features: FeatureColumns
    pair_features: PairFeatures

    @classmethod
    def from_interactions(cls, interactions: Interactions, split: HoldoutSplit, config: ModelConfig) -> Self:
        """Count `interactions`, with the features that `config` enables and `split`'s history supports."""
        use_recency = config.recency and split.has_timestamps
        use_trend = config.trend and split.has_timestamps
        return cls(
            interactions=interactions,
            use_recency=use_recency,
            offer_features=_compute_offer_features(interactions, use_trend, split.exclude_responded),
            customer_features=_compute_customer_features(interactions, use_recency),
            pair_features=PairFeatures.from_interactions(interactions, split.exclude_responded, use_recency),
        )

    @classmethod
    def for_baseline(cls, interactions: Interactions) -> Self:
        """Count only what a plain matrix factorization also knows: no times, and no repeats."""
        return cls(
            interactions=interactions,
            use_recency=False,
            offer_features=_compute_offer_features(interactions, use_trend=False, exclude_responded=True),
            customer_features=_compute_customer_features(interactions, use_recency=False),
            pair_features=PairFeatures.create_empty(interactions.matrix_shape),
        )


def _compute_offer_features(interactions: Interactions, use_trend: bool, exclude_responded: bool) -> FeatureColumns:
    if interactions.is_labelled:
        return _compute_response_rate_features(interactions, use_trend)
    if use_trend:
        features = {"trend": compute_trend(interactions, exclude_responded)}
        if interactions.has_interest:
            features["interest_trend"] = compute_trend(interactions.engagements, exclude_responded=False)
        return features
    responder_counts = np.bincount(interactions.engagements.responses.pairs.offers, minlength=interactions.offer_count)
    mean_count = responder_counts[responder_counts > 0].mean()
    return {"popularity": np.log((responder_counts + PSEUDOCOUNT) / (mean_count + PSEUDOCOUNT))}


def _compute_response_rate_features(interactions: Interactions, use_trend: bool) -> FeatureColumns:
    trials = interactions.filter_rows(interactions.is_trial)
    response_counts, trial_counts = compute_decayed_counts_by_flag(
        trials.offers, trials.is_response, trials.days, trials.offer_count, (np.inf, RECENT_RATE_HALF_LIFE_DAYS)
    )
    all_responses, recent_responses = response_counts.T
    all_trials, recent_trials = trial_counts.T
    base_log_odds = compute_base_log_odds(trials.is_response)
    offer_log_odds = compute_smoothed_log_odds(all_responses, all_trials, base_log_odds)
    features = {"popularity": offer_log_odds - base_log_odds}
    if use_trend:
        features["trend"] = compute_smoothed_log_odds(recent_responses, recent_trials, offer_log_odds) - offer_log_odds
    return features


def _compute_customer_features(interactions: Interactions, use_recency: bool) -> FeatureColumns:
    features = {"activity": np.log1p(interactions.counts_by_customer)}
    if use_recency:
        recent_counts = compute_decayed_counts(
            interactions.customers, interactions.days, interactions.customer_count, (RECENT_ACTIVITY_HALF_LIFE_DAYS,)
        )
        features["recent_activity"] = np.log(DECAYED_COUNT_SMOOTHING + recent_counts[:, 0])
    return features
