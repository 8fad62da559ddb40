"""Seeded 90-day histories with four preference clusters: stationary ones, and ones with a real change."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from benchmarks.synthetic_data import SECONDS_PER_DAY, SyntheticDataset, build_history_table, parse_id_indices

CLUSTER_COUNT = 4
CUSTOMER_COUNT = 1000
OFFER_COUNT = 200
DAY_COUNT = 90
RESPONSE_COUNT = 18_000
TRIAL_COUNT = 72_000
# The probability of a response to an impression, inside and outside the customer's cluster.
MATCHED_RESPONSE_RATE = 0.5
UNMATCHED_RESPONSE_RATE = 0.03
SALE_START = datetime(2025, 3, 10, tzinfo=UTC)
SALE_VOLUME_MULTIPLIER = 5
SALE_OFFER_COUNT = 20
WEEKLY_REPLACED_FRACTION = 0.1
DAILY_GROWTH_RATE = 0.03


def generate_purchases(seed: int = 0, event_count: int = RESPONSE_COUNT) -> pl.DataFrame:
    dataset = SyntheticDataset(CUSTOMER_COUNT, OFFER_COUNT, 0.8, CLUSTER_COUNT, seed)
    return pl.DataFrame(dataset.generate_responses(event_count, DAY_COUNT))


def generate_labels(seed: int = 0) -> pl.DataFrame:
    """Return uniformly random impressions, with a 0/1 `label`."""
    generator = np.random.default_rng(seed)
    customers = generator.integers(0, CUSTOMER_COUNT, TRIAL_COUNT)
    offers = generator.integers(0, OFFER_COUNT, TRIAL_COUNT)
    is_matched = customers % CLUSTER_COUNT == offers % CLUSTER_COUNT
    labels = generator.random(TRIAL_COUNT) < np.where(is_matched, MATCHED_RESPONSE_RATE, UNMATCHED_RESPONSE_RATE)
    seconds = generator.integers(0, DAY_COUNT * SECONDS_PER_DAY, TRIAL_COUNT)
    return pl.DataFrame(build_history_table(customers, offers, seconds, label=labels.astype(np.int8)))


def generate_impressions_and_clicks(seed: int = 0) -> pl.DataFrame:
    """Return the trials of `generate_labels` as impressions, and a click one minute after each positive one."""
    trials = generate_labels(seed)
    clicks = trials.filter(label=1).with_columns(pl.col("occurred_at") + timedelta(minutes=1), outcome=pl.lit("click"))
    return pl.concat([trials.with_columns(outcome=pl.lit("impression")), clicks]).drop("label")


def generate_sale_week(seed: int = 0) -> pl.DataFrame:
    """Return purchases with a fivefold week. The extra ones are of a few offers, regardless of any preference."""
    history = generate_purchases(seed)
    is_in_sale = pl.col("occurred_at").is_between(SALE_START, SALE_START + timedelta(weeks=1), closed="left")
    extra_events = generate_purchases(seed + 1, (SALE_VOLUME_MULTIPLIER - 1) * RESPONSE_COUNT).filter(is_in_sale)
    sale_offer_ids = history["offer_id"].unique().sort().head(SALE_OFFER_COUNT)
    offer_ids = sale_offer_ids.sample(len(extra_events), with_replacement=True, seed=seed)
    return pl.concat([history, extra_events.with_columns(offer_id=offer_ids)])


def generate_catalog_turnover(seed: int = 0) -> pl.DataFrame:
    """Return purchases in which a tenth of the offers get a new id each week, in rotation."""
    history = generate_purchases(seed)
    rotation_weeks = round(1 / WEEKLY_REPLACED_FRACTION)
    phases = parse_id_indices(history["offer_id"].to_arrow()) // CLUSTER_COUNT % rotation_weeks
    generations = (history["occurred_at"].dt.week().to_numpy() + phases) // rotation_weeks
    return history.with_columns(offer_id=pl.format("{}-{}", pl.Series(generations), "offer_id"))


def generate_steady_growth(seed: int = 0) -> pl.DataFrame:
    """Return purchases by a population that grows by `DAILY_GROWTH_RATE` each day."""
    size_multiplier = 4
    dataset = SyntheticDataset(size_multiplier * CUSTOMER_COUNT, OFFER_COUNT, 0.8, CLUSTER_COUNT, seed)
    history = pl.DataFrame(dataset.generate_responses(size_multiplier * RESPONSE_COUNT, DAY_COUNT))
    remaining_days = DAY_COUNT - history["occurred_at"].dt.ordinal_day().to_numpy()
    customer_counts = dataset.customer_count / (1 + DAILY_GROWTH_RATE) ** remaining_days
    return history.filter(parse_id_indices(history["customer_id"].to_arrow()) < customer_counts)
