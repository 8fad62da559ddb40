"""Training on small, degenerate and trending histories, and the architecture search."""

import numpy as np
import polars as pl
import pytest

from benchmarks.synthetic_data import SECONDS_PER_DAY, build_history_table, format_offer_id
from ncf_pipeline.model.recommenders.registry import SEARCH_VARIANTS_BY_ARCHITECTURE
from tests.helpers.data import concat_frames, generate_interactions, parse_utc
from tests.helpers.patches import use_fast_runs
from tests.helpers.warehouse import get_top_fallback_offer, get_training_modes

MODEL_SETTINGS = [
    {"architecture": "mlp"},
    {"architecture": "gmf"},
    {"architecture": "neumf"},
    {"architecture": "dot"},
    {"architecture": "auto"},
    {"architecture": "mlp", "hidden_dims": [16, 8]},
    {"architecture": "dot", "loss": "softmax"},
]


def build_history(pairs):
    """Return one response for each (customer index, offer index) in `pairs`, at random times in 30 days."""
    customer_indices, offer_indices = np.array(pairs).T
    offset_seconds = np.random.default_rng(0).integers(0, 30 * SECONDS_PER_DAY, len(pairs))
    return pl.from_arrow(build_history_table(customer_indices, offer_indices, offset_seconds))


@pytest.fixture(scope="module")
def searched_project(create_project):
    """A project with `architecture = "auto"` and two full retrains."""
    project = create_project().write_history(generate_interactions())
    project.update_config(model={"architecture": "auto", "full_every": 1})
    with use_fast_runs():
        project.run_partitions("2025-03-10", "2025-03-11")
    return project


@pytest.mark.parametrize("model_settings", MODEL_SETTINGS, ids=str)
def test_training_with_two_clusters_ranks_withheld_offer_first(project, model_settings):
    """Each customer responds to five of the six offers of their cluster."""
    cluster_size = 6
    pairs = []
    withheld_offer_ids = []
    for customer in range(40):
        position, cluster = divmod(customer, 2)
        cluster_offers = range(cluster * cluster_size, (cluster + 1) * cluster_size)
        withheld_offer = cluster_offers[position % cluster_size]
        pairs += [(customer, offer) for offer in cluster_offers if offer != withheld_offer]
        withheld_offer_ids.append(format_offer_id(withheld_offer))
    project.write_history(build_history(pairs))
    project.update_config(model={"embedding_dim": None, "max_epochs": None} | model_settings)

    project.run_pipeline()

    top_offer_ids = project.fetch_column("SELECT offer_id FROM offer_scores WHERE rank = 1 ORDER BY customer_id")
    assert top_offer_ids == withheld_offer_ids


def test_training_with_more_dimensions_than_ids_publishes_finite_embeddings(project):
    pairs = [(customer, offer) for customer in range(5) for offer in range(4) if offer != customer % 4]
    project.write_history(build_history(pairs * 3))
    project.update_config(model={"embedding_dim": 32, "architecture": "neumf"})

    project.run_pipeline()

    embeddings = np.array(project.fetch_column("SELECT embedding FROM customer_embeddings"))
    assert embeddings.shape == (5, 64)
    assert np.isfinite(embeddings).all()


def test_run_with_one_offer_is_rejected_by_one_data_check(project):
    project.write_history(build_history([(customer, 0) for customer in range(30)]))
    result = project.run_pipeline(expected_exit_code=1)
    (version,) = project.statuses
    failed_check = project.fetch_value("SELECT expectation FROM data_checks WHERE severity = 'error' AND NOT passed")
    assert project.read_version_record(version)["rejected_by"] == "validation"
    assert failed_check in result.stdout


def test_fallback_with_trending_new_offer_ranks_it_first(project):
    trending_events = generate_interactions(300, seed=5).head(60)
    trending_events = trending_events.with_columns(offer_id=pl.lit("new"), occurred_at=parse_utc("2025-03-10T12:00"))
    project.write_history(concat_frames(generate_interactions(), trending_events))
    project.run_partition("2025-03-10")
    assert get_top_fallback_offer(project) == "new"


def test_architecture_search_records_every_candidate(searched_project):
    reason = searched_project.read_manifest("2025-03-10.1")["architecture_reason"]
    for architecture in SEARCH_VARIANTS_BY_ARCHITECTURE:
        assert architecture in reason


def test_architecture_search_is_not_repeated_by_full_retrain(searched_project):
    # The reason contains each candidate's validation score, which a search on another partition would change.
    first_reason = searched_project.read_manifest("2025-03-10.1")["architecture_reason"]
    second_reason = searched_project.read_manifest("2025-03-11.1")["architecture_reason"]
    assert get_training_modes(searched_project) == ["full", "full"]
    assert second_reason == first_reason


def test_architecture_search_is_repeated_after_fourfold_growth(searched_project, create_project):
    project = create_project(searched_project)
    new_customer_events = generate_interactions(24_000, 1200)
    new_customer_events = new_customer_events.with_columns(customer_id=pl.format("new-{}", "customer_id"))
    project.write_history(concat_frames(generate_interactions(), new_customer_events))

    project.run_pipeline("--date", "2025-03-12", "--accept-rewrite", "--accept-check", "no_worse_than_parent")

    parent, manifest = project.read_manifest("2025-03-11.1"), project.read_manifest("2025-03-12.1")
    assert manifest["searched_interactions"] > 4 * parent["searched_interactions"]
    assert manifest["architecture_reason"] != parent["architecture_reason"]


def test_sparse_data_warning_names_interaction_count(shared_project):
    interaction_count = shared_project.fetch_value("SELECT interactions FROM model_versions")
    warning = shared_project.read_manifest()["advice"]
    assert f"{interaction_count:,}" in warning
