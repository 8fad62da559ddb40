"""`Interactions` and its indexes, against loops over a list of events."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncf_pipeline.model.data.interactions import Interactions
from tests.unit.model.builders import PROPERTY_SETTINGS, build_interactions, list_pairs

MATRIX_SHAPE = (3, 2)
DAY_COUNT = 4


@dataclass(frozen=True)
class Event:
    customer: int
    offer: int
    day: int
    outcome: str

    @property
    def pair(self) -> tuple[int, int]:
        return self.customer, self.offer


POSSIBLE_EVENTS = [
    Event(customer, offer, day, outcome)
    for customer, offer, day in np.ndindex(*MATRIX_SHAPE, DAY_COUNT)
    for outcome in ("response", "impression", "refusal")
]
EVENT_LISTS = st.lists(st.sampled_from(POSSIBLE_EVENTS), min_size=1, max_size=30)


def convert_events(events: list[Event]) -> Interactions:
    outcomes = np.array([event.outcome for event in events])
    customers, offers, days = np.array([(event.customer, event.offer, event.day) for event in events]).T
    return build_interactions(
        customers, offers, days, MATRIX_SHAPE, is_response=outcomes == "response", is_refusal=outcomes == "refusal"
    )


def sort_events(events: list[Event]) -> list[Event]:
    return sorted(events, key=lambda event: (event.pair, event.day))


@PROPERTY_SETTINGS
@given(events=EVENT_LISTS)
def test_interactions_from_any_events_are_sorted_by_pair_and_time(events):
    interactions = convert_events(events)
    expected = sort_events(events)
    assert list_pairs(interactions) == [event.pair for event in expected]
    assert interactions.days.tolist() == [event.day for event in expected]
    assert interactions.is_response.tolist() == [event.outcome == "response" for event in expected]
    assert interactions.is_refusal.tolist() == [event.outcome == "refusal" for event in expected]


def test_counts_with_ids_without_events_include_zeros_and_negatives():
    interactions = convert_events([Event(1, 0, 0, "response"), Event(1, 0, 1, "impression")])
    assert interactions.counts_by_customer.tolist() == [0, 2, 0]
    assert interactions.counts_by_offer.tolist() == [2, 0]


@PROPERTY_SETTINGS
@given(events=EVENT_LISTS)
def test_response_index_with_repeats_counts_responses_of_each_pair(events):
    responses = convert_events(events).responses
    expected = Counter(event.pair for event in events if event.outcome == "response")
    assert list(zip(list_pairs(responses.pairs), responses.count_by_pair(), strict=True)) == sorted(expected.items())


@PROPERTY_SETTINGS
@given(events=EVENT_LISTS)
def test_recency_weights_with_baskets_halve_for_each_later_session(events):
    responses = [event for event in sort_events(events) if event.outcome == "response"]
    last_days = {event.pair: event.day for event in responses}
    expected = []
    for (customer, _), last_day in last_days.items():
        later_sessions = {event.day for event in responses if event.customer == customer and event.day > last_day}
        expected.append(0.5 ** len(later_sessions))
    actual = convert_events(events).responses.compute_recency_weights(half_life_sessions=1)
    assert actual.tolist() == pytest.approx(expected)


@PROPERTY_SETTINGS
@given(events=EVENT_LISTS)
def test_refused_pairs_with_later_events_keep_only_refusals_without_later_response(events):
    last_outcomes = {event.pair: event.outcome for event in sort_events(events) if event.outcome != "impression"}
    expected = [pair for pair, outcome in last_outcomes.items() if outcome == "refusal"]
    assert list_pairs(convert_events(events).refused_pairs) == expected


@pytest.mark.parametrize(("negative_count", "expected"), [(0, False), (1, False), (2, True), (9, True), (10, False)])
def test_is_labelled_with_ten_events_requires_two_negatives_and_one_response(negative_count, expected):
    outcomes = ["impression"] * negative_count + ["response"] * (10 - negative_count)
    assert convert_events([Event(0, 0, 0, outcome) for outcome in outcomes]).is_labelled is expected


@pytest.mark.parametrize(("viewed_pairs", "expected"), [([(0, 0), (0, 1)], True), ([(1, 0), (2, 1)], False)])
def test_is_labelled_requires_as_many_negatives_as_pairs_with_only_interest(viewed_pairs, expected):
    customers, offers = np.array([(0, 0), (0, 1), *viewed_pairs]).T
    interactions = Interactions.from_sorted_arrays(
        customers,
        offers,
        np.arange(4.0),
        MATRIX_SHAPE,
        is_response=np.array([True, False, False, False]),
        is_interest=np.array([False, False, True, True]),
    )
    assert interactions.is_labelled is expected


def test_filter_rows_without_negatives_keeps_shape_and_labelled_flag():
    interactions = convert_events([Event(0, 0, 0, "response"), Event(2, 1, 0, "impression")])
    subset = interactions.filter_rows(interactions.is_response)
    assert list_pairs(subset) == [(0, 0)]
    assert subset.matrix_shape == MATRIX_SHAPE
    assert subset.is_labelled
