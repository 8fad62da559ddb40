"""The standard splits of MovieLens-1M, Amazon Beauty and Gowalla, ranked over the whole catalogue by `ncf run`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from benchmarks.accuracy.list_metrics import PAIR_COLUMNS, RECOMMENDATIONS_QUERY, ListMetrics, compute_list_metrics
from benchmarks.movielens import LeaveOneOutSplit, RankingMetrics
from benchmarks.project import BenchmarkProject

LEAVE_ONE_OUT_TOP_K = 10
GOWALLA_TOP_K = 20


@dataclass(frozen=True)
class PipelineRun:
    """A finished `ncf run`, the metrics of its lists, and its time from the start of the process to its exit."""

    project: BenchmarkProject
    metrics: ListMetrics
    seconds: float


@dataclass(frozen=True)
class PublishedSplit:
    """A training history and its test pairs, as the papers use them."""

    train: pl.DataFrame
    test_pairs: pl.DataFrame
    top_k: int

    @classmethod
    def load_movielens(cls, directory: Path) -> Self:
        return cls._read_split_files(directory, LEAVE_ONE_OUT_TOP_K)

    @classmethod
    def load_gowalla(cls, directory: Path) -> Self:
        return cls._read_split_files(directory, GOWALLA_TOP_K)

    @classmethod
    def load_beauty(cls, directory: Path) -> Self:
        """The times are whole days, so each event's position in its customer's sequence is added as seconds."""
        events = pl.read_parquet(directory / "events.parquet")
        events = events.with_columns(pl.col("occurred_at") + pl.duration(seconds="position"))
        train = events.filter(pl.col("split") != "test").select(*PAIR_COLUMNS, "occurred_at")
        return cls(train, _select_text_pairs(events.filter(split="test")), LEAVE_ONE_OUT_TOP_K)

    @classmethod
    def _read_split_files(cls, directory: Path, top_k: int) -> Self:
        test_pairs = _select_text_pairs(pl.read_parquet(directory / "test.parquet"))
        return cls(pl.read_parquet(directory / "train.parquet"), test_pairs, top_k)

    def run_pipeline(self, architecture: str, seed: int) -> PipelineRun:
        # The split is by customer and not by date, so the trend is disabled.
        model_settings = {"architecture": architecture, "seed": seed, "trend": False}
        project = BenchmarkProject(self.train, model=model_settings, scoring={"top_k": self.top_k})
        usage = project.time_command("run")
        metrics = compute_list_metrics(project.fetch_frame(RECOMMENDATIONS_QUERY), self.test_pairs, self.top_k)
        return PipelineRun(project, metrics, usage.seconds)


def score_movielens_candidates(project: BenchmarkProject, split: LeaveOneOutSplit) -> RankingMetrics:
    """Return the metrics of `ncf score` on each customer's held-out offer and its 99 negatives."""
    customer_ids, offer_ids = split.list_candidate_pairs()
    scores = project.score_pairs(pl.DataFrame({"customer_id": customer_ids, "offer_id": offer_ids}))["score"]
    return split.compute_metrics(scores.to_numpy().reshape(split.candidates.shape))


def _select_text_pairs(events: pl.DataFrame) -> pl.DataFrame:
    return events.select(pl.col(PAIR_COLUMNS).cast(pl.String))
