"""Batches of customers, whose sampled entries are divided into the history that is pooled and the targets."""

from dataclasses import dataclass

import numpy as np

from ncf_pipeline.model.data.pairs import mark_group_starts
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS
from ncf_pipeline.model.kernels.sparse import mask_row_entries, sample_row_entries
from ncf_pipeline.model.recommenders.negative_sampling import PeriodicSampler, compute_inclusion_probabilities
from ncf_pipeline.model.recommenders.two_tower.history import History, compute_length_scales
from ncf_pipeline.model.recommenders.two_tower.network import Bags
from ncf_pipeline.model.statistics import MIN_POSITIVE

# The constants below were tuned on validation splits of the demo, MovieTweetings, Starbucks and generated impressions.
SHARED_NEGATIVE_COUNT = 384
MIN_SAMPLES_PER_CUSTOMER = 8
MAX_SAMPLES_PER_CUSTOMER = 48
# The probability that a sampled offer is pooled, and so is not a target.
POOLED_FRACTION = 0.35
CUSTOMER_ID_DROPOUT = 0.25
OFFER_ID_DROPOUT = 0.5
# Of the customers without an id embedding, the fractions whose history is dropped, and is cut to a cold length.
HISTORY_DROPOUT = 0.4
SHORT_HISTORY_FRACTION = 0.3


@dataclass(frozen=True)
class TowerBatch:
    """B customers and M offers. A column is an index into `offers`.

    Attributes:
        customers: [B] Distinct customers.
        offers: [M] Distinct offers. The first N are the shared negatives.
        uses_customer_id: [B] Whether the customer is warm, and their id embedding is not dropped.
        uses_offer_id: [M] The same for offers.
        histories: The B customers' pooled columns. None is among that customer's targets.
        target_columns: [B, K]
        labels: [B, K]
        customer_weights: [B] The total weight of each customer's targets.
        negative_weights: [B, N] Importance weights, which are zero at a customer's own offers.
    """

    customers: np.ndarray
    offers: np.ndarray
    uses_customer_id: np.ndarray
    uses_offer_id: np.ndarray
    histories: Bags
    target_columns: np.ndarray
    labels: np.ndarray
    customer_weights: np.ndarray
    negative_weights: np.ndarray


@dataclass(frozen=True)
class DropoutEligibility:
    """Which rows may use an id embedding, and which have attributes to be encoded from instead."""

    is_warm_customer: np.ndarray
    is_warm_offer: np.ndarray
    customer_has_attributes: np.ndarray
    offer_has_attributes: np.ndarray


