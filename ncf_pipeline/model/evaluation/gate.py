"""The quality gate's paired comparisons: is a challenger significantly worse than a reference on the same events?"""

from dataclasses import dataclass

import numpy as np

from ncf_pipeline.model.evaluation import metrics
from ncf_pipeline.model.evaluation.evaluator import Evaluator
from ncf_pipeline.model.evaluation.metric_names import AUC, CHANCE_AUC, NDCG, WITHIN_CUSTOMER_AUC
from ncf_pipeline.model.ranking.scorer import FactorizedScorer
from ncf_pipeline.model.statistics import compute_base_log_odds, compute_log_loss, is_significant

LOG_LOSS_REDUCTION = "log loss reduction"
# The value of a metric for a random order, where that is not about zero.
CHANCE_VALUES = {AUC: CHANCE_AUC, WITHIN_CUSTOMER_AUC: CHANCE_AUC}
# A regression is both larger than this fraction of the reference's margin over chance, and this many standard errors.
MAX_RELATIVE_REGRESSION = 0.05
DEFAULT_Z_THRESHOLD = 2.5
# A change of config is rare, and more likely to do harm than a routine run, so weaker evidence rejects it.
CONFIG_CHANGE_Z_THRESHOLD = 1.65


@dataclass(frozen=True)
class Comparison:
    metric: str
    challenger_value: float
    reference_value: float
    is_regression: bool

    @property
    def difference(self) -> float:
        return self.challenger_value - self.reference_value

    def format_values(self) -> str:
        return f"{self.metric} {self.challenger_value:.4f} against {self.reference_value:.4f}"


def compare_scorers(
    evaluator: Evaluator,
    challenger: FactorizedScorer,
    reference: FactorizedScorer,
    has_same_objective: bool = True,
    z_threshold: float = DEFAULT_Z_THRESHOLD,
) -> list[Comparison]:
    """Compare the two on the test set: first their order, and then, if both predict labels, their probabilities.

    The result is empty if the test set has no response.
    """
    if not len(evaluator.responders):
        return []
    if evaluator.primary_metric == NDCG:
        return [
            compare_values(NDCG, _compute_ndcg(evaluator, challenger), _compute_ndcg(evaluator, reference), z_threshold)
        ]
    challenger_logits = evaluator.score_trials(challenger)
    reference_logits = evaluator.score_trials(reference)
    challenger_aucs = _compute_auc_terms(evaluator, challenger_logits)
    reference_aucs = _compute_auc_terms(evaluator, reference_logits)
    comparisons = [compare_values(evaluator.primary_metric, challenger_aucs, reference_aucs, z_threshold)]
    if has_same_objective:
        challenger_reductions = _compute_log_loss_reductions(evaluator, challenger_logits)
        reference_reductions = _compute_log_loss_reductions(evaluator, reference_logits)
        comparisons.append(compare_values(LOG_LOSS_REDUCTION, challenger_reductions, reference_reductions, z_threshold))
    return comparisons


def compare_values(
    metric: str, challenger_values: np.ndarray, reference_values: np.ndarray, z_threshold: float = DEFAULT_Z_THRESHOLD
) -> Comparison:
    """Compare paired values of `metric`, in which higher is better."""
    differences = reference_values - challenger_values
    reference_margin = abs(reference_values.mean() - CHANCE_VALUES.get(metric, 0))
    is_large = differences.mean() > MAX_RELATIVE_REGRESSION * reference_margin
    is_regression = bool(is_large and is_significant(differences, z_threshold))
    return Comparison(metric, float(challenger_values.mean()), float(reference_values.mean()), is_regression)


def _compute_ndcg(evaluator: Evaluator, scorer: FactorizedScorer) -> np.ndarray:
    lists = evaluator.rank_responders(scorer)
    return metrics.compute_ranking_metrics(lists, evaluator.test_set.responses.pairs)[NDCG]


def _compute_auc_terms(evaluator: Evaluator, logits: np.ndarray) -> np.ndarray:
    """Return values whose mean is the primary metric: one for each customer or, for the AUC, for each response."""
    if evaluator.primary_metric == WITHIN_CUSTOMER_AUC:
        return evaluator.compute_within_customer_auc(logits)
    labels = evaluator.trials.is_response
    negative_logits = np.sort(logits[~labels])
    lower_counts = np.searchsorted(negative_logits, logits[labels], side="left")
    lower_or_tied_counts = np.searchsorted(negative_logits, logits[labels], side="right")
    return (lower_counts + lower_or_tied_counts) / (2 * len(negative_logits))


def _compute_log_loss_reductions(evaluator: Evaluator, logits: np.ndarray) -> np.ndarray:
    """Return each customer's reduction in log loss from a constant prediction, scaled so that the mean is per trial.

    The log loss itself changes too little for a relative threshold.
    """
    labels = evaluator.trials.is_response
    customers, customer_positions = np.unique(evaluator.trials.customers, return_inverse=True)
    constant_losses = compute_log_loss(np.full(len(labels), compute_base_log_odds(labels)), labels)
    reductions = constant_losses - compute_log_loss(logits, labels)
    return np.bincount(customer_positions, reductions) * (len(customers) / len(labels))
