"""Fit the `LinearHead` on the validation sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.ranking.cold_customers import ColdSegment
from ncf_pipeline.model.ranking.cold_segment_fitting import ColdSegmentFitter
from ncf_pipeline.model.ranking.count_features import TREND_FEATURES
from ncf_pipeline.model.ranking.embedding_features import SIMILARITY_HALF_LIVES_SESSIONS
from ncf_pipeline.model.ranking.linear_head import (
    BASELINE_LOGIT,
    PERSONALIZED_FEATURES,
    REPEAT_DISCOUNT,
    HeadFeatures,
    LinearHead,
)
from ncf_pipeline.model.ranking.objectives import (
    MIN_BASE_LOGIT_WEIGHT,
    build_calibration_objective,
    build_ranking_objective,
    is_gain_insignificant,
)
from ncf_pipeline.model.ranking.regression import (
    BoundedRegression,
    FitResult,
    GaussianPrior,
)
from ncf_pipeline.model.ranking.scorer import FactorizedScorer
from ncf_pipeline.model.statistics import compute_base_log_odds

# The Gaussian prior of each weight. It dominates when the validation sample is small.
PRIORS = {
    "personalization": GaussianPrior(1, 0.5),
    "personalization_by_activity": GaussianPrior(0, 0.1),
    "trend": GaussianPrior(1, 0.3),
    "popularity": GaussianPrior(1, 0.3),
    "residual_offer_bias": GaussianPrior(0.5, 0.3),
    "content_prior": GaussianPrior(1, 0.1),
    BASELINE_LOGIT: GaussianPrior(1, 0.5),
    "response_count": GaussianPrior(1, 1),
    "customer_mean_logit": GaussianPrior(0.5, 0.5),
}
# A shop has few purchases to fit on. These were tuned on Retailrocket, at earlier dates than docs/accuracy.md reports.
INTEREST_PRIORS = {
    "trend": GaussianPrior(0.3, 0.3),
    "interest_trend": GaussianPrior(0.7, 0.3),
    "has_interest": GaussianPrior(5, 3),
    "has_intent": GaussianPrior(1.5, 0.3),
    "interest_count": GaussianPrior(1.5, 0.3),
    "days_since_last_interest": GaussianPrior(-0.3, 0.15),
    "interest_recency_rank": GaussianPrior(-0.5, 0.15),
    REPEAT_DISCOUNT: GaussianPrior(-0.8, 0.15),
}
INTERCEPT_PRIOR_STD = 3
NONNEGATIVE_BOUNDS = dict.fromkeys(
    ("personalization", *TREND_FEATURES, "popularity", *SIMILARITY_HALF_LIVES_SESSIONS), 0.0
)
# The holdout spans days or weeks, but a list serves the next session, so the fit underestimates this weight.
# A model that predicts the next basket needs no such correction.
UNLABELLED_BOUNDS = NONNEGATIVE_BOUNDS | {"similarity_to_latest": 1.5}


def fit_head(split: HoldoutSplit, features: HeadFeatures, allow_disabling_personalization: bool = True) -> LinearHead:
    """Fit a head on `split`'s validation sample. `features` must not depend on any held-out event."""
    fitter = _HeadFitter(split, features)
    fit = fitter.fit_ranking_weights(allow_disabling_personalization)
    if features.counts.pair_features.columns:
        fit = fitter.fit_repeat_weights(fit)
    weights = fit.weights if split.train.is_labelled else fit.weights | fitter.fit_calibration_weights(fit)
    # The cold segments are fitted last, so that they change no warm customer's score.
    warm_head = LinearHead(weights)
    for segment in features.model.cold_segments:
        weights = weights | ColdSegmentFitter(split, features, segment, warm_head, fit.logits).fit_weights()
    return LinearHead(weights)


def fit_validation_logits(split: HoldoutSplit, features: HeadFeatures) -> np.ndarray:
    """Return the validation sample's logits [n, K] under a quick head: one regression on all features, unbounded."""
    return _HeadFitter(split, features, features.model.cold_segments).fit_unbounded_weights().logits


def fit_baseline_head(split: HoldoutSplit, features: HeadFeatures, baseline: FactorizedScorer) -> LinearHead:
    """Fit a head that calibrates `baseline`'s scores as probabilities, and preserves each customer's order."""
    return LinearHead(_HeadFitter(split, features).fit_baseline_weights(baseline))


