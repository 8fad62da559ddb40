"""A bounded sample of the validation set, for early stopping, the architecture search and fitting the head."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.model.data.sampling import subsample_evenly
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.kernels.sparse import sample_row_entries

MAX_TRIAL_COUNT = 200_000
MAX_RESPONDER_COUNT = 3000
MAX_NONRESPONDER_COUNT = 750
POSITIVES_PER_CUSTOMER = 12
NEGATIVES_PER_CUSTOMER = 84
# Negatives are sampled in proportion to (total count + RECENT_EVENT_WEIGHT * recent count) ** POPULARITY_EXPONENT.
POPULARITY_EXPONENT = 0.75
RECENT_EVENT_WEIGHT = 10
RECENT_DAY_QUANTILE = 0.9
QUANTILE_SAMPLE_STRIDE = 16


@dataclass(frozen=True)
class ValidationSample:
    """n rows of K candidate offers.

    If labelled, a row is one trial and K is 1. Otherwise a row is one customer, with `POSITIVES_PER_CUSTOMER` sampled
    responses followed by sampled negatives.

    Attributes:
        customers: [n]
        offers: [n, K]
        labels: [n, K] The number of responses of each pair.
        pair_weights: [n, K] The importance weight: how many of the customer's pairs each entry represents.
        customer_weights: [n] How many customers each row represents.
        is_labelled: Whether the rows are trials.
    """

    customers: np.ndarray
    offers: np.ndarray
    labels: np.ndarray
    pair_weights: np.ndarray
    customer_weights: np.ndarray
    is_labelled: bool

    @property
    def is_scorable(self) -> np.ndarray:
        """[n] Whether a row has a validation score: every trial does, and every customer with a positive."""
        if self.is_labelled:
            return np.ones(len(self.customers), bool)
        return self.pair_weights[:, :POSITIVES_PER_CUSTOMER].any(axis=1)

    @property
    def metric_name(self) -> str:
        return "log likelihood" if self.is_labelled else "NDCG"

    def filter_rows(self, rows: np.ndarray) -> Self:
        """Return the rows at `rows`, which is a mask or indices."""
        return replace(
            self,
            customers=self.customers[rows],
            offers=self.offers[rows],
            labels=self.labels[rows],
            pair_weights=self.pair_weights[rows],
            customer_weights=self.customer_weights[rows],
        )

    def score_embeddings(self, embeddings: Embeddings) -> np.ndarray:
        """Return the validation score of each scorable row. Higher is better, and the result may be empty."""
        return self.score_logits(embeddings.score_candidates(self.customers, self.offers))

    def score_logits(self, logits: np.ndarray) -> np.ndarray:
        """Score `logits` [n, K]: log likelihood if labelled, or else NDCG without a cutoff, from estimated ranks."""
        if self.is_labelled:
            return -np.logaddexp(0, np.where(self.labels, -logits, logits))[:, 0]
        rows = self.is_scorable
        if not rows.any():
            return np.zeros(0)
        positive_logits, negative_logits = np.hsplit(logits[rows], [POSITIVES_PER_CUSTOMER])
        weights = self.pair_weights[rows].astype(np.float32)
        positive_weights, negative_weights = np.hsplit(weights, [POSITIVES_PER_CUSTOMER])
        # The negated comparison counts ties and NaN against the positive.
        is_outranked = ~(negative_logits[:, None] < positive_logits[:, :, None])
        estimated_ranks = np.einsum("nkr,nr->nk", is_outranked.astype(np.float32), negative_weights)
        return np.average(1 / np.log2(2 + estimated_ranks), axis=1, weights=positive_weights)


def sample_labelled_pairs(validation: Interactions) -> ValidationSample:
    rows = subsample_evenly(np.arange(len(validation)), MAX_TRIAL_COUNT)
    return ValidationSample(
        customers=validation.customers[rows],
        offers=validation.offers[rows, None],
        labels=validation.is_response[rows, None],
        pair_weights=np.ones((len(rows), 1)),
        customer_weights=np.ones(len(rows)),
        is_labelled=True,
    )


def sample_ranking_candidates(
    train: Interactions,
    validation: Interactions,
    is_validation_customer: np.ndarray,
    excluded_pairs: PairSet,
    exclude_responded: bool,
) -> ValidationSample:
    """Sample positives and negatives for the responders in `validation`, and negatives for some who did not respond."""
    rng = np.random.default_rng(0)
    responded = validation.responses.pairs
    pair_counts = np.diff(responded.row_offsets)
    all_responders = np.flatnonzero(pair_counts)
    all_nonresponders = np.flatnonzero((pair_counts == 0) & is_validation_customer & (train.counts_by_customer > 0))
    responders = subsample_evenly(all_responders, MAX_RESPONDER_COUNT)
    nonresponders = subsample_evenly(all_nonresponders, MAX_NONRESPONDER_COUNT)
    customers = np.concatenate([responders, nonresponders])
    group_weights = [len(all_responders) / max(1, len(responders)), len(all_nonresponders) / max(1, len(nonresponders))]
    responder_rows = slice(len(responders))

    uniform_cumulative_weights = np.arange(len(responded) + 1.0)
    pair_indices = sample_row_entries(
        responded.row_offsets,
        uniform_cumulative_weights,
        responders,
        rng.random(len(responders)),
        POSITIVES_PER_CUSTOMER,
    )
    positives = np.zeros((len(customers), POSITIVES_PER_CUSTOMER), np.int64)
    positives[responder_rows] = responded.offers[pair_indices]
    positive_weights = np.zeros(positives.shape)
    positive_weights[responder_rows] = pair_counts[responders, None] / POSITIVES_PER_CUSTOMER
    # No model can predict an offer that first appears in the holdout.
    positive_weights *= train.counts_by_offer[positives] > 0

    negatives, negative_weights = _sample_negatives(train, customers, exclude_responded, rng)
    negative_weights *= ~responded.contains_pairs(customers[:, None], negatives)
    negative_weights *= ~excluded_pairs.contains_pairs(customers[:, None], negatives)

    labels = np.zeros((len(customers), POSITIVES_PER_CUSTOMER + NEGATIVES_PER_CUSTOMER))
    response_counts = 1 if exclude_responded else validation.responses.count_by_pair()[pair_indices]
    labels[responder_rows, :POSITIVES_PER_CUSTOMER] = response_counts
    return ValidationSample(
        customers=customers,
        offers=np.hstack([positives, negatives]),
        labels=labels,
        pair_weights=np.hstack([positive_weights, negative_weights]),
        customer_weights=np.repeat(group_weights, [len(responders), len(nonresponders)]),
        is_labelled=False,
    )


def _sample_negatives(
    train: Interactions, customers: np.ndarray, exclude_responded: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return offers [n, NEGATIVES_PER_CUSTOMER], and their importance weights."""
    if exclude_responded and not train.has_interest:
        return _sample_popular_offers(train, len(customers), NEGATIVES_PER_CUSTOMER, rng)
    # A customer's past offers are few but the most probable, so they are a stratum of their own.
    repeat_count = NEGATIVES_PER_CUSTOMER // 2
    offers, weights = _sample_popular_offers(train, len(customers), NEGATIVES_PER_CUSTOMER - repeat_count, rng)
    weights *= ~train.engagements.responses.pairs.contains_pairs(customers[:, None], offers)
    past_offers, past_weights = _sample_past_offers(train.engagements, customers, repeat_count, rng)
    return np.hstack([offers, past_offers]), np.hstack([weights, past_weights])


