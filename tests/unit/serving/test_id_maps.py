"""The mapping between ids and indices."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncf_pipeline.serving.id_maps import PREFILTER_SIZE_RATIO, IdMaps, lookup_indices
from ncf_pipeline.store.manifest_writer import write_manifest
from ncf_pipeline.store.serialization import CorruptStoreError
from ncf_pipeline.store.version import VersionArtifacts
from tests.unit.store.builders import PROPERTY_SETTINGS

ID_MAPS = IdMaps(pa.array(["ann", "bob", "cyd"]), pa.array(["jam", "tea"]))


@pytest.fixture
def version(tmp_path):
    pq.write_table(pa.table({"customer_id": ID_MAPS.customers}), tmp_path / "customers.parquet")
    pq.write_table(pa.table({"offer_id": ID_MAPS.offers}), tmp_path / "offer_ids.parquet")
    write_manifest(tmp_path, {})
    return VersionArtifacts(tmp_path)


@pytest.mark.parametrize("known_count", [4, 8 * PREFILTER_SIZE_RATIO], ids=["direct", "prefiltered"])
@PROPERTY_SETTINGS
@given(ids=st.lists(st.sampled_from(["0", "1", "3", "03", "40", "unknown", None]), max_size=6))
def test_lookup_indices_any_ids_equal_dictionary_lookup(known_count, ids):
    known_ids = sorted(map(str, range(known_count)))
    indices_by_id = {known_id: index for index, known_id in enumerate(known_ids)}
    assert lookup_indices(ids, pa.array(known_ids)).tolist() == [indices_by_id.get(value, -1) for value in ids]


@pytest.mark.parametrize("ids", [[7, 8], np.array([7, 8]), pa.chunked_array([[7], [8]])])
def test_lookup_indices_integer_ids_match_decimal_text(ids):
    assert lookup_indices(ids, pa.array(["007", "7"])).tolist() == [1, -1]


def test_lookup_indices_no_known_ids_returns_minus_one():
    assert lookup_indices(["ann"], pa.array([], pa.string())).tolist() == [-1]


def test_encode_pairs_unknown_null_and_duplicate_rows_are_dropped():
    table = pa.table(
        {
            "customer_id": ["cyd", "ann", "cyd", "unknown", "bob", "bob"],
            "offer_id": ["jam", "tea", "jam", "jam", "unknown", None],
        }
    )
    pairs = ID_MAPS.encode_pairs(table)
    assert (pairs.customers.tolist(), pairs.offers.tolist(), pairs.matrix_shape) == ([0, 2], [1, 0], (3, 2))


def test_from_version_intact_files_returns_ids(version):
    assert IdMaps.from_version(version) == ID_MAPS


@pytest.mark.parametrize(
    ("file_name", "column"), [("customers.parquet", "customer_id"), ("offer_ids.parquet", "offer_id")]
)
def test_from_version_modified_file_raises_corrupt_store_error(version, file_name, column):
    pq.write_table(pa.table({column: ["modified"]}), version.path / file_name)
    with pytest.raises(CorruptStoreError, match=re.escape(file_name)):
        IdMaps.from_version(version)
