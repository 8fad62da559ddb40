"""Exact top-k lists, computed in blocks so that memory does not grow with customers × offers. Ties break by index."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ncf_pipeline.model.data.sampling import split_into_slices
from ncf_pipeline.model.kernels.sparse import mask_row_entries
from ncf_pipeline.model.kernels.top_k import merge_heaps, select_row_top_k, sort_heaps, update_column_top_k
from ncf_pipeline.model.ranking.eligibility import Eligibility
from ncf_pipeline.model.ranking.scorer import FactorizedScorer

# A block of this many logits stays in the CPU cache.
BLOCK_PAIR_COUNT = 1 << 19
MIN_BLOCK_ROW_COUNT = 64
# Each task fills every offer's audience heap from empty, so it needs many rows to amortize that.
MAX_TASK_ROW_COUNT = 1 << 14
PENDING_TASKS_PER_WORKER = 2
# Knuth's multiplicative hash, which gives each row its own tie-breaking order.
TIE_HASH_MULTIPLIER = 2654435761

# A scorer, or one score for each offer that applies to every customer.
Ranker = FactorizedScorer | np.ndarray
# Calls `function(shared, chunk)` for each chunk, locally or remotely, and yields the results in order.
TaskMapper = Callable[[Callable[[Any, Any], Any], Any, list[Any]], Iterable[Any]]


@dataclass(frozen=True)
class RankedEntries:
    """The entries of a `TopK`, flattened and without padding."""

    rows: np.ndarray
    columns: np.ndarray
    ranks: np.ndarray  # from 1
    logits: np.ndarray

    def __len__(self) -> int:
        return len(self.ranks)


@dataclass(frozen=True)
class TopK:
    """The best columns of each of `rows`, best first. A row with fewer than k is padded with logits of -inf."""

    rows: np.ndarray  # [n]
    columns: np.ndarray  # [n, k]
    logits: np.ndarray  # [n, k]

    def flatten_entries(self, max_rank: int | None = None) -> RankedEntries:
        logits = self.logits[:, :max_rank]
        is_entry = logits > -np.inf
        ranks = np.broadcast_to(np.arange(1, logits.shape[1] + 1, dtype=np.int32), logits.shape)
        rows = np.repeat(self.rows, is_entry.sum(1))
        return RankedEntries(rows, self.columns[:, :max_rank][is_entry], ranks[is_entry], logits[is_entry])


@dataclass(frozen=True)
class Rankings:
    recommendations: TopK  # rows are customers, and columns are offers
    audiences: TopK  # rows are offers, and columns are customers


@dataclass(frozen=True)
class _RankingTask:
    ranker: Ranker
    eligibility: Eligibility
    k: int
    audience_size: int
    shuffle_ties: bool


def map_in_threads(function: Callable[[Any, Any], Any], shared: Any, chunks: list[Any]) -> Iterator[Any]:
    """The local `TaskMapper`. One single-threaded task for each core is faster than parallelizing small products."""
    thread_count = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(thread_count, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            # Submitting in batches bounds the memory of the results that are not yet consumed.
            for batch in split_into_slices(len(chunks), PENDING_TASKS_PER_WORKER * thread_count):
                yield from pool.map(lambda chunk: function(shared, chunk), chunks[batch])
    finally:
        torch.set_num_threads(thread_count)


def compute_top_k(
    ranker: Ranker,
    eligibility: Eligibility,
    k: int,
    audience_size: int = 0,
    shuffle_ties: bool = False,
    map_tasks: TaskMapper = map_in_threads,
) -> Rankings:
    """Rank the eligible pairs along both axes in one pass.

    Args:
        ranker: The source of the logits.
        eligibility: The pairs to rank.
        k: The number of offers for each customer.
        audience_size: The number of customers for each offer.
        shuffle_ties: Whether to break ties between offers pseudo-randomly, so that id order does not bias a metric.
        map_tasks: Where to run the chunks of customers.
    """
    customers = np.flatnonzero(eligibility.customer_mask)
    task = _RankingTask(ranker, eligibility, k, min(audience_size, len(customers)), shuffle_ties)
    audiences = _create_empty_audiences(task)
    recommendation_chunks = []
    for chunk in map_tasks(_rank_chunk, task, _split_rows(customers, len(audiences.rows))):
        recommendation_chunks.append(chunk.recommendations)
        merge_heaps(audiences.logits, audiences.columns, chunk.audiences.logits, chunk.audiences.columns)
    sort_heaps(audiences.logits, audiences.columns)
    return Rankings(_concatenate_top_k(recommendation_chunks), audiences)


def rank_fallback_offers(scorer: FactorizedScorer, eligibility: Eligibility, k: int) -> TopK:
    """Return one row: the best eligible offers for an unknown customer."""
    offers = np.flatnonzero(eligibility.offer_mask)
    return _select_top_k(lambda _: scorer.fallback_logits[None, offers], np.zeros(1, np.int64), offers, k)


def find_similar_offers(scorer: FactorizedScorer, eligibility: Eligibility, k: int) -> TopK:
    """Return each eligible offer's nearest warm, eligible neighbours. The result's `logits` are cosines."""
    is_warm = scorer.embeddings.warm_offer_mask
    unit_vectors = scorer.embeddings.normalize_offer_vectors()
    neighbors = np.flatnonzero(is_warm & eligibility.offer_mask)
    neighbor_vectors = unit_vectors[neighbors].T.contiguous()

    def compute_cosines(offers: np.ndarray) -> np.ndarray:
        cosines = (unit_vectors[offers] @ neighbor_vectors).numpy()
        own_columns = np.searchsorted(neighbors, offers[is_warm[offers]])
        cosines[is_warm[offers], own_columns] = -np.inf
        return cosines

    def rank_neighbors(_: None, offers: np.ndarray) -> TopK:
        return _select_top_k(compute_cosines, offers, neighbors, k)

    has_vector = is_warm | scorer.head.is_imputed | scorer.embeddings.encoded_offer_mask
    query_offers = np.flatnonzero(has_vector & eligibility.offer_mask)
    return _concatenate_top_k(list(map_in_threads(rank_neighbors, None, _split_rows(query_offers, len(neighbors)))))


def _create_empty_audiences(task: _RankingTask) -> TopK:
    offers = np.flatnonzero(task.eligibility.offer_mask)
    shape = (len(offers), task.audience_size)
    return TopK(offers, np.zeros(shape, np.int32), np.full(shape, -np.inf, np.float32))


def _build_block_scorer(
    ranker: Ranker, offers: np.ndarray, column_by_offer: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from a block of customers to their logits for `offers`."""
    if isinstance(ranker, FactorizedScorer):
        offer_factors = ranker.get_offer_factors(offers)
        return lambda customers: ranker.score_all_pairs(customers, offer_factors, column_by_offer)
    offer_scores = ranker[offers].astype(np.float32)
    return lambda customers: np.tile(offer_scores, (len(customers), 1))


