"""Customers with fewer than five events, in every output that has their score."""

import pytest

from benchmarks.synthetic_data import format_offer_id
from tests.helpers.data import CLUSTER_COUNT, build_events, concat_frames, generate_interactions
from tests.helpers.patches import use_fast_runs

CUSTOMER_CLUSTER = 1
CUSTOMER_ID = "short-history"
LIST_QUERY = "SELECT offer_id, score, source FROM offer_scores WHERE customer_id = ? AND rank <= 5 ORDER BY rank"


@pytest.fixture(scope="module")
def sparse_project(create_project):
    """A project with four events for each customer on average, and one customer with two events in one cluster."""
    offers = (CUSTOMER_CLUSTER, CUSTOMER_CLUSTER + CLUSTER_COUNT)
    events = build_events(*((CUSTOMER_ID, format_offer_id(offer), "2025-02-01") for offer in offers))
    project = create_project().write_history(concat_frames(generate_interactions(customer_count=1500), events))
    with use_fast_runs():
        project.run_pipeline()
    return project


def test_short_history_gets_list_from_own_cluster_and_stays_cold(sparse_project):
    rows = sparse_project.fetch_rows(LIST_QUERY, CUSTOMER_ID)
    clusters_and_sources = {(int(offer_id[-3:]) % CLUSTER_COUNT, source) for offer_id, _, source in rows}
    assert clusters_and_sources == {(CUSTOMER_CLUSTER, "history")}
    assert sparse_project.fetch_value("SELECT is_cold FROM customer_embeddings WHERE customer_id = ?", CUSTOMER_ID)


def test_short_history_has_same_score_in_list_score_and_explanation(sparse_project):
    (offer_id, score, source), *_ = sparse_project.fetch_rows(LIST_QUERY, CUSTOMER_ID)
    explanation = sparse_project.explain_pair(CUSTOMER_ID, offer_id)
    scores = sparse_project.score_pairs([(CUSTOMER_ID, offer_id)])
    assert scores.select("score", "source").rows() == [(pytest.approx(score, rel=1e-4), source)]
    assert (explanation["score"], explanation["source"]) == (pytest.approx(score, rel=1e-4), source)
    shap_total = sum(explanation["shap_values"].values())
    assert explanation["base_value"] + shap_total == pytest.approx(explanation["logit"], abs=1e-4)
