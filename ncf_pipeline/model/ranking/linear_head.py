"""The head: a linear model over a few named features, which turns a base logit into a calibrated one."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.kernels.products import compute_gathered_dot
from ncf_pipeline.model.ranking.cold_customers import ColdSegment
from ncf_pipeline.model.ranking.count_features import TREND_FEATURES, CountFeatures
from ncf_pipeline.model.ranking.embedding_features import SIMILARITY_HALF_LIVES_SESSIONS, EmbeddingFeatures
from ncf_pipeline.model.ranking.pair_features import FeatureColumns
from ncf_pipeline.model.ranking.scorer import FactorizedScorer, HeadParameters

# The features through which the embeddings change the order of a warm customer's offers.
PERSONALIZED_FEATURES = ("personalization", "personalization_by_activity", *SIMILARITY_HALF_LIVES_SESSIONS)
# The weight on the rest of the logit, for a pair with a past of its own.
REPEAT_DISCOUNT = "repeat_discount"
# The weight on a baseline's logit, in a head that serves the baseline instead of the model.
BASELINE_LOGIT = "baseline_logit"
# The activity feature is centred on this log interaction count, and clipped, before it scales the personalization.
MEAN_LOG_ACTIVITY = 3.5
RELATIVE_ACTIVITY_RANGE = (-2, 3)


@dataclass(frozen=True)
class HeadFeatures:
    """All the features of one model on one set of interactions."""

    counts: CountFeatures
    model: EmbeddingFeatures

    @classmethod
    def from_embeddings(
        cls,
        embeddings: Embeddings,
        counts: CountFeatures,
        attributes: Attributes | None,
        offer_start_days: np.ndarray | None = None,
    ) -> Self:
        """`attributes` and `offer_start_days` describe the catalogue; see `estimate_new_offer_features`."""
        return cls(counts, EmbeddingFeatures.from_embeddings(embeddings, counts, attributes, offer_start_days))

    def select_cold_segments(self, segments: list[ColdSegment]) -> Self:
        """Return these features without the columns of any other cold segment."""
        return replace(self, model=replace(self.model, cold_segments=segments))

    @property
    def gain_features(self) -> FeatureColumns:
        """Columns [C] whose weighted sum scales each customer's personalization."""
        confidences = self.model.customer_confidences
        activity = np.clip(self.counts.customer_features["activity"] - MEAN_LOG_ACTIVITY, *RELATIVE_ACTIVITY_RANGE)
        features = {"personalization": confidences, "personalization_by_activity": confidences * activity}
        for segment in self.model.cold_segments:
            features[segment.get_weight_name("personalization")] = segment.customer_mask
        return features

    def get_similarity_gains(self, similarity_name: str) -> FeatureColumns:
        """Return columns [C] whose weighted sum scales each customer's history embedding of that name."""
        features = {similarity_name: self.model.customer_confidences}
        for segment in self.model.cold_segments:
            features[segment.get_weight_name(similarity_name)] = segment.customer_mask
        return features

    @property
    def customer_features(self) -> FeatureColumns:
        """Columns [C] that shift all of a customer's scores equally. The fallback has only the intercept."""
        is_warm = self.model.customer_confidences > 0
        ones = np.ones(len(is_warm))
        model_features = {"is_warm": ones, "customer_mean_logit": self.model.customer_mean_logits}
        warm_features = self.counts.customer_features | model_features
        features = {"intercept": ones} | {name: values * is_warm for name, values in warm_features.items()}
        cold_features = {"intercept": ones, "customer_mean_logit": self.model.customer_mean_logits}
        for segment in self.model.cold_segments:
            for name, values in cold_features.items():
                features[segment.get_weight_name(name)] = values * segment.customer_mask
        return features

    def build_pair_features(self, customers: np.ndarray, offers: np.ndarray) -> FeatureColumns:
        """Return the columns [n, K] that order the candidate `offers` [n, K] of `customers` [n].

        Each is the derivative of `FactorizedScorer`'s logit with respect to its weight. A unit test checks that their
        weighted sum equals that logit.
        """
        model = self.model
        base_logits = model.embeddings.score_candidates(customers, offers)
        centered_logits = base_logits - model.offer_mean_logits[offers] - model.customer_mean_logits[customers, None]
        offer_confidences = model.offer_confidences[offers]
        features = {
            name: gains[customers, None] * offer_confidences * centered_logits
            for name, gains in self.gain_features.items()
        }
        for similarity_name, history_embeddings in model.history_embeddings.items():
            unit_vectors = model.embeddings.normalize_offer_vectors().numpy()
            similarities = compute_gathered_dot(history_embeddings[customers], unit_vectors, offers)
            for name, gains in self.get_similarity_gains(similarity_name).items():
                features[name] = gains[customers, None] * offer_confidences * similarities
        for name, values in model.offer_features.items():
            features[name] = values[offers]
        pair_indices = self.find_pair_indices(customers, offers)
        for name, values in self.counts.pair_features.columns.items():
            # The appended zero is the value at index -1.
            features[name] = np.append(values, 0)[pair_indices]
        return features

    @property
    def has_pair_features(self) -> np.ndarray:
        """[C] Whether the features of a pair's own past apply to each customer."""
        return (self.model.customer_confidences > 0) | self.counts.pair_features.covers_cold_customers

    def find_pair_indices(self, customers: np.ndarray, offers: np.ndarray) -> np.ndarray:
        """Return each candidate's index [n, K] in `counts.pair_features`, or -1 if those do not apply to it."""
        indices = self.counts.pair_features.pairs.find_indices(customers[:, None], offers)
        return np.where(self.has_pair_features[customers, None], indices, -1)


