"""Predict which received offers are completed, for Starbucks customers who have attributes and no history."""

import hashlib
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy.list_metrics import PAIR_COLUMNS
from benchmarks.project import BenchmarkProject

# Customers are divided into folds by a hash of their id. The model's defaults and the trees' hyperparameters are
# chosen on the validation fold, with the test fold withheld as well.
FOLD_COUNT = 5
TEST_FOLD = 0
VALIDATION_FOLD = 1
HOURS_PER_DAY = 24
TREE_LEARNING_RATE = 0.05
TREE_LEAF_COUNTS = (8, 16, 32)
TREE_MIN_LEAF_SIZES = (20, 100)
MAX_TREE_COUNT = 400


@dataclass(frozen=True)
class StarbucksResult:
    """AUCs over the offers that the test fold's customers received."""

    pipeline_auc: float
    offer_rate_auc: float
    boosted_trees_auc: float

    @property
    def gain_fraction(self) -> float:
        """The pipeline's gain over each offer's own rate, as a fraction of the trees' gain."""
        return (self.pipeline_auc - self.offer_rate_auc) / (self.boosted_trees_auc - self.offer_rate_auc)


def get_fold(customer_id: str) -> int:
    return int.from_bytes(hashlib.sha256(customer_id.encode()).digest()) % FOLD_COUNT


def load_offers(directory: Path) -> pl.DataFrame:
    """Return the offers that can be completed. The informational ones would only inflate every AUC."""
    offers = pl.read_parquet(directory / "offers.parquet").filter(pl.col("offer_type") != "informational")
    return offers.with_columns(pl.col("channels").list.join("|"))


def load_trials(directory: Path) -> pl.DataFrame:
    """Return a row for each received offer, with its `fold`, and a `label` for its completion within its duration."""
    events = pl.read_parquet(directory / "events.parquet").sort("hour", *PAIR_COLUMNS)
    completions = events.filter(event="offer completed").select(*PAIR_COLUMNS, completed_hour="hour")
    trials = events.filter(event="offer received").join_asof(
        completions,
        left_on="hour",
        right_on="completed_hour",
        by=PAIR_COLUMNS,
        strategy="forward",
        check_sortedness=False,
    )
    is_completed = pl.col("completed_hour") <= pl.col("hour") + HOURS_PER_DAY * pl.col("duration")
    return trials.join(load_offers(directory), on="offer_id", maintain_order="left").select(
        *PAIR_COLUMNS,
        "occurred_at",
        label=is_completed.fill_null(False),
        fold=pl.col("customer_id").map_elements(get_fold, pl.Int64),
    )


def build_tree_features(directory: Path, trials: pl.DataFrame) -> np.ndarray:
    """Return each trial's customer attributes, offer attributes and offer id, with one column for each category."""
    customers = pl.read_parquet(directory / "customers.parquet").cast({"became_member_on": pl.Int64})
    rows = trials.select(PAIR_COLUMNS).join(customers, on="customer_id", maintain_order="left")
    rows = rows.join(load_offers(directory), on="offer_id", maintain_order="left").drop("customer_id")
    return rows.to_dummies(["offer_id", "gender", "channels", "offer_type"]).cast(pl.Float64).to_numpy()


@cache
def evaluate_boosted_trees(directory: Path) -> float:
    """Tune the trees' size and number on the validation fold, refit them with it, and return their test AUC."""
    trials = load_trials(directory)
    features = build_tree_features(directory, trials)
    labels = trials["label"].to_numpy()
    is_test = trials["fold"].to_numpy() == TEST_FOLD
    is_validation = trials["fold"].to_numpy() == VALIDATION_FOLD
    is_train = ~is_test & ~is_validation
    models_by_auc = {}
    for leaf_count, min_leaf_size in product(TREE_LEAF_COUNTS, TREE_MIN_LEAF_SIZES):
        model = HistGradientBoostingClassifier(
            learning_rate=TREE_LEARNING_RATE,
            max_iter=MAX_TREE_COUNT,
            max_leaf_nodes=leaf_count,
            min_samples_leaf=min_leaf_size,
            early_stopping=False,
            random_state=0,
        )
        model.fit(features[is_train], labels[is_train])
        staged_scores = model.staged_decision_function(features[is_validation])
        aucs = [roc_auc_score(labels[is_validation], scores) for scores in staged_scores]
        models_by_auc[max(aucs)] = model.set_params(max_iter=int(np.argmax(aucs)) + 1)
    best_model = models_by_auc[max(models_by_auc)].fit(features[~is_test], labels[~is_test])
    return roc_auc_score(labels[is_test], best_model.decision_function(features[is_test]))


def evaluate_offer_rates(train: pl.DataFrame, test: pl.DataFrame) -> float:
    rated_trials = test.join(train.group_by("offer_id").agg(rate=pl.col("label").mean()), on="offer_id")
    return roc_auc_score(rated_trials["label"], rated_trials["rate"])


def evaluate_pipeline(directory: Path, train: pl.DataFrame, test: pl.DataFrame, architecture: str, seed: int) -> float:
    """Return the AUC of `ncf score` on `test`, after `ncf run` on `train` and the attributes of all customers."""
    with TemporaryDirectory() as temporary_directory:
        offers_path = Path(temporary_directory, "offers.parquet")
        load_offers(directory).write_parquet(offers_path)
        project = BenchmarkProject(
            train.drop("fold"),
            source={"customers": directory.resolve() / "customers.parquet", "offers": offers_path},
            model={"architecture": architecture, "seed": seed, "trend": False},
        )
        project.run_command("run")
        return roc_auc_score(test["label"], project.score_pairs(test.select(PAIR_COLUMNS))["score"])


def evaluate_starbucks(directory: Path, architecture: str, seed: int) -> StarbucksResult:
    """Withhold every event of the test fold's customers. `directory` has the events, customers and offers."""
    trials = load_trials(directory)
    train = trials.filter(pl.col("fold") != TEST_FOLD)
    test = trials.filter(fold=TEST_FOLD)
    return StarbucksResult(
        pipeline_auc=evaluate_pipeline(directory, train, test, architecture, seed),
        offer_rate_auc=evaluate_offer_rates(train, test),
        boosted_trees_auc=evaluate_boosted_trees(directory),
    )
