"""Interaction histories for tests, as Polars frames."""

from datetime import UTC, datetime

import polars as pl

from benchmarks.synthetic_data import SyntheticDataset

# The customer or offer with index `i` is in preference cluster `i % CLUSTER_COUNT`.
CLUSTER_COUNT = 4
EVENT_COLUMNS = ("customer_id", "offer_id", "occurred_at", "outcome")


def generate_interactions(
    event_count: int = 6000,
    customer_count: int = 300,
    offer_count: int = 60,
    signal_fraction: float = 0.8,
    seed: int = 0,
) -> pl.DataFrame:
    """Return responses from 2025-01-01 to 2025-03-31, with ids such as `cust-0000007` and `offer-0000001`."""
    dataset = SyntheticDataset(customer_count, offer_count, signal_fraction, CLUSTER_COUNT, seed)
    return pl.from_arrow(dataset.generate_responses(event_count))


def generate_clicks() -> pl.DataFrame:
    """Return the default interactions, with an `outcome` column in which every value is "click"."""
    return generate_interactions().with_columns(outcome=pl.lit("click"))


def parse_utc(timestamp: str) -> datetime:
    return datetime.fromisoformat(timestamp).replace(tzinfo=UTC)


def build_events(*rows: tuple[str | None, ...]) -> pl.DataFrame:
    """Return a history from `rows` of (customer id, offer id, ISO timestamp in UTC) and an optional outcome."""
    parsed_rows = [
        (customer_id, offer_id, parse_utc(timestamp), *outcome) for customer_id, offer_id, timestamp, *outcome in rows
    ]
    column_count = len(rows[0])
    return pl.DataFrame(parsed_rows, schema=EVENT_COLUMNS[:column_count], orient="row")


def concat_frames(*frames: pl.DataFrame) -> pl.DataFrame:
    """Concatenate the rows of `frames`. A column that a frame lacks is null in its rows."""
    return pl.concat(frames, how="diagonal_relaxed")


def select_events_before(history: pl.DataFrame, cutoff: str) -> pl.DataFrame:
    return history.filter(pl.col("occurred_at") < parse_utc(cutoff))
