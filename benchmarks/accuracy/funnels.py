"""Shop logs of views, carts and purchases, measured on the following purchases by code of their own."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from benchmarks.accuracy.list_metrics import PAIR_COLUMNS
from benchmarks.project import BenchmarkProject
from benchmarks.synthetic_data import SyntheticDataset

TOP_K = 10
CONVERSION_RATE = 0.1


def generate_shop_log(
    customer_count: int = 3000, offer_count: int = 500, view_count: int = 60_000, seed: int = 0
) -> pl.DataFrame:
    """Return views that follow each customer's preference, and a purchase after a random tenth of them."""
    views = pl.DataFrame(SyntheticDataset(customer_count, offer_count, seed=seed).generate_responses(view_count))
    purchases = views.sample(fraction=CONVERSION_RATE, seed=seed)
    purchases = purchases.with_columns(pl.col("occurred_at") + timedelta(minutes=5), outcome=pl.lit("purchase"))
    return pl.concat([views.with_columns(outcome=pl.lit("view")), purchases])


@dataclass(frozen=True)
class FunnelSplit:
    """The events up to `last_train_date`, and the known customers' new purchases in the next `test_day_count` days."""

    history: pl.DataFrame
    last_train_date: date
    test_day_count: int

    @cached_property
    def train(self) -> pl.DataFrame:
        return self.history.filter(pl.col("occurred_at").dt.date() <= self.last_train_date)

    @cached_property
    def train_purchases(self) -> pl.DataFrame:
        return self.train.filter(pl.col("outcome") == "purchase")

    @cached_property
    def test(self) -> pl.DataFrame:
        last_test_date = self.last_train_date + timedelta(days=self.test_day_count)
        is_in_period = pl.col("occurred_at").dt.date().is_between(self.last_train_date, last_test_date, closed="right")
        pairs = self.history.filter(is_in_period, pl.col("outcome") == "purchase").select(PAIR_COLUMNS)
        pairs = pairs.unique().join(self.train, on="customer_id", how="semi")
        return pairs.join(self.train_purchases, on=PAIR_COLUMNS, how="anti")

    def measure_lists(self, lists: pl.DataFrame) -> tuple[float, float]:
        """Return the NDCG@10 and the recall@10 of `lists`, which has `customer_id`, `offer_id` and `rank`."""
        ranked_pairs = self.test.join(lists.filter(pl.col("rank") <= TOP_K), on=PAIR_COLUMNS, how="left")
        customers = ranked_pairs.group_by("customer_id").agg(
            dcg=(1 / (pl.col("rank") + 1).log(2)).sum(), hit_count=pl.col("rank").count(), relevant_count=pl.len()
        )
        cumulative_discounts = np.cumsum(1 / np.log2(np.arange(2, TOP_K + 2)))
        ideal_dcg = cumulative_discounts[customers["relevant_count"].clip(1, TOP_K).to_numpy() - 1]
        recalls = customers["hit_count"] / customers["relevant_count"]
        return float((customers["dcg"].to_numpy() / ideal_dcg).mean()), float(recalls.to_numpy().mean())

    def run_pipeline(self, seed: int) -> pl.DataFrame:
        project = BenchmarkProject(self.history, model={"seed": seed})
        project.run_command("run", "--date", self.last_train_date)
        return project.fetch_frame("SELECT customer_id, offer_id, rank FROM offer_scores")

    def list_best_sellers(self) -> pl.DataFrame:
        return self._rank_candidates(self._best_seller_candidates)

    def list_recently_viewed(self) -> pl.DataFrame:
        """Return each customer's latest viewed or carted offers. Best sellers fill a short list."""
        priority = pl.col("occurred_at").max().dt.epoch("ms").cast(pl.Float64)
        viewed = self.train.group_by(PAIR_COLUMNS).agg(priority=priority)
        return self._rank_candidates(pl.concat([viewed, self._best_seller_candidates]))

    @cached_property
    def _best_seller_candidates(self) -> pl.DataFrame:
        counts = self.train_purchases.group_by("offer_id").agg(priority=pl.len().cast(pl.Float64))
        return self.test.select("customer_id").unique().join(counts, how="cross")

    def _rank_candidates(self, candidates: pl.DataFrame) -> pl.DataFrame:
        eligible = candidates.join(self.train_purchases, on=PAIR_COLUMNS, how="anti")
        ordered = eligible.sort("priority", "offer_id", descending=True).unique(
            PAIR_COLUMNS, keep="first", maintain_order=True
        )
        return ordered.with_columns(rank=pl.int_range(1, pl.len() + 1).over("customer_id"))
