"""Print the accuracy table: python -m benchmarks.accuracy --movielens DIRECTORY --movietweetings DIRECTORY"""

import argparse
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from itertools import product, starmap
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy.architecture_search import benchmark_architecture_search
from benchmarks.accuracy.architectures import benchmark_cold_start, benchmark_graph_model, benchmark_sequence_models
from benchmarks.accuracy.funnels import FunnelSplit, generate_shop_log
from benchmarks.accuracy.label_baselines import evaluate_logistic_baseline, evaluate_oracle_model
from benchmarks.accuracy.list_metrics import PAIR_COLUMNS, RECOMMENDATIONS_QUERY
from benchmarks.accuracy.published_splits import score_movielens_candidates
from benchmarks.accuracy.seeds import average_over_seeds
from benchmarks.accuracy.temporal_split import DEMO_SPLIT_DATES, TemporalSplit, load_benchmark_splits
from benchmarks.baselines import ALSParameters, build_interaction_matrix, fit_als, score_candidates
from benchmarks.markdown import print_table_header, print_table_row
from benchmarks.movielens import LeaveOneOutSplit, RankingMetrics
from benchmarks.project import BenchmarkProject, restart_without_blas_overrides
from benchmarks.public_data import load_demo_history, load_retailrocket_history
from benchmarks.synthetic_data import generate_impressions

RETAILROCKET_SPLIT_DATES = tuple(date(2015, 7, 15) + timedelta(weeks=offset) for offset in range(8))
SHOP_LOG_LAST_TRAIN_DATE = date(2025, 3, 15)

MOVIELENS_ALS_GRID = list(starmap(ALSParameters, product((64, 192), (50, 100), (3, 5))))
MOVIELENS_RECENCY_ALS_GRID = list(starmap(ALSParameters, product((64, 192), (100, 200, 400), (4, 8))))

IMPRESSIONS_RANK = 8
IMPRESSIONS_LAST_TRAIN_DATE = date(2025, 3, 15)
CALIBRATION_BIN_COUNT = 10

FIRST_NIGHTLY_DATE = date(2017, 11, 1)
NIGHTLY_RUN_COUNT = 14
# With `full_every = 7`, these are the three nightly runs that are furthest from a full retrain.
COMPARED_NIGHT_OFFSETS = (13, 12, 6)


def evaluate_pipeline_on_movielens(
    directory: Path, split: LeaveOneOutSplit, model_settings: dict[str, Any], seed: int
) -> RankingMetrics:
    # The split is by customer and not by date, so the trend is disabled.
    model_settings = model_settings | {"seed": seed, "trend": False}
    project = BenchmarkProject(directory.resolve() / "train.parquet", model=model_settings)
    project.run_command("run")
    return score_movielens_candidates(project, split)


def evaluate_als_on_movielens(split: LeaveOneOutSplit, parameters: ALSParameters, use_recency: bool) -> RankingMetrics:
    matrix = build_interaction_matrix(split.build_interactions(), use_recency)
    model = fit_als(matrix, parameters)
    return split.compute_metrics(score_candidates(model, split.candidates))


def describe_tuned_als(test_split: LeaveOneOutSplit, use_recency: bool) -> str:
    """Tune ALS for HR@10 + NDCG@10 on the validation split, and return its parameters and test metrics as text."""
    validation_split = test_split.build_validation_split()

    def compute_validation_score(parameters: ALSParameters) -> float:
        metrics = evaluate_als_on_movielens(validation_split, parameters, use_recency)
        return metrics.hit_rate + metrics.ndcg

    grid = MOVIELENS_RECENCY_ALS_GRID if use_recency else MOVIELENS_ALS_GRID
    best_parameters = max(grid, key=compute_validation_score)
    test_metrics = evaluate_als_on_movielens(test_split, best_parameters, use_recency)
    return f"{best_parameters}: {test_metrics.hit_rate:.4f} / {test_metrics.ndcg:.4f}"


def benchmark_movielens(arguments: argparse.Namespace) -> None:
    """Measure HR@10 and NDCG@10 on MovieLens-1M, with and without event times."""
    if not arguments.movielens:
        return
    split = LeaveOneOutSplit.load_test_split(arguments.movielens)

    def report_model(description: str, baseline: str = "", **model_settings: Any) -> None:
        evaluate_seed = partial(evaluate_pipeline_on_movielens, arguments.movielens, split, model_settings)
        average_over_seeds(f"MovieLens, {description}", evaluate_seed, arguments.seeds, baseline)

    als_without_recency = describe_tuned_als(split, use_recency=False)
    for architecture in ("neumf", "dot", "gmf"):
        report_model(f"no event times, `{architecture}`", als_without_recency, architecture=architecture, recency=False)
    report_model("recency, `auto`", describe_tuned_als(split, use_recency=True))
    report_model("recency, `mlp`", architecture="mlp")


