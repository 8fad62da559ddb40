"""Print the speed table: python -m benchmarks.speed --movielens DIRECTORY"""

import argparse
import time
from pathlib import Path
from statistics import median, median_low
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

from benchmarks.baselines import ALSModel, ALSParameters, build_interaction_matrix, fit_als, score_candidates
from benchmarks.markdown import print_table_header, print_table_row
from benchmarks.movielens import LeaveOneOutSplit
from benchmarks.project import BenchmarkProject, restart_without_blas_overrides
from benchmarks.speed import reading, scoring, training
from benchmarks.synthetic_data import ID_DIGIT_COUNT, SyntheticDataset
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.serving.loaded_version import LoadedVersion
from ncf_pipeline.store.model_store import ModelStore

# The HR@10 targets of the comparisons with ALS, without and with recency weights.
ALS_TARGET_HIT_RATE = 0.714
RECENCY_ALS_TARGET_HIT_RATE = 0.773
ALS_GRID = [ALSParameters(64, 50, 3), ALSParameters(96, 50, 3), ALSParameters(128, 60, 3)]
RECENCY_ALS_GRID = [ALSParameters(64, 200, 8), ALSParameters(128, 200, 8), ALSParameters(64, 100, 4)]
HEAVY_CUSTOMER_ID = "heavy-customer"
SCALED_ARCHITECTURES = ("two_tower", "lightgcn", "sasrec", "bert4rec")
SHORT_COMMAND_REPEAT_COUNT = 5


class ALSProgress(NamedTuple):
    """A checkpoint of ALS. The lower of two is closer to the target or, if both have reached it, earlier."""

    hit_rate_deficit: float
    seconds: float


def print_result_row(task: str, pipeline_seconds: float, baseline_seconds: float, baseline: str) -> None:
    speedup = baseline_seconds / pipeline_seconds
    print_table_row(task, f"{pipeline_seconds:.3g} s", f"{baseline_seconds:.3g} s, {baseline}", f"{speedup:.1f}×")


def find_best_als_checkpoint(
    split: LeaveOneOutSplit, matrix: csr_matrix, parameters: ALSParameters, seed: int, target_hit_rate: float
) -> ALSProgress:
    """Return the first iteration that reaches the target, or else the closest. Evaluation time is excluded."""
    checkpoints = []
    training_seconds = 0.0
    start_time = time.perf_counter()

    def record_checkpoint(model: ALSModel) -> None:
        nonlocal training_seconds, start_time
        training_seconds += time.perf_counter() - start_time
        hit_rate = split.compute_metrics(score_candidates(model, split.candidates)).hit_rate
        checkpoints.append(ALSProgress(max(0.0, target_hit_rate - hit_rate), training_seconds))
        start_time = time.perf_counter()

    fit_als(matrix, parameters, seed, on_iteration=record_checkpoint)
    return min(checkpoints)


def compare_with_als(split: LeaveOneOutSplit, pipeline_seconds: float, use_recency: bool, repeat_count: int) -> None:
    """Print the pipeline's time to the target, and the median time of the best entry of the ALS grid."""
    target_hit_rate = RECENCY_ALS_TARGET_HIT_RATE if use_recency else ALS_TARGET_HIT_RATE
    grid = RECENCY_ALS_GRID if use_recency else ALS_GRID
    baseline_name = "ALS with the pipeline's recency weights" if use_recency else "ALS"
    matrix = build_interaction_matrix(split.build_interactions(), use_recency)
    medians = []
    for parameters in grid:
        runs = [
            find_best_als_checkpoint(split, matrix, parameters, seed, target_hit_rate) for seed in range(repeat_count)
        ]
        medians.append(median_low(runs))
    best = min(medians)
    baseline = f"{baseline_name}, to {target_hit_rate - best.hit_rate_deficit:.3f}"
    print_result_row(f"default settings to HR@10 {target_hit_rate}", pipeline_seconds, best.seconds, baseline)


def create_movielens_project(directory: Path, **model_settings: object) -> BenchmarkProject:
    # The split is by customer and not by date, so the trend is disabled.
    return BenchmarkProject(directory.resolve() / "train.parquet", model=model_settings | {"trend": False})


