"""Batches of customers: a sample of each customer's own events, and one set of negatives that the batch shares."""

from dataclasses import dataclass

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import compute_row_offsets
from ncf_pipeline.model.kernels.sparse import mask_row_entries, sample_row_entries
from ncf_pipeline.model.recommenders.history_defaults import compute_recency_factors
from ncf_pipeline.model.recommenders.negative_sampling import compute_inclusion_probabilities, draw_systematic_sample
from ncf_pipeline.model.recommenders.priors import compute_noise_level, compute_offer_log_odds
from ncf_pipeline.model.statistics import MIN_POSITIVE, PSEUDOCOUNT

# The constants below were tuned on the validation splits of the datasets in docs/accuracy.md.
SHARED_NEGATIVE_COUNT = 384
MIN_SAMPLES_PER_CUSTOMER = 4
MAX_SAMPLES_PER_CUSTOMER = 64
# Without recency weights there is finer structure to learn, which takes more samples and more epochs.
UNIFORM_WEIGHT_SAMPLE_MULTIPLIER = 2
# The total weight of the unobserved pairs, relative to that of the responses.
NEGATIVE_WEIGHT_RATIO = 8.0
# Negatives are sampled in proportion to sqrt(offer weight + NEGATIVE_SAMPLING_SMOOTHING).
NEGATIVE_SAMPLING_SMOOTHING = 0.1
# A response's weight is proportional to its offer's responder count to this power.
POPULARITY_EXPONENT = -0.15
# A customer's weight is proportional to the total weight of their responses to this power.
ACTIVITY_EXPONENT = 0.85
MIN_RECENCY_WEIGHT = 0.05
# Multipliers of the noise level. Recency weights concentrate on few responses, which is noisier.
RESPONSE_NOISE_SCALE = 1.2
RECENCY_NOISE_SCALE = 1.6
LABEL_NOISE_SCALE = 2.5
MIN_LABEL_STD = 0.01
# A row's L2 penalty is proportional to its relative weight to these powers.
CUSTOMER_PENALTY_EXPONENT = 0.15
OFFER_PENALTY_EXPONENT = 0.05
OFFER_PENALTY_SMOOTHING = 0.2

# Markers in `BatchSampler._column_by_offer`, where other values are columns of the batch.
NOT_IN_BATCH = -1
COLUMN_PENDING = -2


@dataclass(frozen=True)
class TrainingBatch:
    customers: np.ndarray  # [B], distinct
    offers: np.ndarray  # [M], distinct; the first N are the shared negatives
    event_columns: np.ndarray  # [B, K]: each customer's sampled events, as indices into `offers`
    labels: np.ndarray  # [B, K]
    customer_weights: np.ndarray  # [B]: the total weight of each customer's K events
    negative_weights: np.ndarray  # [B, N]: zero at a customer's own offers

    @property
    def negative_count(self) -> int:
        return self.negative_weights.shape[1]


@dataclass(frozen=True)
class TrainingEntries:
    """The entries of the training matrix, sorted by customer: trials if labelled, or else pairs with a response."""

    customers: np.ndarray
    offers: np.ndarray
    labels: np.ndarray
    sampling_weights: np.ndarray  # relative to the same customer's other entries


def _build_entries(interactions: Interactions, use_recency: bool) -> TrainingEntries:
    if interactions.is_labelled:
        trials = interactions.filter_rows(interactions.is_trial)
        return TrainingEntries(trials.customers, trials.offers, trials.is_response, np.ones(len(trials)))
    responses = interactions.responses
    pairs = responses.pairs
    responder_counts = np.bincount(pairs.offers)[pairs.offers]
    weights = np.sqrt(responses.count_by_pair()) * responder_counts**POPULARITY_EXPONENT
    weights /= weights.mean()
    if use_recency:
        weights *= compute_recency_factors(responses, MIN_RECENCY_WEIGHT)
    return TrainingEntries(pairs.customers, pairs.offers, np.ones(len(pairs), bool), weights)


