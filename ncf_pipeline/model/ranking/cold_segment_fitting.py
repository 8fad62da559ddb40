"""Fit the weights of one segment of cold customers, given the rest of the head."""

import numpy as np

from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.ranking.cold_customers import ColdSegment
from ncf_pipeline.model.ranking.linear_head import REPEAT_DISCOUNT, HeadFeatures, LinearHead
from ncf_pipeline.model.ranking.objectives import (
    MIN_BASE_LOGIT_WEIGHT,
    build_calibration_objective,
    build_ranking_objective,
    is_gain_insignificant,
    is_gain_significant,
)
from ncf_pipeline.model.ranking.pair_features import FeatureColumns
from ncf_pipeline.model.ranking.regression import BoundedRegression, FitResult, GaussianPrior
from ncf_pipeline.model.ranking.scorer import ScoreSource

WEIGHT_PRIOR_STD = 0.5
INTERCEPT_PRIOR_STD = 1
# The weight that reproduces the model's own logit.
BASE_LOGIT_WEIGHT = 1.0
FOLD_IN_PRIOR_WEIGHT = 0.5


class ColdSegmentFitter:
    """Regresses on the segment's rows of the validation sample. With no row, the weights are their priors' means.

    Args:
        split: The history that `features` were computed on.
        features: The head's features.
        segment: The customers to fit.
        warm_head: The weights that do not belong to a cold segment.
        ranking_logits: [n, K] The logits of `warm_head` on the whole sample, before any calibration.
    """

    def __init__(
        self,
        split: HoldoutSplit,
        features: HeadFeatures,
        segment: ColdSegment,
        warm_head: LinearHead,
        ranking_logits: np.ndarray,
    ) -> None:
        rows = segment.customer_mask[split.validation_sample.customers]
        self.split = split
        self.features = features.select_cold_segments([segment])
        self.segment = segment
        self.warm_head = warm_head
        self.sample = split.validation_sample.filter_rows(rows)
        self.fallback_logits = ranking_logits[rows]
        self.is_encoded = features.model.embeddings.encodes_cold_customers
        self.priors = {segment.get_weight_name(name): prior for name, prior in self._build_priors().items()}

    def fit_weights(self) -> dict[str, float]:
        """Return the segment's weights, or none if it keeps the fallback."""
        ranking_columns = self._build_ranking_columns()
        customer_features = self._select_own_columns(self.features.customer_features)
        customer_columns = {name: values[self.sample.customers, None] for name, values in customer_features.items()}
        lower_bounds = dict.fromkeys([*ranking_columns, self.segment.get_weight_name("customer_mean_logit")], 0.0)
        if self.is_encoded:
            lower_bounds[self.segment.get_weight_name("personalization")] = MIN_BASE_LOGIT_WEIGHT
        columns = ranking_columns | customer_columns if self.sample.is_labelled else ranking_columns
        regression = BoundedRegression(build_ranking_objective(self.sample), self.priors, self.fallback_logits)
        fit = regression.fit_weights(columns, {}, lower_bounds)
        unpersonalized_fit = regression.fit_weights(columns, dict.fromkeys(lower_bounds, 0.0), {})
        if not self._is_served(fit, unpersonalized_fit):
            return {}
        if self.sample.is_labelled:
            return fit.weights
        objective = build_calibration_objective(self.sample, self.split.train)
        calibration = BoundedRegression(objective, self.priors, fit.logits + self.warm_head.weights["intercept"])
        return fit.weights | calibration.fit_weights(customer_columns, {}, {}).weights

    def _is_served(self, fit: FitResult, unpersonalized_fit: FitResult) -> bool:
        """Events must show a gain, unless the model encodes them itself and personalizes the warm customers' lists."""
        if self.segment.source is ScoreSource.ATTRIBUTES:
            return True
        row_gains = (unpersonalized_fit.row_losses - fit.row_losses)[self.sample.is_scorable]
        if self.is_encoded and self.warm_head.is_personalized:
            return not is_gain_insignificant(row_gains)
        return is_gain_significant(row_gains)

    def _build_ranking_columns(self) -> FeatureColumns:
        customers = self.sample.customers
        offers = self.sample.offers
        is_past_pair = self.features.find_pair_indices(customers, offers) >= 0
        discounts = 1 + self.warm_head.weights.get(REPEAT_DISCOUNT, 0) * is_past_pair
        columns = self._select_own_columns(self.features.build_pair_features(customers, offers))
        return {name: values * discounts for name, values in columns.items()}

    def _select_own_columns(self, columns: FeatureColumns) -> FeatureColumns:
        return {name: values for name, values in columns.items() if name in self.priors}

    def _build_priors(self) -> dict[str, GaussianPrior]:
        """Return the prior of each feature that the segment uses. Encoded events start from the warm weights."""
        warm_weights = self.warm_head.weights
        if not self.is_encoded:
            # The similarity terms add nothing to a fold-in on Amazon Beauty, and lower NDCG on MovieTweetings.
            means = {"personalization": FOLD_IN_PRIOR_WEIGHT}
        elif self.segment.source is ScoreSource.HISTORY and self.warm_head.is_personalized:
            means = {name: warm_weights[name] for name in ("personalization", *self.features.model.history_embeddings)}
        else:
            means = {"personalization": BASE_LOGIT_WEIGHT}
        # Only with labels is a base logit's level a log odds.
        is_labelled = self.sample.is_labelled
        means["customer_mean_logit"] = BASE_LOGIT_WEIGHT if is_labelled else warm_weights["customer_mean_logit"]
        priors = {name: GaussianPrior(mean, WEIGHT_PRIOR_STD) for name, mean in means.items()}
        intercept = self._compute_mean_customer_offset() if is_labelled else 0.0
        return priors | {"intercept": GaussianPrior(intercept, INTERCEPT_PRIOR_STD)}

    def _compute_mean_customer_offset(self) -> float:
        """Return the mean bias of the whole sample's customers, relative to the fallback's.

        Without cold customers in the sample, the fallback's bias is only an extrapolation to zero activity.
        """
        customers = self.split.validation_sample.customers
        offsets = self.warm_head.compute_customer_biases(self.features)[customers] - self.warm_head.weights["intercept"]
        return float(offsets.mean()) if len(offsets) else 0.0
