"""Each architecture on the data that its papers use, beside the strongest published or measured figure."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.accuracy.published_splits import PublishedSplit, score_movielens_candidates
from benchmarks.accuracy.seeds import average_over_seeds
from benchmarks.accuracy.starbucks import evaluate_starbucks
from benchmarks.accuracy.withheld_offers import evaluate_withheld_offers
from benchmarks.movielens import LeaveOneOutSplit
from benchmarks.project import DEMO_DIRECTORY

# The best published figure of each architecture, each on its paper's own preprocessing.
MOVIELENS_PUBLISHED_FIGURES = {"sasrec": "0.321 / 0.186", "bert4rec": "0.309 / 0.164"}
BEAUTY_PUBLISHED_FIGURES = {"sasrec": "0.097 / 0.059", "bert4rec": "0.069 / 0.040"}
GOWALLA_PUBLISHED_FIGURES = {"lightgcn": "0.183 / 0.155"}


def evaluate_full_ranking(split: PublishedSplit, architecture: str, seed: int) -> tuple[float, ...]:
    run = split.run_pipeline(architecture, seed)
    return run.metrics.recall, run.metrics.ndcg, run.seconds


def report_full_ranking(
    data_name: str, metric_names: str, split: PublishedSplit, published_figures: dict[str, str], seed_count: int
) -> None:
    for architecture, published in published_figures.items():
        description = f"{data_name}, `{architecture}`: {metric_names} / seconds"
        evaluate_seed = partial(evaluate_full_ranking, split, architecture)
        average_over_seeds(description, evaluate_seed, seed_count, f"published {published}")


def evaluate_movielens(directory: Path, architecture: str, seed: int) -> tuple[float, ...]:
    run = PublishedSplit.load_movielens(directory).run_pipeline(architecture, seed)
    sampled_metrics = score_movielens_candidates(run.project, LeaveOneOutSplit.load_test_split(directory))
    return run.metrics.recall, run.metrics.ndcg, run.seconds, sampled_metrics.hit_rate, sampled_metrics.ndcg


def benchmark_sequence_models(arguments: argparse.Namespace) -> None:
    if arguments.movielens:
        for architecture, published in MOVIELENS_PUBLISHED_FIGURES.items():
            description = f"MovieLens, `{architecture}`: HR@10 / NDCG@10 / seconds / HR@10 / NDCG@10 on 99 negatives"
            evaluate_seed = partial(evaluate_movielens, arguments.movielens, architecture)
            average_over_seeds(description, evaluate_seed, arguments.seeds, f"published {published}")
    if arguments.beauty:
        split = PublishedSplit.load_beauty(arguments.beauty)
        report_full_ranking("Amazon Beauty", "HR@10 / NDCG@10", split, BEAUTY_PUBLISHED_FIGURES, arguments.seeds)


def benchmark_graph_model(arguments: argparse.Namespace) -> None:
    if arguments.gowalla:
        split = PublishedSplit.load_gowalla(arguments.gowalla)
        report_full_ranking("Gowalla", "Recall@20 / NDCG@20", split, GOWALLA_PUBLISHED_FIGURES, arguments.seeds)


def benchmark_cold_start(arguments: argparse.Namespace) -> None:
    """Measure the scores of offers and of customers whose events were all withheld from training."""

    def evaluate_offers(architecture: str, seed: int) -> tuple[float, ...]:
        result = evaluate_withheld_offers(DEMO_DIRECTORY, architecture, seed)
        return result.mean_customer_auc, result.same_category_lift

    def evaluate_customers(seed: int) -> tuple[float, ...]:
        result = evaluate_starbucks(arguments.starbucks, "two_tower", seed)
        return result.pipeline_auc, result.offer_rate_auc, result.boosted_trees_auc, result.gain_fraction

    for architecture in ("dot", "two_tower"):
        description = f"demo, `{architecture}`: AUC on withheld offers / same-category neighbours, ratio to random"
        average_over_seeds(description, partial(evaluate_offers, architecture), arguments.seeds, baseline="0.5 / 1")
    if arguments.starbucks:
        description = "Starbucks, `two_tower`: AUC / of offer rates / of boosted trees / fraction of the trees' gain"
        average_over_seeds(description, evaluate_customers, arguments.seeds)
