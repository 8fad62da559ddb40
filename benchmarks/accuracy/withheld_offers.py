"""Measure the scores of offers that were withheld from training, and the neighbours of the other offers."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from benchmarks.accuracy.list_metrics import PAIR_COLUMNS
from benchmarks.project import BenchmarkProject

WITHHELD_OFFER_FRACTION = 0.1


@dataclass(frozen=True)
class WithheldOffersResult:
    mean_customer_auc: float
    same_category_lift: float


def compute_mean_customer_auc(scores: pl.DataFrame, history: pl.DataFrame) -> float:
    """Return the mean of each customer's AUC over `scores`, where the positives are the pairs in `history`."""
    positive_pairs = history.select(PAIR_COLUMNS).unique().with_columns(is_positive=True)
    labelled_scores = scores.join(positive_pairs, on=PAIR_COLUMNS, how="left")
    is_positive = pl.col("is_positive").fill_null(False)
    positive_count = is_positive.sum()
    mean_positive_rank = pl.col("score").rank().filter(is_positive).mean()
    # The Mann-Whitney U statistic, divided by the number of (positive, negative) pairs.
    auc = (mean_positive_rank - (positive_count + 1) / 2) / (pl.len() - positive_count)
    return labelled_scores.group_by("customer_id").agg(auc=auc)["auc"].mean()


def compute_same_category_lift(similar_offers: pl.DataFrame, catalogue_path: Path) -> float:
    """Return how often an offer and its neighbour share a category, as a multiple of the random rate."""
    categories = pl.read_parquet(catalogue_path).select(pl.col("offer_id").cast(pl.String), "category")
    pairs = similar_offers.join(categories, on="offer_id")
    pairs = pairs.join(categories, left_on="similar_offer_id", right_on="offer_id", suffix="_of_neighbour")
    observed_rate = (pairs["category"] == pairs["category_of_neighbour"]).mean()
    category_fractions = pairs["category"].value_counts(normalize=True)["proportion"]
    random_rate = (category_fractions**2).sum()
    return observed_rate / random_rate


def evaluate_withheld_offers(directory: Path, architecture: str, seed: int) -> WithheldOffersResult:
    """Withhold every event of the offers that `seed` selects. `directory` has the demo's history and catalogue."""
    history = pl.read_parquet(directory / "interaction_history.parquet").cast(dict.fromkeys(PAIR_COLUMNS, pl.String))
    catalogue_path = directory.resolve() / "offers.parquet"
    offers = history.select("offer_id").unique().sort("offer_id")
    withheld_offers = offers.sample(fraction=WITHHELD_OFFER_FRACTION, seed=seed)
    train = history.join(withheld_offers, on="offer_id", how="anti")
    model_settings = {"architecture": architecture, "seed": seed, "trend": False}
    project = BenchmarkProject(train, source={"offers": catalogue_path}, model=model_settings)
    project.run_command("run")
    withheld_pairs = train.select("customer_id").unique().join(withheld_offers, how="cross")
    similar_offers = project.fetch_frame("FROM similar_offers").join(withheld_offers, on="offer_id", how="anti")
    return WithheldOffersResult(
        mean_customer_auc=compute_mean_customer_auc(project.score_pairs(withheld_pairs), history),
        same_category_lift=compute_same_category_lift(similar_offers, catalogue_path),
    )
