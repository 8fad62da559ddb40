"""Log odds, log loss, and the significance test that model selection, the head and the gate share."""

import numpy as np

# A smoothed rate's prior counts as this many observations of the rarer label.
PRIOR_OBSERVATION_COUNT = 4
# Added to a count before a ratio or a logarithm (the Jeffreys prior).
PSEUDOCOUNT = 0.5
# The lower bound of a divisor, or of a logarithm's argument, that can be zero.
MIN_POSITIVE = 1e-30


def sigmoid(logits: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits.astype(np.float64)))


def compute_log_loss(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, np.where(labels, -logits, logits).astype(np.float64))


def compute_log_odds(response_count: float, trial_count: float) -> float:
    return float(np.log((response_count + PSEUDOCOUNT) / (trial_count - response_count + PSEUDOCOUNT)))


def compute_base_log_odds(labels: np.ndarray) -> float:
    return compute_log_odds(labels.sum(), len(labels))


def compute_smoothed_log_odds(
    response_counts: np.ndarray, trial_counts: np.ndarray, prior_log_odds: np.ndarray | float
) -> np.ndarray:
    """Return the log odds of `response_counts / trial_counts`, shrunk toward `prior_log_odds`."""
    prior_rate = 1 / (1 + np.exp(-prior_log_odds))
    prior_trial_count = PRIOR_OBSERVATION_COUNT / np.minimum(prior_rate, 1 - prior_rate)
    positives = response_counts + prior_trial_count * prior_rate
    negatives = trial_counts - response_counts + prior_trial_count * (1 - prior_rate)
    return np.log(positives / negatives)


def is_significant(differences: np.ndarray, z_threshold: float) -> bool:
    """Return whether the mean of the paired `differences` exceeds zero by `z_threshold` standard errors."""
    if len(differences) < 2:
        return False
    return bool(differences.mean() > z_threshold * differences.std(ddof=1) / np.sqrt(len(differences)))
