"""A history split at a date, and NDCG@10 on the following days. It uses none of the pipeline's evaluation code."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from itertools import product, starmap
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.accuracy.list_metrics import PAIR_COLUMNS, compute_list_metrics
from benchmarks.baselines import ALSParameters, build_interaction_matrix, compute_score_matrix, fit_als
from benchmarks.public_data import load_demo_history, load_movietweetings_history
from benchmarks.synthetic_data import SECONDS_PER_DAY
from ncf_pipeline.model.data.interactions import Interactions

# The default settings were tuned on earlier splits, whose test periods end before the first of these dates.
DEMO_SPLIT_DATES = (date(2017, 10, 1), date(2017, 11, 7), date(2017, 12, 14))
MOVIETWEETINGS_SPLIT_DATES = (date(2013, 7, 10), date(2013, 7, 29), date(2013, 8, 17))
TOP_K = 10
TRENDING_HALF_LIFE_DAYS = 7
ALS_VALIDATION_DAYS = 14
ALS_GRID = list(starmap(ALSParameters, product((16, 64), (10, 50, 150), (1, 3, 8))))


@dataclass(frozen=True)
class TemporalSplit:
    """A training set up to a date, and a test set of the days after it.

    Attributes:
        history: All events, with text ids and timestamps in UTC.
        last_train_date: The last date of the training set.
        test_day_count: The length of the test set.
        allow_repeats: Whether a pair in the training set can be recommended, and be relevant, again.
    """

    history: pl.DataFrame
    last_train_date: date
    test_day_count: int = 14
    allow_repeats: bool = False

    @cached_property
    def train(self) -> pl.DataFrame:
        """The training events, sorted by customer and time. Each id's index is its position in sorted order."""
        return (
            self.history.filter(pl.col("occurred_at").dt.date() <= self.last_train_date)
            .with_columns(
                customer_index=pl.col("customer_id").rank("dense").cast(pl.Int64) - 1,
                offer_index=pl.col("offer_id").rank("dense").cast(pl.Int64) - 1,
                day=pl.col("occurred_at").dt.epoch("s") / SECONDS_PER_DAY,
            )
            .sort("customer_index", "day")
        )

    @cached_property
    def test(self) -> pl.DataFrame:
        """The relevant pairs: the distinct responses in the test period, of the customers in the training set."""
        last_test_date = self.last_train_date + timedelta(days=self.test_day_count)
        is_in_period = pl.col("occurred_at").dt.date().is_between(self.last_train_date, last_test_date, closed="right")
        pairs = self.history.filter(is_in_period).select(PAIR_COLUMNS).unique()
        pairs = pairs.join(self.train, on="customer_id", how="semi")
        return pairs if self.allow_repeats else pairs.join(self.train, on=PAIR_COLUMNS, how="anti")

    @property
    def matrix_shape(self) -> tuple[int, int]:
        return self.train["customer_index"].max() + 1, self.train["offer_index"].max() + 1

    @cached_property
    def interactions(self) -> Interactions:
        customer_indices, offer_indices = get_pair_indices(self.train)
        return Interactions.from_sorted_arrays(
            customer_indices, offer_indices, self.train["day"].to_numpy(), self.matrix_shape
        )

    def compute_ndcg(self, recommendations: pl.DataFrame) -> float:
        """Return the mean NDCG@10 of `recommendations`, which has the columns `customer_id`, `offer_id` and `rank`."""
        return compute_list_metrics(recommendations, self.test, TOP_K).ndcg

    def evaluate_scores(self, scores: np.ndarray) -> float:
        """Return the NDCG@10 of ranking by `scores`, with shape [offer_count] or [customer_count, offer_count]."""
        test_customers = self.train.join(self.test, on="customer_id", how="semi").unique("customer_index")
        customer_indices = test_customers["customer_index"].to_numpy()
        customer_scores = np.broadcast_to(scores, self.matrix_shape)[customer_indices]
        if not self.allow_repeats:
            customer_rows = test_customers.select("customer_id").with_row_index("row_index")
            responded_pairs = self.train.join(customer_rows, on="customer_id")
            customer_scores[responded_pairs["row_index"], responded_pairs["offer_index"]] = -np.inf
        top_offer_indices = select_top_k(customer_scores)
        sorted_offer_ids = self.train["offer_id"].unique().sort()
        recommendations = {
            "customer_id": np.repeat(test_customers["customer_id"].to_numpy(), TOP_K).tolist(),
            "offer_id": sorted_offer_ids.gather(top_offer_indices.ravel()),
            "rank": np.tile(np.arange(1, TOP_K + 1), test_customers.height),
        }
        return self.compute_ndcg(pl.DataFrame(recommendations))

    def evaluate_als(self, parameters: ALSParameters) -> float:
        model = fit_als(build_interaction_matrix(self.interactions), parameters)
        return self.evaluate_scores(compute_score_matrix(model))

    def evaluate_baselines(self) -> dict[str, float]:
        """Return each baseline's NDCG@10.

        Popularity is the better of counting events and counting distinct customers. ALS is tuned on a split that ends
        `ALS_VALIDATION_DAYS` earlier.
        """
        first_responses = self.train.unique(PAIR_COLUMNS, keep="first")
        age_days = self.train["day"].max() - first_responses["day"].to_numpy()
        trending_scores = self._count_by_offer(first_responses, weights=np.exp2(-age_days / TRENDING_HALF_LIFE_DAYS))
        customer_count_ndcg = self.evaluate_scores(self._count_by_offer(first_responses))
        event_count_ndcg = self.evaluate_scores(self._count_by_offer(self.train))
        validation_split = TemporalSplit(self.history, self.last_train_date - timedelta(days=ALS_VALIDATION_DAYS))
        best_parameters = max(ALS_GRID, key=validation_split.evaluate_als)
        return {
            "popularity": max(customer_count_ndcg, event_count_ndcg),
            "trending": self.evaluate_scores(trending_scores),
            "ALS": self.evaluate_als(best_parameters),
        }

    def evaluate_repeat_baseline(self) -> float:
        """Return the NDCG@10 of each customer's most bought offers. Popularity breaks ties and fills short lists."""
        customer_count, _ = self.matrix_shape
        # Each fraction is below 1, so it never outweighs one of the customer's own purchases.
        popularity_fractions = self._count_by_offer(self.train) / self.train.height
        scores = np.tile(popularity_fractions, (customer_count, 1))
        np.add.at(scores, get_pair_indices(self.train), 1)
        return self.evaluate_scores(scores)

    def _count_by_offer(self, events: pl.DataFrame, weights: np.ndarray | None = None) -> np.ndarray:
        _, offer_count = self.matrix_shape
        return np.bincount(events["offer_index"], weights, minlength=offer_count).astype(float)


def load_benchmark_splits(movietweetings_directory: Path | None) -> list[tuple[str, TemporalSplit]]:
    """Return the splits that docs/accuracy.md reports, each with its history's name."""
    demo_history = load_demo_history()
    named_splits = [("demo", TemporalSplit(demo_history, split_date)) for split_date in DEMO_SPLIT_DATES]
    if movietweetings_directory:
        ratings = load_movietweetings_history(movietweetings_directory)
        named_splits += [("MovieTweetings", TemporalSplit(ratings, day)) for day in MOVIETWEETINGS_SPLIT_DATES]
    return named_splits


def get_pair_indices(events: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return events["customer_index"].to_numpy(), events["offer_index"].to_numpy()


def select_top_k(scores: np.ndarray) -> np.ndarray:
    """Return the column indices of each row's `TOP_K` highest scores, best first."""
    top_columns = np.argpartition(-scores, TOP_K)[:, :TOP_K]
    order = np.argsort(-np.take_along_axis(scores, top_columns, axis=1))
    return np.take_along_axis(top_columns, order, axis=1)
