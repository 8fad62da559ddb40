"""Views and carts inform the model, are not its target, and exclude nothing."""

from datetime import date

import polars as pl
import pytest

from benchmarks.accuracy.funnels import FunnelSplit, generate_shop_log
from tests.helpers.data import build_events, concat_frames, generate_interactions
from tests.helpers.patches import use_fast_runs

LAST_TRAIN_DATE = date(2025, 3, 15)


@pytest.fixture(scope="module")
def shop_log():
    visitor_events = build_events(("visitor", "offer-0000003", "2025-03-15", "add_to_cart"))
    return concat_frames(generate_shop_log(1000, 200, 20_000), visitor_events)


@pytest.fixture(scope="module")
def shop_project(create_project, shop_log):
    project = create_project().write_history(shop_log).update_config(model={"embedding_dim": None})
    with use_fast_runs():
        project.run_partition(LAST_TRAIN_DATE)
    return project


def list_recommended_pairs(project):
    return {(row.customer_id, row.offer_id) for row in project.get_scores()}


def test_lists_from_views_predict_purchases_better_than_best_sellers(shop_project, shop_log):
    split = FunnelSplit(shop_log, LAST_TRAIN_DATE, test_day_count=14)
    _, recall = split.measure_lists(pl.DataFrame(shop_project.get_scores()))
    _, best_seller_recall = split.measure_lists(split.list_best_sellers())
    assert recall > 2.3 * best_seller_recall
    assert shop_project.read_manifest()["labelled"] is False


def test_lists_hold_viewed_offers_but_no_purchased_one(shop_project, shop_log):
    train = FunnelSplit(shop_log, LAST_TRAIN_DATE, test_day_count=14).train.select("customer_id", "offer_id", "outcome")
    recommended_pairs = list_recommended_pairs(shop_project)
    assert recommended_pairs.isdisjoint(train.filter(outcome="purchase").drop("outcome").rows())
    assert not recommended_pairs.isdisjoint(train.filter(outcome="view").drop("outcome").rows())


def test_cold_visitor_gets_own_interest_first_with_matching_explanation(shop_project):
    top_row = next(row for row in shop_project.get_scores() if row.customer_id == "visitor")
    explanation = shop_project.explain_pair("visitor", top_row.offer_id)
    assert (top_row.offer_id, top_row.source) == ("offer-0000003", "history")
    assert explanation["score"] == pytest.approx(top_row.score, rel=1e-5)


def test_metrics_with_interest_include_recently_viewed(shop_project):
    assert "recently_viewed" in shop_project.fetch_column("SELECT ranker FROM model_metrics")


def test_history_with_only_interest_trains_on_it_and_excludes_nothing(project):
    views = generate_interactions().with_columns(outcome=pl.lit("view"))
    project.write_history(views).run_partitions("2025-03-30", "2025-03-31")
    assert project.read_manifest()["interest_target"] is True
    assert not list_recommended_pairs(project).isdisjoint(views.select("customer_id", "offer_id").rows())


def test_purchase_log_that_gains_views_retrains_in_full_and_publishes(published_project):
    views = generate_interactions(20_000).with_columns(outcome=pl.lit("view"))
    purchases = generate_interactions().with_columns(outcome=pl.lit("purchase"))
    published_project.write_history(concat_frames(purchases, views)).run_partition("2025-03-11")
    assert published_project.read_manifest()["mode"] == "full"
