"""`Checkpoint.reindex_rows`, against a loop over rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.spec import ModelSpec
from tests.unit.model.builders import PROPERTY_SETTINGS

SPEC = ModelSpec("dot", 2)
CUSTOMER_COUNT = 5
OFFER_COUNT = 3
NEW_ROW = -1


def generate_checkpoint(customer_count: int, offer_count: int, seed: int) -> Checkpoint:
    rng = np.random.default_rng(seed)
    return Checkpoint(
        SPEC,
        customer_arrays={"vectors": rng.random((customer_count, 2)), "counts": rng.integers(0, 1000, customer_count)},
        offer_arrays={"tensors": rng.random((offer_count, 2, 2), np.float32)},
        shared_arrays={"weights": rng.random(4)},
    )


def list_arrays(checkpoint: Checkpoint) -> list[np.ndarray]:
    return list((checkpoint.customer_arrays | checkpoint.offer_arrays | checkpoint.shared_arrays).values())


def assert_reindexed_group(actual_arrays, arrays, initial_arrays, indices) -> None:
    assert actual_arrays.keys() == arrays.keys()
    for name, array in arrays.items():
        rows = [initial_arrays[name][row] if index == NEW_ROW else array[index] for row, index in enumerate(indices)]
        np.testing.assert_array_equal(actual_arrays[name], np.array(rows), strict=True)


@PROPERTY_SETTINGS
@given(
    customers=st.lists(st.integers(NEW_ROW, CUSTOMER_COUNT - 1), min_size=1, max_size=8),
    offers=st.lists(st.integers(NEW_ROW, OFFER_COUNT - 1), min_size=1, max_size=8),
)
def test_reindex_rows_with_any_indices_copies_known_rows_and_initializes_new_rows(customers, offers):
    checkpoint = generate_checkpoint(CUSTOMER_COUNT, OFFER_COUNT, seed=0)
    initial = generate_checkpoint(len(customers), len(offers), seed=1)

    result = checkpoint.reindex_rows(np.array(customers), np.array(offers), initial)

    assert_reindexed_group(result.customer_arrays, checkpoint.customer_arrays, initial.customer_arrays, customers)
    assert_reindexed_group(result.offer_arrays, checkpoint.offer_arrays, initial.offer_arrays, offers)
    np.testing.assert_array_equal(result.shared_arrays["weights"], checkpoint.shared_arrays["weights"])


def test_reindex_rows_with_identity_indices_shares_no_memory_with_its_inputs():
    checkpoint = generate_checkpoint(CUSTOMER_COUNT, OFFER_COUNT, seed=0)
    initial = generate_checkpoint(CUSTOMER_COUNT, OFFER_COUNT, seed=1)
    result = checkpoint.reindex_rows(np.arange(CUSTOMER_COUNT), np.arange(OFFER_COUNT), initial)
    input_arrays = list_arrays(checkpoint) + list_arrays(initial)
    assert not any(np.shares_memory(output, array) for output in list_arrays(result) for array in input_arrays)


def test_checkpoint_with_same_name_in_two_groups_raises_value_error():
    with pytest.raises(ValueError):
        Checkpoint(SPEC, customer_arrays={"weights": np.zeros(2)}, shared_arrays={"weights": np.zeros(2)})
