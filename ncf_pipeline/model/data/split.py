"""The holdout: the newest events, divided by customer into a validation set and a test set."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import PairSet, merge_excluded_pairs
from ncf_pipeline.model.data.validation_sample import ValidationSample, sample_labelled_pairs, sample_ranking_candidates

# The holdout is a tenth of a small history and a twentieth of a large one.
SMALL_HOLDOUT_DIVISOR = 10
LARGE_HOLDOUT_DIVISOR = 20
SMALL_HOLDOUT_MAX_SIZE = 10_000
MAX_HOLDOUT_SIZE = 250_000
# A label carries less information than a response, so a labelled history holds out more events.
LABELLED_SIZE_MULTIPLIER = 2
# Timestamps cannot split a history if their ties would hold out more than this fraction of it.
MAX_HOLDOUT_FRACTION = 0.5
# Without timestamps, a pair is held out if its hash in [0, 1) is at least this.
HASH_SPLIT_START = 0.9
LABELLED_HASH_SPLIT_START = 0.8
# Fibonacci hashing, which propagates the low bits of a key to its high bits.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class HoldoutSplit:
    """A history's training set and holdout.

    Attributes:
        train: The interactions before the holdout.
        holdout: The held-out responses or, if labelled, trials.
        holdout_positions: Each held-out event's day or, without timestamps, the hash of its pair.
        holdout_start: The position at which the holdout starts.
        has_timestamps: Whether the split is by time.
        is_validation_customer: For each customer, whether their held-out events are validation or test events.
        exclude_responded: Whether a pair with a response in `train` is ineligible.
        customer_attributes: See `Dataset`.
        offer_attributes: See `Dataset`.
    """

    train: Interactions
    holdout: Interactions
    holdout_positions: np.ndarray
    holdout_start: float
    has_timestamps: bool
    is_validation_customer: np.ndarray
    exclude_responded: bool
    customer_attributes: Attributes | None = None
    offer_attributes: Attributes | None = None

    @classmethod
    def from_interactions(
        cls, interactions: Interactions, customer_hashes: np.ndarray, offer_hashes: np.ndarray, exclude_responded: bool
    ) -> Self:
        """Split `interactions`. The uint64 hashes of the ids assign a customer or pair the same way in every run."""
        is_usable = interactions.is_trial if interactions.is_labelled else interactions.is_response
        usable_days = interactions.days[is_usable]
        start = _find_holdout_start_day(usable_days, interactions.is_labelled)
        positions = interactions.days
        has_timestamps = bool((usable_days >= start).mean() <= MAX_HOLDOUT_FRACTION)
        if not has_timestamps:
            positions = _hash_pairs(customer_hashes[interactions.customers], offer_hashes[interactions.offers])
            start = LABELLED_HASH_SPLIT_START if interactions.is_labelled else HASH_SPLIT_START
            if (positions[is_usable] >= start).all():
                start = 1.0  # Hold out nothing rather than everything.
        is_held_out = (positions >= start) & is_usable
        return cls(
            train=interactions.filter_rows(positions < start),
            holdout=interactions.filter_rows(is_held_out),
            holdout_positions=positions[is_held_out],
            holdout_start=start,
            has_timestamps=has_timestamps,
            is_validation_customer=(customer_hashes & np.uint64(1)).astype(bool),
            exclude_responded=exclude_responded,
        )

    @classmethod
    def from_cutoff(cls, interactions: Interactions, cutoff_day: float, exclude_responded: bool) -> Self:
        """Hold out every event from `cutoff_day` on, all as test events."""
        holdout = interactions.filter_rows(interactions.days >= cutoff_day)
        return cls(
            train=interactions.filter_rows(interactions.days < cutoff_day),
            holdout=holdout,
            holdout_positions=holdout.days,
            holdout_start=cutoff_day,
            has_timestamps=True,
            is_validation_customer=np.zeros(interactions.customer_count, bool),
            exclude_responded=exclude_responded,
        )

    def trim_holdout(self, start: float) -> Self:
        """Drop the held-out events before position `start`. Returns this same object if there are none."""
        is_kept = self.holdout_positions >= start
        return self if is_kept.all() else self._select_holdout_rows(is_kept)

    def select_customers(self, customers: np.ndarray) -> Self:
        """Return the split of the ascending `customers`, who are renumbered by their position in that array."""
        return replace(
            self,
            train=self.train.select_customers(customers),
            holdout=self.holdout.select_customers(customers),
            holdout_positions=self.holdout_positions[np.isin(self.holdout.customers, customers)],
            is_validation_customer=self.is_validation_customer[customers],
            customer_attributes=self.customer_attributes.select_rows(customers) if self.customer_attributes else None,
        )

    def select_next_baskets(self) -> Self:
        """Keep only the held-out events at each customer's earliest held-out time."""
        first_days = np.full(self.holdout.customer_count, np.inf)
        np.minimum.at(first_days, self.holdout.customers, self.holdout.days)
        return self._select_holdout_rows(self.holdout.days == first_days[self.holdout.customers])

    def _select_holdout_rows(self, is_kept: np.ndarray) -> Self:
        return replace(
            self, holdout=self.holdout.filter_rows(is_kept), holdout_positions=self.holdout_positions[is_kept]
        )

    def build_dataset(self, interactions: Interactions) -> Dataset:
        """Return a recommender's input for any `interactions` of this history."""
        return Dataset(interactions, self.has_timestamps, self.customer_attributes, self.offer_attributes)

    @property
    def train_dataset(self) -> Dataset:
        return self.build_dataset(self.train)

    @cached_property
    def excluded_pairs(self) -> PairSet:
        """The pairs that could not have been recommended at the start of the holdout."""
        return merge_excluded_pairs(self.train.responses.pairs, self.exclude_responded, self.train.refused_pairs)

    def get_validation_set(self) -> Interactions:
        return self._filter_holdout(self.is_validation_customer)

    def get_test_set(self) -> Interactions:
        return self._filter_holdout(~self.is_validation_customer)

    def _filter_holdout(self, customer_mask: np.ndarray) -> Interactions:
        events = self.holdout.filter_rows(customer_mask[self.holdout.customers])
        return events.filter_rows(~self.excluded_pairs.contains_pairs(events.customers, events.offers))

    @cached_property
    def validation_sample(self) -> ValidationSample:
        validation = self.get_validation_set()
        if validation.is_labelled:
            return sample_labelled_pairs(validation)
        return sample_ranking_candidates(
            self.train, validation, self.is_validation_customer, self.excluded_pairs, self.exclude_responded
        )


def _find_holdout_start_day(days: np.ndarray, is_labelled: bool) -> float:
    small_size = len(days) / SMALL_HOLDOUT_DIVISOR
    large_size = max(len(days) / LARGE_HOLDOUT_DIVISOR, SMALL_HOLDOUT_MAX_SIZE)
    holdout_size = min(small_size, large_size, MAX_HOLDOUT_SIZE)
    if is_labelled:
        holdout_size *= LABELLED_SIZE_MULTIPLIER
    train_size = len(days) - max(1, int(holdout_size))
    return float(np.partition(days, train_size)[train_size])


def _hash_pairs(customer_hashes: np.ndarray, offer_hashes: np.ndarray) -> np.ndarray:
    """Return a hash in [0, 1) for each pair."""
    pair_hashes = (customer_hashes ^ (offer_hashes >> np.uint64(1))) * HASH_MULTIPLIER
    return pair_hashes / 2.0**64