def evaluate_pipeline(split: TemporalSplit, seed: int) -> float:
    """Return the NDCG@10 of the `offer_scores` that `ncf run` publishes for the last training date."""
    scoring_settings = {"exclude_responded": not split.allow_repeats}
    project = BenchmarkProject(split.history, model={"seed": seed}, scoring=scoring_settings)
    project.run_command("run", "--date", split.last_train_date)
    return split.compute_ndcg(project.fetch_frame(RECOMMENDATIONS_QUERY))


def benchmark_temporal_splits(arguments: argparse.Namespace) -> None:
    """Measure NDCG@10 on the new pairs of the 14 days after each split date."""
    ratios = []
    for dataset_name, split in load_benchmark_splits(arguments.movietweetings):
        ndcg_by_baseline = split.evaluate_baselines()
        baselines = ", ".join(f"{name} {ndcg:.4f}" for name, ndcg in ndcg_by_baseline.items())
        description = f"{dataset_name}, {split.last_train_date}"
        (mean_ndcg,) = average_over_seeds(description, partial(evaluate_pipeline, split), arguments.seeds, baselines)
        ratios.append(mean_ndcg / max(ndcg_by_baseline.values()))
    print_table_row("ratio to each split's best baseline", f"{np.mean(ratios):.3f}× mean", str(np.round(ratios, 3)))


def benchmark_repeat_purchases(arguments: argparse.Namespace) -> None:
    """Measure NDCG@10 with repeats allowed, as a ratio to recommending each customer's most bought offers."""

    def compute_ndcg_ratio(split: TemporalSplit, baseline_ndcg: float, seed: int) -> float:
        return evaluate_pipeline(split, seed) / baseline_ndcg

    history = load_demo_history()
    for split_date in DEMO_SPLIT_DATES:
        split = TemporalSplit(history, split_date, allow_repeats=True)
        baseline_ndcg = split.evaluate_repeat_baseline()
        average_over_seeds(
            f"demo with repeats, {split_date}, ratio to most bought",
            partial(compute_ndcg_ratio, split, baseline_ndcg),
            arguments.seeds,
            baseline=f"most bought {baseline_ndcg:.4f}",
        )


def benchmark_funnels(arguments: argparse.Namespace) -> None:
    """Measure NDCG@10 and recall@10 on the purchases that follow a history of views, carts and purchases."""
    splits_by_name = {"generated shop log": [FunnelSplit(generate_shop_log(), SHOP_LOG_LAST_TRAIN_DATE, 14)]}
    if arguments.retailrocket:
        history = load_retailrocket_history(arguments.retailrocket)
        splits_by_name["Retailrocket"] = [FunnelSplit(history, day, 14) for day in RETAILROCKET_SPLIT_DATES]
    for name, splits in splits_by_name.items():
        best_sellers = average_over_splits(splits, FunnelSplit.list_best_sellers)
        recently_viewed = average_over_splits(splits, FunnelSplit.list_recently_viewed)
        average_over_seeds(
            f"{name}, NDCG@10 / recall@10",
            partial(evaluate_pipeline_on_funnels, splits),
            arguments.seeds,
            baseline=f"best sellers {best_sellers.round(4)}, recently viewed {recently_viewed.round(4)}",
        )


def average_over_splits(splits: list[FunnelSplit], build_lists: Callable[[FunnelSplit], pl.DataFrame]) -> np.ndarray:
    return np.mean([split.measure_lists(build_lists(split)) for split in splits], axis=0)


def evaluate_pipeline_on_funnels(splits: list[FunnelSplit], seed: int) -> np.ndarray:
    return average_over_splits(splits, lambda split: split.run_pipeline(seed))


