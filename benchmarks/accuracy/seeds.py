"""A row of the accuracy table, as a mean over seeds."""

from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.markdown import print_table_row


def average_over_seeds(
    description: str, evaluate_seed: Callable[[int], float | Sequence[float]], seed_count: int, baseline: str = ""
) -> np.ndarray:
    """Print a row with the mean and standard deviation of each metric of `evaluate_seed`, and return the means."""
    metrics = np.array([evaluate_seed(seed) for seed in range(seed_count)]).reshape(seed_count, -1)
    summaries = [f"{values.mean():.4f} ± {values.std():.4f}" for values in metrics.T]
    print_table_row(description, " / ".join(summaries), baseline)
    return metrics.mean(axis=0)
