"""Counting and deferring the removals between the stored eligibility rules and newly read ones."""

import pytest

from ncf_pipeline.serving.rule_updates import open_rule_update
from ncf_pipeline.validation.rule_checks import RemovalCount, RemovalKind
from tests.unit.serving.builders import PERIOD, build_refusal, build_rules, list_rows


@pytest.fixture
def count_removals(tmp_path):
    def count_in_temporary_directory(stored_rules, new_rules):
        with open_rule_update(stored_rules, new_rules, tmp_path) as update:
            return update.removal_counts

    return count_in_temporary_directory


@pytest.fixture
def merge_rules(tmp_path):
    def merge_in_temporary_directory(stored_rules, new_rules, deferred_kinds=(), has_catalog=True):
        with open_rule_update(stored_rules, new_rules, tmp_path) as update:
            return update.merge_rules(deferred_kinds, has_catalog)

    return merge_in_temporary_directory


def test_removal_counts_pair_covered_by_wider_exclusion_is_not_removed(count_removals):
    stored_rules = build_rules(exclusions=[("ann", "jam"), ("bob", "tea"), ("cyd", None), (None, "oat")])
    new_rules = build_rules(exclusions=[("ann", None), (None, "tea"), ("cyd", "jam"), (None, "oat")])
    assert count_removals(stored_rules, new_rules)[RemovalKind.EXCLUSIONS] == RemovalCount(1, 4)


def test_removal_counts_ended_offer_is_not_counted(count_removals):
    catalog = [{"offer_id": "jam", "ends_at": PERIOD.start}, {"offer_id": "oat"}, {"offer_id": "tea"}]
    assert count_removals(build_rules(catalog), build_rules(catalog[2:]))[RemovalKind.OFFERS] == RemovalCount(1, 2)


def test_removal_counts_offer_without_its_end_date_is_counted(count_removals):
    stored_rules = build_rules([{"offer_id": "jam", "ends_at": 5}, {"offer_id": "tea", "ends_at": 5}])
    new_rules = build_rules([{"offer_id": "jam"}, {"offer_id": "tea", "ends_at": 50}])
    assert count_removals(stored_rules, new_rules)[RemovalKind.END_DATES] == RemovalCount(1, 2)


def test_removal_counts_offer_that_matches_filter_again_is_not_counted(count_removals):
    stored_rules = build_rules([{"offer_id": "jam", "ends_at": 0}])
    assert count_removals(stored_rules, build_rules([{"offer_id": "jam"}]))[RemovalKind.END_DATES] == RemovalCount(0, 0)


def test_merge_rules_opt_outs_persist_with_earliest_time(merge_rules):
    stored_rules = build_rules(opt_outs=[("ann", "optout", 1), ("bob", "optout", 9), ("cyd", "optout", 2)])
    merged = merge_rules(stored_rules, build_rules(opt_outs=[("ann", "optout", 5), ("bob", "optout", 5)]))
    assert list_rows(merged.opt_outs) == [("ann", "optout", 1), ("bob", "optout", 5), ("cyd", "optout", 2)]


def test_merge_rules_refusals_persist_in_either_order(merge_rules):
    earlier_rules = build_rules(refusals=[build_refusal("ann", "jam", 1, 2), build_refusal("bob", "jam", 1)])
    later_rules = build_rules(refusals=[build_refusal("ann", "jam", 3)])
    expected_rows = [build_refusal("ann", "jam", 3, 2), build_refusal("bob", "jam", 1)]
    assert list_rows(merge_rules(earlier_rules, later_rules).refusals) == expected_rows
    assert list_rows(merge_rules(later_rules, earlier_rules).refusals) == expected_rows


@pytest.mark.parametrize(
    ("deferred_kinds", "expected_rows"),
    [((), [("bob", None)]), ([RemovalKind.EXCLUSIONS], [("ann", None), ("bob", None)])],
)
def test_merge_rules_new_exclusion_applies_even_if_removals_are_deferred(merge_rules, deferred_kinds, expected_rows):
    merged = merge_rules(
        build_rules(exclusions=[("ann", None)]), build_rules(exclusions=[("bob", None)]), deferred_kinds
    )
    assert list_rows(merged.exclusions) == expected_rows


