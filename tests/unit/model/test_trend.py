"""Decayed counts against a loop, and the demand forecast on histories with planted trends."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ncf_pipeline.model.ranking.trend import (
    AGE_BINS_PER_DAY,
    MIN_RELATIVE_DEMAND,
    compute_decayed_counts,
    compute_decayed_counts_by_flag,
    compute_trend,
)
from tests.unit.model.builders import PROPERTY_SETTINGS, SEEDS, build_interactions

FIRST_DAY = 20_000
DAY_COUNT = 90
HALF_LIVES_DAYS = (4, 30, np.inf)
# Rounding an age down to its bin raises a weight by at most this fraction.
BINNING_TOLERANCE = 2 ** (1 / AGE_BINS_PER_DAY / min(HALF_LIVES_DAYS)) - 1
CUSTOMER_COUNT = 1000
EVENT_COUNT = 3000


def compute_reference_counts(groups, days, weights, group_count: int, end_day: float) -> np.ndarray:
    counts = np.zeros((group_count, len(HALF_LIVES_DAYS)))
    for group, day, weight in zip(groups, days, weights, strict=True):
        if day < end_day:
            age = min(end_day, days.max()) - day
            counts[group] += weight * 0.5 ** (age / np.array(HALF_LIVES_DAYS))
    return counts


def sample_days(rng: np.random.Generator, count: int) -> np.ndarray:
    return FIRST_DAY + rng.uniform(0, DAY_COUNT, count)


def forecast_demand(customers, offers, days, offer_count: int, exclude_responded: bool = False) -> np.ndarray:
    """Return each offer's forecast demand, relative to the average offer."""
    interactions = build_interactions(customers, offers, days, (customers.max() + 1, offer_count))
    return np.exp(compute_trend(interactions, exclude_responded)) - MIN_RELATIVE_DEMAND


@PROPERTY_SETTINGS
@given(seed=SEEDS, end_day=st.just(np.inf) | st.floats(FIRST_DAY - 10, FIRST_DAY + DAY_COUNT + 10))
def test_decayed_counts_at_any_end_day_match_exponential_decay(seed, end_day):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 4, 30, np.int32)
    days = sample_days(rng, 30)
    weights = rng.random(30, np.float32)
    actual = compute_decayed_counts(groups, days, 5, HALF_LIVES_DAYS, end_day, weights)
    assert_allclose(actual, compute_reference_counts(groups, days, weights, 5, end_day), rtol=BINNING_TOLERANCE)


def test_decayed_counts_with_entry_at_end_day_exclude_it():
    counts = compute_decayed_counts(np.arange(2, dtype=np.int32), np.array([9.0, 10.0]), 2, (1,), end_day=10.0)
    assert counts.tolist() == [[0.5], [0]]


def test_decayed_counts_by_flag_with_mixed_flags_give_flagged_and_total_counts():
    rng = np.random.default_rng(0)
    offers = rng.integers(0, 4, 30, np.int32)
    flags = rng.random(30) < 0.5
    days = sample_days(rng, 30)
    flagged_counts, total_counts = compute_decayed_counts_by_flag(offers, flags, days, 4, HALF_LIVES_DAYS)
    assert_allclose(flagged_counts, compute_reference_counts(offers, days, flags, 4, np.inf), BINNING_TOLERANCE)
    assert_allclose(total_counts, compute_reference_counts(offers, days, np.ones(30), 4, np.inf), BINNING_TOLERANCE)


def test_trend_with_stationary_demand_recovers_relative_shares():
    rng = np.random.default_rng(0)
    shares = np.array([0.5, 0.25, 0.15, 0.1])
    customers = rng.integers(0, CUSTOMER_COUNT, EVENT_COUNT)
    offers = rng.choice(4, EVENT_COUNT, p=shares)
    demand = forecast_demand(customers, offers, sample_days(rng, EVENT_COUNT), offer_count=5)
    assert_allclose(demand, [*(4 * shares), 0], rtol=0.25, atol=1e-9)


def test_trend_with_equal_totals_ranks_rising_above_constant_above_falling_demand():
    rng = np.random.default_rng(0)
    rising_days = DAY_COUNT * rng.beta(3, 1, 1000)
    constant_days = DAY_COUNT * rng.random(1000)
    days = FIRST_DAY + np.concatenate([rising_days, constant_days, DAY_COUNT - rising_days])
    customers = rng.integers(0, CUSTOMER_COUNT, len(days))
    rising, constant, falling = forecast_demand(customers, np.repeat(np.arange(3), 1000), days, offer_count=3)
    assert rising > 2 * constant
    assert constant > 2 * falling


def test_trend_with_burst_from_one_customer_ranks_it_below_burst_from_many():
    rng = np.random.default_rng(0)
    burst_size = 100
    burst_days = FIRST_DAY + DAY_COUNT - rng.random(burst_size)
    customers = np.concatenate([rng.integers(0, CUSTOMER_COUNT, EVENT_COUNT), [0] * burst_size, range(burst_size)])
    offers = np.concatenate([rng.integers(2, 10, EVENT_COUNT), [0] * burst_size, [1] * burst_size])
    days = np.concatenate([sample_days(rng, EVENT_COUNT), burst_days, burst_days])
    one_customer_demand, many_customers_demand, *_ = forecast_demand(customers, offers, days, offer_count=10)
    assert many_customers_demand > 2 * one_customer_demand


def test_trend_without_responses_is_zero():
    indices = np.arange(3)
    interactions = build_interactions(indices, indices, FIRST_DAY + indices, (3, 3), is_response=np.zeros(3, bool))
    assert compute_trend(interactions, exclude_responded=True).tolist() == [0, 0, 0]


@PROPERTY_SETTINGS
@given(seed=SEEDS, event_count=st.integers(1, 40), day_count=st.integers(1, 50), exclude_responded=st.booleans())
def test_trend_on_any_small_history_averages_one_over_offers_with_responses(
    seed, event_count, day_count, exclude_responded
):
    rng = np.random.default_rng(seed)
    customers, offers = rng.integers(0, 6, (2, event_count))
    days = FIRST_DAY + rng.integers(0, day_count, event_count)
    demand = forecast_demand(customers, offers, days, 7, exclude_responded)
    assert demand[np.unique(offers)].mean() == pytest.approx(1)
    assert_allclose(np.delete(demand, offers), 0, atol=1e-9)
