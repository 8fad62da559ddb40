"""Catalogue attributes, and the scores that they give to offers without interactions."""

from itertools import product

import numpy as np
import polars as pl
import pytest

from benchmarks.synthetic_data import format_customer_id, format_offer_id
from tests.helpers.data import CLUSTER_COUNT, generate_interactions
from tests.helpers.patches import use_fast_runs

NEW_OFFER_CLUSTER = 1


@pytest.fixture(scope="module")
def new_offer_project(create_project):
    """A project whose catalogue gives each offer's cluster, and has three offers without interactions."""
    catalogue_lines = ["offer_id,name,category,starts_at"]
    for offer in range(60):
        catalogue_lines.append(f"{format_offer_id(offer)},Offer {offer},cluster {offer % CLUSTER_COUNT},")
    catalogue_lines.append(f"new,New,cluster {NEW_OFFER_CLUSTER},")
    catalogue_lines.append(f"old,Old,cluster {NEW_OFFER_CLUSTER},2025-01-01")
    catalogue_lines.append("no-attributes,No attributes,,")
    project = create_project().write_history(generate_interactions())
    project.write_reference_table("offers", "\n".join(catalogue_lines))
    with use_fast_runs():
        project.run_pipeline()
    return project


def test_new_offer_with_attributes_is_scored_from_them(new_offer_project):
    scores = new_offer_project.score_pairs((format_customer_id(customer), "new") for customer in range(300))
    assert scores.filter(source="attributes").height > 280


def test_new_offer_audience_is_mostly_in_cluster_of_its_attribute(new_offer_project):
    query = "SELECT customer_id[-3:]::INT FROM offer_audiences WHERE offer_id = 'new' AND rank <= 20"
    customer_indices = np.array(new_offer_project.fetch_column(query))
    assert np.mean(customer_indices % CLUSTER_COUNT == NEW_OFFER_CLUSTER) > 0.7


def test_new_offer_scores_near_offers_with_same_attributes(new_offer_project):
    customer_ids = [format_customer_id(customer) for customer in range(NEW_OFFER_CLUSTER, 300, CLUSTER_COUNT)]
    twin_ids = [format_offer_id(offer) for offer in range(NEW_OFFER_CLUSTER, 60, CLUSTER_COUNT)]
    scores = new_offer_project.score_pairs(product(customer_ids, ["new", *twin_ids]))
    mean_scores = dict(scores.group_by("offer_id").agg(pl.col("score").mean()).rows())
    lower_quartile, upper_quartile = np.quantile([mean_scores[offer_id] for offer_id in twin_ids], [0.25, 0.75])
    assert lower_quartile < mean_scores["new"] < upper_quartile


def test_offer_without_events_long_after_its_start_scores_far_below_new_offer(new_offer_project):
    customer_id = format_customer_id(NEW_OFFER_CLUSTER)
    new_score, old_score = new_offer_project.score_pairs([(customer_id, "new"), (customer_id, "old")])["score"]
    assert old_score < new_score / 10


def test_new_offer_without_attributes_gets_fallback_score(new_offer_project):
    assert new_offer_project.score_pairs([("cust-0000001", "no-attributes")])["source"].item() == "fallback"


def test_prices_in_different_locales_give_same_attributes(project):
    catalogue_lines = [
        "offer_id;plain;us;german",
        "expensive;1200.25;$1,200.25;1.200,25 €",
        "cheap;3.5;$3.50;3,5",
        "medium;40;$40;40",
        "unpriced;;n/a;-",
    ]
    expected_values = {"expensive": ["1200.25", "decile 10"], "cheap": ["3.5", "decile 4"], "unpriced": []}
    project.write_history(generate_interactions()).write_reference_table("offers", "\n".join(catalogue_lines))

    project.run_pipeline()

    attributes = dict(project.fetch_rows("SELECT offer_id, attributes FROM offers"))
    for offer_id, values in expected_values.items():
        assert attributes[offer_id] == [f"{column}={value}" for column in ("german", "plain", "us") for value in values]
