"""Interactions as parallel arrays, and the index of their responses by pair."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ncf_pipeline.model.data.pairs import MatrixShape, PairSet, compute_pair_keys, mark_group_ends, mark_group_starts

# A history is labelled if at least this fraction of it, apart from interest events, is negative. A few refusals among
# many responses are not a sample of the offers that were shown.
MIN_LABELLED_NEGATIVE_FRACTION = 0.2


@dataclass(frozen=True)
class ResponseIndex:
    """The responses among some interactions. Each array has one entry for each response, sorted by pair and time."""

    pairs: PairSet
    pair_indices: np.ndarray  # into `pairs`
    days: np.ndarray
    sessions_ago: np.ndarray  # the number of sessions that the customer has had since
    is_first: np.ndarray  # whether it is its pair's first response

    @property
    def is_last(self) -> np.ndarray:
        return mark_group_ends(self.is_first)

    def count_by_pair(self) -> np.ndarray:
        return np.bincount(self.pair_indices, minlength=len(self.pairs))

    def compute_recency_weights(self, half_life_sessions: float) -> np.ndarray:
        """Return a weight for each pair that halves every `half_life_sessions` since its last response."""
        return np.exp2(-self.sessions_ago[self.is_last] / np.float32(half_life_sessions))


@dataclass(frozen=True)
class Interactions:
    """One entry for each interaction, sorted by customer, offer and time.

    Attributes:
        customers: int32 customer indices.
        offers: int32 offer indices.
        days: Fractional days since the Unix epoch.
        sessions: A counter that increases at each distinct time at which the customer responded or showed interest,
            so that a basket is one session.
        is_response: Whether the interaction is positive.
        is_refusal: Whether it is a negative that also excludes its pair.
        is_trial: Whether it is an unbiased sample of the response rate: one for each impression, and none from an
            attribution window that is still open.
        is_interest: Whether it is a step towards a response, such as a product view. It is then neither a response
            nor a trial.
        is_intent: Whether it is an interest event that shows more than a view does, such as a cart.
        matrix_shape: The numbers of customers and offers, including those without an interaction.
        is_labelled: Whether to train on the history's observed negatives. A subset keeps its history's value.
    """

    customers: np.ndarray
    offers: np.ndarray
    days: np.ndarray
    sessions: np.ndarray
    is_response: np.ndarray
    is_refusal: np.ndarray
    is_trial: np.ndarray
    is_interest: np.ndarray
    is_intent: np.ndarray
    matrix_shape: MatrixShape
    is_labelled: bool

    @classmethod
    def from_sorted_arrays(
        cls,
        customers: np.ndarray,
        offers: np.ndarray,
        days: np.ndarray,
        matrix_shape: MatrixShape,
        is_response: np.ndarray | None = None,
        is_refusal: np.ndarray | None = None,
        is_trial: np.ndarray | None = None,
        is_interest: np.ndarray | None = None,
        is_intent: np.ndarray | None = None,
    ) -> Self:
        """Build from arrays that are sorted by customer and time. By default every entry is a response and a trial."""
        if is_response is None:
            is_response = np.ones(len(days), bool)
        if is_refusal is None:
            is_refusal = np.zeros(len(days), bool)
        if is_trial is None:
            is_trial = np.ones(len(days), bool)
        if is_interest is None:
            is_interest = np.zeros(len(days), bool)
        if is_intent is None:
            is_intent = np.zeros(len(days), bool)
        is_engagement = is_response | is_interest
        sessions = np.zeros(len(days), np.int32)
        sessions[is_engagement] = np.cumsum(mark_group_starts(customers[is_engagement], days[is_engagement]))
        _, offer_count = matrix_shape
        order = np.argsort(compute_pair_keys(customers, offers, offer_count), kind="stable")
        interactions = cls(
            customers=customers[order].astype(np.int32, copy=False),
            offers=offers[order].astype(np.int32, copy=False),
            days=days[order],
            sessions=sessions[order],
            is_response=is_response[order],
            is_refusal=is_refusal[order],
            is_trial=(is_trial & ~is_interest)[order],
            is_interest=is_interest[order],
            is_intent=is_intent[order],
            matrix_shape=matrix_shape,
            is_labelled=False,
        )
        is_labelled = interactions.has_enough_negatives() and bool((is_response & is_trial).any())
        return replace(interactions, is_labelled=is_labelled)

    def __len__(self) -> int:
        return len(self.days)

    @property
    def customer_count(self) -> int:
        return self.matrix_shape[0]

    @property
    def offer_count(self) -> int:
        return self.matrix_shape[1]

    @property
    def negative_count(self) -> int:
        return int((~self.is_response & ~self.is_interest).sum())

    def has_enough_negatives(self, pending_count: int = 0) -> bool:
        """Return whether the negatives, with `pending_count` more, are a sample of how customers meet offers.

        A shop's banner impressions are not, if customers browse more pairs that have no other event.
        """
        negative_count = self.negative_count + pending_count
        if negative_count < MIN_LABELLED_NEGATIVE_FRACTION * (negative_count + self.is_response.sum()):
            return False
        pair_starts = np.flatnonzero(mark_group_starts(self.customers, self.offers))
        has_only_interest = np.logical_and.reduceat(self.is_interest, pair_starts)
        return bool(negative_count >= has_only_interest.sum())

    def filter_rows(self, rows: np.ndarray) -> Self:
        """Return the interactions at `rows`, which is a mask, or indices that keep them sorted."""
        return replace(
            self,
            customers=self.customers[rows],
            offers=self.offers[rows],
            days=self.days[rows],
            sessions=self.sessions[rows],
            is_response=self.is_response[rows],
            is_refusal=self.is_refusal[rows],
            is_trial=self.is_trial[rows],
            is_interest=self.is_interest[rows],
            is_intent=self.is_intent[rows],
        )

    def select_customers(self, customers: np.ndarray) -> Self:
        """Return the interactions of the ascending `customers`, who are renumbered by their position in that array."""
        selected = self.filter_rows(np.isin(self.customers, customers))
        positions = np.searchsorted(customers, selected.customers).astype(np.int32)
        return replace(selected, customers=positions, matrix_shape=(len(customers), self.offer_count))

    def add_negatives(self, customers: np.ndarray, offers: np.ndarray, days: np.ndarray) -> Self:
        """Return these interactions together with a negative trial for each entry of the arguments."""
        falses = np.zeros(len(days), bool)
        combined = replace(
            self,
            customers=np.append(self.customers, customers),
            offers=np.append(self.offers, offers),
            days=np.append(self.days, days),
            sessions=np.append(self.sessions, np.zeros(len(days), np.int32)),
            is_response=np.append(self.is_response, falses),
            is_refusal=np.append(self.is_refusal, falses),
            is_trial=np.append(self.is_trial, ~falses),
            is_interest=np.append(self.is_interest, falses),
            is_intent=np.append(self.is_intent, falses),
        )
        pair_keys = compute_pair_keys(combined.customers, combined.offers, self.offer_count)
        return combined.filter_rows(np.lexsort((combined.days, pair_keys)))

    @cached_property
    def counts_by_customer(self) -> np.ndarray:
        return np.bincount(self.customers, minlength=self.customer_count)

    @property
    def mean_offers_per_customer(self) -> float:
        """The mean number of offers with a response or interest, over the customers with any interaction."""
        return len(self.engagements.responses.pairs) / max(1, int(np.count_nonzero(self.counts_by_customer)))

    @cached_property
    def counts_by_offer(self) -> np.ndarray:
        return np.bincount(self.offers, minlength=self.offer_count)

    @cached_property
    def responses(self) -> ResponseIndex:
        responses = self if self.is_response.all() else self.filter_rows(self.is_response)
        is_first = mark_group_starts(responses.customers, responses.offers)
        last_sessions = np.zeros(self.customer_count, np.int32)
        np.maximum.at(last_sessions, responses.customers, responses.sessions)
        return ResponseIndex(
            pairs=PairSet(responses.customers[is_first], responses.offers[is_first], self.matrix_shape),
            pair_indices=np.cumsum(is_first, dtype=np.int32) - 1,
            days=responses.days,
            sessions_ago=(last_sessions[responses.customers] - responses.sessions).astype(np.float32),
            is_first=is_first,
        )

    @cached_property
    def has_interest(self) -> bool:
        return bool(self.is_interest.any())

    @cached_property
    def interests(self) -> ResponseIndex:
        """The interest events, indexed as responses are."""
        return replace(self, is_response=self.is_interest).responses

    @property
    def engagements(self) -> Self:
        """These interactions with each interest event as a response, which is what shows a customer's preferences."""
        return self._interest_as_responses if self.has_interest else self

    @cached_property
    def _interest_as_responses(self) -> Self:
        return replace(
            self,
            is_response=self.is_response | self.is_interest,
            is_trial=self.is_trial | self.is_interest,
            is_interest=np.zeros(len(self), bool),
            is_intent=np.zeros(len(self), bool),
        )

    @cached_property
    def refused_pairs(self) -> PairSet:
        """The pairs with a refusal that no response follows."""
        if not self.is_refusal.any():
            return PairSet.create_empty(self.matrix_shape)
        outcomes = self.filter_rows(self.is_refusal | self.is_response)
        is_last = mark_group_ends(mark_group_starts(outcomes.customers, outcomes.offers))
        is_refused = is_last & outcomes.is_refusal
        return PairSet(outcomes.customers[is_refused], outcomes.offers[is_refused], self.matrix_shape)
