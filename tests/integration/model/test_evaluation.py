"""The published metrics, on histories whose true structure is known."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import roc_auc_score

from benchmarks.synthetic_data import SECONDS_PER_DAY, build_history_table, format_offer_id, generate_impressions
from tests.helpers.data import CLUSTER_COUNT, generate_interactions, parse_utc, select_events_before
from tests.helpers.patches import use_fast_runs
from tests.helpers.project import CliProject

PAIR_COLUMNS = ["customer_id", "offer_id"]


class Metric(NamedTuple):
    value: float
    ci_low: float
    ci_high: float


def get_metric(project, ranker, metric, evaluation="holdout"):
    """Return the latest version's row of `model_metrics`."""
    query = """SELECT value, ci_low, ci_high FROM model_metrics
               WHERE (ranker, metric, evaluation) = (?, ?, ?) ORDER BY version DESC LIMIT 1"""
    (row,) = project.fetch_rows(query, ranker, metric, evaluation)
    return Metric(*row)


def load_evaluation_checkpoint(project):
    return load_file(project.get_version_directory() / "blind.safetensors")


def run_large_history(project, signal_fraction):
    """Publish a history that is large enough for narrow confidence intervals, and return the summary."""
    history = generate_interactions(40_000, customer_count=3000, offer_count=200, signal_fraction=signal_fraction)
    with use_fast_runs():
        return project.write_history(history).run_pipeline().stdout


@pytest.fixture(scope="module")
def clustered_run(create_project):
    project = create_project()
    return project, run_large_history(project, signal_fraction=0.8)


@pytest.fixture(scope="module")
def no_signal_run(create_project):
    project = create_project()
    return project, run_large_history(project, signal_fraction=0)


@pytest.fixture(scope="module")
def impressions():
    return pl.from_arrow(generate_impressions(customer_count=1000, offer_count=40, event_count=130_000, rank=4))


@pytest.fixture(scope="module")
def labelled_project(create_project, impressions):
    project = create_project().write_history(impressions).update_config(model={"max_epochs": None})
    with use_fast_runs():
        project.run_partition("2025-03-10")
    return project


@pytest.fixture(scope="module")
def future_impressions(labelled_project, impressions):
    """The impressions after the cutoff, with the champion's `score` for each."""
    future = impressions.filter(pl.col("occurred_at") >= parse_utc("2025-03-11"))
    scores = labelled_project.score_pairs(future.select(PAIR_COLUMNS).rows())
    return future.with_columns(scores["score"])


@pytest.mark.parametrize("baseline", ["popularity", "trending", "logistic"])
def test_model_on_clustered_history_significantly_beats_baseline(clustered_run, baseline):
    project, _ = clustered_run
    assert get_metric(project, "model", "ndcg@10").ci_low > get_metric(project, baseline, "ndcg@10").ci_high


def test_dot_baseline_on_clustered_history_beats_popularity(clustered_run):
    project, _ = clustered_run
    assert get_metric(project, "dot", "recall@10").value > get_metric(project, "popularity", "recall@10").value


def test_gain_on_clustered_history_is_over_personal_baseline(clustered_run):
    project, summary = clustered_run
    expected_gain = get_metric(project, "model", "ndcg@10").value - get_metric(project, "item_knn", "ndcg@10").value
    assert get_metric(project, "model", "ndcg@10_gain").value == pytest.approx(expected_gain)
    assert "for item_knn" in summary


def test_summary_on_small_history_includes_sparse_data_warning(clustered_run):
    project, summary = clustered_run
    assert project.read_manifest()["advice"] in summary


def test_summary_on_history_without_signal_reports_no_lift(no_signal_run):
    project, summary = no_signal_run
    gain = get_metric(project, "model", "ndcg@10_gain")
    assert gain.ci_low <= 0 <= gain.ci_high
    assert "a lift" not in summary


def test_head_on_history_without_signal_disables_network(no_signal_run):
    project, _ = no_signal_run
    assert project.read_manifest()["uses_network"] is False


def test_scores_on_labelled_history_are_calibrated(labelled_project, future_impressions):
    assert future_impressions["score"].mean() == pytest.approx(future_impressions["probability"].mean(), abs=0.01)
    assert get_metric(labelled_project, "model", "calibration_error").value < 0.02


