"""The health check's effect on a run, and the `embedding_health` table."""

import math

import pytest

from tests.helpers.patches import corrupt_fine_tuning
from tests.helpers.project import DIVERGENT_MODEL_CONFIG

REJECTED_VERSION = "2025-03-11.1"


@pytest.fixture(scope="module")
def diverged_project(create_project, shared_project):
    """A project whose second run diverged. The run is not patched, so it also plots the diverged values."""
    project = create_project(shared_project)
    project.update_config(model=DIVERGENT_MODEL_CONFIG)
    project.run_partition("2025-03-11", expected_exit_code=1)
    return project


def test_run_with_diverged_training_is_rejected_and_names_learning_rate(diverged_project):
    record = diverged_project.read_version_record(REJECTED_VERSION)
    assert record["rejected_by"] == "health"
    assert "model.learning_rate" in record["reason"]


def test_run_with_diverged_training_keeps_champion_and_its_scores(diverged_project, shared_project):
    assert diverged_project.statuses == {"2025-03-10.1": "champion", REJECTED_VERSION: "rejected"}
    assert diverged_project.get_scores() == shared_project.get_scores()


def test_rejected_version_has_health_statistics_but_no_scores(diverged_project):
    assert REJECTED_VERSION in diverged_project.fetch_column("SELECT version FROM embedding_health")
    assert diverged_project.fetch_column("SELECT DISTINCT version FROM snapshots.offer_scores") == ["2025-03-10.1"]


def test_run_with_one_nan_in_serving_checkpoint_is_rejected(published_project, monkeypatch):
    def inject_nan(customer_table, offer_table):
        offer_table[3, 2] = math.nan

    corrupt_fine_tuning(monkeypatch, inject_nan, serving_checkpoint_only=True)
    result = published_project.run_partition("2025-03-11", expected_exit_code=1)
    assert published_project.read_version_record(REJECTED_VERSION)["rejected_by"] == "health"
    assert "model.learning_rate" in result.stdout
    assert published_project.champion == "2025-03-10.1"


@pytest.mark.parametrize("table_name", ["customer_embeddings", "offer_embeddings"])
def test_embedding_health_has_positive_variance_for_every_epoch(shared_project, table_name):
    query = "SELECT epoch, variance > 0 FROM embedding_health WHERE table_name = ? ORDER BY epoch"
    epoch_count = shared_project.read_manifest()["epochs"]
    assert shared_project.fetch_rows(query, table_name) == [(epoch, True) for epoch in range(1, epoch_count + 1)]
