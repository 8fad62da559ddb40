"""The customers' histories, as the weighted entries that the two-tower model both pools and predicts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import MatrixShape, compute_row_offsets, mark_group_starts
from ncf_pipeline.model.recommenders.history_defaults import compute_recency_factors
from ncf_pipeline.model.recommenders.priors import compute_log_popularity
from ncf_pipeline.model.statistics import compute_base_log_odds, compute_smoothed_log_odds, sigmoid

# The constants below were tuned on the validation splits of the demo, MovieTweetings and Starbucks.
MIN_RECENCY_WEIGHT = 0.5
# Added to the number of offers in a history, which shrinks the pooled vector of a short one.
HISTORY_LENGTH_SMOOTHING = 2.0


@dataclass(frozen=True)
class History:
    """Entries sorted by customer and offer: the trials if labelled, or else the pairs with a response or interest.

    Attributes:
        customers: Each entry's customer.
        offers: Its offer.
        labels: float32. Whether it is positive.
        shares: Its weight within its customer's entries, whose shares sum to 1.
        matrix_shape: The numbers of customers and offers.
        is_labelled: Whether the entries are trials.
    """

    customers: np.ndarray
    offers: np.ndarray
    labels: np.ndarray
    shares: np.ndarray
    matrix_shape: MatrixShape
    is_labelled: bool

    @classmethod
    def from_interactions(cls, interactions: Interactions, use_recency: bool) -> Self:
        events = interactions.engagements
        if events.is_labelled:
            trials = events.filter_rows(events.is_trial)
            customers = trials.customers
            offers = trials.offers
            labels = trials.is_response.astype(np.float32)
            weights = np.ones(len(trials))
        else:
            responses = events.responses
            customers = responses.pairs.customers
            offers = responses.pairs.offers
            labels = np.ones(len(offers), np.float32)
            weights = np.sqrt(responses.count_by_pair())
            if use_recency:
                weights *= compute_recency_factors(responses, MIN_RECENCY_WEIGHT)
        shares = weights / np.bincount(customers, weights)[customers]
        return cls(customers, offers, labels, shares, events.matrix_shape, events.is_labelled)

    @cached_property
    def row_offsets(self) -> np.ndarray:
        customer_count, _ = self.matrix_shape
        return compute_row_offsets(self.customers, customer_count)

    @cached_property
    def entry_counts(self) -> np.ndarray:
        """[C] The number of each customer's entries, which is also their weight in the loss."""
        return np.diff(self.row_offsets)

    @cached_property
    def distinct_offer_counts(self) -> np.ndarray:
        """[C] The number of offers in each customer's entries."""
        customer_count, _ = self.matrix_shape
        return np.bincount(self.customers[mark_group_starts(self.customers, self.offers)], minlength=customer_count)

    @cached_property
    def entry_weights(self) -> np.ndarray:
        """Each entry's weight in the loss. The mean is 1."""
        return self.shares * self.entry_counts[self.customers]

    @cached_property
    def offer_weights(self) -> np.ndarray:
        """[O] The total weight of each offer's entries."""
        _, offer_count = self.matrix_shape
        return np.bincount(self.offers, self.entry_weights, offer_count)

    def compute_offer_priors(self) -> np.ndarray:
        """Return [O] float32: the log odds of a response if labelled, or else the log of the relative popularity."""
        weights = self.offer_weights
        if self.is_labelled:
            response_counts = np.bincount(self.offers, self.labels, len(weights))
            priors = compute_smoothed_log_odds(response_counts, weights, compute_base_log_odds(self.labels))
        else:
            priors = compute_log_popularity(weights)
        return priors.astype(np.float32)

    def compute_pooling_weights(self, offer_priors: np.ndarray) -> np.ndarray:
        """Return each entry's factor in pooling: 1, or if labelled, its label minus its offer's response rate."""
        if not self.is_labelled:
            return self.labels
        return self.labels - sigmoid(offer_priors).astype(np.float32)[self.offers]


def compute_length_scales(distinct_offer_counts: np.ndarray) -> np.ndarray:
    """Return the factor on the mean vector of a history of each length."""
    return distinct_offer_counts / (distinct_offer_counts + HISTORY_LENGTH_SMOOTHING)