class _HeadFitter:
    """Fits the weights of the warm customers, and those that all customers share or that belong to `segments`."""

    def __init__(self, split: HoldoutSplit, features: HeadFeatures, segments: Sequence[ColdSegment] = ()) -> None:
        self.train = split.train
        self.sample = split.validation_sample
        self.features = features
        customers = self.sample.customers
        fitted_features = features.select_cold_segments(list(segments))
        self.customer_columns = {
            name: values[customers, None] for name, values in fitted_features.customer_features.items()
        }
        self.columns = fitted_features.build_pair_features(customers, self.sample.offers)
        if self.train.is_labelled:
            self.columns |= self.customer_columns
            intercept = compute_base_log_odds(self.train.is_response[self.train.is_trial])
        else:
            intercept = -np.log(np.count_nonzero(self.train.counts_by_offer))
        self.priors = PRIORS | {"intercept": GaussianPrior(intercept, INTERCEPT_PRIOR_STD)}
        if self.train.has_interest:
            self.priors |= INTEREST_PRIORS
        predicts_next_basket = features.model.embeddings.predicts_next_basket
        self.unlabelled_bounds = NONNEGATIVE_BOUNDS if predicts_next_basket else UNLABELLED_BOUNDS
        self.regression = BoundedRegression(build_ranking_objective(self.sample), self.priors)

    def fit_unbounded_weights(self) -> FitResult:
        return self.regression.fit_weights(self.columns, {}, {})

    def fit_ranking_weights(self, allow_disabling_personalization: bool) -> FitResult:
        personalized_fit = self.regression.fit_weights(self.columns, {}, NONNEGATIVE_BOUNDS)
        if allow_disabling_personalization:
            zero_weights = dict.fromkeys(PERSONALIZED_FEATURES, 0.0)
            unpersonalized_fit = self.regression.fit_weights(self.columns, zero_weights, NONNEGATIVE_BOUNDS)
            if self._is_gain_insignificant(unpersonalized_fit.row_losses - personalized_fit.row_losses):
                return unpersonalized_fit
        if self.train.is_labelled:
            return personalized_fit
        if "trend" in self.columns:
            return self.regression.fit_weights(self.columns, {}, self.unlabelled_bounds)
        return self._fit_with_tied_base_logit()

    def fit_repeat_weights(self, ranking_fit: FitResult) -> FitResult:
        """Refit the pair features, with a discount on the rest of the logit for the pairs that have them.

        The embeddings were trained on those pairs, and a pair's own history predicts more than general preferences.
        """
        pair_columns = self.features.counts.pair_features.columns
        fixed_weights = {name: ranking_fit.weights.get(name, 0.0) for name in self.columns if name not in pair_columns}
        ranking_logits = sum(
            weight * self.columns[name] for name, weight in fixed_weights.items() if name not in self.customer_columns
        )
        is_past_pair = self.features.find_pair_indices(self.sample.customers, self.sample.offers) >= 0
        columns = self.columns | {REPEAT_DISCOUNT: is_past_pair * ranking_logits}
        return self.regression.fit_weights(columns, fixed_weights, {})

    def fit_calibration_weights(self, ranking_fit: FitResult) -> dict[str, float]:
        """Fit the customer features, which calibrate the softmax's logits without changing their order."""
        regression = BoundedRegression(
            build_calibration_objective(self.sample, self.train), self.priors, ranking_fit.logits
        )
        return regression.fit_weights(self.customer_columns, {}, {}).weights

    def fit_baseline_weights(self, baseline: FactorizedScorer) -> dict[str, float]:
        offers = self.sample.offers
        customers = np.broadcast_to(self.sample.customers[:, None], offers.shape)
        logits = baseline.score_pairs(customers.ravel(), offers.ravel()).reshape(offers.shape)
        columns = {BASELINE_LOGIT: logits - baseline.fallback_logits.mean()}
        if self.train.is_labelled:
            columns |= self.customer_columns
        fit = self.regression.fit_weights(columns, {}, {BASELINE_LOGIT: MIN_BASE_LOGIT_WEIGHT})
        return fit.weights if self.train.is_labelled else fit.weights | self.fit_calibration_weights(fit)

    def _is_gain_insignificant(self, row_gains: np.ndarray) -> bool:
        is_warm = self.features.model.customer_confidences[self.sample.customers] > 0
        return is_gain_insignificant(row_gains[self.sample.is_scorable & is_warm])

    def _fit_with_tied_base_logit(self) -> FitResult:
        """Give the base logit's three components one weight, which preserves the model's own order.

        Without a trend feature, the fit would attribute the drift in demand to errors of personalization.
        """
        free_names = (*SIMILARITY_HALF_LIVES_SESSIONS, "content_prior", *self.features.counts.pair_features.columns)
        columns = {name: values for name, values in self.columns.items() if name in free_names}
        columns["personalization"] = (
            self.columns["personalization"] + self.columns["popularity"] + self.columns["residual_offer_bias"]
        )
        lower_bounds = self.unlabelled_bounds | {"personalization": MIN_BASE_LOGIT_WEIGHT}
        fit = self.regression.fit_weights(columns, {}, lower_bounds)
        tied_weights = dict.fromkeys(("popularity", "residual_offer_bias"), fit.weights["personalization"])
        return replace(fit, weights=fit.weights | tied_weights)