def test_merge_rules_offer_is_withdrawn_until_listed_again(merge_rules):
    stored_rules = build_rules([{"offer_id": "jam"}], withdrawn_offers=["oat", "tea"])
    merged = merge_rules(stored_rules, build_rules([{"offer_id": "tea"}]))
    assert list_rows(merged.withdrawn_offers) == [("jam",), ("oat",)]


def test_merge_rules_deferred_end_date_stays_in_force(merge_rules):
    stored_rules = build_rules([{"offer_id": "jam", "ends_at": 5, "attributes": []}])
    merged = merge_rules(stored_rules, build_rules([{"offer_id": "jam"}]), [RemovalKind.END_DATES])
    assert list_rows(merged.catalog) == list_rows(stored_rules.catalog)


@pytest.mark.parametrize(("deferred_kinds", "expected_row_count"), [((), 0), ([RemovalKind.OFFERS], 1)])
def test_merge_rules_without_catalog_clears_it_only_if_accepted(merge_rules, deferred_kinds, expected_row_count):
    stored_rules = build_rules([{"offer_id": "jam"}], withdrawn_offers=["tea"])
    merged = merge_rules(stored_rules, build_rules(), deferred_kinds, has_catalog=False)
    assert (len(merged.catalog), len(merged.withdrawn_offers)) == (expected_row_count, expected_row_count)


def test_removal_counts_future_offer_without_its_start_date_is_counted(count_removals):
    stored_rules = build_rules([{"offer_id": "jam", "starts_at": 50}, {"offer_id": "tea", "starts_at": 5}])
    new_rules = build_rules([{"offer_id": "jam"}, {"offer_id": "tea"}])
    assert count_removals(stored_rules, new_rules)[RemovalKind.START_DATES] == RemovalCount(1, 1)


def test_merge_rules_deferred_start_date_stays_in_force(merge_rules):
    stored_rules = build_rules([{"offer_id": "jam", "starts_at": 50}])
    merged = merge_rules(stored_rules, build_rules([{"offer_id": "jam"}]), [RemovalKind.START_DATES])
    assert merged.catalog["starts_at"].to_pylist() == [50]


def test_merge_rules_format_1_refusal_is_replaced_only_by_real_one(merge_rules):
    format_1_refusals = [("ann", "jam", None, 9, None), ("bob", "jam", None, 9, None)]
    real_refusal = build_refusal("ann", "jam", 1, 2)
    merged = merge_rules(build_rules(refusals=format_1_refusals), build_rules(refusals=[real_refusal]))
    assert list_rows(merged.refusals) == [real_refusal, format_1_refusals[1]]


def test_merge_restrictions_loosens_no_stored_rule(tmp_path):
    stored_rules = build_rules(
        catalog=[{"offer_id": "jam", "ends_at": 5}],
        exclusions=[("ann", None)],
        refusals=[build_refusal("bob", "jam")],
        withdrawn_offers=["oat"],
    )
    new_rules = build_rules(
        catalog=[{"offer_id": offer_id, "ends_at": 50} for offer_id in ("jam", "oat", "tea")],
        exclusions=[("cyd", None)],
        refusals=[build_refusal("bob", "jam", responded_at=2)],
    )
    with open_rule_update(stored_rules, new_rules, tmp_path) as update:
        merged = update.merge_restrictions(keep_removed_offers=False)
    assert list_rows(merged.catalog.select(["offer_id", "ends_at"])) == [("jam", 5), ("tea", 50)]
    assert list_rows(merged.withdrawn_offers) == [("oat",)]
    assert list_rows(merged.exclusions) == [("ann", None), ("cyd", None)]
    assert list_rows(merged.refusals) == list_rows(stored_rules.refusals)


@pytest.mark.parametrize(("keep_removed_offers", "expected_withdrawn_rows"), [(False, [("tea",)]), (True, [])])
def test_merge_restrictions_applies_ended_and_removed_offers(tmp_path, keep_removed_offers, expected_withdrawn_rows):
    stored_rules = build_rules([{"offer_id": "jam"}, {"offer_id": "tea"}])
    with open_rule_update(stored_rules, build_rules([{"offer_id": "jam", "ends_at": 5}]), tmp_path) as update:
        merged = update.merge_restrictions(keep_removed_offers)
    assert merged.catalog["ends_at"][0].as_py() == 5
    assert list_rows(merged.withdrawn_offers) == expected_withdrawn_rows
