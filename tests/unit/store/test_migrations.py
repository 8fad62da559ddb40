"""Reading store format 1. `tests/fixtures/README.md` describes the fixture."""

from collections import Counter

import numpy as np
import pytest
from safetensors.numpy import save_file

from ncf_pipeline.model.spec import ModelSpec
from ncf_pipeline.store.artifacts import UndeclaredArtifactError
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.serialization import serialize_record
from ncf_pipeline.store.tensor_files import Axis, load_tensor_file
from tests.unit.store.builders import extract_format_1_files, read_format_1_document

DOT_SPEC = ModelSpec("dot", 4, {"product_dim": 4, "mlp_dim": 0, "hidden_dims": ()})
NEUMF_SPEC = ModelSpec("neumf", 8, {"product_dim": 4, "mlp_dim": 4, "hidden_dims": (4,)})
DOT_VERSION = "2025-03-07.1"
REJECTED_VERSION = "2025-03-08.1"
NEUMF_VERSIONS = ["2025-03-09.1", "2025-03-10.1", "2025-03-11.1"]
VALID_VERSIONS = [DOT_VERSION, *NEUMF_VERSIONS]
CUSTOMER_COUNT = 79
OFFER_COUNT = 25
# The current name of each head weight, by its name in format 1.
HEAD_WEIGHT_NAMES = {
    "lift": "personalization",
    "lift_by_activity": "personalization_by_activity",
    "likeness_to_latest": "similarity_to_latest",
    "likeness_to_recent": "similarity_to_recent",
    "trend": "trend",
    "appeal": "residual_offer_bias",
    "promise": "content_prior",
    "constant": "intercept",
    "activity": "activity",
    "recent_activity": "recent_activity",
    "warm": "is_warm",
    "centre": "customer_mean_logit",
    "taken": "has_responded",
    "taken_once": "has_one_response",
    "times_taken": "response_count",
    "visits": "session_count",
    "offer_repeat_rate": "offer_repeat_rate",
    "taken_lately": "response_count_14d",
    "taken_this_season": "response_count_60d",
    "days_since_taken": "days_since_last_response",
    "days_of_taking": "response_span_days",
    "taste_if_taken": "repeat_discount",
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format_1")
    extract_format_1_files(directory, "*.json", "*.safetensors")
    return ModelStore(directory / "ncf_store")


def load_version_file(store, version, file_name):
    return load_tensor_file(store.open_version(version).get_verified_path(file_name))


def test_registry_format_1_preserves_every_value(store):
    document = read_format_1_document("ledger.json")
    added_values = {
        "entries": [entry | {"trial": False} for entry in document["entries"]],
        "counters_at_erasure": document["counters"],
        "revisions": [
            {
                "revision": index + 1,
                "cause": period["cause"],
                "version": period["version"],
                "created_at": period["live_from"],
            }
            for index, period in enumerate(document["spells"])
        ],
    }
    assert {"format": 1, **serialize_record(store.load_registry())} == document | added_values


@pytest.mark.parametrize(
    ("version", "expected_spec", "expected_branch_dims"),
    [
        (DOT_VERSION, DOT_SPEC, (4, 0)),
        (REJECTED_VERSION, DOT_SPEC, (4, 0)),
        *((version, NEUMF_SPEC, (4, 4)) for version in NEUMF_VERSIONS),
    ],
)
def test_manifest_format_1_has_model_spec(store, version, expected_spec, expected_branch_dims):
    training = store.open_version(version).manifest.training
    assert training.spec == expected_spec
    assert training.branch_dims == expected_branch_dims


@pytest.mark.parametrize("version", VALID_VERSIONS)
def test_manifest_format_1_renames_head_weights(store, version):
    stored_weights = read_format_1_document(f"versions/{version}/manifest.json")["head"]
    expected_weights = {HEAD_WEIGHT_NAMES[name]: weight for name, weight in stored_weights.items()}
    assert store.open_version(version).manifest.evaluation.head_weights == expected_weights


def test_manifest_format_1_rejected_lacks_later_records(store):
    manifest = store.open_version(REJECTED_VERSION).manifest
    assert manifest.outcome.rejection_reason == store.load_registry().get_version(REJECTED_VERSION).reason
    assert (manifest.evaluation, manifest.alignment, manifest.scoring) == (None, None, None)


def test_manifest_format_1_refreshed_lists_has_files(store):
    assert store.open_refreshed_lists(store.load_registry()).has_file("offer_scores.parquet")


@pytest.mark.parametrize("version", VALID_VERSIONS)
@pytest.mark.parametrize("file_name", ["blind.safetensors", "weights.safetensors", "pairs.safetensors"])
def test_tensor_file_format_1_has_axes_that_match_shapes(store, version, file_name):
    arrays = load_version_file(store, version, file_name).arrays
    axes_by_length = {CUSTOMER_COUNT: Axis.CUSTOMER, OFFER_COUNT: Axis.OFFER}
    expected_axes = {
        name: Axis.PAIR
        if name.startswith(("pairs.", "head.past_"))
        else axes_by_length.get(len(array.values), Axis.SHARED)
        for name, array in arrays.items()
    }
    assert {name: array.axis for name, array in arrays.items()} == expected_axes


@pytest.mark.parametrize(
    ("file_name", "expected_array_counts"),
    [
        ("weights.safetensors", {"head.past_customer": 3}),
        ("pairs.safetensors", {"pairs.responded_customer": 2, "pairs.refused_customer": 2}),
    ],
)
def test_tensor_file_format_1_pairs_name_their_customer_index(store, file_name, expected_array_counts):
    arrays = load_version_file(store, NEUMF_VERSIONS[0], file_name).arrays
    pair_arrays = [array for array in arrays.values() if array.axis is Axis.PAIR]
    assert Counter(array.customer_index for array in pair_arrays) == expected_array_counts
    assert all(len(array.values) == len(arrays[array.customer_index].values) for array in pair_arrays)


@pytest.mark.parametrize("version", VALID_VERSIONS)
def test_inferred_specs_format_1_equal_manifest_spec(store, version):
    expected_specs = {"network": store.open_version(version).manifest.training.spec}
    if version in NEUMF_VERSIONS:
        expected_specs["baseline"] = DOT_SPEC
    assert load_version_file(store, version, "blind.safetensors").specs == expected_specs


def test_inferred_spec_learned_product_weights_is_gmf(tmp_path):
    path = tmp_path / "blind.safetensors"
    save_file({"network.h": np.array([1, 0.5, 1]), "network.offers": np.zeros((2, 4))}, path)
    expected_spec = ModelSpec("gmf", 3, {"product_dim": 3, "mlp_dim": 0, "hidden_dims": ()})
    assert load_tensor_file(path).specs == {"network": expected_spec}


def test_inferred_spec_empty_product_branch_is_mlp(tmp_path):
    arrays = {"network.h": np.zeros(0), "network.offers": np.zeros((2, 4))}
    for index, (output_dim, input_dim) in enumerate([(5, 6), (2, 5), (1, 2)]):
        arrays[f"network.layers.{index}.weight"] = np.zeros((output_dim, input_dim))
        arrays[f"network.layers.{index}.bias"] = np.zeros(output_dim)
    path = tmp_path / "blind.safetensors"
    save_file(arrays, path)
    expected_spec = ModelSpec("mlp", 3, {"product_dim": 0, "mlp_dim": 3, "hidden_dims": (5, 2)})
    assert load_tensor_file(path).specs == {"network": expected_spec}


def test_tensor_file_format_1_unknown_array_raises_undeclared_artifact_error(tmp_path):
    path = tmp_path / "blind.safetensors"
    save_file({"network.customers": np.zeros((2, 4)), "network.customers_sequences": np.zeros((2, 3))}, path)
    with pytest.raises(UndeclaredArtifactError, match="customers_sequences"):
        load_tensor_file(path)
