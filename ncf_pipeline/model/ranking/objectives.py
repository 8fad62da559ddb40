"""The losses that the head is fitted to, and the tests of whether personalization reduces them."""

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.validation_sample import ValidationSample
from ncf_pipeline.model.ranking.regression import BCEObjective, Objective, SoftmaxObjective
from ncf_pipeline.model.statistics import is_significant

# The lowest weight of a base logit that must keep its order.
MIN_BASE_LOGIT_WEIGHT = 0.1
# Personalization is disabled if, on at least this many rows, its gain is below this many standard errors.
MIN_SIGNIFICANCE_ROW_COUNT = 200
PERSONALIZATION_Z_THRESHOLD = 1.5


def build_ranking_objective(sample: ValidationSample) -> Objective:
    """With labels, one logistic regression gives both order and calibration. Otherwise a softmax gives the order."""
    if sample.is_labelled:
        return BCEObjective(sample.labels, sample.pair_weights)
    return SoftmaxObjective(sample.labels, sample.pair_weights)


def build_calibration_objective(sample: ValidationSample, train: Interactions) -> Objective:
    """Return the loss of the probability of any response, for a `sample` without labels."""
    # A new customer is in the sample only because they responded, and would bias the response rate.
    customer_weights = sample.customer_weights * (train.counts_by_customer[sample.customers] > 0)
    return BCEObjective(sample.labels > 0, sample.pair_weights * customer_weights[:, None])


def is_gain_significant(row_gains: np.ndarray) -> bool:
    """Return whether `row_gains`, the reduction in each scorable row's loss, show a gain."""
    return is_significant(row_gains, PERSONALIZATION_Z_THRESHOLD)


def is_gain_insignificant(row_gains: np.ndarray) -> bool:
    """Return whether `row_gains` are numerous enough to show a gain, and do not."""
    return len(row_gains) >= MIN_SIGNIFICANCE_ROW_COUNT and not is_gain_significant(row_gains)
