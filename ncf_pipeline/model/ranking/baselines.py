"""The baselines. Each is a `FactorizedScorer` without embeddings, so it is measured and served as a model is."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import PairSet, merge_excluded_pairs, rank_within_groups
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.ranking.item_knn import ItemKnn
from ncf_pipeline.model.ranking.scorer import FactorizedScorer, HeadParameters
from ncf_pipeline.model.ranking.trend import compute_decayed_counts
from ncf_pipeline.model.statistics import PSEUDOCOUNT, compute_log_odds, sigmoid

TRENDING_HALF_LIFE_DAYS = 7
# Added to a decayed count before its logarithm.
TRENDING_SMOOTHING = 0.01
LOGISTIC_ITERATION_COUNT = 40
MAX_LOGISTIC_STEP = 1
# A personal baseline adds the offer's popularity, scaled to at most this, which breaks its ties and fills its lists.
MOST_BOUGHT_PRIOR_WEIGHT = 0.1
ITEM_KNN_PRIOR_WEIGHT = 0.001
RECENTLY_VIEWED_PRIOR_WEIGHT = 0.0001


class Baseline(StrEnum):
    """The values are public: they are the `ranker` column of `model_metrics`."""

    POPULARITY = "popularity"
    TRENDING = "trending"
    LOGISTIC = "logistic"
    ITEM_KNN = "item_knn"
    MOST_BOUGHT = "most_bought"
    RECENTLY_VIEWED = "recently_viewed"
    CUSTOMER_OFFER_RATE = "customer_offer_rate"


# The baselines whose scores are log odds. The others have no log loss or calibration error.
PROBABILITY_BASELINES = (Baseline.LOGISTIC, Baseline.CUSTOMER_OFFER_RATE)


@dataclass(frozen=True)
class BaselineBuilder:
    """Builds the baselines of one history.

    Attributes:
        interactions: The events to count.
        exclude_responded: Whether a pair with a response is ineligible.
        offer_mask: The offers that a list can hold.
    """

    interactions: Interactions
    exclude_responded: bool
    offer_mask: np.ndarray

    def list_baselines(self) -> list[Baseline]:
        baselines = [Baseline.POPULARITY, Baseline.TRENDING, Baseline.LOGISTIC, Baseline.ITEM_KNN]
        if not self.exclude_responded:
            baselines.append(Baseline.MOST_BOUGHT)
        if self.interactions.has_interest:
            baselines.append(Baseline.RECENTLY_VIEWED)
        if self.interactions.is_labelled:
            baselines.append(Baseline.CUSTOMER_OFFER_RATE)
        return baselines

    def build_scorer(self, baseline: Baseline, customers: np.ndarray) -> FactorizedScorer:
        """Return `baseline`'s scores. They are valid at least for `customers`, which are ascending and distinct."""
        responses = self.interactions.responses
        match baseline:
            case Baseline.POPULARITY:
                return self._build_additive_scorer(np.log(self._response_counts + PSEUDOCOUNT))
            case Baseline.TRENDING:
                return self._build_additive_scorer(np.log(self._compute_trending_counts() + TRENDING_SMOOTHING))
            case Baseline.LOGISTIC:
                return self._build_additive_scorer(self._offer_logits)
            case Baseline.ITEM_KNN:
                refused_pairs = self.interactions.refused_pairs
                excluded_pairs = merge_excluded_pairs(responses.pairs, self.exclude_responded, refused_pairs)
                pairs, scores = self._item_knn.score_customers(customers, excluded_pairs)
                return self._build_personal_scorer(pairs, scores, ITEM_KNN_PRIOR_WEIGHT)
            case Baseline.MOST_BOUGHT:
                return self._build_personal_scorer(responses.pairs, responses.count_by_pair(), MOST_BOUGHT_PRIOR_WEIGHT)
            case Baseline.RECENTLY_VIEWED:
                interests = self.interactions.interests
                recency_ranks = rank_within_groups(interests.pairs.customers, -interests.days[interests.is_last])
                return self._build_personal_scorer(
                    interests.pairs, 1 / (1 + recency_ranks), RECENTLY_VIEWED_PRIOR_WEIGHT
                )
            case Baseline.CUSTOMER_OFFER_RATE:
                return self._build_additive_scorer(self._offer_logits, customer_terms=self._fit_customer_logits())

    @cached_property
    def _response_counts(self) -> np.ndarray:
        responses = self.interactions.responses
        return np.bincount(responses.pairs.offers, responses.count_by_pair(), self.interactions.offer_count)

    @cached_property
    def _item_knn(self) -> ItemKnn:
        return ItemKnn.from_interactions(self.interactions, self.offer_mask)

    @cached_property
    def _trials(self) -> Interactions:
        return self.interactions.filter_rows(self.interactions.is_trial)

    def _compute_trending_counts(self) -> np.ndarray:
        responses = self.interactions.responses
        first_response_days = responses.days[responses.is_first]
        offer_count = self.interactions.offer_count
        counts = compute_decayed_counts(
            responses.pairs.offers, first_response_days, offer_count, (TRENDING_HALF_LIFE_DAYS,)
        )
        return counts[:, 0]

    @cached_property
    def _offer_logits(self) -> np.ndarray:
        """Logistic regression on one-hot offers."""
        history = self.interactions
        response_counts: np.ndarray
        if history.is_labelled:
            response_counts = np.bincount(self._trials.offers, self._trials.is_response, history.offer_count)
            trial_counts = self._trials.counts_by_offer
        else:
            response_counts = np.bincount(history.responses.pairs.offers, minlength=history.offer_count)
            trial_counts = np.full(history.offer_count, np.count_nonzero(history.counts_by_customer))
        intercept = compute_log_odds(float(response_counts.sum()), float(trial_counts.sum()))
        return intercept + _fit_one_hot_weights(response_counts, trial_counts, intercept)

    def _fit_customer_logits(self) -> np.ndarray:
        """Logistic regression on one-hot customers, from the mean rate of the offers that each one was shown."""
        trials = self._trials
        response_counts = np.bincount(trials.customers, trials.is_response, trials.customer_count)
        offer_rates = sigmoid(self._offer_logits)
        rate_sums = np.bincount(trials.customers, offer_rates[trials.offers], trials.customer_count)
        mean_rates = (rate_sums + offer_rates.mean()) / (trials.counts_by_customer + 1)
        return _fit_one_hot_weights(response_counts, trials.counts_by_customer, np.log(mean_rates / (1 - mean_rates)))

    def _build_personal_scorer(self, pairs: PairSet, scores: np.ndarray, prior_weight: float) -> FactorizedScorer:
        """Return log(score + prior), as the prior's logarithm plus a term for each of `pairs`."""
        popularity = self._response_counts + PSEUDOCOUNT
        priors = prior_weight * popularity / popularity.max()
        return self._build_additive_scorer(np.log(priors), pairs, np.log1p(scores / priors[pairs.offers]))

    def _build_additive_scorer(
        self,
        offer_terms: np.ndarray,
        pairs: PairSet | None = None,
        pair_terms: np.ndarray | None = None,
        customer_terms: np.ndarray | None = None,
    ) -> FactorizedScorer:
        customer_zeros = np.zeros(self.interactions.customer_count, np.float32)
        offer_zeros = np.zeros(self.interactions.offer_count, np.float32)
        embeddings = Embeddings(
            customer_vectors=customer_zeros[:, None],
            offer_vectors=offer_zeros[:, None],
            customer_biases=customer_zeros,
            offer_biases=offer_zeros,
            offer_priors=offer_zeros,
            customer_counts=self.interactions.counts_by_customer,
            offer_counts=self.interactions.counts_by_offer,
        )
        head = HeadParameters(
            customer_gains=customer_zeros,
            customer_mean_logits=customer_zeros,
            history_embeddings=np.zeros((len(customer_zeros), 0), np.float32),
            customer_biases=customer_zeros if customer_terms is None else customer_terms.astype(np.float32),
            offer_gains=offer_zeros,
            offer_mean_logits=offer_zeros,
            offer_trends=offer_zeros,
            offer_biases=offer_terms.astype(np.float32),
            is_imputed=np.zeros(len(offer_zeros), bool),
            repeat_pairs=pairs or PairSet.create_empty(self.interactions.matrix_shape),
            repeat_terms=np.zeros(0, np.float32) if pair_terms is None else pair_terms.astype(np.float32),
            fallback_bias=np.zeros(1, np.float32),
            is_baseline=True,
        )
        return FactorizedScorer(embeddings, head)


def _fit_one_hot_weights(
    response_counts: np.ndarray, trial_counts: np.ndarray, offsets: np.ndarray | float
) -> np.ndarray:
    """Fit one logistic weight for each group, with a unit L2 penalty. The Hessian of the weights is diagonal."""
    weights = np.zeros(len(response_counts))
    for _ in range(LOGISTIC_ITERATION_COUNT):
        probabilities = sigmoid(offsets + weights)
        gradients = trial_counts * probabilities - response_counts + weights
        curvatures = trial_counts * probabilities * (1 - probabilities) + 1
        weights -= np.clip(gradients / curvatures, -MAX_LOGISTIC_STEP, MAX_LOGISTIC_STEP)
    return weights
