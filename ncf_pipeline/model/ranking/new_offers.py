"""The demand for a new offer, which its own counts understate, from that for warm offers with the same attributes."""

import numpy as np

from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.offer_imputation import AttributeRegression
from ncf_pipeline.model.ranking.pair_features import FeatureColumns

# An offer without events or a start date is either new or inactive. At most this fraction of the number of warm offers,
# or this count if it is larger, is taken to be new. Tuned on the demo, at earlier dates than docs/accuracy.md reports.
MAX_NEW_OFFER_FRACTION = 0.1
MIN_NEW_OFFER_COUNT = 10
# An offer that stays cold after its start, or after its first event, has shown that its demand is low.
NOVELTY_HALF_LIFE_DAYS = 7


def estimate_new_offer_features(
    features: FeatureColumns, counts: CountFeatures, regression: AttributeRegression, start_days: np.ndarray | None
) -> FeatureColumns:
    """Move each cold offer's `features` toward their predictions from attributes, as far as the offer is new.

    Args:
        features: Columns of shape [O].
        counts: The history that they were computed from.
        regression: The regression on the warm offers.
        start_days: [O] Each offer's start in the catalogue, in days since the Unix epoch, or NaN if it has none.
    """
    weights = regression.is_predictable * np.maximum(0, 1 - counts.interactions.counts_by_offer / MIN_WARM_INTERACTIONS)
    # With labels, an offer without events was never shown, which says nothing about its response rate.
    if not counts.interactions.is_labelled:
        weights = _discount_old_offers(weights, counts, start_days)
    return {name: values + weights * (regression.predict_values(values) - values) for name, values in features.items()}


def _discount_old_offers(weights: np.ndarray, counts: CountFeatures, start_days: np.ndarray | None) -> np.ndarray:
    """Scale `weights` [O] by the probability that each offer has had no time to collect events."""
    interactions = counts.interactions
    if start_days is None or not counts.use_recency:
        start_days = np.full(interactions.offer_count, np.nan)
    if counts.use_recency:
        end_day = interactions.days.max()
        first_days = np.fmin(start_days, end_day)
        is_cold_event = (weights > 0)[interactions.offers]
        np.minimum.at(first_days, interactions.offers[is_cold_event], interactions.days[is_cold_event])
        weights = weights * np.exp2((first_days - end_day) / NOVELTY_HALF_LIFE_DAYS)
    else:
        weights = weights * (interactions.counts_by_offer == 0)
    is_undated = np.isnan(start_days)
    warm_count = np.count_nonzero(interactions.counts_by_offer >= MIN_WARM_INTERACTIONS)
    max_new_count = max(MIN_NEW_OFFER_COUNT, MAX_NEW_OFFER_FRACTION * warm_count)
    new_fraction = max_new_count / max(max_new_count, weights[is_undated].sum())
    return np.where(is_undated, weights * new_fraction, weights)
