"""The recommendation tables and the Python API, for warm, cold and unknown customers."""

import pytest
from safetensors.numpy import load_file

import ncf_pipeline
from benchmarks.synthetic_data import format_offer_id
from tests.helpers.data import CLUSTER_COUNT, build_events, concat_frames, generate_clicks, generate_interactions
from tests.helpers.patches import use_fast_runs

OFFER_COUNT = 60


@pytest.fixture(scope="module")
def full_ranking_project(create_project):
    """A project that ranks every offer, with one cold customer and one who responded to all offers."""
    cold_event = ("cold", "offer-0000001", "2025-02-01")
    all_offer_events = [("all-offers", format_offer_id(offer), "2025-02-01") for offer in range(OFFER_COUNT)]
    project = create_project().update_config(scoring={"top_k": OFFER_COUNT})
    project.write_history(concat_frames(generate_interactions(), build_events(cold_event, *all_offer_events)))
    with use_fast_runs():
        project.run_pipeline()
    return project


@pytest.fixture(scope="module")
def fallback_scores(full_ranking_project):
    """Each offer's fallback score, from the best offer to the worst."""
    return dict(full_ranking_project.fetch_rows("SELECT offer_id, score FROM fallback_scores ORDER BY rank"))


@pytest.fixture(scope="module")
def refusal_project(create_project):
    """A project in which two customers refused offer 1 five times, and one of them responded to offer 2."""
    refusals = [
        (customer_id, "offer-0000001", f"2025-02-0{day}", "dismiss")
        for day in range(1, 6)
        for customer_id in ("one-response", "only-refusals")
    ]
    response = ("one-response", "offer-0000002", "2025-02-07", "click")
    project = create_project().write_history(concat_frames(generate_clicks(), build_events(*refusals, response)))
    with use_fast_runs():
        project.run_pipeline()
    return project


def test_recommendations_with_fewer_eligible_offers_than_top_k_are_not_padded(project):
    responses = [("customer", format_offer_id(offer), f"2025-02-0{day}") for offer in range(3) for day in (1, 2)]
    project.write_history(concat_frames(generate_interactions(1500, offer_count=5), build_events(*responses)))
    project.update_config(scoring={"top_k": 10})
    project.run_pipeline()
    offer_ids = project.fetch_column("SELECT offer_id FROM offer_scores WHERE customer_id = 'customer'")
    assert sorted(offer_ids) == ["offer-0000003", "offer-0000004"]


def test_customer_who_responded_to_every_offer_has_embedding_but_no_recommendations(full_ranking_project):
    interactions_query = "SELECT interactions FROM customer_embeddings WHERE customer_id = 'all-offers'"
    assert full_ranking_project.fetch_value(interactions_query) >= 5
    assert full_ranking_project.fetch_rows("FROM offer_scores WHERE customer_id = 'all-offers'") == []


def test_cold_customer_gets_every_offer_except_responded_one(full_ranking_project, fallback_scores):
    offer_ids = full_ranking_project.fetch_column("SELECT offer_id FROM offer_scores WHERE customer_id = 'cold'")
    assert sorted(offer_ids) == sorted(set(fallback_scores) - {"offer-0000001"})


def test_score_for_unknown_customer_returns_fallback_score(full_ranking_project, fallback_scores):
    offer_id, *_ = fallback_scores
    scores = full_ranking_project.score_pairs([("unknown", offer_id)])
    assert scores.select("score", "source").rows() == [(fallback_scores[offer_id], "fallback")]


def test_recommend_for_unknown_customer_returns_fallback_offers(full_ranking_project, fallback_scores):
    recommendations = ncf_pipeline.load(full_ranking_project.store_directory).recommend("unknown", 3)
    assert recommendations["offer_id"].to_pylist() == list(fallback_scores)[:3]


def test_recommend_for_warm_customer_matches_published_table(shared_project):
    query = "SELECT offer_id FROM offer_scores WHERE customer_id = 'cust-0000001' ORDER BY rank LIMIT 5"
    recommendations = ncf_pipeline.load(shared_project.store_directory).recommend("cust-0000001", 5)
    assert recommendations["offer_id"].to_pylist() == shared_project.fetch_column(query)


def test_python_api_with_integer_ids_treats_them_as_text(shared_project):
    model = ncf_pipeline.load(shared_project.store_directory)
    assert model.score([1], [2]).to_pylist() == model.score(["1"], ["2"]).to_pylist()
    assert len(model.recommend(1)) == 10


def test_similar_offers_are_mostly_in_same_cluster(shared_project):
    query = """SELECT avg((offer_id[-2:]::INT % $1 = similar_offer_id[-2:]::INT % $1)::INT)
               FROM similar_offers WHERE rank <= 3"""
    assert shared_project.fetch_value(query, CLUSTER_COUNT) > 0.7


def test_refusals_count_as_interactions(refusal_project):
    interaction_counts = dict(refusal_project.fetch_rows("SELECT customer_id, interactions FROM customer_embeddings"))
    assert interaction_counts["one-response"] == 6
    assert interaction_counts["only-refusals"] == 5


def test_refusals_are_not_stored_as_responses(refusal_project):
    pairs = load_file(refusal_project.get_version_directory() / "pairs.safetensors")
    # Ids are indexed in sorted order, so the two added customers have the last two indices.
    is_added_customer = pairs["pairs.responded_customer"] >= refusal_project.read_manifest()["customers"] - 2
    assert pairs["pairs.responded_offer"][is_added_customer].tolist() == [2]


@pytest.mark.parametrize("customer_id", ["one-response", "only-refusals"])
def test_refused_offer_is_not_recommended(refusal_project, customer_id):
    offer_ids = refusal_project.fetch_column("SELECT offer_id FROM offer_scores WHERE customer_id = ?", customer_id)
    assert offer_ids
    assert "offer-0000001" not in offer_ids
