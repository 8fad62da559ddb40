"""The attributes of customers or of offers, as a sparse binary matrix."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ncf_pipeline.model.data.pairs import PairSet


@dataclass(frozen=True)
class Attributes:
    """A matrix with a row for each customer or offer, and a column for each attribute value, such as `colour=red`.

    Attributes:
        matrix: Its entries.
        value_keys: [value count] int64. A hash of each value, which unlike its index is the same in every version.
            With None, the indices serve as keys.
    """

    matrix: PairSet
    value_keys: np.ndarray | None = None

    @property
    def value_count(self) -> int:
        return self.matrix.matrix_shape[1]

    def get_value_keys(self) -> np.ndarray:
        return np.arange(self.value_count) if self.value_keys is None else self.value_keys

    @property
    def entry_rows(self) -> np.ndarray:
        return self.matrix.customers

    @property
    def entry_values(self) -> np.ndarray:
        return self.matrix.offers

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the attributes of the ascending `rows`, which are renumbered by their position in that array."""
        matrix, _ = self.matrix.reindex_pairs(rows, np.arange(self.value_count))
        return replace(self, matrix=matrix)
