"""`architecture = "auto"` beside each single architecture, on the temporal splits."""

import argparse

import polars as pl

from benchmarks.accuracy.list_metrics import RECOMMENDATIONS_QUERY
from benchmarks.accuracy.temporal_split import TemporalSplit, load_benchmark_splits
from benchmarks.markdown import print_table_row
from benchmarks.project import BenchmarkProject
from ncf_pipeline.model.config import AUTO_ARCHITECTURE
from ncf_pipeline.model.recommenders.registry import RECOMMENDERS


def measure_run(split: TemporalSplit, architecture: str, seed: int) -> dict[str, str | float]:
    """Return the trained architecture, its NDCG@10, and the training time, which includes any search."""
    project = BenchmarkProject(split.history, model={"architecture": architecture, "seed": seed})
    project.run_command("run", "--date", split.last_train_date)
    manifest = project.read_manifest(f"{split.last_train_date}.1")
    return {
        "trained": manifest["model_spec"]["architecture"],
        "ndcg": split.compute_ndcg(project.fetch_frame(RECOMMENDATIONS_QUERY)),
        "seconds": manifest["training_seconds"],
    }


def benchmark_architecture_search(arguments: argparse.Namespace) -> None:
    runs = pl.DataFrame(
        {"history": name, "date": split.last_train_date, "seed": seed, "setting": architecture}
        | measure_run(split, architecture, seed)
        for name, split in load_benchmark_splits(arguments.movietweetings)
        for seed in range(arguments.seeds)
        for architecture in (AUTO_ARCHITECTURE, *RECOMMENDERS)
    )
    split_columns = ["history", "date"]
    means = runs.group_by(*split_columns, "setting", maintain_order=True).agg(pl.mean("ndcg", "seconds"))
    is_single = pl.col("setting") != AUTO_ARCHITECTURE
    means = means.with_columns(ratio=pl.col("ndcg") / pl.col("ndcg").filter(is_single).max().over(split_columns))
    summaries = means.group_by("history", "setting", maintain_order=True).agg(pl.mean("ratio", "seconds"))
    for history, setting, ratio, seconds in summaries.rows():
        description = f"{history}, `{setting}`: NDCG@10 as a ratio to each split's best architecture / training seconds"
        print_table_row(description, f"{ratio:.3f} / {seconds:.1f}", "")

    searches = runs.filter(~is_single).join(runs.filter(is_single), on=[*split_columns, "seed", "trained"])
    cost_ratios = searches["seconds"] / searches["seconds_right"]
    choices = ", ".join(f"{name} {count}" for name, count in searches["trained"].value_counts(sort=True).rows())
    cost = f"{cost_ratios.mean():.2f}× mean, {cost_ratios.max():.2f}× at most"
    print_table_row("`auto`: training time as a ratio to that of its choice", cost, f"choices: {choices}")
