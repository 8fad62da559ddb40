"""Item-based nearest neighbours (Deshpande and Karypis, 2004), sparse and of bounded cost."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import PairSet, compute_row_offsets, rank_within_groups
from ncf_pipeline.model.data.sampling import subsample_evenly
from ncf_pipeline.model.kernels.top_k import SparseRows, select_product_top_k

# Both were tuned on the validation sets of the demo, MovieTweetings and MovieLens-1M. Recency weights did not help.
NEIGHBOR_COUNT = 100
SIMILARITY_SHRINKAGE = 500
# Only this many of a customer's most recent offers are used.
MAX_HISTORY_LENGTH = 200
# Customers are subsampled so that at most this many pairs of offers are counted.
MAX_COOCCURRENCE_COUNT = 100_000_000
SCORED_OFFERS_PER_CUSTOMER = 50
CHUNK_CUSTOMER_COUNT = 65_536


@dataclass(frozen=True)
class ItemKnn:
    """A customer's score for an offer is its summed cosine similarity to their past offers."""

    histories: SparseRows  # [C, O]
    similarities: SparseRows  # [O, O]

    @classmethod
    def from_interactions(cls, interactions: Interactions, offer_mask: np.ndarray) -> Self:
        """Count the responses and interest events. Only the offers in `offer_mask` can be neighbours."""
        responses = interactions.engagements.responses
        pairs = responses.pairs
        is_recent = np.diff(pairs.row_offsets)[pairs.customers] <= MAX_HISTORY_LENGTH
        long_rows = np.flatnonzero(~is_recent)
        sessions_ago = responses.sessions_ago[responses.is_last][long_rows]
        is_recent[long_rows] = rank_within_groups(pairs.customers[long_rows], sessions_ago) < MAX_HISTORY_LENGTH
        recent_pairs = PairSet(pairs.customers[is_recent], pairs.offers[is_recent], pairs.matrix_shape)
        histories = (recent_pairs.row_offsets, recent_pairs.offers, np.ones(len(recent_pairs), np.float32))
        return cls(histories, _compute_similarities(_subsample_customers(recent_pairs), offer_mask))

    def score_customers(self, customers: np.ndarray, excluded_pairs: PairSet) -> tuple[PairSet, np.ndarray]:
        """Return the best pairs of the ascending `customers` that are not in `excluded_pairs`, and their scores."""
        chunks = np.split(customers, range(CHUNK_CUSTOMER_COUNT, len(customers), CHUNK_CUSTOMER_COUNT))
        entries = [self._score_chunk(chunk, excluded_pairs) for chunk in chunks]
        entry_customers, offers, scores = map(np.concatenate, zip(*entries, strict=True))
        return PairSet(entry_customers, offers, excluded_pairs.matrix_shape), scores

    def _score_chunk(self, customers: np.ndarray, excluded_pairs: PairSet) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the customer, the offer and the score of each entry, sorted by customer and offer."""
        _, offer_count = excluded_pairs.matrix_shape
        excluded = (excluded_pairs.row_offsets, excluded_pairs.offers, np.zeros(0, np.float32))
        scores, offers = select_product_top_k(
            self.histories, self.similarities, excluded, customers, offer_count, SCORED_OFFERS_PER_CUSTOMER
        )
        order = np.argsort(offers, axis=1)
        scores = np.take_along_axis(scores, order, axis=1)
        offers = np.take_along_axis(offers, order, axis=1)
        is_entry = scores > 0
        return np.repeat(customers.astype(np.int32), is_entry.sum(1)), offers[is_entry], scores[is_entry]


def _subsample_customers(pairs: PairSet) -> PairSet:
    history_lengths = np.diff(pairs.row_offsets)
    cooccurrence_count = np.square(history_lengths).sum()
    if cooccurrence_count <= MAX_COOCCURRENCE_COUNT:
        return pairs
    customer_count = int(len(history_lengths) * MAX_COOCCURRENCE_COUNT / cooccurrence_count)
    _, indices = pairs.gather_rows(subsample_evenly(np.arange(len(history_lengths)), customer_count))
    return PairSet(pairs.customers[indices], pairs.offers[indices], pairs.matrix_shape)


def _compute_similarities(pairs: PairSet, offer_mask: np.ndarray) -> SparseRows:
    """Return each offer's nearest neighbours, by the shrunk cosine similarity of the two sets of customers."""
    customer_count, offer_count = pairs.matrix_shape
    responder_counts = np.bincount(pairs.offers, minlength=offer_count)
    scales = ((responder_counts + SIMILARITY_SHRINKAGE) ** -0.5).astype(np.float32)
    order = np.argsort(pairs.offers, kind="stable")
    offer_offsets = compute_row_offsets(pairs.offers, offer_count)
    offer_rows = (offer_offsets, pairs.customers[order], scales[pairs.offers[order]])
    is_candidate = offer_mask[pairs.offers]
    candidates = pairs.offers[is_candidate]
    customer_offsets = compute_row_offsets(pairs.customers[is_candidate], customer_count)
    customer_rows = (customer_offsets, candidates, scales[candidates])
    diagonal = (np.arange(offer_count + 1), np.arange(offer_count, dtype=np.int32), np.zeros(0, np.float32))
    similarities, neighbors = select_product_top_k(
        offer_rows, customer_rows, diagonal, np.arange(offer_count), offer_count, NEIGHBOR_COUNT
    )
    is_entry = similarities > 0
    return np.append(0, is_entry.sum(1).cumsum()), neighbors[is_entry], similarities[is_entry]
