"""`HoldoutSplit`: the training, validation and test sets must not overlap."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.split import HoldoutSplit
from tests.unit.model.builders import PROPERTY_SETTINGS, SEEDS, build_interactions, list_pairs, split_interactions

MATRIX_SHAPE = (30, 20)
EVENT_COUNT = 400


def generate_history(seed: int = 0, is_labelled: bool = False) -> Interactions:
    """Return events on the days 0 to `EVENT_COUNT - 1`, so that a day identifies its event."""
    rng = np.random.default_rng(seed)
    customers, offers = (rng.integers(0, count, EVENT_COUNT) for count in MATRIX_SHAPE)
    is_response = rng.random(EVENT_COUNT) < (0.4 if is_labelled else 1)
    is_refusal = ~is_response & (rng.random(EVENT_COUNT) < 0.3)
    days = np.arange(EVENT_COUNT)
    return build_interactions(customers, offers, days, MATRIX_SHAPE, is_response=is_response, is_refusal=is_refusal)


def remove_timestamps(interactions: Interactions) -> Interactions:
    return replace(interactions, days=np.zeros(len(interactions)))


@pytest.mark.parametrize(("is_labelled", "expected_start"), [(False, 360), (True, 320)])
def test_split_with_timestamps_holds_out_newest_tenth_or_fifth_if_labelled(is_labelled, expected_start):
    split = split_interactions(generate_history(is_labelled=is_labelled), exclude_responded=True)
    assert split.has_timestamps
    assert sorted(split.train.days) == list(range(expected_start))
    assert sorted(split.holdout.days) == list(range(expected_start, EVENT_COUNT))


def test_split_with_events_that_are_not_trials_keeps_them_out_of_holdout():
    history = generate_history(is_labelled=True)
    split = split_interactions(replace(history, is_trial=history.days < 300), exclude_responded=True)
    assert sorted(split.train.days) == list(range(240))
    assert sorted(split.holdout.days) == list(range(240, 300))


@PROPERTY_SETTINGS
@given(seed=SEEDS, is_labelled=st.booleans(), exclude_responded=st.booleans())
def test_validation_and_test_sets_partition_eligible_holdout_by_customer(seed, is_labelled, exclude_responded):
    split = split_interactions(generate_history(seed, is_labelled), exclude_responded)
    validation = split.get_validation_set()
    test = split.get_test_set()

    excluded_pairs = set(list_pairs(split.train.refused_pairs))
    if exclude_responded:
        excluded_pairs.update(list_pairs(split.train.filter_rows(split.train.is_response)))
    holdout_events = zip(list_pairs(split.holdout), split.holdout.days, strict=True)
    expected_days = [day for pair, day in holdout_events if pair not in excluded_pairs]
    assert sorted([*validation.days, *test.days]) == sorted(expected_days)
    assert set(validation.customers).isdisjoint(test.customers)
    assert set(split.train.days).isdisjoint(expected_days)


@PROPERTY_SETTINGS
@given(seed=SEEDS, is_labelled=st.booleans())
def test_split_without_timestamps_assigns_all_events_of_each_pair_to_one_side(seed, is_labelled):
    history = remove_timestamps(generate_history(seed, is_labelled))
    split = split_interactions(history, exclude_responded=True)
    assert not split.has_timestamps
    assert len(split.holdout) / EVENT_COUNT == pytest.approx(0.2 if is_labelled else 0.1, abs=0.08)
    assert set(list_pairs(split.train)).isdisjoint(list_pairs(split.holdout))
    assert sorted(list_pairs(split.train) + list_pairs(split.holdout)) == list_pairs(history)


def test_split_without_timestamps_after_history_grows_keeps_assignment_of_pairs():
    history = generate_history()
    earlier_history = history.filter_rows(history.days < EVENT_COUNT / 2)
    earlier_split = split_interactions(remove_timestamps(earlier_history), exclude_responded=True)
    later_split = split_interactions(remove_timestamps(history), exclude_responded=True)
    assert set(list_pairs(earlier_split.holdout)) < set(list_pairs(later_split.holdout))
    assert set(list_pairs(earlier_split.train)) < set(list_pairs(later_split.train))


def test_split_with_any_single_event_trains_on_it():
    history = generate_history()
    splits = [split_interactions(history.filter_rows(history.days == day), True) for day in range(50)]
    assert {(len(split.train), len(split.holdout)) for split in splits} == {(1, 0)}


@PROPERTY_SETTINGS
@given(seed=SEEDS, is_labelled=st.booleans(), exclude_responded=st.booleans())
def test_validation_sample_of_any_split_has_only_validation_responses(seed, is_labelled, exclude_responded):
    split = split_interactions(generate_history(seed, is_labelled), exclude_responded)
    sample = split.validation_sample
    rows, columns = np.nonzero(sample.labels)
    positive_pairs = set(zip(sample.customers[rows], sample.offers[rows, columns], strict=True))
    validation = split.get_validation_set()
    assert positive_pairs == set(list_pairs(validation.filter_rows(validation.is_response)))
    assert set(sample.customers).isdisjoint(split.get_test_set().customers)


def test_split_from_cutoff_uses_events_from_that_day_as_test_set():
    split = HoldoutSplit.from_cutoff(generate_history(), cutoff_day=300, exclude_responded=False)
    assert sorted(split.train.days) == list(range(300))
    assert sorted(split.get_test_set().days) == list(range(300, EVENT_COUNT))
    assert len(split.get_validation_set()) == 0


def test_trim_holdout_with_later_start_drops_earlier_events_without_training_on_them():
    split = split_interactions(generate_history(), exclude_responded=False).trim_holdout(380)
    assert sorted(split.holdout.days) == list(range(380, EVENT_COUNT))
    assert sorted(split.train.days) == list(range(360))


def test_trim_holdout_with_current_start_returns_same_object():
    split = split_interactions(generate_history(), exclude_responded=False)
    assert split.trim_holdout(split.holdout_start) is split
