"""The baseline in the headline, and the version that serves a baseline because its model is worse."""

import numpy as np
import polars as pl
import pytest

from benchmarks.gate.faults import LIVE_ACCURACY_QUERY
from benchmarks.gate.histories import generate_purchases
from benchmarks.synthetic_data import SECONDS_PER_DAY, build_history_table
from tests.helpers.patches import use_fast_runs
from tests.helpers.project import WEAK_MODEL_CONFIG

HISTORY_SECONDS = 90 * SECONDS_PER_DAY


@pytest.fixture(scope="module")
def baseline_run(create_project):
    project = create_project().write_history(generate_purchases()).update_config(model=WEAK_MODEL_CONFIG)
    with use_fast_runs():
        return project, project.run_partition("2025-03-10").stdout


def test_first_model_worse_than_baseline_serves_baseline_and_says_so(baseline_run):
    project, summary = baseline_run
    (note,) = [line for line in summary.splitlines() if line.startswith("  note")]
    assert "item_knn" in note
    assert project.fetch_column("SELECT DISTINCT source FROM offer_scores") == ["baseline"]
    assert project.fetch_value(LIVE_ACCURACY_QUERY) > 0.7


def test_served_baseline_has_same_scores_in_lists_pairs_and_explanations(baseline_run):
    project, _ = baseline_run
    rows = project.get_scores()[:50]
    pair_scores = project.score_pairs((row.customer_id, row.offer_id) for row in rows)
    explanation = project.explain_pair(rows[0].customer_id, rows[0].offer_id)
    assert pair_scores["score"].to_list() == pytest.approx([row.score for row in rows], rel=1e-5)
    assert explanation["score"] == pytest.approx(rows[0].score, rel=1e-5)
    assert sum(explanation["shap_values"].values()) == pytest.approx(
        explanation["logit"] - explanation["base_value"], abs=1e-4
    )


def test_served_baseline_is_calibrated(baseline_run):
    project, _ = baseline_run
    predicted_rate, observed_rate = np.mean(project.read_manifest()["calibration"], axis=0)
    assert predicted_rate == pytest.approx(observed_rate, rel=0.3)


def test_erasure_from_served_baseline_keeps_other_scores(create_project, baseline_run):
    project = create_project(baseline_run[0])
    erased_row, *_, other_row = project.get_scores()
    project.run_command("forget", erased_row.customer_id)
    assert project.find_files_containing(erased_row.customer_id) == set()
    assert project.score_pairs([other_row[:2]])["score"].item() == pytest.approx(other_row.score, rel=1e-5)


def test_next_night_after_served_baseline_publishes(create_project, baseline_run):
    project = create_project(baseline_run[0])
    project.run_partition("2025-03-11")
    assert project.read_manifest()["served_baseline"] == "item_knn"


def test_headline_with_repeat_purchases_is_against_most_bought(project):
    """Each customer keeps buying four offers of their own."""
    generator = np.random.default_rng(0)
    favorite_offers = generator.integers(0, 200, (500, 4))
    customers = generator.integers(0, 500, 10_000)
    offers = favorite_offers[customers, generator.integers(0, 4, len(customers))]
    seconds = generator.integers(0, HISTORY_SECONDS, len(customers))
    project.write_history(pl.DataFrame(build_history_table(customers, offers, seconds)))
    summary = project.update_config(scoring={"exclude_responded": False}).run_pipeline().stdout
    assert project.read_manifest()["best_baseline"] == "most_bought"
    assert "for most_bought" in summary


def test_headline_when_only_the_customer_predicts_redemption_shows_no_lift(project):
    generator = np.random.default_rng(0)
    customers = generator.integers(0, 1000, 40_000)
    offers = generator.integers(0, 50, len(customers))
    labels = generator.random(len(customers)) < np.where(customers % 5 == 0, 0.5, 0.02)
    seconds = generator.integers(0, HISTORY_SECONDS, len(customers))
    project.write_history(pl.DataFrame(build_history_table(customers, offers, seconds, label=labels.astype(np.int8))))
    project.run_pipeline()

    aucs = dict(project.fetch_rows("SELECT ranker, value FROM model_metrics WHERE metric = 'auc'"))
    assert aucs["customer_offer_rate"] > aucs["logistic"] + 0.2
    assert project.read_manifest()["headline"] == "within_customer_auc"
    assert project.fetch_value("SELECT ci_low FROM model_metrics WHERE metric = 'within_customer_auc_gain'") <= 0
