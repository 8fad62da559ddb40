"""Equal inputs hash equally in every release. The literal hashes are those of the format-1 fixture."""

from dataclasses import asdict, dataclass, fields, replace
from datetime import date
from functools import reduce
from pathlib import Path

import pytest

from ncf_pipeline.config.loading import load_config
from ncf_pipeline.config.schema import ColumnMapping, PipelineConfig, SourceConfig, TableSourceConfig
from ncf_pipeline.partitions import Partition
from ncf_pipeline.steps import fingerprint
from ncf_pipeline.steps.fingerprint import (
    compute_config_hash,
    compute_fingerprint,
    compute_interactions_hash,
    compute_source_config_hash,
)
from tests.unit.store.builders import extract_format_1_files, read_format_1_document

CONFIG = PipelineConfig(SourceConfig("history.csv"))
PARTITION = Partition(date(2025, 3, 11), 1, "UTC")
CUTOFF = "2025-03-12T00:00:00+00:00"
FORMAT_1_VERSION = "2025-03-11.1"
# The fixture does not store these two inputs of that version. They are the result of ingesting its sources.
FORMAT_1_EVENTS_HASH = "1852:17496983634015769514623"
FORMAT_1_REFERENCE_CHECKSUMS = {
    Path("offers.parquet"): "b113c00f351d5dbd682add1b388b961ec541a02c39811a67dc7316de889a7d89",
    Path("exclusions.parquet"): "9ed120e11707013d796fb80aaf08e93449b7977646c6b66dbf90cb52e1c21bab",
    Path("opt_outs.parquet"): "2a9c149d265b3e0d5034961d7ebde793974918bc8ddbf3f7d250f562d75049bb",
}
HASHED_SECTIONS = ["source.outcomes", "validation", "model", "scoring"]
# Each setting, with a value other than its default.
SOURCE_SETTINGS = {
    "source.timezone": "Europe/Berlin",
    "source.tenant": "north",
    "source.filter": {"channel": ("web",)},
    "source.outcomes.positive": ("bought",),
    "source.outcomes.interest": ("compared",),
    "source.outcomes.negative": ("returned",),
    "source.outcomes.exposure": ("shown",),
    "source.outcomes.suppress": (),
    "source.outcomes.ignore": ("test",),
    "source.outcomes.attribution_days": 3.0,
    "source.outcomes.min_positive_rating": 3.0,
    "source.anonymous_ids": ("0",),
}
HASHED_SETTINGS = SOURCE_SETTINGS | {
    "source.lookback_days": 90,
    "validation.max_bad_share": 0.5,
    "validation.max_rewritten_share": 0.5,
    "validation.max_turnover_share": 0.9,
    "validation.max_removed_rule_share": 0.5,
    "model.architecture": "gmf",
    "model.embedding_dim": 8,
    "model.hidden_dims": (32, 16),
    "model.learning_rate": 0.1,
    "model.weight_decay": 0.1,
    "model.loss": "softmax",
    "model.labelled": False,
    "model.seed": 1,
    "model.recency": False,
    "model.trend": False,
    "model.max_epochs": 2,
    "model.full_every": 2,
    "model.window_days": 2,
    "model.device": "cpu",
    "scoring.top_k": 2,
    "scoring.audience_size": 2,
    "scoring.similar_k": 2,
    "scoring.exclude_responded": False,
    "scoring.compute_shap": True,
    "scoring.shap_offers": 2,
    "scoring.shap_samples": 2,
}
# The location and format of a source affect a version only through the rows that are read.
UNHASHED_SETTINGS = {
    "source.uri": "moved.csv",
    "source.table": "events",
    "source.header": ("user", "item"),
    "source.separator": ";",
    "source.encoding": "cp1252",
    "source.time_format": "day-first",
    "source.columns": ColumnMapping(customer_id="user"),
    "source.offers": TableSourceConfig("offers.csv"),
    "source.customers": TableSourceConfig("customers.csv"),
    "source.exclusions": TableSourceConfig("exclusions.csv"),
    "validation.expectation_suite": "suite.json",
    "scoring.ray_address": "auto",
    "store.path": "moved",
    "store.keep_versions": 2,
}


def get_section(key):
    return reduce(getattr, key.split("."), CONFIG)


def replace_setting(section, key, value):
    name, _, nested_key = key.partition(".")
    if nested_key:
        value = replace_setting(getattr(section, name), nested_key, value)
    return replace(section, **{name: value})


def add_new_setting(section_key, value):
    """Return `CONFIG` with a setting `new_setting`, whose default is 1, added to one section."""
    section = get_section(section_key)

    @dataclass(frozen=True)
    class ExtendedSection(type(section)):
        new_setting: int = 1

    return replace_setting(CONFIG, section_key, ExtendedSection(**asdict(section), new_setting=value))


