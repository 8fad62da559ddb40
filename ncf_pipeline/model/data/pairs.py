"""Sets of (customer, offer) pairs, stored as a sorted sparse matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

MatrixShape = tuple[int, int]  # customer count, offer count


def compute_row_offsets(rows: np.ndarray, row_count: int) -> np.ndarray:
    """Return the CSR row offsets [row_count + 1] of entries that are sorted by `rows`."""
    return np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=row_count))])


def expand_ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for every integer in each range [start, end), the range's position in the arguments and the integer."""
    lengths = ends - starts
    positions = np.repeat(np.arange(len(lengths)), lengths)
    output_offsets = np.cumsum(lengths) - lengths
    return positions, np.arange(len(positions)) + (starts - output_offsets)[positions]


def mark_group_starts(*columns: np.ndarray) -> np.ndarray:
    """Return a mask of the entries that differ from their predecessor in any of `columns`."""
    is_start = np.ones(len(columns[0]), bool)
    is_start[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return is_start


def mark_group_ends(is_start: np.ndarray) -> np.ndarray:
    """Return a mask of each group's last entry, given the mask of its first."""
    return np.roll(is_start, -1)


def rank_within_groups(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return each entry's rank in its group, from 0, in ascending order of `keys`. Ties are broken by position."""
    order = np.lexsort((keys, groups))
    positions = np.arange(len(order))
    group_starts = np.maximum.accumulate(positions * mark_group_starts(groups[order]))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = positions - group_starts
    return ranks


def compute_pair_keys(customers: np.ndarray, offers: np.ndarray, offer_count: int) -> np.ndarray:
    """Return one int64 for each pair, ordered by customer and then by offer."""
    return customers.astype(np.int64) * offer_count + offers


@dataclass(frozen=True)
class PairSet:
    """Distinct pairs, sorted by customer and then by offer."""

    customers: np.ndarray
    offers: np.ndarray
    matrix_shape: MatrixShape

    @classmethod
    def from_arrays(cls, customers: np.ndarray, offers: np.ndarray, matrix_shape: MatrixShape) -> Self:
        """Build the set from pairs in any order, with duplicates."""
        _, offer_count = matrix_shape
        keys = np.sort(compute_pair_keys(customers, offers, offer_count), kind="stable")
        unique_customers, unique_offers = np.divmod(keys[mark_group_starts(keys)], offer_count)
        return cls(unique_customers.astype(np.int32), unique_offers.astype(np.int32), matrix_shape)

    @classmethod
    def create_empty(cls, matrix_shape: MatrixShape) -> Self:
        return cls(np.zeros(0, np.int32), np.zeros(0, np.int32), matrix_shape)

    def __len__(self) -> int:
        return len(self.offers)

    @cached_property
    def row_offsets(self) -> np.ndarray:
        customer_count, _ = self.matrix_shape
        return compute_row_offsets(self.customers, customer_count)

    @cached_property
    def _keys_with_sentinel(self) -> np.ndarray:
        _, offer_count = self.matrix_shape
        return np.append(compute_pair_keys(self.customers, self.offers, offer_count), np.iinfo(np.int64).max)

    def find_indices(self, customers: np.ndarray, offers: np.ndarray) -> np.ndarray:
        """Return each pair's index in the set, or -1. The two arrays are broadcast together."""
        _, offer_count = self.matrix_shape
        keys = compute_pair_keys(customers, offers, offer_count)
        indices = np.searchsorted(self._keys_with_sentinel, keys)
        return np.where(self._keys_with_sentinel[indices] == keys, indices, -1)

    def contains_pairs(self, customers: np.ndarray, offers: np.ndarray) -> np.ndarray:
        return self.find_indices(customers, offers) >= 0

    def get_offers(self, customer: int) -> np.ndarray:
        """Return one customer's offers, without computing `row_offsets` for all."""
        start, end = np.searchsorted(self.customers, np.array([customer, customer + 1], self.customers.dtype))
        return self.offers[start:end]

    def gather_rows(self, customers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for every pair of `customers`, its customer's position in that array and its index in the set."""
        return expand_ranges(self.row_offsets[customers], self.row_offsets[customers + 1])

    def reindex_pairs(self, customer_indices: np.ndarray, offer_indices: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return the pairs among other customers and offers, and each such pair's index in this set.

        The arguments give each other customer's and offer's index here, or -1. Both must preserve the order.
        """
        customer_count, offer_count = self.matrix_shape
        customers = _invert_indices(customer_indices, customer_count)[self.customers]
        offers = _invert_indices(offer_indices, offer_count)[self.offers]
        indices = np.flatnonzero((customers >= 0) & (offers >= 0))
        return type(self)(customers[indices], offers[indices], (len(customer_indices), len(offer_indices))), indices


def _invert_indices(indices: np.ndarray, row_count: int) -> np.ndarray:
    """Return the position in `indices` of each of `row_count` rows, or -1."""
    positions = np.full(row_count, -1, np.int32)
    is_known = indices >= 0
    positions[indices[is_known]] = np.flatnonzero(is_known)
    return positions


def merge_pair_sets(pair_sets: list[PairSet]) -> PairSet:
    """Return the union of one or more sets of the same shape."""
    nonempty_sets = [pairs for pairs in pair_sets if len(pairs)]
    if len(nonempty_sets) == 1:
        return nonempty_sets[0]
    customers = np.concatenate([pairs.customers for pairs in pair_sets])
    offers = np.concatenate([pairs.offers for pairs in pair_sets])
    return PairSet.from_arrays(customers, offers, pair_sets[0].matrix_shape)


def merge_excluded_pairs(responded: PairSet, exclude_responded: bool, *always_excluded: PairSet) -> PairSet:
    """Return the pairs that are never recommended: `always_excluded`, and `responded` if `exclude_responded`."""
    return merge_pair_sets([responded, *always_excluded] if exclude_responded else list(always_excluded))
