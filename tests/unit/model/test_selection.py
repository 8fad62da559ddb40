"""The architecture search: its order, its thresholds, its sample, and its choice on a history with a planted order."""

from dataclasses import replace

import numpy as np
import pytest

from ncf_pipeline.model import selection
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.recommenders.registry import RECOMMENDERS, SEARCH_VARIANTS_BY_ARCHITECTURE
from ncf_pipeline.model.selection import select_architecture

CUSTOMER_COUNT = 1500
OFFER_COUNT = 150
EVENTS_PER_CUSTOMER = 12
SUCCESSOR_COUNT = 3
PRIMARY_CANDIDATES = ["dot", "two_tower", "neumf", "lightgcn", "sasrec"]
CONFIG = ModelConfig(device="cpu")


@pytest.fixture(scope="module")
def split():
    """Each customer takes a random walk, in which every offer has a few possible successors."""
    rng = np.random.default_rng(0)
    successors = rng.integers(OFFER_COUNT, size=(OFFER_COUNT, SUCCESSOR_COUNT))
    chains = rng.integers(OFFER_COUNT, size=(CUSTOMER_COUNT, EVENTS_PER_CUSTOMER))
    for step in range(1, EVENTS_PER_CUSTOMER):
        chains[:, step] = successors[chains[:, step - 1], rng.integers(SUCCESSOR_COUNT, size=CUSTOMER_COUNT)]
    customers = np.repeat(np.arange(CUSTOMER_COUNT), EVENTS_PER_CUSTOMER)
    days = np.arange(EVENTS_PER_CUSTOMER) + rng.random(chains.shape)
    interactions = Interactions.from_sorted_arrays(
        customers, chains.ravel(), days.ravel(), (CUSTOMER_COUNT, OFFER_COUNT)
    )
    customer_hashes, offer_hashes = (np.arange(count, dtype=np.uint64) for count in interactions.matrix_shape)
    return HoldoutSplit.from_interactions(interactions, customer_hashes, offer_hashes, exclude_responded=True)


@pytest.fixture
def search_with_scores(monkeypatch):
    """Return a function that searches with given mean scores, and returns the choice and the candidates tried."""

    def run_search(split, mean_scores, noise_std=0.001, config=CONFIG, max_embedding_dim=1024):
        rng = np.random.default_rng(0)

        def score_candidate(spec, *_):
            noise = rng.normal(0, noise_std, 400)
            mean_score = mean_scores.get(spec.architecture, 0.5)
            return None if mean_score is None else mean_score + noise - noise.mean()

        monkeypatch.setattr(selection, "_score_candidate", score_candidate)
        tried_architectures = []
        result = select_architecture(split, config, max_embedding_dim, tried_architectures.append)
        return result.spec.architecture, tried_architectures

    return run_search


def add_customer_attributes(split):
    customers = np.arange(CUSTOMER_COUNT)
    matrix = PairSet.from_arrays(customers, customers % 7, (CUSTOMER_COUNT, 7))
    return replace(split, customer_attributes=Attributes(matrix))


def test_search_covers_every_registered_architecture():
    names = [name for primary, variants in SEARCH_VARIANTS_BY_ARCHITECTURE.items() for name in (primary, *variants)]
    assert sorted(names) == sorted(RECOMMENDERS)


def test_search_skips_candidates_that_exceed_memory(split, search_with_scores):
    assert search_with_scores(split, {"sasrec": 0.9}, max_embedding_dim=32) == ("dot", ["dot", "two_tower"])


def test_search_with_unhealthy_default_selects_next_candidate(split, search_with_scores):
    choice, _ = search_with_scores(add_customer_attributes(split), {"two_tower": None})
    assert choice == "dot"


@pytest.mark.parametrize(
    ("mean_scores", "expected_choice", "expected_variants"),
    [
        ({}, "dot", []),
        ({"lightgcn": 0.6, "neumf": 0.55}, "lightgcn", []),
        ({"neumf": 0.6, "mlp": 0.7}, "mlp", ["gmf", "mlp"]),
        ({"sasrec": 0.6}, "sasrec", ["bert4rec"]),
        ({"sasrec": 0.501}, "dot", []),
    ],
)
def test_search_tries_variants_only_of_best_candidate(
    split, search_with_scores, mean_scores, expected_choice, expected_variants
):
    assert search_with_scores(split, mean_scores) == (expected_choice, PRIMARY_CANDIDATES + expected_variants)


def test_search_with_insignificant_gain_keeps_cheapest_architecture(split, search_with_scores):
    choice, _ = search_with_scores(split, {"lightgcn": 0.55}, noise_std=0.5)
    assert choice == "dot"


def test_search_with_customer_attributes_prefers_two_tower(split, search_with_scores):
    choice, _ = search_with_scores(add_customer_attributes(split), {})
    assert choice == "two_tower"


@pytest.mark.parametrize(("has_timestamps", "recency"), [(False, True), (True, False)])
def test_search_without_event_order_skips_sequence_models(split, search_with_scores, has_timestamps, recency):
    config = replace(CONFIG, recency=recency)
    _, tried_architectures = search_with_scores(replace(split, has_timestamps=has_timestamps), {}, config=config)
    assert tried_architectures == ["dot", "two_tower", "neumf", "lightgcn"]


def test_search_on_large_history_trains_on_bounded_sample(split, monkeypatch):
    searched_splits = []

    def record_split(_spec, search_split, *_):
        searched_splits.append(search_split)
        return np.zeros(2)

    monkeypatch.setattr(selection, "MAX_SEARCH_EVENT_COUNT", 3000)
    monkeypatch.setattr(selection, "_score_candidate", record_split)
    select_architecture(split, CONFIG)

    search_split = searched_splits[0]
    assert len(search_split.train) == pytest.approx(3000, rel=0.05)
    assert search_split.train.counts_by_customer.all()
    assert search_split.validation_sample.is_scorable.any()


def test_split_of_selected_customers_keeps_their_events_and_attributes(split):
    customers = np.array([3, 4, 900])

    selected = add_customer_attributes(split).select_customers(customers)

    for events, all_events in ((selected.train, split.train), (selected.holdout, split.holdout)):
        for index, customer in enumerate(customers):
            expected_offers = all_events.offers[all_events.customers == customer]
            np.testing.assert_array_equal(events.offers[events.customers == index], expected_offers)
    np.testing.assert_array_equal(selected.customer_attributes.entry_values, customers % 7)
    np.testing.assert_array_equal(selected.is_validation_customer, split.is_validation_customer[customers])


def test_search_on_random_walks_selects_sequence_model(split):
    result = select_architecture(split, CONFIG)
    assert result.spec.architecture in ("sasrec", "bert4rec"), result.reason
