"""Whether a history is labelled is decided once, and changes only with the config."""

import polars as pl
import pytest

from benchmarks.synthetic_data import parse_id_indices
from tests.helpers.data import CLUSTER_COUNT, concat_frames, generate_clicks, generate_interactions, parse_utc


def generate_random_impressions(first_day):
    """Return impressions from `first_day` on, at ten times the rate of the clicks and unrelated to any preference."""
    impressions = generate_interactions(60_000, signal_fraction=0, seed=5).with_columns(outcome=pl.lit("impression"))
    return impressions.filter(pl.col("occurred_at") >= parse_utc(first_day))


def compute_preferred_fraction(project):
    """Return the fraction of the top three offers that are in their customer's preference cluster."""
    with project.connect_warehouse() as connection:
        scores = connection.sql("SELECT customer_id, offer_id FROM offer_scores WHERE rank <= 3").to_arrow_table()
    customers = parse_id_indices(scores["customer_id"])
    offers = parse_id_indices(scores["offer_id"])
    return (customers % CLUSTER_COUNT == offers % CLUSTER_COUNT).mean()


def count_objective_warnings(project):
    return sum("objective" in warning for warning in project.read_manifest()["warnings"])


@pytest.fixture
def project_with_new_impressions(published_project):
    return published_project.write_history(concat_frames(generate_clicks(), generate_random_impressions("2025-03-11")))


def test_purchase_log_that_gains_impressions_keeps_objective_and_accuracy(project_with_new_impressions):
    project = project_with_new_impressions
    initial_fraction = compute_preferred_fraction(project)
    project.run_partition("2025-03-12")  # Every impression is still in its attribution window.
    project.run_partition("2025-03-31")
    assert project.champion == "2025-03-31.1"
    assert project.read_manifest()["labelled"] is False
    assert count_objective_warnings(project) == 1
    assert compute_preferred_fraction(project) > 0.9 * initial_fraction > 1 / CLUSTER_COUNT


def test_labelled_setting_changes_objective_with_warning(project_with_new_impressions):
    project = project_with_new_impressions.update_config(model={"labelled": True})
    project.run_partition("2025-03-31")
    assert project.read_manifest()["labelled"] is True
    assert count_objective_warnings(project) == 1


def test_labelled_setting_without_negatives_exits_2(published_project):
    result = published_project.update_config(model={"labelled": True}).run_partition("2025-03-11", expected_exit_code=2)
    assert "model.labelled" in result.stderr


def test_history_younger_than_attribution_window_becomes_labelled(project):
    project.write_history(concat_frames(generate_clicks(), generate_random_impressions("2025-01-01")))
    project.run_partitions("2025-01-04", "2025-01-05")
    assert project.read_manifest()["labelled"] is False
    project.run_partition("2025-01-31")
    assert project.read_manifest()["labelled"] is True