class TowerSampler:
    """Samples batches from `history`, with input dropout as in DropoutNet (Volkovs, Yu and Poutanen, 2017)."""

    def __init__(
        self, history: History, signals: np.ndarray, eligibility: DropoutEligibility, rng: np.random.Generator
    ) -> None:
        self.history = history
        self.active_customers = np.flatnonzero(history.entry_counts)
        self._signals = signals
        self._eligibility = eligibility
        self._rng = rng
        mean_entry_count = len(history.offers) // len(self.active_customers)
        self._sample_count = int(np.clip(mean_entry_count, MIN_SAMPLES_PER_CUSTOMER, MAX_SAMPLES_PER_CUSTOMER))
        self._cumulative_shares = np.append(0, np.cumsum(history.shares))
        if history.is_labelled:
            probabilities = np.zeros(len(history.offer_weights))
        else:
            probabilities = compute_inclusion_probabilities(np.sqrt(history.offer_weights), SHARED_NEGATIVE_COUNT)
        self._negative_sampler = PeriodicSampler(probabilities, rng)
        self._importance_weights = (1 / np.maximum(probabilities, MIN_POSITIVE)).astype(np.float32)

    def sample_batch(self, customers: np.ndarray) -> TowerBatch:
        """Sample a batch for the distinct, active `customers`."""
        history = self.history
        rng = self._rng
        entries = sample_row_entries(
            history.row_offsets, self._cumulative_shares, customers, rng.random(len(customers)), self._sample_count
        )  # [B, K]
        entry_offers = history.offers[entries]
        negatives = self._negative_sampler.draw_sample()
        is_other_offer = np.zeros(len(history.offer_weights), bool)
        is_other_offer[entry_offers] = True
        is_other_offer[negatives] = False
        offers = np.append(negatives, np.flatnonzero(is_other_offer))

        column_by_offer = np.full(len(is_other_offer), -1)
        column_by_offer[negatives] = np.arange(len(negatives))
        customer_weights = history.entry_counts[customers].astype(np.float32)
        negative_weights = np.outer(customer_weights, self._importance_weights[negatives])
        if len(negatives):
            mask_row_entries(history.row_offsets, history.offers, customers, column_by_offer, negative_weights, 0.0)
        column_by_offer[offers] = np.arange(len(offers))
        columns = column_by_offer[entry_offers]

        uses_customer_id = self._eligibility.is_warm_customer[customers] & (
            rng.random(len(customers)) >= CUSTOMER_ID_DROPOUT
        )
        is_offer_id_dropped = self._eligibility.offer_has_attributes[offers] & (
            rng.random(len(offers)) < OFFER_ID_DROPOUT
        )
        histories, is_pooled = self._sample_histories(customers, uses_customer_id, entries, columns)
        target_positions = _resample_positions(~is_pooled, rng)
        return TowerBatch(
            customers=customers,
            offers=offers,
            uses_customer_id=uses_customer_id,
            uses_offer_id=self._eligibility.is_warm_offer[offers] & ~is_offer_id_dropped,
            histories=histories,
            target_columns=np.take_along_axis(columns, target_positions, 1),
            labels=history.labels[np.take_along_axis(entries, target_positions, 1)],
            customer_weights=customer_weights,
            negative_weights=negative_weights,
        )

    def _sample_histories(
        self, customers: np.ndarray, uses_id: np.ndarray, entries: np.ndarray, columns: np.ndarray
    ) -> tuple[Bags, np.ndarray]:
        """Return the histories to pool, and their mask [B, K] over the sampled `entries`.

        All of a customer's entries of one offer are on the same side, and at least one offer remains as a target.
        """
        rng = self._rng
        batch_size, sample_count = columns.shape
        rows = np.repeat(np.arange(batch_size), sample_count)
        is_first = mark_group_starts(rows, columns.ravel())
        offer_keys = rng.random(np.count_nonzero(is_first))
        keys = offer_keys[np.cumsum(is_first) - 1].reshape(columns.shape)
        is_first = is_first.reshape(columns.shape)
        distinct_counts = is_first.sum(1)

        lengths = rng.binomial(distinct_counts, POOLED_FRACTION)
        uniform_values = rng.random(batch_size)
        is_short = ~uses_id & (uniform_values < HISTORY_DROPOUT + SHORT_HISTORY_FRACTION)
        is_dropped = ~uses_id & (uniform_values < HISTORY_DROPOUT)
        lengths[is_short] = rng.integers(1, MIN_WARM_INTERACTIONS, np.count_nonzero(is_short))
        lengths[is_dropped & self._eligibility.customer_has_attributes[customers]] = 0
        lengths = np.minimum(lengths, distinct_counts - 1)
        sorted_keys = np.sort(np.where(is_first, keys, np.inf), axis=1)
        is_pooled = keys < np.take_along_axis(sorted_keys, lengths[:, None], 1)

        pooled_rows, _ = np.nonzero(is_pooled)
        scales = compute_length_scales(lengths)[pooled_rows] / is_pooled.sum(1)[pooled_rows]
        weights = scales * self._signals[entries[is_pooled]]
        return Bags.from_entries(pooled_rows, batch_size, columns[is_pooled], weights), is_pooled


def _resample_positions(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return [B, K] positions that cover the true entries of each row of `mask` [B, K] evenly, in order."""
    row_count, sample_count = mask.shape
    _, positions = np.nonzero(mask)
    counts = mask.sum(1, keepdims=True)
    ranks = (np.arange(sample_count) * counts + rng.integers(counts)) // sample_count
    return positions[np.cumsum(counts).reshape(row_count, 1) - counts + ranks]