@pytest.fixture(scope="module")
def format_1_config(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format_1")
    extract_format_1_files(directory, "ncf.toml")
    return load_config(directory / "ncf.toml")


@pytest.fixture
def format_1_entry():
    entries = read_format_1_document("ledger.json")["entries"]
    return next(entry for entry in entries if entry["version"] == FORMAT_1_VERSION)


def test_source_config_hash_format_1_config_equals_stored_hash(format_1_config):
    stored_hash = read_format_1_document(f"versions/{FORMAT_1_VERSION}/manifest.json")["reading"]
    assert compute_source_config_hash(format_1_config, PARTITION) == stored_hash == "df9eb2a0190121e530b299d25ef71715"


def test_config_hash_format_1_config_equals_stored_hash(format_1_config):
    stored_hash = read_format_1_document("staging/2025-03-11/state.json")["settings"]
    assert compute_config_hash(format_1_config, PARTITION) == stored_hash == "0fe2679f9e47b6e9d20084ba35f57ba0"


def test_interactions_hash_format_1_events_equals_stored_hash(format_1_config, format_1_entry):
    interactions_hash = compute_interactions_hash(FORMAT_1_EVENTS_HASH, format_1_config, PARTITION)
    assert interactions_hash == format_1_entry["events"] == "5d2e7959e8ed1c7987d461a866342d7f"


def test_fingerprint_format_1_inputs_equals_stored_fingerprint(format_1_entry, monkeypatch):
    monkeypatch.setattr(fingerprint, "hash_file", FORMAT_1_REFERENCE_CHECKSUMS.get)
    actual = compute_fingerprint(format_1_entry["events"], CUTOFF, list(FORMAT_1_REFERENCE_CHECKSUMS), [])
    assert actual == format_1_entry["fingerprint"] == "c3f9a6fced9bdc2d3b1b97b80a0c7261"


@pytest.mark.parametrize("section_key", HASHED_SECTIONS)
def test_config_hash_new_setting_at_default_is_unchanged(section_key):
    assert compute_config_hash(add_new_setting(section_key, 1), PARTITION) == compute_config_hash(CONFIG, PARTITION)


@pytest.mark.parametrize("section_key", HASHED_SECTIONS)
def test_config_hash_new_setting_at_other_value_changes(section_key):
    assert compute_config_hash(add_new_setting(section_key, 0), PARTITION) != compute_config_hash(CONFIG, PARTITION)


def test_config_hash_every_setting_is_classified_as_hashed_or_unhashed():
    """A new `[source]` setting is not hashed automatically, so it must be added to one of the two tables."""
    sections = ["source", "store", *HASHED_SECTIONS]
    keys = {f"{section}.{field.name}" for section in sections for field in fields(get_section(section))}
    assert keys - set(HASHED_SECTIONS) == {*HASHED_SETTINGS, *UNHASHED_SETTINGS}


@pytest.mark.parametrize(("key", "value"), HASHED_SETTINGS.items(), ids=list(HASHED_SETTINGS))
def test_config_hash_hashed_setting_changes(key, value):
    assert compute_config_hash(replace_setting(CONFIG, key, value), PARTITION) != compute_config_hash(CONFIG, PARTITION)


@pytest.mark.parametrize(("key", "value"), UNHASHED_SETTINGS.items(), ids=list(UNHASHED_SETTINGS))
def test_config_hash_unhashed_setting_is_unchanged(key, value):
    assert compute_config_hash(replace_setting(CONFIG, key, value), PARTITION) == compute_config_hash(CONFIG, PARTITION)


@pytest.mark.parametrize("changes", [{"day_count": 7}, {"timezone": "Europe/Berlin"}])
def test_config_hash_other_cadence_or_timezone_changes(changes):
    assert compute_config_hash(CONFIG, replace(PARTITION, **changes)) != compute_config_hash(CONFIG, PARTITION)


def test_source_config_hash_each_setting_changes_only_for_event_interpretation():
    default_hash = compute_source_config_hash(CONFIG, PARTITION)
    changing_keys = {
        key
        for key, value in HASHED_SETTINGS.items()
        if compute_source_config_hash(replace_setting(CONFIG, key, value), PARTITION) != default_hash
    }
    assert changing_keys == set(SOURCE_SETTINGS)


@pytest.mark.parametrize("role", ["rating", "quantity"])
@pytest.mark.parametrize(("column", "is_changed"), [("value", True), ("", False)])
def test_source_config_hash_changes_only_for_named_measure_column(role, column, is_changed):
    config = replace_setting(CONFIG, f"source.columns.{role}", column)
    default_hash = compute_source_config_hash(CONFIG, PARTITION)
    assert (compute_source_config_hash(config, PARTITION) != default_hash) is is_changed


def test_interactions_hash_next_partition_with_same_events_is_unchanged():
    next_hash = compute_interactions_hash("events", CONFIG, PARTITION.shift_partitions(1))
    assert next_hash == compute_interactions_hash("events", CONFIG, PARTITION)


def test_fingerprint_changed_reference_file_changes(tmp_path):
    path = tmp_path / "exclusions.parquet"
    path.write_bytes(b"original")
    original_fingerprint = compute_fingerprint("events", CUTOFF, [path], [])
    path.write_bytes(b"modified")
    assert compute_fingerprint("events", CUTOFF, [path], []) != original_fingerprint


def test_fingerprint_failed_check_changes():
    passed_fingerprint = compute_fingerprint("events", CUTOFF, [], [])
    assert compute_fingerprint("events", CUTOFF, [], ["ids_are_present"]) != passed_fingerprint


def test_fingerprint_of_several_partition_checks_matches_released_names_and_order():
    names = ["has_minimum_training_data", "partition_offer_ids_are_valid", "partition_outcomes_are_known"]
    released_fingerprint = compute_fingerprint(
        "events", CUTOFF, [], ["new_rows_are_sound", "there_is_something_to_learn"]
    )
    assert compute_fingerprint("events", CUTOFF, [], names) == released_fingerprint


@pytest.mark.parametrize(
    ("name", "released_name"),
    [
        ("invalid_rows_within_limit", "bad_rows_are_few"),
        ("partition_offer_ids_are_valid", "new_rows_are_sound"),
        ("has_minimum_training_data", "there_is_something_to_learn"),
    ],
)
def test_fingerprint_renamed_check_is_hashed_under_released_name(name, released_name):
    assert compute_fingerprint("events", CUTOFF, [], [name]) == compute_fingerprint(
        "events", CUTOFF, [], [released_name]
    )
