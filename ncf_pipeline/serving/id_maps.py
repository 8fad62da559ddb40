"""The mapping from ids and attribute values to the model's indices."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.pairs import MatrixShape, PairSet
from ncf_pipeline.store.artifacts import CUSTOMER_IDS_FILE, OFFER_IDS_FILE
from ncf_pipeline.store.parquet import read_column
from ncf_pipeline.store.version import VersionArtifacts

# `index_in` hashes the known ids. If they outnumber the queries by this factor, it is faster to filter them first.
PREFILTER_SIZE_RATIO = 8
VALUE_KEY_BYTES = 8


def to_string_array(ids: Any) -> pa.Array | pa.ChunkedArray:
    """Convert a sequence or an Arrow array of ids to Arrow strings. Integers become their decimal text."""
    array = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else pa.array(ids)
    return array.cast(pa.string())


def lookup_indices(ids: Any, known_ids: pa.Array) -> np.ndarray:
    """Return the index of each of `ids` in `known_ids`, or -1."""
    ids = to_string_array(ids)
    indices = np.arange(len(known_ids))
    if len(ids) < len(known_ids) // PREFILTER_SIZE_RATIO:
        indices = indices[np.array(pc.is_in(known_ids, ids))]
        known_ids = known_ids.take(indices)
    positions = np.array(pc.index_in(ids, known_ids).fill_null(-1))
    return np.append(indices, -1)[positions]


def encode_attribute_labels(rows: np.ndarray, labels: pa.ChunkedArray, row_count: int) -> Attributes | None:
    """Return the matrix that has each of `labels` in its row, if any. Lower-cased labels are numbered in order."""
    if not len(labels):
        return None
    values = pc.utf8_lower(labels)
    distinct_values = pc.unique(values).sort()
    matrix_shape = row_count, len(distinct_values)
    matrix = PairSet.from_arrays(rows, lookup_indices(values, distinct_values), matrix_shape)
    return Attributes(matrix, np.array([_hash_value(value) for value in distinct_values.to_pylist()], np.int64))


def _hash_value(value: str) -> int:
    """Return the key of an attribute value. Checkpoints store it, so it must be the same in every release."""
    return int.from_bytes(hashlib.blake2b(value.encode(), digest_size=VALUE_KEY_BYTES).digest(), signed=True)


@dataclass(frozen=True)
class IdMaps:
    """The id at each index. Both arrays are sorted, so a tie that is broken by index is broken by id."""

    customers: pa.Array
    offers: pa.Array

    @classmethod
    def from_directory(cls, directory: Path) -> IdMaps:
        customers = read_column(directory / CUSTOMER_IDS_FILE, "customer_id")
        return cls(customers, read_column(directory / OFFER_IDS_FILE, "offer_id"))

    @classmethod
    def from_version(cls, version: VersionArtifacts) -> IdMaps:
        version.get_verified_path(CUSTOMER_IDS_FILE)
        version.get_verified_path(OFFER_IDS_FILE)
        return cls.from_directory(version.path)

    @property
    def matrix_shape(self) -> MatrixShape:
        return len(self.customers), len(self.offers)

    def encode_pairs(self, table: pa.Table) -> PairSet:
        """Return the pairs of `table`'s `customer_id` and `offer_id` whose ids are both known."""
        customers = lookup_indices(table["customer_id"], self.customers)
        offers = lookup_indices(table["offer_id"], self.offers)
        is_known = (customers >= 0) & (offers >= 0)
        return PairSet.from_arrays(customers[is_known], offers[is_known], self.matrix_shape)