def _sample_popular_offers(
    train: Interactions, row_count: int, sample_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    is_known = train.counts_by_offer > 0
    recent_start = np.quantile(train.days[::QUANTILE_SAMPLE_STRIDE], RECENT_DAY_QUANTILE)
    recent_counts = np.bincount(train.offers, train.days >= recent_start, train.offer_count)
    probabilities = (train.counts_by_offer + RECENT_EVENT_WEIGHT * recent_counts) ** POPULARITY_EXPONENT * is_known
    probabilities /= probabilities.sum()
    quantiles = (np.arange(sample_count) + rng.random((row_count, 1))) / sample_count
    offers = np.searchsorted(np.cumsum(probabilities), quantiles, side="right")
    # Rounding can leave the cumulative sum just under 1.
    offers = np.minimum(offers, np.flatnonzero(is_known)[-1])
    return offers, 1 / (probabilities[offers] * sample_count)


def _sample_past_offers(
    train: Interactions, customers: np.ndarray, sample_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    pairs = train.responses.pairs
    response_counts = train.responses.count_by_pair()
    cumulative_counts = np.append(0, response_counts.cumsum())
    uniform_values = rng.random(len(customers))
    pair_indices = sample_row_entries(pairs.row_offsets, cumulative_counts, customers, uniform_values, sample_count)
    # A customer with no responses gets arbitrary pairs, with a weight of zero.
    pair_indices = np.minimum(pair_indices, len(pairs) - 1)
    customer_totals = np.bincount(pairs.customers, response_counts, train.customer_count)[customers, None]
    return pairs.offers[pair_indices], customer_totals / (response_counts[pair_indices] * sample_count)
