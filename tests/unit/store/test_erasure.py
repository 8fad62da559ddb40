"""Erasure on small directories, and the declarations that it depends on."""

import hashlib
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from ncf_pipeline.model.spec import ModelSpec
from ncf_pipeline.store import erasure
from ncf_pipeline.store.artifacts import UndeclaredArtifactError, get_customer_id_columns
from ncf_pipeline.store.erasure import erase_customers, hash_customer_id
from ncf_pipeline.store.manifest_writer import write_manifest
from ncf_pipeline.store.parquet import read_parquet
from ncf_pipeline.store.registry import VersionRegistry
from ncf_pipeline.store.schema import TABLES
from ncf_pipeline.store.serialization import CorruptStoreError
from ncf_pipeline.store.tensor_files import (
    HEADER_KEY,
    Axis,
    TensorFile,
    declare_group,
    declare_pairs,
    load_tensor_file,
    save_tensor_file,
)
from ncf_pipeline.store.version import ArtifactDirectory
from tests.unit.store.builders import PROPERTY_SETTINGS, read_format_1_document

SALT = "salt"
ERASED_ID = "bob"
CUSTOMER_IDS = ["ann", ERASED_ID, "cyd"]
IS_RETAINED = np.array([True, False, True])
RAW_COLUMNS = ["customer_id", "offer_id", "occurred_at", "outcome"]
SPECS = {"model": ModelSpec("example", 1)}
CUSTOMER_TABLES = [table for table in TABLES.values() if "customer_id" in table.column_names]


def write_parquet(path, **columns):
    pq.write_table(pa.table(columns), path)


def create_store(directory):
    """Write `version/`, with three customers and one tensor file, and an empty `rules/`. Return the former."""
    (directory / "rules").mkdir()
    version_directory = directory / "version"
    version_directory.mkdir()
    write_parquet(version_directory / "customers.parquet", customer_id=CUSTOMER_IDS)
    arrays = declare_group("model", Axis.CUSTOMER, {"vectors": np.array([10, 11, 12])})
    save_tensor_file(version_directory / "weights.safetensors", TensorFile(arrays, SPECS))
    write_manifest(version_directory, {"version": "2025-03-01.1"})
    return version_directory


def run_erasure(version_directory, customer_ids=(ERASED_ID,)):
    hashes = [hash_customer_id(SALT, customer_id) for customer_id in customer_ids]
    registry = replace(VersionRegistry.create_empty(), erasure_salt=SALT, erased_customer_hashes=hashes)
    store_directory = version_directory.parent
    return erase_customers(registry, [ArtifactDirectory(version_directory)], store_directory / "rules", store_directory)


def read_files(directory):
    """Return the content of each entry of `directory`. A subdirectory has None."""
    return {path.name: path.read_bytes() if path.is_file() else None for path in directory.iterdir()}


def describe_file(content):
    return {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}


def add_unchecked_file(directory, file_name):
    """List `file_name` in the manifest without the declaration check of `write_manifest`."""
    document = ArtifactDirectory(directory).read_manifest_document()
    document["files"][file_name] = describe_file((directory / file_name).read_bytes())
    (directory / "manifest.json").write_text(json.dumps(document))


def write_undeclared_table(directory):
    write_parquet(directory / "sessions.parquet", user=CUSTOMER_IDS)
    return "sessions.parquet"


def write_undeclared_array(directory):
    header = {"arrays": {"model.vectors": {"axis": "customer"}}, "specs": {}}
    arrays = {"model.vectors": np.zeros(3), "model.sequences": np.zeros(3)}
    save_file(arrays, directory / "sessions.safetensors", {HEADER_KEY: json.dumps(header)})
    return "sessions.safetensors"


def write_tensor_file_without_header(directory):
    save_file({"model.sequences": np.zeros(3)}, directory / "sessions.safetensors")
    return "sessions.safetensors"


UNDECLARED_ARTIFACT_WRITERS = [write_undeclared_table, write_undeclared_array, write_tensor_file_without_header]


@pytest.fixture
def version_directory(tmp_path):
    return create_store(tmp_path)


