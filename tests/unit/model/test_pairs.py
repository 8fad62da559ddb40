"""`PairSet`, against Python sets."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ncf_pipeline.model.data.pairs import MatrixShape, PairSet, merge_excluded_pairs
from tests.unit.model.builders import PROPERTY_SETTINGS, list_pairs

MATRIX_SHAPE = (5, 4)
CUSTOMER_COUNT, OFFER_COUNT = MATRIX_SHAPE
CUSTOMERS = st.integers(0, CUSTOMER_COUNT - 1)
PAIR_LISTS = st.lists(st.sampled_from(list(np.ndindex(MATRIX_SHAPE))), max_size=15)


def build_pair_set(pairs: list[tuple[int, int]], matrix_shape: MatrixShape = MATRIX_SHAPE) -> PairSet:
    customers, offers = np.array(pairs, np.int32).reshape(-1, 2).T
    return PairSet.from_arrays(customers, offers, matrix_shape)


@PROPERTY_SETTINGS
@given(pairs=PAIR_LISTS)
def test_pair_set_from_unordered_duplicates_is_sorted_and_distinct(pairs):
    assert list_pairs(build_pair_set(pairs)) == sorted(set(pairs))


@PROPERTY_SETTINGS
@given(pairs=PAIR_LISTS)
def test_find_indices_with_broadcast_arguments_gives_index_or_minus_one(pairs):
    expected = np.full(MATRIX_SHAPE, -1)
    for index, pair in enumerate(sorted(set(pairs))):
        expected[pair] = index
    actual = build_pair_set(pairs).find_indices(np.arange(CUSTOMER_COUNT)[:, None], np.arange(OFFER_COUNT))
    assert actual.tolist() == expected.tolist()


@PROPERTY_SETTINGS
@given(pairs=PAIR_LISTS, customer=CUSTOMERS)
def test_get_offers_for_any_customer_gives_their_sorted_offers(pairs, customer):
    expected = sorted({offer for pair_customer, offer in pairs if pair_customer == customer})
    assert build_pair_set(pairs).get_offers(customer).tolist() == expected


@PROPERTY_SETTINGS
@given(pairs=PAIR_LISTS, customers=st.lists(CUSTOMERS, max_size=6))
def test_gather_rows_with_repeated_customers_lists_pairs_of_each_position(pairs, customers):
    expected = [
        (position, index)
        for position, customer in enumerate(customers)
        for index, (pair_customer, _) in enumerate(sorted(set(pairs)))
        if pair_customer == customer
    ]
    positions, indices = build_pair_set(pairs).gather_rows(np.array(customers, np.int64))
    assert list(zip(positions, indices, strict=True)) == expected


@PROPERTY_SETTINGS
@given(responded=PAIR_LISTS, refused=PAIR_LISTS, exclude_responded=st.booleans())
def test_excluded_pairs_under_either_policy_equal_set_union(responded, refused, exclude_responded):
    actual = merge_excluded_pairs(build_pair_set(responded), exclude_responded, build_pair_set(refused))
    expected = {*responded, *refused} if exclude_responded else set(refused)
    assert list_pairs(actual) == sorted(expected)


def test_pair_set_with_more_cells_than_int32_keeps_pairs_distinct():
    pairs = [(0, 7), (2**16, 7), (2**20 - 1, 2**16 - 1)]
    assert list_pairs(build_pair_set(pairs, (2**20, 2**16))) == pairs
