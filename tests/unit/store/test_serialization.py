"""The stored keys are literals here, so that renaming a Python field cannot change the store format."""

import json
import math
import re
from dataclasses import fields, is_dataclass, replace
from typing import get_args

import pytest
from pydantic.fields import FieldInfo

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.store import manifest as manifest_module
from ncf_pipeline.store import registry as registry_module
from ncf_pipeline.store import version as version_module
from ncf_pipeline.store.manifest import Manifest, OutcomeRecord
from ncf_pipeline.store.manifest_writer import write_manifest
from ncf_pipeline.store.migrations import STORE_FORMAT
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.registry import PromotionCause, RejectionCause, TrainingMode, VersionStatus
from ncf_pipeline.store.serialization import CorruptStoreError, serialize_record
from ncf_pipeline.store.version import FileMetadata, VersionArtifacts
from tests.unit.store.builders import CHECK, EVALUATION, INPUTS, MANIFEST, TRAINING, build_metric, build_registry

# `Manifest` has no keys of its own: it merges those of its records.
RECORD_TYPES = [
    member
    for module in (registry_module, manifest_module, version_module)
    for member in vars(module).values()
    if is_dataclass(member) and member.__module__ == module.__name__ and member is not Manifest
]
REGISTRY = build_registry(1, 2)
REGISTRY_KEYS = (
    "entries spells revisions live counters retired pruned served salt forgotten counters_at_erasure erasing "
    "warehouse home"
)
RECORDS_WITH_KEYS = [
    (REGISTRY, REGISTRY_KEYS),
    (
        REGISTRY.champion,
        "version cutoff status reason mode parent_version architecture interactions created_at headline fingerprint "
        "events rejected_by rolled_back trial",
    ),
    (REGISTRY.champion_periods[0], "version live_from live_to cause"),
    (CHECK, "expectation severity passed observed value"),
    (EVALUATION.metrics[0], "ranker evaluation metric value ci_low ci_high measured_version"),
    (
        INPUTS,
        "version parent_version cutoff config reading events fingerprint rows checks quarantined_days accepted_changes "
        "listed_customers",
    ),
    (manifest_module.DailyPairing(TRAINING.last_full_retrain, 0.75, 100), "day auc responses"),
    (
        TRAINING,
        "labelled timed holdout_start holdout_days advice mode mode_reason last_full model_spec branch_dims "
        "architecture_reason epochs training_seconds customers offers variance objective_provisional has_interest "
        "interest_target searched_interactions",
    ),
    (EVALUATION, "head uses_network metrics headline best_baseline calibration served_baseline pairing_history gate"),
    (MANIFEST.alignment, "alignment"),
    (MANIFEST.scoring, "eligibility tables drift"),
    (MANIFEST.outcome, "rejected warnings"),
    (FileMetadata(1, "checksum"), "bytes sha256"),
]
KEYS_BY_RECORD_TYPE = {type(record): keys.split() for record, keys in RECORDS_WITH_KEYS}
RECORDS_BY_TYPE = {type(record): record for record, _ in RECORDS_WITH_KEYS}


def has_alias(field):
    return any(isinstance(annotation, FieldInfo) and annotation.alias for annotation in get_args(field.type))


def write_and_load_manifest(directory, document):
    write_manifest(directory, document)
    return VersionArtifacts(directory).manifest


def write_and_load_registry(directory, document):
    (directory / "ledger.json").write_text(json.dumps(document))
    return ModelStore(directory).load_registry()


@pytest.fixture
def registry_document():
    return {"format": STORE_FORMAT, **serialize_record(REGISTRY)}


@pytest.mark.parametrize("record_type", RECORD_TYPES)
def test_record_every_field_declares_alias(record_type):
    assert [field.name for field in fields(record_type) if not has_alias(field)] == []


@pytest.mark.parametrize("record_type", RECORD_TYPES)
def test_record_serialized_has_released_keys(record_type):
    assert sorted(serialize_record(RECORDS_BY_TYPE[record_type])) == sorted(KEYS_BY_RECORD_TYPE[record_type])


@pytest.mark.parametrize(
    ("enum_type", "expected_values"),
    [
        (VersionStatus, {"champion", "challenger", "archived", "rejected"}),
        (TrainingMode, {"full", "incremental"}),
        (RejectionCause, {"validation", "rewrite", "health", "gate"}),
        (PromotionCause, {"published", "promote", "rollback"}),
        (manifest_module.EvaluationKind, {"holdout", "realised"}),
    ],
)
def test_enum_stored_has_released_values(enum_type, expected_values):
    assert {member.value for member in enum_type} == expected_values


