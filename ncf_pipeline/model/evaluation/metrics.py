"""Ranking and probability metrics, with paired bootstrap intervals over customers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ncf_pipeline.model.data.pairs import PairSet, rank_within_groups
from ncf_pipeline.model.evaluation.metric_names import (
    HIT_RATE,
    METRIC_K,
    NDCG,
    RECALL,
)
from ncf_pipeline.model.ranking.top_k import TopK

RESAMPLE_COUNT = 200
# Customers are resampled in this many groups, so the bootstrap's cost does not grow with their number.
MAX_BOOTSTRAP_GROUP_COUNT = 500
CONFIDENCE_QUANTILES = (0.025, 0.975)
AUC_BIN_COUNT = 1000
CALIBRATION_BIN_COUNT = 10


@dataclass(frozen=True)
class MetricResult:
    ranker: str
    metric: str
    value: float
    ci_low: float | None = None
    ci_high: float | None = None

    @classmethod
    def from_resamples(cls, ranker: str, metric: str, resamples: np.ndarray) -> Self:
        """Summarize the output of a `PairedBootstrap`, with its 95% confidence interval."""
        value = get_point_estimate(resamples)
        ci_low, ci_high = np.quantile(np.nan_to_num(resamples[1:], nan=value), CONFIDENCE_QUANTILES)
        return cls(ranker, metric, value, float(ci_low), float(ci_high))


class PairedBootstrap:
    """Seeded resamples of customers, shared by all rankers so that their differences are paired.

    Every result has 1 + `RESAMPLE_COUNT` rows. The first is the statistic of the original data.
    """

    def __init__(self, customers: np.ndarray) -> None:
        """`customers` has the customer of each value that will be resampled."""
        _, customer_positions = np.unique(customers, return_inverse=True)
        self.groups = customer_positions % MAX_BOOTSTRAP_GROUP_COUNT
        self.group_count = int(self.groups.max()) + 1
        probabilities = np.full(self.group_count, 1 / self.group_count)
        resampled_counts = np.random.default_rng(0).multinomial(self.group_count, probabilities, RESAMPLE_COUNT)
        self.group_weights = np.vstack([np.ones(self.group_count), resampled_counts])

    def resample_sums(self, values: np.ndarray | None, bins: np.ndarray | int = 0, bin_count: int = 1) -> np.ndarray:
        """Return the sum of `values` in each of `bin_count` bins. With None, the entries are counted."""
        group_sums = np.bincount(self.groups * bin_count + bins, values, self.group_count * bin_count)
        return self.group_weights @ group_sums.reshape(-1, bin_count)

    def resample_means(self, values: np.ndarray) -> np.ndarray:
        return (self.resample_sums(values) / self.resample_sums(None))[:, 0]


def get_point_estimate(resamples: np.ndarray) -> float:
    """Return the statistic of the original data, from the output of a `PairedBootstrap`."""
    return float(resamples[0])


def compute_ranking_metrics(recommendations: TopK, relevant_pairs: PairSet) -> dict[str, np.ndarray]:
    """Return each metric for each row of `recommendations`. Every row must have a relevant pair."""
    is_relevant = relevant_pairs.contains_pairs(recommendations.rows[:, None], recommendations.columns[:, :METRIC_K])
    hits = is_relevant & (recommendations.logits[:, :METRIC_K] > -np.inf)
    relevant_counts = np.diff(relevant_pairs.row_offsets)[recommendations.rows]
    discounts = 1 / np.log2(np.arange(2, METRIC_K + 2))
    ideal_dcg = np.cumsum(discounts)[np.minimum(relevant_counts, METRIC_K) - 1]
    return {
        NDCG: hits @ discounts[: hits.shape[1]] / ideal_dcg,
        RECALL: hits.sum(1) / relevant_counts,
        HIT_RATE: hits.any(1).astype(float),
    }


def compute_auc(bootstrap: PairedBootstrap, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return resamples of the AUC, over quantile bins. A positive and a negative in the same bin count as a tie."""
    bins = _assign_quantile_bins(scores, AUC_BIN_COUNT)
    positives = bootstrap.resample_sums(labels, bins, AUC_BIN_COUNT)
    negatives = bootstrap.resample_sums(~labels, bins, AUC_BIN_COUNT)
    ordered_pair_counts = (positives * (negatives.cumsum(1) - negatives / 2)).sum(1)
    with np.errstate(invalid="ignore"):
        return ordered_pair_counts / (positives.sum(1) * negatives.sum(1))


def compute_within_customer_auc(customers: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the AUC of each customer who has both labels, in order of index. A tie counts as half."""
    _, groups = np.unique(customers, return_inverse=True)
    trial_counts = np.bincount(groups)
    ascending_ranks = rank_within_groups(groups, scores)
    # Ties have the same order in both rankings, so their positions cancel in the midrank.
    descending_ranks = rank_within_groups(groups, -scores)
    midranks = (ascending_ranks + trial_counts[groups] - 1 - descending_ranks) / 2
    positive_counts = np.bincount(groups, labels)
    pair_counts = positive_counts * (trial_counts - positive_counts)
    ordered_pair_counts = np.bincount(groups, midranks * labels) - positive_counts * (positive_counts - 1) / 2
    return ordered_pair_counts[pair_counts > 0] / pair_counts[pair_counts > 0]


def compute_calibration_error(bootstrap: PairedBootstrap, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return resamples of the expected calibration error, over quantile bins."""
    bins = _assign_quantile_bins(probabilities, CALIBRATION_BIN_COUNT)
    bin_errors = bootstrap.resample_sums(probabilities - labels, bins, CALIBRATION_BIN_COUNT)
    return np.abs(bin_errors).sum(1) / bootstrap.resample_sums(None)[:, 0]


def compute_calibration_curve(probabilities: np.ndarray, labels: np.ndarray) -> list[tuple[float, float]]:
    """Return the mean predicted and the observed response rate of each non-empty quantile bin."""
    if not len(labels):
        return []
    bins = _assign_quantile_bins(probabilities, CALIBRATION_BIN_COUNT)
    counts = np.bincount(bins)
    is_used = counts > 0
    predicted_rates = np.bincount(bins, probabilities)[is_used] / counts[is_used]
    observed_rates = np.bincount(bins, labels)[is_used] / counts[is_used]
    return list(zip(predicted_rates.tolist(), observed_rates.tolist(), strict=True))


def _assign_quantile_bins(values: np.ndarray, bin_count: int) -> np.ndarray:
    return np.searchsorted(np.quantile(values, np.arange(1, bin_count) / bin_count), values)
