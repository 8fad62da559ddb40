"""Each customer's events in time order, grouped into baskets: the events that share a timestamp, and have no order."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import compute_row_offsets, expand_ranges, mark_group_starts


class OutcomeClass(IntEnum):
    """The kind of an event. The values index stored weights."""

    RESPONSE = 0
    INTEREST = 1
    INTENT = 2
    NO_RESPONSE = 3
    REFUSAL = 4


@dataclass(frozen=True)
class Sequences:
    """E events in K baskets, sorted by customer and time.

    Attributes:
        offers: [E] Each event's offer.
        outcome_classes: [E] Each event's `OutcomeClass`.
        is_target: [E] Whether a model should predict the event: a trial if labelled, or else a response or interest.
        event_offsets: [K + 1] The index of each basket's first event, followed by E.
        customers: [K] Each basket's customer.
        days: [K] Each basket's time.
        customer_count: The number of customers, including those without a basket.
    """

    offers: np.ndarray
    outcome_classes: np.ndarray
    is_target: np.ndarray
    event_offsets: np.ndarray
    customers: np.ndarray
    days: np.ndarray
    customer_count: int

    @classmethod
    def from_interactions(cls, interactions: Interactions) -> Self:
        if interactions.is_labelled:
            # An open attribution window has its responses but no negatives, which would overstate the latest baskets.
            interactions = interactions.filter_rows(interactions.is_trial | interactions.is_interest)
        order = np.lexsort((interactions.days, interactions.customers))
        customers = interactions.customers[order]
        days = interactions.days[order]
        basket_starts = np.flatnonzero(mark_group_starts(customers, days))
        engagements = interactions.engagements
        is_target = interactions.is_trial if interactions.is_labelled else engagements.is_response
        return cls(
            offers=interactions.offers[order],
            outcome_classes=_classify_outcomes(interactions)[order],
            is_target=is_target[order],
            event_offsets=np.append(basket_starts, len(order)),
            customers=customers[basket_starts],
            days=days[basket_starts],
            customer_count=interactions.customer_count,
        )

    @property
    def basket_count(self) -> int:
        return len(self.customers)

    @cached_property
    def basket_sizes(self) -> np.ndarray:
        return np.diff(self.event_offsets)

    @cached_property
    def is_positive(self) -> np.ndarray:
        """[E] Whether each event is a response or interest."""
        return np.isin(self.outcome_classes, (OutcomeClass.RESPONSE, OutcomeClass.INTEREST, OutcomeClass.INTENT))

    @cached_property
    def event_baskets(self) -> np.ndarray:
        """[E] Each event's basket."""
        return np.repeat(np.arange(self.basket_count), self.basket_sizes)

    @cached_property
    def basket_offsets(self) -> np.ndarray:
        """[C + 1] The index of each customer's first basket, followed by K."""
        return compute_row_offsets(self.customers, self.customer_count)

    def gather_events(self, baskets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for every event of `baskets`, its basket's position in that array and its own index."""
        return expand_ranges(self.event_offsets[baskets], self.event_offsets[baskets + 1])

    def find_basket_ranges(self, events: np.ndarray, max_distance: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and the end of the customer's baskets within `max_distance` of each of `events`."""
        baskets = self.event_baskets[events]
        customers = self.customers[baskets]
        start_baskets = np.maximum(baskets - max_distance, self.basket_offsets[customers])
        end_baskets = np.minimum(baskets + max_distance + 1, self.basket_offsets[customers + 1])
        return start_baskets, end_baskets

    def split_baskets(self, probability: float, rng: np.random.Generator) -> Self:
        """Divide each basket, with `probability`, into two random parts of the same time. One part may be empty."""
        event_baskets = self.event_baskets
        is_split = rng.random(self.basket_count) < probability
        is_in_second_part = is_split[event_baskets] & (rng.random(len(event_baskets)) < 0.5)
        part_keys = 2 * event_baskets + is_in_second_part
        order = np.argsort(part_keys, kind="stable")
        part_starts = np.flatnonzero(mark_group_starts(part_keys[order]))
        return type(self)(
            offers=self.offers[order],
            outcome_classes=self.outcome_classes[order],
            is_target=self.is_target[order],
            event_offsets=np.append(part_starts, len(order)),
            customers=self.customers[event_baskets[part_starts]],
            days=self.days[event_baskets[part_starts]],
            customer_count=self.customer_count,
        )


def _classify_outcomes(interactions: Interactions) -> np.ndarray:
    classes = np.full(len(interactions), OutcomeClass.NO_RESPONSE, np.int8)
    classes[interactions.is_refusal] = OutcomeClass.REFUSAL
    classes[interactions.is_interest] = OutcomeClass.INTEREST
    classes[interactions.is_intent] = OutcomeClass.INTENT
    classes[interactions.is_response] = OutcomeClass.RESPONSE
    return classes