class BatchSampler:
    """Samples batches from `interactions`, and holds the weights, priors and L2 penalties of the loss.

    Attributes:
        entries: The entries of the training matrix.
        row_offsets: [C + 1] The CSR row offsets of `entries`.
        active_customers: The customers with at least one entry.
        customer_weights: [C] Each customer's weight in the loss. The sum is the number of entries.
        entry_weights: Each entry's share of its customer's weight.
        offer_weights: [O] The total weight of each offer's entries.
        offer_priors: [O] The fixed part of each offer's bias.
        customer_penalties: [C] The L2 penalty of each row in one pass, at a weight decay of 1.
        offer_penalties: [O] The same for offers.
        sample_multiplier: The factor on the sample sizes and on the minimum number of epochs.
    """

    def __init__(self, interactions: Interactions, use_recency: bool) -> None:
        self.interactions = interactions
        self.use_recency = use_recency
        has_uniform_weights = not use_recency and not interactions.is_labelled
        self.sample_multiplier = UNIFORM_WEIGHT_SAMPLE_MULTIPLIER if has_uniform_weights else 1
        self.entries = _build_entries(interactions, use_recency)
        self.row_offsets = compute_row_offsets(self.entries.customers, interactions.customer_count)
        self._initialize_weights()
        self._initialize_event_sampling()
        self._initialize_negative_sampling()
        self._initialize_penalties()
        self.offer_priors = self._compute_offer_priors()

    def _initialize_weights(self) -> None:
        entries = self.entries
        entry_count = len(entries.customers)
        totals = np.bincount(entries.customers, entries.sampling_weights, self.interactions.customer_count)
        self.active_customers = np.flatnonzero(totals)
        weights = totals if self.interactions.is_labelled else totals**ACTIVITY_EXPONENT
        self.customer_weights = (weights * (entry_count / weights.sum())).astype(np.float32)
        scales = self.customer_weights / np.maximum(totals, MIN_POSITIVE)
        self.entry_weights = entries.sampling_weights * scales[entries.customers]
        self.offer_weights = np.bincount(entries.offers, self.entry_weights, self.interactions.offer_count)
        self.active_offer_count = int(np.count_nonzero(self.offer_weights))
        self._entries_per_customer = entry_count / len(self.active_customers)
        self._entries_per_offer = entry_count / self.active_offer_count

    def _initialize_event_sampling(self) -> None:
        max_sample_count = MAX_SAMPLES_PER_CUSTOMER * self.sample_multiplier
        self._samples_per_customer = int(
            np.clip(self._entries_per_customer, MIN_SAMPLES_PER_CUSTOMER, max_sample_count)
        )
        self._cumulative_weights = np.concatenate([[0], np.cumsum(self.entries.sampling_weights)])
        self._column_by_offer = np.full(self.interactions.offer_count, NOT_IN_BATCH)

    def _initialize_negative_sampling(self) -> None:
        if self.interactions.is_labelled:
            probabilities = np.zeros(self.interactions.offer_count)
        else:
            # An offer without any interaction is never a negative.
            is_known = self.interactions.counts_by_offer > 0
            weights = np.sqrt(self.offer_weights + NEGATIVE_SAMPLING_SMOOTHING) * is_known
            probabilities = compute_inclusion_probabilities(weights, SHARED_NEGATIVE_COUNT * self.sample_multiplier)
        self._cumulative_negative_probabilities = np.cumsum(probabilities)
        pair_weight = NEGATIVE_WEIGHT_RATIO * self._entries_per_customer / self.active_offer_count
        self._negative_weights = (pair_weight / np.maximum(probabilities, MIN_POSITIVE)).astype(np.float32)

    def _initialize_penalties(self) -> None:
        noise_level = compute_noise_level(self.customer_weights, self.offer_weights, len(self.entries.offers))
        if self.interactions.is_labelled:
            noise_level *= LABEL_NOISE_SCALE * max(self.entries.labels.std(), MIN_LABEL_STD)
        else:
            noise_level *= RECENCY_NOISE_SCALE if self.use_recency else RESPONSE_NOISE_SCALE
        customer_scales = (self.customer_weights / self._entries_per_customer) ** CUSTOMER_PENALTY_EXPONENT
        offer_scales = (
            self.offer_weights / self._entries_per_offer + OFFER_PENALTY_SMOOTHING
        ) ** OFFER_PENALTY_EXPONENT
        self.customer_penalties = (noise_level * customer_scales).astype(np.float32)
        self.offer_penalties = (noise_level * offer_scales).astype(np.float32)

    def _compute_offer_priors(self) -> np.ndarray:
        if not self.interactions.is_labelled:
            return np.log((self.offer_weights + PSEUDOCOUNT) / (NEGATIVE_WEIGHT_RATIO * self._entries_per_offer))
        return compute_offer_log_odds(self.interactions)

    def sample_batch(self, customers: np.ndarray, rng: np.random.Generator) -> TrainingBatch:
        """Sample events and negatives for the distinct, active `customers`."""
        uniform_values = rng.random(len(customers))
        entry_indices = sample_row_entries(
            self.row_offsets, self._cumulative_weights, customers, uniform_values, self._samples_per_customer
        )
        event_offers = self.entries.offers[entry_indices]
        negatives = draw_systematic_sample(self._cumulative_negative_probabilities, rng)
        negative_weights = np.tile(self._negative_weights[negatives], (len(customers), 1))

        column_by_offer = self._column_by_offer
        column_by_offer[event_offers] = COLUMN_PENDING
        column_by_offer[negatives] = np.arange(len(negatives))
        if len(negatives):
            mask_row_entries(self.row_offsets, self.entries.offers, customers, column_by_offer, negative_weights, 0.0)
        offers = np.concatenate([negatives, np.flatnonzero(column_by_offer == COLUMN_PENDING)])
        column_by_offer[offers] = np.arange(len(offers))
        event_columns = column_by_offer[event_offers]
        column_by_offer[offers] = NOT_IN_BATCH

        return TrainingBatch(
            customers=customers,
            offers=offers,
            event_columns=event_columns,
            labels=self.entries.labels[entry_indices].astype(np.float32),
            customer_weights=self.customer_weights[customers],
            negative_weights=negative_weights,
        )