@pytest.fixture(scope="module")
def erased_store(tmp_path_factory):
    """A store after the erasure of `ERASED_ID`."""
    directory = tmp_path_factory.mktemp("erased")
    version_directory = create_store(directory)
    write_parquet(version_directory / "offer_ids.parquet", offer_id=[ERASED_ID, "tea"])
    write_parquet(
        version_directory / "offer_audiences.parquet",
        offer_id=["jam", "jam", "jam", "tea", "tea"],
        customer_id=["cyd", ERASED_ID, "ann", ERASED_ID, "cyd"],
        rank=[1, 2, 3, 1, 2],
    )
    rejected_rows = [dict.fromkeys(RAW_COLUMNS) | {column: ERASED_ID} for column in RAW_COLUMNS]
    rejected_rows += [dict.fromkeys(RAW_COLUMNS), dict.fromkeys(RAW_COLUMNS) | {"customer_id": f"{ERASED_ID}2"}]
    pq.write_table(pa.Table.from_pylist(rejected_rows), version_directory / "rejected_rows.parquet")
    write_manifest(version_directory, {"version": "2025-03-01.1"})
    write_parquet(directory / "rules/opt_outs.parquet", customer_id=CUSTOMER_IDS)
    write_parquet(directory / "rules/.opt_outs.parquet.draft", customer_id=CUSTOMER_IDS)
    run_erasure(version_directory)
    return directory


@pytest.mark.parametrize("name", ["customers", "offers", "sequences"])
@pytest.mark.parametrize(
    ("axis", "expected_rows"), [(Axis.CUSTOMER, [0, 2]), (Axis.OFFER, [0, 1, 2]), (Axis.SHARED, [0, 1, 2])]
)
def test_drop_customer_rows_any_array_name_follows_declared_axis(name, axis, expected_rows):
    values = np.arange(6).reshape(3, 2)
    result = TensorFile(declare_group("model", axis, {name: values})).drop_customer_rows(IS_RETAINED)
    np.testing.assert_array_equal(result.get_group("model", axis)[name], values[expected_rows], strict=True)


@PROPERTY_SETTINGS
@given(st.lists(st.booleans(), min_size=5, max_size=5), st.lists(st.integers(0, 4), max_size=12))
def test_drop_customer_rows_any_pairs_still_index_same_customers(is_retained, pair_customers):
    pair_arrays = {"rows": np.array(pair_customers, np.int32), "customer_terms": np.arange(len(pair_customers))}
    arrays = declare_group("model", Axis.CUSTOMER, {"ids": np.arange(5)}) | declare_pairs("model", "rows", pair_arrays)
    result = TensorFile(arrays).drop_customer_rows(np.array(is_retained)).get_group("model")
    expected_pairs = [(index, customer) for index, customer in enumerate(pair_customers) if is_retained[customer]]
    assert list(zip(result["customer_terms"], result["ids"][result["rows"]], strict=True)) == expected_pairs
    assert result["rows"].dtype == np.int32


def test_drop_customer_rows_two_pair_lists_use_own_indices():
    arrays = declare_pairs("first", "rows", {"rows": np.array([1, 2]), "columns": np.array([7, 8])})
    arrays |= declare_pairs("second", "rows", {"rows": np.array([0, 1]), "columns": np.array([7, 8])})
    result = TensorFile(arrays).drop_customer_rows(IS_RETAINED)
    assert {name: array.values.tolist() for name, array in result.arrays.items()} == {
        "first.rows": [1],
        "first.columns": [8],
        "second.rows": [0],
        "second.columns": [7],
    }


def test_hash_customer_id_format_1_salt_equals_stored_hash():
    document = read_format_1_document("ledger.json")
    assert [hash_customer_id(document["salt"], "cust-0000007")] == document["forgotten"]


def test_hash_customer_id_padded_decomposed_id_equals_normalized_id():
    assert hash_customer_id(SALT, " Zoe\u0308\t") == hash_customer_id(SALT, "Zo\u00eb")


def test_erase_customers_id_map_and_tensor_file_lose_same_row(erased_store):
    tensor_file = load_tensor_file(erased_store / "version/weights.safetensors")
    assert read_parquet(erased_store / "version/customers.parquet").to_pydict() == {"customer_id": ["ann", "cyd"]}
    assert tensor_file.get_group("model", Axis.CUSTOMER)["vectors"].tolist() == [10, 12]


def test_erase_customers_tensor_file_keeps_specs(erased_store):
    assert load_tensor_file(erased_store / "version/weights.safetensors").specs == SPECS


def test_erase_customers_id_in_any_rejected_column_deletes_only_that_row(erased_store):
    assert read_parquet(erased_store / "version/rejected_rows.parquet").to_pylist() == [
        dict.fromkeys(RAW_COLUMNS),
        dict.fromkeys(RAW_COLUMNS) | {"customer_id": f"{ERASED_ID}2"},
    ]


def test_erase_customers_audience_member_renumbers_ranks(erased_store):
    assert read_parquet(erased_store / "version/offer_audiences.parquet").to_pydict() == {
        "offer_id": ["jam", "jam", "tea"],
        "customer_id": ["cyd", "ann", "cyd"],
        "rank": [1, 2, 1],
    }


def test_erase_customers_offer_with_same_id_is_kept(erased_store):
    assert read_parquet(erased_store / "version/offer_ids.parquet").to_pydict() == {"offer_id": [ERASED_ID, "tea"]}


