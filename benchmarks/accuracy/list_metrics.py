"""The benchmarks' own recall and NDCG of published lists."""

from dataclasses import dataclass

import numpy as np
import polars as pl

PAIR_COLUMNS = ["customer_id", "offer_id"]
RECOMMENDATIONS_QUERY = "SELECT customer_id, offer_id, rank FROM offer_scores"


@dataclass(frozen=True)
class ListMetrics:
    """Means over the customers with a relevant pair. With one such pair each, the recall is the hit rate."""

    recall: float
    ndcg: float


def compute_list_metrics(recommendations: pl.DataFrame, relevant_pairs: pl.DataFrame, top_k: int) -> ListMetrics:
    """Evaluate the first `top_k` ranks of `recommendations`. A customer without a list scores 0."""
    is_hit = pl.col("rank") <= top_k
    customers = (
        relevant_pairs.join(recommendations, on=PAIR_COLUMNS, how="left")
        .group_by("customer_id")
        .agg(hit_count=is_hit.sum(), dcg=(is_hit / (pl.col("rank") + 1).log(2)).sum(), relevant_count=pl.len())
    )
    relevant_counts = customers["relevant_count"].to_numpy()
    cumulative_discounts = np.cumsum(1 / np.log2(np.arange(1, top_k + 1) + 1))
    ideal_dcg = cumulative_discounts[relevant_counts.clip(1, top_k) - 1]
    return ListMetrics(
        recall=float((customers["hit_count"].to_numpy() / relevant_counts).mean()),
        ndcg=float((customers["dcg"].to_numpy() / ideal_dcg).mean()),
    )
