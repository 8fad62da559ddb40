"""The sequence and graph models through `ncf run`: a full retrain, an incremental night, explanations and erasure."""

import numpy as np
import polars as pl
import pytest

from benchmarks.synthetic_data import SECONDS_PER_DAY, build_history_table, format_customer_id, format_offer_id
from tests.helpers.data import CLUSTER_COUNT, build_events, concat_frames, generate_interactions
from tests.helpers.patches import use_fast_runs
from tests.helpers.warehouse import get_training_modes

SHORT_HISTORY_CLUSTER = 1
CHAIN_OFFER_COUNT = 60


@pytest.fixture(scope="module", params=["sasrec", "bert4rec", "lightgcn"])
def trained_project(request, create_project):
    """Two nights, in the second of which the customer "short" has their only three events."""
    offer_ids = [format_offer_id(SHORT_HISTORY_CLUSTER + index * CLUSTER_COUNT) for index in range(3)]
    short_history = build_events(*(("short", offer_id, "2025-03-11T10:00") for offer_id in offer_ids))
    project = create_project().write_history(concat_frames(generate_interactions(), short_history))
    project.update_config(model={"architecture": request.param, "embedding_dim": 16, "max_epochs": 4})
    with use_fast_runs():
        project.run_partitions("2025-03-10", "2025-03-11")
    return project


def test_second_night_is_incremental_and_aligned(trained_project):
    assert get_training_modes(trained_project) == ["full", "incremental"]
    assert trained_project.fetch_value("SELECT value FROM drift WHERE metric = 'offer_cosine'") > 0.9


def test_customer_with_three_events_gets_offers_of_their_cluster(trained_project):
    query = "SELECT offer_id FROM offer_scores WHERE customer_id = 'short' AND rank <= 5 AND source = 'history'"
    clusters = [int(offer_id[-3:]) % CLUSTER_COUNT for offer_id in trained_project.fetch_column(query)]
    assert clusters.count(SHORT_HISTORY_CLUSTER) >= 4
    assert trained_project.fetch_value("SELECT is_cold FROM customer_embeddings WHERE customer_id = 'short'")


def test_forget_removes_customer_from_every_file(trained_project, create_project):
    project = create_project(trained_project)
    project.run_command("forget", format_customer_id(7))
    assert project.find_files_containing(format_customer_id(7)) == set()


def test_sequence_model_on_chains_of_offers_publishes_next_offer(project):
    """Each offer determines the next, so the served vectors rank the held-out offers lower than the evaluated ones."""
    rng = np.random.default_rng(0)
    customers, steps = np.indices((400, 10)).reshape(2, -1)
    first_offers = rng.integers(CHAIN_OFFER_COUNT, size=400)
    offers = (first_offers[customers] + steps) % CHAIN_OFFER_COUNT
    offset_seconds = steps * SECONDS_PER_DAY + rng.integers(SECONDS_PER_DAY, size=len(steps))
    project.write_history(pl.from_arrow(build_history_table(customers, offers, offset_seconds)))
    project.update_config(model={"architecture": "sasrec", "embedding_dim": 32, "max_epochs": 6})

    project.run_pipeline()

    top_offer_ids = project.fetch_column("SELECT offer_id FROM offer_scores WHERE rank = 1 ORDER BY customer_id")
    expected_offer_ids = list(map(format_offer_id, (first_offers + 10) % CHAIN_OFFER_COUNT))
    assert np.mean(np.array(top_offer_ids) == expected_offer_ids) > 0.9


@pytest.mark.parametrize("architecture", ["sasrec", "bert4rec"])
def test_sequence_model_without_timestamps_is_refused(project, architecture):
    project.write_history(generate_interactions().drop("occurred_at"))
    project.update_config(model={"architecture": architecture})

    result = project.run_pipeline(expected_exit_code=2)

    assert "model.architecture" in result.stderr
    assert "Traceback" not in result.output
