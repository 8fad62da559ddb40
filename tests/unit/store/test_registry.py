"""The registry's state transitions. In a version's name, the day of March 2025 is also its order by cutoff."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncf_pipeline.errors import UsageError
from ncf_pipeline.store.registry import PromotionCause, RejectionCause, VersionRegistry, VersionStatus
from ncf_pipeline.store.serialization import parse_record, serialize_record
from tests.unit.store.builders import PROPERTY_SETTINGS, build_registry, format_cutoff, register_version

VERSION_1 = "2025-03-01.1"
VERSION_2 = "2025-03-02.1"
VERSION_3 = "2025-03-03.1"
VERSION_4 = "2025-03-04.1"
# An operation, and its day, version index or `keep_count`.
OPERATION_SEQUENCES = st.lists(
    st.tuples(st.sampled_from(["add", "add", "reject", "promote", "rollback", "prune"]), st.integers(1, 5)),
    min_size=10,
    max_size=20,
)


def get_statuses(registry):
    return {record.version: record.status for record in registry.versions}


def test_champion_empty_registry_is_none():
    assert build_registry().champion is None


def test_add_version_later_cutoff_archives_champion():
    assert get_statuses(build_registry(1, 2)) == {VERSION_1: "archived", VERSION_2: "champion"}


def test_add_version_same_cutoff_replaces_champion():
    assert get_statuses(build_registry(1, 1)) == {VERSION_1: "archived", "2025-03-01.2": "champion"}


def test_add_version_backfill_becomes_challenger():
    assert get_statuses(build_registry(2, 1)) == {VERSION_1: "challenger", VERSION_2: "champion"}


def test_add_version_rejected_keeps_champion():
    registry = build_registry(1)
    register_version(registry, 2, RejectionCause.GATE)
    assert get_statuses(registry) == {VERSION_1: "champion", VERSION_2: "rejected"}


def test_add_version_before_rejected_version_becomes_champion():
    registry = build_registry(1)
    register_version(registry, 3, RejectionCause.GATE)
    register_version(registry, 2)
    assert registry.champion.version == VERSION_2


def test_add_version_before_rolled_back_version_becomes_champion():
    registry = build_registry(1, 3)
    registry.roll_back_champion()
    register_version(registry, 2)
    assert registry.champion.version == VERSION_2


def test_promote_version_challenger_replaces_champion():
    registry = build_registry(2, 1)
    registry.promote_version(VERSION_1)
    assert get_statuses(registry) == {VERSION_1: "champion", VERSION_2: "archived"}


def test_promote_version_rolled_back_becomes_valid():
    registry = build_registry(1, 2)
    registry.roll_back_champion()
    registry.promote_version(VERSION_2)
    assert registry.get_version(VERSION_2).is_valid


@pytest.mark.parametrize("name", [VERSION_2, VERSION_3], ids=["rejected", "unknown"])
def test_promote_version_rejected_or_unknown_raises_without_change(name):
    registry = build_registry(1)
    register_version(registry, 2, RejectionCause.HEALTH)
    original = deepcopy(registry)
    with pytest.raises(UsageError, match=name):
        registry.promote_version(name)
    assert registry == original


def test_rollback_after_backfill_restores_previous_champion():
    registry = build_registry(1, 3, 2)
    registry.roll_back_champion()
    assert get_statuses(registry) == {VERSION_1: "champion", VERSION_2: "challenger", VERSION_3: "archived"}


def test_rollback_twice_invalidates_both_champions():
    registry = build_registry(1, 2, 3)
    registry.roll_back_champion()
    registry.roll_back_champion()
    assert registry.champion.version == VERSION_1
    assert [record.version for record in registry.versions if not record.is_valid] == [VERSION_2, VERSION_3]


def test_rollback_after_promotion_restores_replaced_champion():
    registry = build_registry(1, 2, 3)
    registry.promote_version(VERSION_1)
    registry.roll_back_champion()
    assert registry.champion_stack == [VERSION_2, VERSION_3]


@pytest.mark.parametrize("days", [(), (1,), (2, 1)])
def test_rollback_without_earlier_champion_raises_usage_error(days):
    with pytest.raises(UsageError):
        build_registry(*days).roll_back_champion()


def test_champion_periods_after_each_transition_record_cause():
    registry = build_registry(1, 2)
    registry.roll_back_champion()
    registry.promote_version(VERSION_2)
    assert [(period.version, period.cause) for period in registry.champion_periods] == [
        (VERSION_1, PromotionCause.PUBLISHED),
        (VERSION_2, PromotionCause.PUBLISHED),
        (VERSION_1, PromotionCause.ROLLBACK),
        (VERSION_2, PromotionCause.PROMOTE),
    ]


def test_prune_versions_over_keep_count_removes_earliest_built():
    registry = build_registry(2, 1, 3, 4)
    registry.prune_versions(3)
    assert list(get_statuses(registry)) == [VERSION_1, VERSION_3, VERSION_4]
    assert registry.recently_pruned == [VERSION_2]


def test_prune_versions_after_rejections_retains_champion_and_rollback_target():
    registry = build_registry(1, 2, 3)
    register_version(registry, 4, RejectionCause.GATE)
    registry.prune_versions(1)
    assert list(get_statuses(registry)) == [VERSION_2, VERSION_3, VERSION_4]
    assert registry.champion_stack == [VERSION_2, VERSION_3]


def test_prune_versions_former_champion_keeps_its_period():
    registry = build_registry(1, 2, 3)
    registry.prune_versions(1)
    assert [period.version for period in registry.champion_periods] == [VERSION_1, VERSION_2, VERSION_3]


def test_prune_versions_repeatedly_retains_rolled_back_fingerprint():
    registry = build_registry(1, 2)
    registry.roll_back_champion()
    for day in (3, 4):
        register_version(registry, day)
        registry.prune_versions(1)
    assert registry.pruned_rollbacks == {f"fingerprint-{VERSION_2}": VERSION_2}


def test_next_version_name_after_pruning_is_not_reused():
    registry = build_registry(1, 2, 3)
    registry.prune_versions(1)
    assert registry.get_next_version_name("2025-03-01") == "2025-03-01.2"


@pytest.mark.parametrize(
    ("name", "expected"), [(VERSION_1, True), ("2025-03-01.2", False), (VERSION_4, False), ("2025-03-01.bak", False)]
)
def test_was_ever_registered_after_pruning_matches_only_issued_names(name, expected):
    registry = build_registry(1, 2, 3)
    registry.prune_versions(1)
    assert registry.was_ever_registered(name) is expected


def test_list_versions_until_cutoff_orders_by_cutoff_then_build_descending():
    records = build_registry(2, 3, 2, 1).list_versions_until(format_cutoff(2))
    assert [record.version for record in records] == ["2025-03-02.2", VERSION_2, VERSION_1]


@pytest.mark.parametrize(("day", "expected_count"), [(1, 1), (2, 0), (3, 1), (4, 1), (5, 2)])
def test_consecutive_rejections_until_cutoff_count_gate_since_last_valid_version(day, expected_count):
    registry = build_registry()
    causes = [RejectionCause.GATE, None, RejectionCause.GATE, RejectionCause.VALIDATION, RejectionCause.GATE]
    for version_day, cause in enumerate(causes, start=1):
        register_version(registry, version_day, cause)
    assert registry.count_consecutive_rejections(format_cutoff(day)) == expected_count


def test_consecutive_rejections_across_rolled_back_version_are_counted():
    registry = build_registry(1)
    register_version(registry, 2, RejectionCause.GATE)
    register_version(registry, 3)
    registry.roll_back_champion()
    assert registry.count_consecutive_rejections(format_cutoff(3)) == 1


def apply_operation(registry, operation, argument):
    """Apply one element of `OPERATION_SEQUENCES`, and return the name of the version that it added, if any."""
    with suppress(UsageError):
        match operation:
            case "add":
                return register_version(registry, argument)
            case "reject":
                return register_version(registry, argument, RejectionCause.GATE)
            case "promote" if registry.versions:
                registry.promote_version(registry.versions[argument % len(registry.versions)].version)
            case "rollback":
                registry.roll_back_champion()
            case "prune":
                registry.prune_versions(argument)
    return None


def assert_champion_is_consistent(registry):
    champions = [record for record in registry.versions if record.status is VersionStatus.CHAMPION]
    assert champions == ([registry.champion] if registry.champion else [])
    for name in registry.champion_stack:
        record = registry.get_version(name)
        assert record.rejection_cause is None
        assert not record.is_rolled_back


def assert_periods_are_contiguous(registry):
    for earlier, later in pairwise(registry.champion_periods):
        assert earlier.live_to == later.live_from
    open_versions = [period.version for period in registry.champion_periods if period.live_to is None]
    assert open_versions == registry.champion_stack[-1:]


@PROPERTY_SETTINGS
@given(OPERATION_SEQUENCES)
def test_registry_any_operation_sequence_preserves_invariants(operations):
    registry = build_registry()
    issued_names = set()
    for operation, argument in operations:
        previous_champion = registry.champion
        if name := apply_operation(registry, operation, argument):
            assert name not in issued_names
            issued_names.add(name)
        if previous_champion and operation not in ("promote", "rollback"):
            assert registry.champion.cutoff >= previous_champion.cutoff
        assert_champion_is_consistent(registry)
        assert_periods_are_contiguous(registry)
        assert parse_record(VersionRegistry, serialize_record(registry)) == registry


@pytest.mark.parametrize(("is_corrected", "expected_name"), [(False, "2025-03-02.1"), (True, None)])
def test_find_rollback_before_erasure_ignores_corrected_partition(is_corrected, expected_name):
    registry = build_registry(1, 2)
    rolled_back = registry.champion
    registry.roll_back_champion()
    if is_corrected:
        registry.add_version(replace(rolled_back, version="2025-03-02.2"))
    registry.counters_at_erasure = dict(registry.version_counters)
    assert registry.find_rollback_before_erasure(registry.get_next_version_name("2025-03-02")) == expected_name