def benchmark_training(arguments: argparse.Namespace) -> None:
    """Time training to target hit rates on MovieLens-1M, and a whole `ncf run`."""
    if not arguments.movielens:
        return
    split = LeaveOneOutSplit.load_test_split(arguments.movielens)
    neumf_seconds, reference_seconds = training.compare_neumf_training(split, arguments.repeats)
    task = f"`neumf` to HR@10 {training.NEUMF_TARGET_HIT_RATE}, no event times"
    print_result_row(task, neumf_seconds, reference_seconds, "reference NeuMF")

    targets = [ALS_TARGET_HIT_RATE, RECENCY_ALS_TARGET_HIT_RATE]
    times_by_seed = []
    for seed in range(arguments.repeats):
        checkpoints = training.train_pipeline_model(split, ModelConfig(seed=seed, trend=False), use_head=True)
        times_by_seed.append(training.measure_time_to_targets(split, checkpoints, targets))
    seconds_to_als_target, seconds_to_recency_target = np.median(times_by_seed, axis=0)
    compare_with_als(split, seconds_to_als_target, use_recency=False, repeat_count=arguments.repeats)
    compare_with_als(split, seconds_to_recency_target, use_recency=True, repeat_count=arguments.repeats)

    run_durations = []
    for _ in range(arguments.repeats):
        project = create_movielens_project(arguments.movielens)
        run_durations.append(project.time_command("run").seconds)
    print_result_row("a whole `ncf run`", median(run_durations), reference_seconds, "reference NeuMF's training")


def benchmark_scoring(arguments: argparse.Namespace) -> None:
    """Time top-k ranking and explanations on MovieLens-1M."""
    if not arguments.movielens:
        return
    implicit_seconds = scoring.time_implicit_recommend(LeaveOneOutSplit.load_test_split(arguments.movielens))
    for architecture in ("mlp", "gmf", "dot"):
        project = create_movielens_project(
            arguments.movielens, architecture=architecture, embedding_dim=scoring.EMBEDDING_DIM
        )
        project.run_command("run")
        store = ModelStore(project.store_directory)
        model = LoadedVersion(store, store.get_version())
        task = f"top {scoring.TOP_K} for every customer, `{architecture}`"
        if architecture != "mlp":
            print_result_row(task, scoring.time_pipeline_top_k(model), implicit_seconds, "`recommend`")
            continue
        forward_pass_seconds = scoring.time_plain_forward_pass(model)
        print_result_row(task, scoring.time_pipeline_top_k(model), forward_pass_seconds, "a plain forward pass")
        pipeline_cost, shap_cost = scoring.compare_explainers(model)
        baseline = (
            f"`shap` with {shap_cost.sample_count} samples; "
            f"error {shap_cost.relative_error:.1%}, and {pipeline_cost.relative_error:.1%} for the pipeline"
        )
        print_result_row("one explanation, `mlp`", pipeline_cost.seconds, shap_cost.seconds, baseline)


def create_synthetic_project(
    dataset: SyntheticDataset, event_count: int, heavy_customer_event_count: int
) -> BenchmarkProject:
    """Write a generated history, whose first `heavy_customer_event_count` events belong to one customer."""
    history = pl.from_arrow(dataset.generate_responses(event_count))
    is_heavy_customer_event = pl.int_range(pl.len()) < heavy_customer_event_count
    customer_id = pl.when(is_heavy_customer_event).then(pl.lit(HEAVY_CUSTOMER_ID)).otherwise("customer_id")
    return BenchmarkProject(history.with_columns(customer_id=customer_id))


def time_synthetic_run(
    dataset: SyntheticDataset, event_count: int, heavy_customer_event_count: int = 0
) -> tuple[BenchmarkProject, float]:
    """Print the time, memory and accuracy of one `ncf run`, and return the project and the run's seconds."""
    project = create_synthetic_project(dataset, event_count, heavy_customer_event_count)
    usage = project.time_command("run")
    customer_cluster = f"customer_id[-{ID_DIGIT_COUNT}:]::INT % {dataset.cluster_count}"
    offer_cluster = f"offer_id[-{ID_DIGIT_COUNT}:]::INT % {dataset.cluster_count}"
    own_cluster_fraction = project.fetch_frame(
        f"""SELECT avg(({customer_cluster} = {offer_cluster})::INT) FROM offer_scores
            WHERE rank = 1 AND source = 'model' AND customer_id <> '{HEAVY_CUSTOMER_ID}'"""
    ).item()
    task = f"{event_count:,} events, {dataset.customer_count:,} customers, {dataset.offer_count:,} offers"
    if heavy_customer_event_count:
        task += f"; one customer has {heavy_customer_event_count:,} events"
    cost = f"{usage.seconds:.0f} s, {usage.peak_memory_gib:.1f} GiB"
    print_table_row(task, cost, f"{own_cluster_fraction:.0%} of top offers are in the customer's cluster", "")
    return project, usage.seconds


