"""The attribute values that a tower has embeddings for. They are matched by key, since their indices change."""

import numpy as np

from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.pairs import PairSet

NO_KEYS = np.zeros(0, np.int64)


def select_value_keys(attributes: Attributes | None, is_trained: np.ndarray, min_trained_count: int) -> np.ndarray:
    """Return the sorted keys of the values that several rows share, at least `min_trained_count` of them trained."""
    if attributes is None:
        return NO_KEYS
    row_counts = np.bincount(attributes.entry_values, minlength=attributes.value_count)
    trained_counts = np.bincount(attributes.entry_values, is_trained[attributes.entry_rows], attributes.value_count)
    return np.unique(attributes.get_value_keys()[(row_counts > 1) & (trained_counts >= min_trained_count)])


def find_key_indices(keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    """Return the index of each of `keys` in `sorted_keys`, or -1."""
    return np.where(np.isin(keys, sorted_keys), np.searchsorted(sorted_keys, keys), -1)


def index_attributes(attributes: Attributes | None, sorted_keys: np.ndarray, row_count: int) -> Attributes:
    """Return `attributes` with a column for each of `sorted_keys`, and without any other value."""
    matrix_shape = row_count, len(sorted_keys)
    if attributes is None or not len(sorted_keys):
        return Attributes(PairSet.create_empty(matrix_shape), sorted_keys)
    columns = find_key_indices(attributes.get_value_keys(), sorted_keys)[attributes.entry_values]
    is_known = columns >= 0
    matrix = PairSet.from_arrays(attributes.entry_rows[is_known], columns[is_known], matrix_shape)
    return Attributes(matrix, sorted_keys)
