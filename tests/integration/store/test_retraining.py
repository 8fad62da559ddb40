"""The choice between a full and an incremental retrain, and the alignment of successive embeddings."""

import polars as pl
import pytest

from benchmarks.synthetic_data import format_offer_id
from ncf_pipeline.model.recommenders.registry import RECOMMENDERS
from tests.helpers.data import build_events, concat_frames, generate_interactions
from tests.helpers.patches import use_fast_runs
from tests.helpers.warehouse import get_training_modes


@pytest.fixture(scope="module")
def reindexed_project(create_project, shared_project):
    """A project whose second version has a new customer that sorts first, which shifts every row index."""
    new_customer_events = build_events(*[("aaa", format_offer_id(offer), "2025-03-01") for offer in range(8)])
    project = create_project(shared_project)
    project.write_history(concat_frames(generate_interactions(), new_customer_events))
    with use_fast_runs():
        project.run_partition("2025-03-11")
    return project


def get_drift(project):
    return dict(project.fetch_rows("SELECT metric, value FROM drift"))


def compute_median_cosine_with_parent(project):
    """Return the median cosine between a warm customer's embeddings in the champion and in 2025-03-10.1."""
    return project.fetch_value(
        """SELECT median(list_cosine_similarity(champion.embedding, parent.embedding))
           FROM customer_embeddings AS champion JOIN snapshots.customer_embeddings AS parent USING (customer_id)
           WHERE parent.version = '2025-03-10.1' AND NOT parent.is_cold AND NOT champion.is_cold"""
    )


def test_incremental_retrain_with_shifted_indices_keeps_embeddings_and_recommendations(reindexed_project):
    assert get_training_modes(reindexed_project) == ["full", "incremental"]
    assert compute_median_cosine_with_parent(reindexed_project) > 0.95
    assert get_drift(reindexed_project)["list_overlap"] > 0.5


def test_drift_cosine_matches_published_embeddings(reindexed_project):
    expected_cosine = compute_median_cosine_with_parent(reindexed_project)
    assert get_drift(reindexed_project)["customer_cosine"] == pytest.approx(expected_cosine, abs=1e-4)


def test_full_retrain_with_new_seed_is_aligned_to_parent(published_project):
    published_project.update_config(model={"seed": 1}).run_partition("2025-03-11")
    drift = get_drift(published_project)
    assert get_training_modes(published_project) == ["full", "full"]
    assert drift["customer_cosine"] > 0.8
    assert drift["customer_cosine"] > drift["customer_cosine_unaligned"]


def test_date_range_with_full_every_3_retrains_in_full_every_third_partition(published_project):
    published_project.update_config(model={"full_every": 3})
    published_project.run_partitions("2025-03-11", "2025-03-14")
    # The second version is a full retrain because the model's config changed.
    assert get_training_modes(published_project) == ["full", "full", "incremental", "incremental", "full"]
    assert published_project.champion == "2025-03-14.1"


def test_holdout_starting_before_parent_holdout_forces_full_retrain(published_project):
    older_events = generate_interactions(3000).with_columns(pl.col("occurred_at") - pl.duration(days=120))
    published_project.write_history(concat_frames(generate_interactions(), older_events))
    published_project.run_partition("2025-03-11")
    manifest = published_project.read_manifest("2025-03-11.1")
    assert manifest["parent_version"] == "2025-03-10.1"
    assert manifest["holdout_start"] < published_project.read_manifest("2025-03-10.1")["holdout_start"]
    assert manifest["mode"] == "full"


def test_run_after_parent_architecture_is_unregistered_retrains_in_full(project, monkeypatch):
    project.write_history(generate_interactions())
    project.update_config(model={"architecture": "gmf"}).run_partition("2025-03-10")
    monkeypatch.delitem(RECOMMENDERS, "gmf")
    project.update_config(model={"architecture": "dot"}).run_partition("2025-03-11")
    assert project.champion == "2025-03-11.1"
    assert get_training_modes(project) == ["full", "full"]
