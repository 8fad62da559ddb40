"""Hashes of a run's inputs. Equal inputs must hash equally in every release, or a rolled-back version could return.

A setting that is added to one of the hashed sections needs no change here: it is hashed only when it differs from its
default. So its default must preserve the behaviour of earlier releases.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.partitions import Partition
from ncf_pipeline.store.filesystem import hash_file
from ncf_pipeline.validation.partition_checks import PARTITION_CHECK_SPECS

HASH_LENGTH = 32
# The settings of store format 1, which are hashed at any value.
ALWAYS_HASHED_KEYS = {
    "source.outcomes": ("positive", "negative", "exposure", "suppress", "ignore", "attribution_days"),
    "validation": ("max_bad_share", "max_rewritten_share"),
    "model": (
        "architecture",
        "embedding_dim",
        "hidden_dims",
        "learning_rate",
        "weight_decay",
        "loss",
        "seed",
        "recency",
        "trend",
        "max_epochs",
        "full_every",
        "window_days",
        "device",
    ),
    "scoring": (
        "top_k",
        "audience_size",
        "similar_k",
        "exclude_responded",
        "compute_shap",
        "shap_offers",
        "shap_samples",
        "ray_address",
    ),
}
# A check that can reject a version is hashed under the name that it was first released with.
HASHED_CHECK_NAMES = {
    "invalid_rows_within_limit": "bad_rows_are_few",
    **dict.fromkeys(PARTITION_CHECK_SPECS, "new_rows_are_sound"),
    "has_minimum_training_data": "there_is_something_to_learn",
}
# Store format 1 evaluated this check after the others, and the order of the names is hashed.
LAST_HASHED_CHECK = "has_minimum_training_data"


def compute_source_config_hash(config: PipelineConfig, partition: Partition) -> str:
    """Hash the settings that decide how events are interpreted. The source's location and format are not included."""
    source = config.source
    outcomes = _select_hashed_settings(source.outcomes, "source.outcomes")
    values: list[object] = [source.filter, source.tenant, outcomes, source.timezone, partition.timezone]
    optional_settings = {
        "rating": source.columns.rating,
        "quantity": source.columns.quantity,
        "anonymous_ids": sorted(source.anonymous_ids or ()),
    }
    # An empty value reads events as the releases without the setting did, so it keeps their hash.
    if active_settings := {name: value for name, value in optional_settings.items() if value}:
        values.append(active_settings)
    return _hash_values(*values)


def compute_config_hash(config: PipelineConfig, partition: Partition) -> str:
    """Hash every setting that affects a version's tables."""
    return _hash_values(
        compute_source_config_hash(config, partition),
        config.source.lookback_days,
        partition.day_count,
        _select_hashed_settings(config.model, "model"),
        _select_hashed_settings(replace(config.scoring, ray_address=None), "scoring"),
        # The suite affects a fingerprint only through the names of its failed checks.
        _select_hashed_settings(replace(config.validation, expectation_suite=None), "validation"),
    )


def compute_interactions_hash(events_hash: str, config: PipelineConfig, partition: Partition) -> str:
    """Hash the events and the config. Two partitions with no event between them have the same hash."""
    return _hash_values(events_hash, compute_config_hash(config, partition))


def compute_fingerprint(
    interactions_hash: str, cutoff: str, reference_paths: Iterable[Path], failed_checks: Iterable[str]
) -> str:
    """Hash all the inputs of a version, apart from its parent.

    Args:
        interactions_hash: The result of `compute_interactions_hash`.
        cutoff: The partition's cutoff.
        reference_paths: The staged catalogue, exclusions and opt-outs, and the customers if they are configured.
        failed_checks: The names of the failed checks that do not depend on the parent.
    """
    checksums = [hash_file(path) for path in reference_paths]
    ordered_checks = sorted(failed_checks, key=lambda name: name == LAST_HASHED_CHECK)
    check_names = list(dict.fromkeys(HASHED_CHECK_NAMES.get(name, name) for name in ordered_checks))
    return _hash_values(interactions_hash, cutoff, checksums, check_names)


def _select_hashed_settings(section: Any, section_key: str) -> dict[str, object]:
    defaults = type(section)()
    settings = {}
    for setting in fields(section):
        value = getattr(section, setting.name)
        if setting.name in ALWAYS_HASHED_KEYS[section_key] or value != getattr(defaults, setting.name):
            settings[setting.name] = value
    return settings


def _hash_values(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:HASH_LENGTH]