def test_scores_on_labelled_history_beat_logistic_baseline(labelled_project, future_impressions):
    future_auc = roc_auc_score(future_impressions["label"], future_impressions["score"])
    model_log_loss = get_metric(labelled_project, "model", "log_loss").value
    assert future_auc > get_metric(labelled_project, "logistic", "auc").value + 0.05
    assert model_log_loss < get_metric(labelled_project, "logistic", "log_loss").value


def test_realised_hit_rate_matches_published_recommendations(published_project):
    top_offers_query = "SELECT customer_id, list(offer_id) FROM offer_scores WHERE rank <= 10 GROUP BY customer_id"
    top_offers_by_customer = dict(published_project.fetch_rows(top_offers_query))
    fallback_offers = published_project.fetch_column("SELECT offer_id FROM fallback_scores WHERE rank <= 10")
    history = select_events_before(generate_interactions(), "2025-03-14")
    new_responses = history.join(select_events_before(history, "2025-03-11"), on=PAIR_COLUMNS, how="anti")
    hits = []
    for customer_id, responded_offers in new_responses.group_by("customer_id").agg("offer_id").rows():
        recommended_offers = top_offers_by_customer.get(customer_id, fallback_offers)
        hits.append(not set(recommended_offers).isdisjoint(responded_offers))

    published_project.run_partition("2025-03-13")

    assert get_metric(published_project, "model", "hit_rate@10", "realised").value == pytest.approx(np.mean(hits))


def test_evaluation_checkpoint_with_changed_test_split_is_unchanged(tmp_path):
    """The second partition is incremental, so this also detects leakage through the warm start."""
    first_changed_time = parse_utc("2025-03-08")
    history = generate_interactions()
    original_project = CliProject(tmp_path / "original").write_history(history)
    original_project.run_partitions("2025-03-10", "2025-03-11")

    # A customer with an even hash key is in the test split.
    customers = pl.read_parquet(original_project.get_version_directory() / "customers.parquet")
    test_customer_ids = customers.filter(pl.col("key") % 2 == 0)["customer_id"]
    is_test_customer = pl.col("customer_id").is_in(test_customer_ids.implode())
    is_changed = is_test_customer & (pl.col("occurred_at") >= first_changed_time)
    # Each offer is replaced within its cluster, so that the gate decides alike.
    replacements = {format_offer_id(index): format_offer_id(index + CLUSTER_COUNT) for index in range(20)}
    changed_offer_id = pl.when(is_changed).then(pl.col("offer_id").replace(replacements)).otherwise("offer_id")
    changed_project = CliProject(tmp_path / "changed").write_history(history.with_columns(offer_id=changed_offer_id))
    changed_project.run_partitions("2025-03-10", "2025-03-11")

    original_manifest = original_project.read_manifest()
    changed_manifest = changed_project.read_manifest()
    for manifest in (original_manifest, changed_manifest):
        assert manifest["mode"] == "incremental"
        assert manifest["holdout_start"] * SECONDS_PER_DAY < first_changed_time.timestamp()
    np.testing.assert_equal(load_evaluation_checkpoint(changed_project), load_evaluation_checkpoint(original_project))
    assert changed_manifest["head"] == original_manifest["head"]
    assert changed_manifest["metrics"] != original_manifest["metrics"]


def test_within_customer_auc_with_repeated_impressions_and_random_clicks_is_at_chance(project):
    """A held-out click must not remove its pair's earlier negatives from the training set."""
    generator = np.random.default_rng(0)
    customers, offers = generator.integers(0, (500, 10), (60_000, 2)).T
    seconds = generator.integers(0, 90 * SECONDS_PER_DAY, len(customers))
    impressions = pl.DataFrame(build_history_table(customers, offers, seconds))
    clicks = impressions.sample(fraction=0.04, seed=0).with_columns(outcome=pl.lit("click"))
    project.write_history(pl.concat([impressions.with_columns(outcome=pl.lit("impression")), clicks])).run_pipeline()
    assert get_metric(project, "dot", "within_customer_auc").value == pytest.approx(0.5, abs=0.06)
