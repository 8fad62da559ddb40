"""A model's weights, in the form that the store saves, reindexes and erases."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ncf_pipeline.model.spec import ModelSpec


@dataclass(frozen=True)
class Checkpoint:
    """All the state of a recommender, grouped by what the first axis of each array indexes.

    Erasure and reindexing use these groups, never the names. The names are written to the store, and must be unique
    across the groups.

    Attributes:
        spec: The model's structure.
        customer_arrays: Arrays with one row for each customer. Erasing a customer deletes their row.
        offer_arrays: Arrays with one row for each offer.
        shared_arrays: Arrays whose shape depends on neither, and that hold no customer's data.
    """

    spec: ModelSpec
    customer_arrays: dict[str, np.ndarray] = field(default_factory=dict)
    offer_arrays: dict[str, np.ndarray] = field(default_factory=dict)
    shared_arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = [*self.customer_arrays, *self.offer_arrays, *self.shared_arrays]
        if len(set(names)) < len(names):
            raise ValueError(f"A checkpoint's array names must be unique across its groups, got {names}.")

    def reindex_rows(self, customer_indices: np.ndarray, offer_indices: np.ndarray, initial: Self) -> Self:
        """Return a copy for another set of customers and offers.

        Args:
            customer_indices: For each customer of the result, its row in this checkpoint, or -1 if it is new.
            offer_indices: The same for offers.
            initial: An untrained checkpoint of the result's shape, which supplies the new rows.
        """
        return replace(
            self,
            customer_arrays=_reindex_arrays(self.customer_arrays, customer_indices, initial.customer_arrays),
            offer_arrays=_reindex_arrays(self.offer_arrays, offer_indices, initial.offer_arrays),
            shared_arrays={name: array.copy() for name, array in self.shared_arrays.items()},
        )


def _reindex_arrays(
    arrays: dict[str, np.ndarray], indices: np.ndarray, initial_arrays: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    is_known = indices >= 0
    reindexed_arrays = {}
    for name, array in arrays.items():
        reindexed_arrays[name] = initial_arrays[name].copy()
        reindexed_arrays[name][is_known] = array[indices[is_known]]
    return reindexed_arrays
