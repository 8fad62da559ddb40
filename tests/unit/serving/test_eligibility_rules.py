"""Storing and applying the eligibility rules. Times are small integers."""

from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.serving.eligibility_rules import EligibilityRules
from ncf_pipeline.serving.id_maps import IdMaps
from ncf_pipeline.serving.model_files import InteractionPairs, load_pairs
from ncf_pipeline.serving.serving_period import ServingPeriod
from ncf_pipeline.store.model_store import ModelStore
from tests.unit.serving.builders import LATER_PERIOD, PERIOD, build_refusal, build_rules
from tests.unit.store.builders import PROPERTY_SETTINGS, extract_format_1_files

CUSTOMER_IDS = ["ann", "bob", "cyd", "dee"]
OFFER_IDS = ["jam", "oat", "tea"]
ID_MAPS = IdMaps(pa.array(CUSTOMER_IDS), pa.array(OFFER_IDS))
ANY_CUSTOMER_ID = st.sampled_from([*CUSTOMER_IDS, "unknown"])
KNOWN_PAIRS = st.lists(st.sampled_from(list(product(CUSTOMER_IDS, OFFER_IDS))), max_size=3)


def build_pair_set(id_pairs):
    customers = np.array([CUSTOMER_IDS.index(customer_id) for customer_id, _ in id_pairs], int)
    offers = np.array([OFFER_IDS.index(offer_id) for _, offer_id in id_pairs], int)
    return PairSet.from_arrays(customers, offers, ID_MAPS.matrix_shape)


def compute_rules_hash(rules):
    pairs = InteractionPairs(build_pair_set([]), build_pair_set([]))
    return rules.compute_hash(ID_MAPS, rules.build_eligibility(ID_MAPS, pairs, exclude_responded=True))


def test_restrict_to_period_earlier_period_drops_later_events():
    opt_outs = [("ann", "optout", PERIOD.start - 1), ("bob", "optout", PERIOD.start)]
    refusals = [build_refusal("cyd", "jam", 1, responded_at=PERIOD.start), build_refusal("cyd", "tea", PERIOD.start)]
    rules = build_rules(exclusions=[("dee", None)], opt_outs=opt_outs, refusals=refusals, period=LATER_PERIOD)
    expected_rules = build_rules(
        exclusions=[("dee", None)], opt_outs=opt_outs[:1], refusals=[build_refusal("cyd", "jam", 1)]
    )
    assert rules.restrict_to_period(PERIOD) == expected_rules


@pytest.mark.parametrize(
    ("window", "is_active", "expected_start"),
    [((0, 5), True, 0), ((5, 10), False, 10), ((10, 20), True, 10), ((20, 30), False, 10)],
)
def test_active_offers_two_date_ranges_is_active_within_either(window, is_active, expected_start):
    catalog = [{"offer_id": "oat", "starts_at": 0, "ends_at": 5}, {"offer_id": "oat", "starts_at": 10, "ends_at": 20}]
    rules = build_rules(catalog, period=ServingPeriod(*window))
    assert rules.get_active_offers(ID_MAPS, rules.serving_period.window).tolist() == [True, is_active, True]
    assert rules.get_catalog(ID_MAPS)["starts_at"].to_pylist() == [None, expected_start, None]


@pytest.mark.parametrize(("responded_at", "is_refused"), [(None, True), (4, True), (5, False), (6, False)])
def test_refused_pairs_response_not_before_refusal_lifts_it(responded_at, is_refused):
    rules = build_rules(refusals=[build_refusal("ann", "jam", 5, responded_at)])
    assert len(rules.get_refused_pairs()) == is_refused


@pytest.mark.parametrize(
    ("starts_at", "ends_at", "is_active"),
    [(None, None, True), (19, None, True), (20, None, False), (None, 11, True), (None, 10, False), (12, 13, True)],
)
def test_active_offers_at_window_boundaries_use_half_open_intervals(starts_at, ends_at, is_active):
    rules = build_rules([{"offer_id": "oat", "starts_at": starts_at, "ends_at": ends_at}])
    assert rules.get_active_offers(ID_MAPS, PERIOD.window).tolist() == [True, is_active, True]


def test_get_catalog_partial_catalog_follows_model_order():
    rules = build_rules([{"offer_id": offer_id, "name": offer_id.upper()} for offer_id in ("tea", "unknown", "jam")])
    assert rules.get_catalog(ID_MAPS)["name"].to_pylist() == ["JAM", None, "TEA"]


def test_listed_offers_partial_catalog_marks_its_offers():
    rules = build_rules([{"offer_id": "tea"}, {"offer_id": "jam"}])
    assert rules.get_listed_offers(ID_MAPS).tolist() == [True, False, True]


def test_encode_attributes_mixed_case_values_share_sorted_indices():
    catalog = [{"offer_id": "tea", "attributes": ["size=L"]}, {"offer_id": "jam", "attributes": ["size=l", "kind=a"]}]
    attributes = build_rules(catalog).encode_attributes(ID_MAPS)
    assert attributes.value_count == 2
    assert list(zip(attributes.entry_rows, attributes.entry_values, strict=True)) == [(0, 0), (0, 1), (2, 1)]