def compute_calibration_error(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the expected calibration error, over bins with equal numbers of rows."""
    residuals = scores - labels
    bins = np.array_split(scores.argsort(), CALIBRATION_BIN_COUNT)
    return sum(abs(residuals[row_indices].sum()) for row_indices in bins) / len(labels)


def benchmark_labels(arguments: argparse.Namespace) -> None:
    """Measure calibration and AUC on generated impressions, between a logistic baseline and an oracle model."""
    impressions = generate_impressions(
        customer_count=4000, offer_count=150, event_count=900_000, rank=IMPRESSIONS_RANK, seed=11
    )
    history = pl.from_arrow(impressions).drop("probability")
    is_train = pl.col("occurred_at").dt.date() <= IMPRESSIONS_LAST_TRAIN_DATE
    train = history.filter(is_train)
    test = history.filter(~is_train)
    test_labels = test["label"].to_numpy()
    logistic_auc = evaluate_logistic_baseline(train, test)
    oracle_auc = evaluate_oracle_model(train, test, IMPRESSIONS_RANK)

    def evaluate_seed(seed: int) -> tuple[float, float, float]:
        project = BenchmarkProject(train, model={"seed": seed})
        project.run_command("run")
        scores = project.score_pairs(test.select(PAIR_COLUMNS))["score"].to_numpy()
        auc = roc_auc_score(test_labels, scores)
        gain_fraction = (auc - logistic_auc) / (oracle_auc - logistic_auc)
        return compute_calibration_error(scores, test_labels), auc, gain_fraction

    average_over_seeds(
        "labels: calibration error / AUC / fraction of the oracle's gain",
        evaluate_seed,
        arguments.seeds,
        baseline=f"logistic {logistic_auc:.4f}, oracle {oracle_auc:.4f}",
    )


def compare_with_full_retrain(
    nightly_project: BenchmarkProject, history: pl.DataFrame, partition_date: date
) -> tuple[float, float]:
    """Return a nightly version's NDCG@10 on the next week and its training time, as ratios to a full retrain's."""
    version = f"{partition_date}.1"
    architecture_query = f"SELECT architecture FROM model_versions WHERE version = '{version}'"
    architecture = nightly_project.fetch_frame(architecture_query).item()
    full_project = BenchmarkProject(history, model={"architecture": architecture})
    full_project.run_command("run", "--date", partition_date)

    split = TemporalSplit(history, partition_date, test_day_count=7)
    nightly_recommendations = nightly_project.fetch_frame(f"FROM snapshots.offer_scores WHERE version = '{version}'")
    nightly_ndcg = split.compute_ndcg(nightly_recommendations)
    full_ndcg = split.compute_ndcg(full_project.fetch_frame(RECOMMENDATIONS_QUERY))
    nightly_seconds = nightly_project.read_manifest(version)["training_seconds"]
    full_seconds = full_project.read_manifest(version)["training_seconds"]
    return nightly_ndcg / full_ndcg, nightly_seconds / full_seconds


def print_version_counts(project: BenchmarkProject) -> None:
    versions = project.fetch_frame("SELECT version, mode, status FROM model_versions")
    incremental_count = versions.filter(mode="incremental").height
    rejected_count = versions.filter(status="rejected").height
    warning_count = sum(len(project.read_manifest(version)["warnings"]) for version in versions["version"])
    print_table_row(
        f"{versions.height} nightly runs",
        f"{incremental_count} incremental",
        f"{rejected_count} rejected, {warning_count} warnings",
    )


def benchmark_nightly_runs(_arguments: argparse.Namespace) -> None:
    """Compare consecutive nightly runs with full retrains, and measure the drift of their embeddings."""
    history = load_demo_history()
    last_date = FIRST_NIGHTLY_DATE + timedelta(days=NIGHTLY_RUN_COUNT - 1)
    project = BenchmarkProject(history)
    project.run_command("run", "--date", FIRST_NIGHTLY_DATE, "--to", last_date)
    print_version_counts(project)

    compared_dates = [FIRST_NIGHTLY_DATE + timedelta(days=offset) for offset in COMPARED_NIGHT_OFFSETS]
    ratios = [compare_with_full_retrain(project, history, partition_date) for partition_date in compared_dates]
    ndcg_ratio, training_time_ratio = np.mean(ratios, axis=0)
    print_table_row(
        "ratio of incremental to full: NDCG@10 / training time",
        f"{ndcg_ratio:.3f} / {training_time_ratio:.3f}",
        str(np.round(ratios, 3).tolist()),
    )

    project.configure_sections(model={"seed": 1})
    project.run_command("run", "--date", last_date + timedelta(days=1))
    drift_query = """
        SELECT if(version = (SELECT max(version) FROM drift), 'another seed', mode) AS retrain_type, metric, min(value)
        FROM drift JOIN model_versions USING (version)
        WHERE metric LIKE 'customer%'
        GROUP BY ALL ORDER BY ALL"""
    for retrain_type, metric, minimum in project.fetch_frame(drift_query).rows():
        print_table_row(f"minimum {metric}, {retrain_type}", f"{minimum:.3f}", "")


# The keys are the choices of `--only`.
BENCHMARKS = {
    "movielens": benchmark_movielens,
    "sequences": benchmark_sequence_models,
    "graph": benchmark_graph_model,
    "search": benchmark_architecture_search,
    "cuts": benchmark_temporal_splits,
    "labels": benchmark_labels,
    "tower": benchmark_cold_start,
    "repeats": benchmark_repeat_purchases,
    "funnels": benchmark_funnels,
    "nights": benchmark_nightly_runs,
}


def main() -> None:
    restart_without_blas_overrides()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--movielens", type=Path, help="the directory of train.parquet and test.parquet")
    parser.add_argument("--movietweetings", type=Path, help="the directory of ratings.dat")
    parser.add_argument("--retailrocket", type=Path, help="the directory of events.parquet")
    parser.add_argument("--beauty", type=Path, help="the directory of events.parquet")
    parser.add_argument("--gowalla", type=Path, help="the directory of train.parquet and test.parquet")
    parser.add_argument("--starbucks", type=Path, help="the directory of events, customers and offers, as Parquet")
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds to average over")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS), help="the benchmarks to run")
    arguments = parser.parse_args()
    print_table_header("data and metric", "pipeline: mean ± standard deviation over seeds", "baseline")
    for name in arguments.only:
        BENCHMARKS[name](arguments)


if __name__ == "__main__":
    main()