def _rank_chunk(task: _RankingTask, customers: np.ndarray) -> Rankings:
    """Rank one chunk of customers. The returned audiences are unsorted heaps."""
    excluded = task.eligibility.excluded_pairs
    audiences = _create_empty_audiences(task)
    offers = audiences.rows
    column_by_offer = np.full(len(task.eligibility.offer_mask), -1)
    column_by_offer[offers] = np.arange(len(offers))
    compute_logits = _build_block_scorer(task.ranker, offers, column_by_offer)

    def score_block(block_customers: np.ndarray) -> np.ndarray:
        logits = compute_logits(block_customers)
        mask_row_entries(excluded.row_offsets, excluded.offers, block_customers, column_by_offer, logits, -np.inf)
        if task.audience_size:
            update_column_top_k(logits, block_customers, audiences.logits, audiences.columns)
        return logits

    return Rankings(_select_top_k(score_block, customers, offers, task.k, task.shuffle_ties), audiences)


def _get_block_row_count(column_count: int) -> int:
    return max(MIN_BLOCK_ROW_COUNT, BLOCK_PAIR_COUNT // max(1, column_count))


def _split_rows(rows: np.ndarray, column_count: int) -> list[np.ndarray]:
    """Split `rows` into one or more chunks of whole blocks, so that no result depends on the number of threads."""
    block_row_count = _get_block_row_count(column_count)
    blocks_per_thread = math.ceil(len(rows) / (block_row_count * torch.get_num_threads()))
    blocks_per_chunk = max(1, min(blocks_per_thread, MAX_TASK_ROW_COUNT // block_row_count))
    chunk_row_count = blocks_per_chunk * block_row_count
    return np.split(rows, range(chunk_row_count, len(rows), chunk_row_count))


def _select_top_k(
    score_block: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    columns: np.ndarray,
    k: int,
    shuffle_ties: bool = False,
) -> TopK:
    """Select each row's best `columns`, from the [len(block), len(columns)] logits of each block of `rows`."""
    k = min(k, len(columns))
    logits = np.empty((len(rows), k), np.float32)
    positions = np.empty((len(rows), k), np.int32)
    if not k:
        return TopK(rows, positions, logits)
    start_positions = np.zeros(len(rows), np.int64)
    if shuffle_ties:
        start_positions = rows.astype(np.int64) * TIE_HASH_MULTIPLIER % len(columns)
    for block in split_into_slices(len(rows), _get_block_row_count(len(columns))):
        logits[block], positions[block] = select_row_top_k(score_block(rows[block]), start_positions[block], k)
    return TopK(rows, columns.astype(np.int32)[positions], logits)


def _concatenate_top_k(chunks: list[TopK]) -> TopK:
    return TopK(
        rows=np.concatenate([chunk.rows for chunk in chunks]),
        columns=np.concatenate([chunk.columns for chunk in chunks]),
        logits=np.concatenate([chunk.logits for chunk in chunks]),
    )
