"""The vectors that cold customers are scored with. None of them is an id embedding."""

from dataclasses import dataclass, replace

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.row_sums import sum_row_groups
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.ranking.scorer import ScoreSource

# Both were tuned on MovieTweetings and Amazon Beauty, at earlier dates than docs/accuracy.md reports.
# Added to the number of warm customers in a mean, which shrinks it toward the mean of all warm customers.
FOLD_IN_SMOOTHING = 1.0
# A sum over a customer's events is divided by this power of their number, because events are not independent.
FOLD_IN_COUNT_EXPONENT = 0.5


@dataclass(frozen=True)
class ColdSegment:
    """Cold customers who share weights in the head.

    Attributes:
        source: What their vectors are computed from.
        customer_mask: [C] Whether each customer is in the segment.
    """

    source: ScoreSource
    customer_mask: np.ndarray

    def get_weight_name(self, feature_name: str) -> str:
        return f"{self.source}_{feature_name}"


def embed_cold_customers(embeddings: Embeddings, interactions: Interactions) -> tuple[Embeddings, list[ColdSegment]]:
    """Return `embeddings` with a servable vector for as many cold customers as possible, and their segments."""
    is_cold = ~embeddings.warm_customer_mask
    if embeddings.encodes_cold_customers:
        is_encoded = embeddings.encoded_customer_mask
        has_events = interactions.counts_by_customer > 0
        masks = {ScoreSource.HISTORY: is_encoded & has_events, ScoreSource.ATTRIBUTES: is_encoded & ~has_events}
        # An empty segment still needs weights, since the head is later applied to a longer history.
        return embeddings, [ColdSegment(source, mask) for source, mask in masks.items()]
    events = interactions.engagements
    is_informative = events.is_response | (events.is_trial & events.is_labelled)
    is_cold_event = is_cold[events.customers]
    cold_events = events.filter_rows(is_informative & is_cold_event)
    if is_cold.all() or not len(cold_events):
        return embeddings, []
    # Only the offers of cold customers need a mean.
    is_used = is_informative & ~is_cold_event & (cold_events.counts_by_offer > 0)[events.offers]
    folded_embeddings = _fold_in_customers(embeddings, events.filter_rows(is_used), cold_events)
    return folded_embeddings, [ColdSegment(ScoreSource.HISTORY, cold_events.counts_by_customer > 0)]


def _fold_in_customers(embeddings: Embeddings, warm_events: Interactions, cold_events: Interactions) -> Embeddings:
    """Estimate a cold customer's vector and bias from those of the warm customers with the same offers and outcomes.

    The estimate is in the customers' own space, so it applies to any interaction layer.
    """
    rows = np.column_stack([embeddings.customer_vectors, embeddings.customer_biases])  # [C, D + 1]
    mean_row = rows[embeddings.warm_customer_mask].mean(0)
    group_count = 2 * warm_events.offer_count
    warm_groups = _compute_outcome_groups(warm_events)
    order = np.argsort(warm_groups, kind="stable")
    group_sums = sum_row_groups(rows - mean_row, warm_events.customers[order], warm_groups[order], group_count)
    group_sizes = np.bincount(warm_groups, minlength=group_count).astype(np.float32)
    group_deviations = group_sums / (group_sizes[:, None] + FOLD_IN_SMOOTHING)

    customer_sums = sum_row_groups(
        group_deviations, _compute_outcome_groups(cold_events), cold_events.customers, len(rows)
    )
    customers = np.flatnonzero(cold_events.counts_by_customer)
    event_counts = cold_events.counts_by_customer[customers, None]
    rows[customers] = mean_row + customer_sums[customers] / event_counts**FOLD_IN_COUNT_EXPONENT
    return replace(embeddings, customer_vectors=rows[:, :-1], customer_biases=rows[:, -1])


def _compute_outcome_groups(events: Interactions) -> np.ndarray:
    """Return an index for each event's combination of offer and outcome."""
    return 2 * events.offers + events.is_response
