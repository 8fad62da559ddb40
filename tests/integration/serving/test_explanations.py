"""The `shap_values` table, `ncf explain` and the reasons of the Python API."""

import re
from itertools import product

import pytest

import ncf_pipeline
from benchmarks.synthetic_data import format_offer_id
from tests.helpers.data import build_events, concat_frames, generate_clicks, generate_interactions
from tests.helpers.patches import use_fast_runs

PAIRS_WITH_SOURCE = [
    ("cust-0000001", "offer-0000005", "model"),
    ("unknown-customer", "offer-0000005", "fallback"),
    ("cust-0000001", "unknown-offer", "fallback"),
]
# Each combination of ended or not, and responded or not, has two of these offers.
CANDIDATE_OFFERS = set(range(1, 9))
ENDED_OFFERS = {1, 2, 3, 4}
RESPONDED_OFFERS = {1, 2, 5, 6}


@pytest.fixture(scope="module")
def shap_project(create_project):
    project = create_project().write_history(generate_interactions())
    project.update_config(model={"architecture": "neumf"}, scoring={"compute_shap": True, "exclude_responded": False})
    with use_fast_runs():
        project.run_pipeline()
    return project


@pytest.fixture(scope="module")
def eligibility_model(create_project):
    """A model in which `ENDED_OFFERS` have ended, and "active" and "opted-out" responded to `RESPONDED_OFFERS`."""
    responses = [
        (customer_id, format_offer_id(offer), "2025-02-01", "click")
        for customer_id, offer in product(["active", "opted-out"], RESPONDED_OFFERS)
    ]
    opt_out = ("opted-out", "offer-0000020", "2025-02-02", "Unsubscribed")
    catalogue_rows = [f"{format_offer_id(offer)},2025-03-01" for offer in ENDED_OFFERS]
    project = create_project()
    project.write_history(concat_frames(generate_clicks(), build_events(*responses, opt_out)))
    project.write_reference_table("offers", "\n".join(["offer_id,expiry_date", *catalogue_rows]))
    with use_fast_runs():
        project.run_pipeline()
    return ncf_pipeline.load(project.store_directory)


@pytest.fixture(scope="module")
def last_reasons_by_cause(eligibility_model):
    """The last reasons of the pairs with each combination of (has opted out, has ended, has responded)."""
    last_reasons = {}
    for customer_id, offer in product(["active", "opted-out"], CANDIDATE_OFFERS):
        causes = (customer_id == "opted-out", offer in ENDED_OFFERS, offer in RESPONDED_OFFERS)
        if any(causes):
            *_, last_reason = eligibility_model.explain(customer_id, format_offer_id(offer)).reasons
            last_reasons.setdefault(causes, set()).add(last_reason)
    return last_reasons


@pytest.fixture(scope="module")
def personalized_row(shared_project):
    return next(row for row in shared_project.get_scores() if row.source == "model")


def test_shap_table_explains_top_three_offers_of_every_customer(shap_project):
    query = "SELECT count(*) FROM shap_values JOIN offer_scores USING (customer_id, offer_id, rank)"
    assert shap_project.fetch_value(query) == 3 * shap_project.read_manifest()["customers"]


def test_shap_table_values_sum_to_logit(shap_project):
    query = """SELECT max(abs(logit - base_value - trend - offer_appeal - customer_level - likeness - own_past
                              - list_sum(customer_dimensions) - list_sum(offer_dimensions)))
               FROM shap_values"""
    assert shap_project.fetch_value(query) < 1e-4


def test_shap_table_logit_matches_published_score(shap_project):
    query = """SELECT max(abs(score - 1 / (1 + exp(-logit))))
               FROM shap_values JOIN offer_scores USING (customer_id, offer_id, rank)"""
    assert shap_project.fetch_value(query) < 1e-5


@pytest.mark.parametrize(("customer_id", "offer_id", "expected_source"), PAIRS_WITH_SOURCE)
def test_explain_values_sum_to_logit_of_score_command(shap_project, customer_id, offer_id, expected_source):
    explanation = shap_project.explain_pair(customer_id, offer_id)
    expected_score = shap_project.score_pairs([(customer_id, offer_id)])["score"].item()
    total_contribution = sum(explanation["shap_values"].values())
    assert explanation["source"] == expected_source
    assert explanation["score"] == pytest.approx(expected_score)
    assert explanation["base_value"] + total_contribution == pytest.approx(explanation["logit"], abs=1e-4)


@pytest.mark.parametrize(("customer_id", "offer_id", "expected_source"), PAIRS_WITH_SOURCE)
def test_explain_first_reason_names_fallback_only_for_unknown_id(shap_project, customer_id, offer_id, expected_source):
    first_reason, *_ = shap_project.explain_pair(customer_id, offer_id)["reasons"]
    assert ("fallback" in first_reason.lower()) == (expected_source == "fallback")


def test_explain_names_only_offers_that_customer_responded_to(shared_project, personalized_row):
    result = shared_project.run_command("explain", personalized_row.customer_id, personalized_row.offer_id)
    named_offer_ids = set(re.findall(r"offer-\d+", result.stdout)) - {personalized_row.offer_id}
    responded_offer_ids = set(generate_interactions().filter(customer_id=personalized_row.customer_id)["offer_id"])
    assert named_offer_ids
    assert named_offer_ids <= responded_offer_ids


def test_explain_reasons_include_trend(shared_project, personalized_row):
    explanation = shared_project.explain_pair(personalized_row.customer_id, personalized_row.offer_id)
    assert any("trend" in reason.lower() for reason in explanation["reasons"])


def test_explain_for_ineligible_pair_ends_with_reason_that_identifies_every_cause(last_reasons_by_cause):
    """Pairs with the same causes share their last reason, and no two combinations of causes do."""
    assert [len(reasons) for reasons in last_reasons_by_cause.values()] == [1] * 7
    assert len(set.union(*last_reasons_by_cause.values())) == 7


def test_explain_for_eligible_pair_has_no_ineligibility_reason(eligibility_model, last_reasons_by_cause):
    ineligibility_reasons = set.union(*last_reasons_by_cause.values())
    offer_id = eligibility_model.recommend("cust-0000001", 1)["offer_id"][0].as_py()
    assert ineligibility_reasons.isdisjoint(eligibility_model.explain("cust-0000001", offer_id).reasons)