@dataclass(frozen=True)
class LinearHead:
    """A weight for each feature name. A feature without one has a weight of zero."""

    weights: dict[str, float]

    @property
    def is_personalized(self) -> bool:
        """Whether the embeddings change the order of warm customers' offers."""
        return any(self.weights.get(name) for name in PERSONALIZED_FEATURES)

    def build_scorer(self, features: HeadFeatures) -> FactorizedScorer:
        """Fold the weights into `features`, giving the parameters that score any pair."""
        model = features.model
        interactions = features.counts.interactions
        offer_features = model.offer_features
        trend_features = {name: values for name, values in offer_features.items() if name in TREND_FEATURES}
        bias_features = {name: values for name, values in offer_features.items() if name not in TREND_FEATURES}
        parameters = HeadParameters(
            customer_gains=np.maximum(
                0, self._compute_weighted_sum(features.gain_features, interactions.customer_count)
            ),
            customer_mean_logits=model.customer_mean_logits,
            history_embeddings=self._combine_history_embeddings(features),
            customer_biases=self.compute_customer_biases(features),
            offer_gains=model.offer_confidences,
            offer_mean_logits=model.offer_mean_logits,
            offer_trends=self._compute_weighted_sum(trend_features, interactions.offer_count),
            offer_biases=self._compute_weighted_sum(bias_features, interactions.offer_count),
            is_imputed=model.is_imputed,
            repeat_pairs=PairSet.create_empty(interactions.matrix_shape),
            repeat_terms=np.zeros(0, np.float32),
            fallback_bias=np.array([self.weights["intercept"]], np.float32),
        )
        scorer = FactorizedScorer(model.embeddings, parameters)
        return self._add_repeat_terms(scorer, features) if features.counts.pair_features.columns else scorer

    def calibrate_baseline(self, baseline: FactorizedScorer, features: HeadFeatures) -> FactorizedScorer:
        """Return `baseline` under the weights of `fit_baseline_head`, with the model's embeddings for the tables."""
        scale = np.float32(self.weights[BASELINE_LOGIT])
        terms = baseline.head
        parameters = replace(
            terms,
            customer_biases=self.compute_customer_biases(features) + scale * terms.customer_biases,
            offer_biases=scale * (terms.offer_biases - baseline.fallback_logits.mean()),
            is_imputed=features.model.is_imputed,
            repeat_terms=scale * terms.repeat_terms,
            fallback_bias=np.array([self.weights["intercept"]], np.float32),
        )
        return FactorizedScorer(features.model.embeddings, parameters)

    def compute_customer_biases(self, features: HeadFeatures) -> np.ndarray:
        return self._compute_weighted_sum(features.customer_features, features.counts.interactions.customer_count)

    def _compute_weighted_sum(self, features: FeatureColumns, row_count: int) -> np.ndarray:
        total = np.zeros(row_count, np.float32)
        for name, values in features.items():
            total += self.weights.get(name, 0) * values
        return total

    def _combine_history_embeddings(self, features: HeadFeatures) -> np.ndarray:
        customer_count = features.counts.interactions.customer_count
        terms = []
        for name, history_embeddings in features.model.history_embeddings.items():
            gains = self._compute_weighted_sum(features.get_similarity_gains(name), customer_count)
            if gains.any():
                terms.append(gains[:, None] * history_embeddings)
        return reduce(np.add, terms) if terms else np.zeros((customer_count, 0), np.float32)

    def _add_repeat_terms(self, scorer: FactorizedScorer, features: HeadFeatures) -> FactorizedScorer:
        pair_features = features.counts.pair_features
        all_pairs = pair_features.pairs
        is_used = features.has_pair_features[all_pairs.customers]
        pairs = PairSet(all_pairs.customers[is_used], all_pairs.offers[is_used], all_pairs.matrix_shape)
        ranking_logits = (
            scorer.score_pairs(pairs.customers, pairs.offers) - scorer.head.customer_biases[pairs.customers]
        )
        feature_terms = self._compute_weighted_sum(pair_features.columns, len(all_pairs))[is_used]
        repeat_terms = feature_terms + self.weights.get(REPEAT_DISCOUNT, 0) * ranking_logits
        return replace(scorer, head=replace(scorer.head, repeat_pairs=pairs, repeat_terms=repeat_terms))
