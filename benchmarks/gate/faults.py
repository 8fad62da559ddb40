"""Faults of an event feed, and the accuracy of the lists that are live during them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from benchmarks.gate.histories import (
    CLUSTER_COUNT,
    generate_impressions_and_clicks,
    generate_labels,
    generate_purchases,
)
from benchmarks.synthetic_data import ID_DIGIT_COUNT

BOT_ID = "bot-1234567"
BOT_DAILY_EVENT_COUNT = 8000
# The fraction of the top 10 offers that are in their customer's cluster.
LIVE_ACCURACY_QUERY = f"""
    SELECT avg((
        right(customer_id, {ID_DIGIT_COUNT})::INTEGER % {CLUSTER_COUNT}
        = right(offer_id, {ID_DIGIT_COUNT})::INTEGER % {CLUSTER_COUNT}
    )::INTEGER)
    FROM offer_scores WHERE rank <= 10 AND customer_id LIKE 'cust-%'
"""


@dataclass(frozen=True)
class Fault:
    generate_history: Callable[[int], pl.DataFrame]
    corrupt_events: Callable[[pl.DataFrame], pl.DataFrame]

    def inject_fault(self, history: pl.DataFrame, first_day: date, last_day: date) -> pl.DataFrame:
        """Return `history` with the events from `first_day` to `last_day` corrupted."""
        is_affected = pl.col("occurred_at").dt.date().is_between(first_day, last_day)
        return pl.concat([history.filter(~is_affected), self.corrupt_events(history.filter(is_affected))])


def add_bot_events(events: pl.DataFrame) -> pl.DataFrame:
    event_count = BOT_DAILY_EVENT_COUNT * events["occurred_at"].dt.date().n_unique()
    bot_events = events.sample(event_count, with_replacement=True, seed=0)
    # Distinct times keep the events from being removed as duplicates.
    delays = pl.Series(np.arange(event_count).astype("timedelta64[ms]"))
    bot_events = bot_events.with_columns(pl.col("occurred_at") + delays, customer_id=pl.lit(BOT_ID))
    return pl.concat([events, bot_events])


FAULTS = {
    "shuffled customer ids": Fault(
        generate_purchases, lambda events: events.with_columns(pl.col("customer_id").shuffle(seed=0))
    ),
    "shuffled offer ids": Fault(
        generate_purchases, lambda events: events.with_columns(pl.col("offer_id").shuffle(seed=0))
    ),
    "reformatted customer ids": Fault(
        generate_purchases, lambda events: events.with_columns(pl.col("customer_id").str.to_uppercase())
    ),
    "stopped response feed": Fault(generate_impressions_and_clicks, lambda events: events.filter(outcome="impression")),
    "inverted labels": Fault(generate_labels, lambda events: events.with_columns(label=1 - pl.col("label"))),
    "bot": Fault(generate_purchases, add_bot_events),
}