@pytest.mark.parametrize("catalog", [[], [{"offer_id": "jam", "attributes": []}]])
def test_encode_attributes_without_values_returns_none(catalog):
    assert build_rules(catalog).encode_attributes(ID_MAPS) is None


@PROPERTY_SETTINGS
@given(
    end_times=st.dictionaries(st.sampled_from([*OFFER_IDS, "unknown"]), st.sampled_from([None, 10, 11]), max_size=2),
    exclusions=st.lists(st.tuples(ANY_CUSTOMER_ID, st.sampled_from([*OFFER_IDS, "unknown", None])), max_size=3),
    opted_out_ids=st.lists(ANY_CUSTOMER_ID, max_size=1),
    refusals=KNOWN_PAIRS,
    responded=KNOWN_PAIRS,
    refused=KNOWN_PAIRS,
    exclude_responded=st.booleans(),
)
def test_build_eligibility_any_rules_equals_brute_force(
    end_times, exclusions, opted_out_ids, refusals, responded, refused, exclude_responded
):
    catalog = [{"offer_id": offer_id, "ends_at": ends_at} for offer_id, ends_at in end_times.items()]
    opt_outs = [(customer_id, "optout", 0) for customer_id in opted_out_ids]
    rules = build_rules(catalog, exclusions, opt_outs, [build_refusal(*pair) for pair in refusals])
    pairs = InteractionPairs(build_pair_set(responded), build_pair_set(refused))
    eligibility = rules.build_eligibility(ID_MAPS, pairs, exclude_responded)

    excluded_pairs = {*exclusions, *refusals, *refused, *(responded if exclude_responded else [])}
    assert eligibility.customer_mask.tolist() == [
        customer_id not in opted_out_ids and (customer_id, None) not in exclusions for customer_id in CUSTOMER_IDS
    ]
    assert eligibility.offer_mask.tolist() == [end_times.get(offer_id) != PERIOD.start for offer_id in OFFER_IDS]
    expected_pairs = build_pair_set([pair for pair in product(CUSTOMER_IDS, OFFER_IDS) if pair in excluded_pairs])
    assert eligibility.excluded_pairs.customers.tolist() == expected_pairs.customers.tolist()
    assert eligibility.excluded_pairs.offers.tolist() == expected_pairs.offers.tolist()


def test_load_directory_without_rules_returns_none(tmp_path):
    assert EligibilityRules.load(tmp_path / "rules") is None


def test_save_over_existing_rules_loads_equal_rules(tmp_path):
    catalog = [{"offer_id": "jam", "name": "Jam", "starts_at": 1, "attributes": ["size=l"]}]
    rules = build_rules(
        catalog, [("ann", None)], [("bob", "optout", 1)], [build_refusal("cyd", "tea")], ["oat"], LATER_PERIOD
    )
    build_rules().save(tmp_path / "rules")
    rules.save(tmp_path / "rules")
    assert EligibilityRules.load(tmp_path / "rules") == rules


@pytest.mark.parametrize(
    "rules",
    [
        pytest.param(build_rules([{"offer_id": "jam"}]), id="catalog"),
        pytest.param(build_rules(exclusions=[("ann", None)]), id="excluded_customer"),
        pytest.param(build_rules(exclusions=[("ann", "jam")]), id="excluded_pair"),
        pytest.param(build_rules(opt_outs=[("ann", "optout", 1)]), id="opt_out"),
        pytest.param(build_rules(refusals=[build_refusal("ann", "jam")]), id="refusal"),
        pytest.param(build_rules(exclusions=[(None, "jam")]), id="excluded_offer"),
        pytest.param(build_rules(withdrawn_offers=["jam"]), id="withdrawn_offer"),
    ],
)
def test_hash_rule_on_known_id_changes(rules):
    assert compute_rules_hash(rules) != compute_rules_hash(build_rules())


@pytest.mark.parametrize(
    "rules",
    [
        pytest.param(build_rules([{"offer_id": "unknown"}]), id="catalog"),
        pytest.param(build_rules(exclusions=[("unknown", None), ("ann", "unknown")]), id="exclusions"),
        pytest.param(build_rules(period=LATER_PERIOD), id="window"),
    ],
)
def test_hash_rule_without_effect_is_unchanged(rules):
    assert compute_rules_hash(rules) == compute_rules_hash(build_rules())


def test_hash_window_after_offer_end_changes():
    rules = build_rules([{"offer_id": "jam", "ends_at": PERIOD.end}])
    assert compute_rules_hash(replace(rules, serving_period=LATER_PERIOD)) != compute_rules_hash(rules)


def test_hash_format_1_rules_equals_hash_in_served_directory_name(tmp_path):
    extract_format_1_files(tmp_path, "ledger.json", "rules/*", "2025-03-10.1/*")
    store = ModelStore(tmp_path / "ncf_store")
    champion = store.get_version()
    rules = EligibilityRules.load(store.rules_directory)
    id_maps = IdMaps.from_version(champion)
    pairs = load_pairs(champion.path / "pairs.safetensors", id_maps.matrix_shape)
    eligibility_hash = rules.compute_hash(id_maps, rules.build_eligibility(id_maps, pairs, exclude_responded=False))
    assert store.load_registry().served_directory.startswith(f"{champion.name}-{eligibility_hash}-")