def test_erase_customers_rewritten_files_update_checksums(erased_store):
    contents = read_files(erased_store / "version")
    document = json.loads(contents.pop("manifest.json"))
    assert document["files"] == {name: describe_file(content) for name, content in contents.items()}
    assert document["version"] == "2025-03-01.1"


def test_erase_customers_rules_directory_holds_no_erased_id(erased_store):
    tables = {path.name: read_parquet(path).to_pydict() for path in (erased_store / "rules").iterdir()}
    assert tables == {"opt_outs.parquet": {"customer_id": ["ann", "cyd"]}}


def test_erase_customers_several_ids_counts_distinct_ids_found(version_directory):
    write_parquet(version_directory.parent / "rules/exclusions.parquet", customer_id=[ERASED_ID, "dee"])
    assert run_erasure(version_directory, [ERASED_ID, "dee", "unknown"]) == 2


def test_erase_customers_unknown_id_changes_no_file(version_directory):
    original_files = read_files(version_directory)
    run_erasure(version_directory, ["unknown"])
    assert read_files(version_directory) == original_files


@pytest.mark.parametrize(
    ("function_name", "completed_call_count"),
    [
        ("save_tensor_file", 0),
        ("write_manifest", 0),
        ("move_atomically", 0),
        ("move_atomically", 1),
        ("move_atomically", 2),
        ("remove_path", 1),
    ],
)
def test_erase_customers_resumed_after_interruption_erases_once(
    version_directory, monkeypatch, function_name, completed_call_count
):
    original_function = getattr(erasure, function_name)
    calls = []

    def call_or_interrupt(*arguments):
        if len(calls) == completed_call_count:
            raise InterruptedError
        calls.append(arguments)
        return original_function(*arguments)

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(erasure, function_name, call_or_interrupt)
        run_erasure(version_directory)
    run_erasure(version_directory)

    directory = ArtifactDirectory(version_directory)
    assert read_parquet(directory.get_verified_path("customers.parquet"))["customer_id"].to_pylist() == ["ann", "cyd"]
    tensor_file = load_tensor_file(directory.get_verified_path("weights.safetensors"))
    assert tensor_file.get_group("model")["vectors"].tolist() == [10, 12]
    assert set(read_files(version_directory)) == {"customers.parquet", "weights.safetensors", "manifest.json"}


def test_erase_customers_corrupt_file_raises_corrupt_store_error(version_directory):
    shutil.copyfile(version_directory / "customers.parquet", version_directory / "weights.safetensors")
    with pytest.raises(CorruptStoreError, match=re.escape("weights.safetensors")):
        run_erasure(version_directory)


@pytest.mark.parametrize("write_artifact", UNDECLARED_ARTIFACT_WRITERS)
def test_erase_customers_undeclared_artifact_raises_undeclared_artifact_error(version_directory, write_artifact):
    file_name = write_artifact(version_directory)
    add_unchecked_file(version_directory, file_name)
    with pytest.raises(UndeclaredArtifactError, match=re.escape(file_name)):
        run_erasure(version_directory)


def test_erase_customers_undeclared_rules_file_raises_undeclared_artifact_error(version_directory):
    file_name = write_undeclared_table(version_directory.parent / "rules")
    with pytest.raises(UndeclaredArtifactError, match=re.escape(file_name)):
        run_erasure(version_directory)


@pytest.mark.parametrize("write_artifact", UNDECLARED_ARTIFACT_WRITERS)
def test_write_manifest_undeclared_artifact_raises_and_writes_nothing(tmp_path, write_artifact):
    file_name = write_artifact(tmp_path)
    with pytest.raises(UndeclaredArtifactError, match=re.escape(file_name)):
        write_manifest(tmp_path, {})
    assert list(read_files(tmp_path)) == [file_name]


@pytest.mark.parametrize("table", CUSTOMER_TABLES, ids=lambda table: table.name)
def test_published_table_with_customer_id_declares_it(tmp_path, table):
    assert "customer_id" in get_customer_id_columns(tmp_path / table.file_name)


@pytest.mark.parametrize("padding", [" ", "\r", "\N{NO-BREAK SPACE}", "\N{ZERO WIDTH SPACE}", "\ufeff"])
def test_hash_customer_id_with_invisible_padding_equals_hash_of_stored_id(padding):
    assert hash_customer_id(SALT, f"{padding}bob{padding}") == hash_customer_id(SALT, "bob")


def test_declare_group_pair_axis_without_customer_index_raises():
    with pytest.raises(UndeclaredArtifactError):
        declare_group("group", Axis.PAIR, {"rows": np.arange(3)})