def time_store_commands(project: BenchmarkProject) -> None:
    """Print the time of each command that operates on an existing store."""
    pairs = project.fetch_frame("SELECT customer_id, offer_id FROM offer_audiences USING SAMPLE 100")
    pairs.write_csv(project.directory / "pairs.csv")
    short_commands = [
        ["--help"],
        ["versions"],
        ["sql", "FROM offer_scores LIMIT 5"],
        ["explain", "cust-0500000", "offer-0000100"],
        ["score", "pairs.csv", "--out", "scores.csv"],
    ]
    for command, *options in short_commands:
        seconds = median(project.time_command(command, *options).seconds for _ in range(SHORT_COMMAND_REPEAT_COUNT))
        print_table_row(f"`ncf {command}` on that store", f"{seconds:.2f} s", "", "")
    for command, *options in (["report"], ["forget", "cust-0500000"]):
        seconds = project.time_command(command, *options).seconds
        print_table_row(f"`ncf {command}` on that store", f"{seconds:.1f} s", "", "")


def benchmark_scale(_arguments: argparse.Namespace) -> None:
    """Time runs with 2 million and 20 million events, and the commands on the larger store."""
    _, small_seconds = time_synthetic_run(SyntheticDataset(100_000, 2000), event_count=2_000_000)
    large_project, large_seconds = time_synthetic_run(SyntheticDataset(1_000_000, 2000), event_count=20_000_000)
    print_table_row("ten times the size", "", "", f"{large_seconds / small_seconds:.1f}× the time")
    time_store_commands(large_project)


def benchmark_architecture_scaling(_arguments: argparse.Namespace) -> None:
    """Time each architecture's run on 200,000 events, and on ten times the events and customers."""
    for architecture in SCALED_ARCHITECTURES:
        usages = []
        for customer_count in (10_000, 100_000):
            project = create_synthetic_project(SyntheticDataset(customer_count, 2000), 20 * customer_count, 0)
            project.configure_sections(model={"architecture": architecture})
            usages.append(project.time_command("run"))
        small, large = usages
        costs = " and ".join(f"{usage.seconds:.0f} s, {usage.peak_memory_gib:.1f} GiB" for usage in usages)
        time_ratio = large.seconds / small.seconds
        memory_ratio = large.peak_memory_gib / small.peak_memory_gib
        growth = f"{time_ratio:.1f}× the time, {memory_ratio:.1f}× the memory"
        print_table_row(f"`{architecture}`, 200,000 and 2 million events", costs, "", growth)


def benchmark_data_shapes(_arguments: argparse.Namespace) -> None:
    """Time runs with very many offers, with very few, and with one dominant customer."""
    time_synthetic_run(SyntheticDataset(50_000, 200_000), event_count=2_000_000)
    time_synthetic_run(SyntheticDataset(200_000, 20, cluster_count=2), event_count=2_000_000)
    time_synthetic_run(SyntheticDataset(50_000, 2000), event_count=2_000_000, heavy_customer_event_count=1_000_000)


def benchmark_value_profile(arguments: argparse.Namespace) -> None:
    """Time the reading of 5 million rows, beside the same reading without the value profile."""
    export = reading.generate_export()
    with TemporaryDirectory() as directory:
        for extension, write_file in (("parquet", export.write_parquet), ("csv", export.write_csv)):
            path = Path(directory, f"history.{extension}")
            write_file(path)
            seconds, unprofiled_seconds = reading.compare_value_profile(path, arguments.repeats)
            baseline = f"{unprofiled_seconds:.3g} s, without the value profile"
            overhead = f"{seconds / unprofiled_seconds - 1:+.1%} time"
            print_table_row(f"read {reading.ROW_COUNT:,} rows of {extension}", f"{seconds:.3g} s", baseline, overhead)


# The keys are the choices of `--only`.
BENCHMARKS = {
    "train": benchmark_training,
    "score": benchmark_scoring,
    "scale": benchmark_scale,
    "architectures": benchmark_architecture_scaling,
    "shapes": benchmark_data_shapes,
    "profile": benchmark_value_profile,
}


def main() -> None:
    restart_without_blas_overrides()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--movielens", type=Path, help="the directory of train.parquet and test.parquet")
    parser.add_argument("--repeats", type=int, default=3, help="the number of timings whose median is reported")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS), help="the benchmarks to run")
    arguments = parser.parse_args()
    print_table_header("task", "pipeline", "baseline", "speedup")
    for name in arguments.only:
        BENCHMARKS[name](arguments)


if __name__ == "__main__":
    main()