def test_model_spec_serialized_has_released_keys():
    assert serialize_record(TRAINING)["model_spec"] == {
        "architecture": "neumf",
        "embedding_dim": 12,
        "hyperparameters": {"product_dim": 8, "mlp_dim": 4, "hidden_dims": [16, 8]},
    }


@pytest.mark.parametrize(
    "manifest",
    [
        pytest.param(MANIFEST, id="published"),
        pytest.param(Manifest(INPUTS, OutcomeRecord("reason", ())), id="rejected_by_validation"),
        pytest.param(Manifest(INPUTS, OutcomeRecord("reason", ()), TRAINING), id="rejected_by_health_check"),
        pytest.param(Manifest(INPUTS, OutcomeRecord("reason", ()), TRAINING, EVALUATION), id="rejected_by_gate"),
    ],
)
def test_manifest_written_and_loaded_is_equal(tmp_path, manifest):
    assert write_and_load_manifest(tmp_path, manifest.to_document()) == manifest


def test_manifest_nonfinite_metric_is_preserved(tmp_path):
    metric = build_metric("model", "auc", math.nan, ci_low=math.nan, ci_high=math.inf)
    manifest = replace(MANIFEST, evaluation=replace(EVALUATION, metrics=(metric,)))
    (loaded_metric,) = write_and_load_manifest(tmp_path, manifest.to_document()).evaluation.metrics
    assert math.isnan(loaded_metric.value)
    assert math.isnan(loaded_metric.ci_low)
    assert loaded_metric.ci_high == math.inf


def test_manifest_config_without_newer_setting_has_its_default(tmp_path):
    document = MANIFEST.to_document()
    document["config"]["model"] = {"seed": 5}
    assert write_and_load_manifest(tmp_path, document).inputs.config.model == ModelConfig(seed=5)


@pytest.mark.parametrize("key", ["fingerprint", "rejected", "model_spec", "head", "tables"])
def test_manifest_missing_key_raises_corrupt_store_error(tmp_path, key):
    document = MANIFEST.to_document()
    del document[key]
    with pytest.raises(CorruptStoreError, match=re.escape("manifest.json")):
        write_and_load_manifest(tmp_path, document)


def test_manifest_newer_format_is_refused_but_not_corrupt(tmp_path):
    with pytest.raises(PipelineError, match=re.escape("manifest.json")) as error:
        write_and_load_manifest(tmp_path, MANIFEST.to_document() | {"format": STORE_FORMAT + 1})
    assert not isinstance(error.value, CorruptStoreError)


def test_registry_written_and_loaded_is_equal(tmp_path, registry_document):
    assert write_and_load_registry(tmp_path, registry_document) == REGISTRY


@pytest.mark.parametrize("key", ["format", *REGISTRY_KEYS.split()])
def test_registry_missing_key_raises_corrupt_store_error(tmp_path, registry_document, key):
    del registry_document[key]
    with pytest.raises(CorruptStoreError, match=re.escape("ledger.json")):
        write_and_load_registry(tmp_path, registry_document)


@pytest.mark.parametrize("content", [b"", b'{"format": 2, "entr', b"[]", b"null", b"\xff"])
def test_registry_malformed_file_raises_corrupt_store_error(tmp_path, content):
    (tmp_path / "ledger.json").write_bytes(content)
    with pytest.raises(CorruptStoreError, match=re.escape("ledger.json")):
        ModelStore(tmp_path).load_registry()


def test_registry_missing_file_with_committed_version_raises_corrupt_store_error(tmp_path):
    (tmp_path / "versions" / "2025-03-01.1").mkdir(parents=True)
    with pytest.raises(CorruptStoreError, match=re.escape("ledger.json")):
        ModelStore(tmp_path).load_registry()


def test_registry_newer_format_is_refused_but_not_corrupt(tmp_path, registry_document):
    with pytest.raises(PipelineError, match=re.escape("ledger.json")) as error:
        write_and_load_registry(tmp_path, registry_document | {"format": STORE_FORMAT + 1})
    assert not isinstance(error.value, CorruptStoreError)
