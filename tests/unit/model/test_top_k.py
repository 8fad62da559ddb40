"""Top-k lists under eligibility rules, against a full sort."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ncf_pipeline.model.ranking import top_k
from ncf_pipeline.model.ranking.eligibility import Eligibility
from ncf_pipeline.model.ranking.top_k import TopK, compute_top_k, find_similar_offers, rank_fallback_offers
from tests.unit.model.builders import (
    LAYER_NAMES,
    PROPERTY_SETTINGS,
    SEEDS,
    build_base_logit_scorer,
    build_embeddings,
    compute_reference_logits,
    convert_mask_to_pairs,
    generate_scorer,
)

MATRIX_SHAPE = (14, 9)
CUSTOMER_COUNT, OFFER_COUNT = MATRIX_SHAPE
LIST_LENGTHS = st.integers(1, CUSTOMER_COUNT + 2)


@pytest.fixture(scope="module", autouse=True)
def _use_small_blocks():
    """Divide even these customers into several chunks of several blocks."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(top_k, "BLOCK_PAIR_COUNT", 1)
        monkeypatch.setattr(top_k, "MIN_BLOCK_ROW_COUNT", 2)
        monkeypatch.setattr(top_k, "MAX_TASK_ROW_COUNT", 4)
        yield


def generate_eligibility(rng: np.random.Generator) -> tuple[Eligibility, np.ndarray]:
    """Return random rules, and the mask [C, O] of the pairs that they allow."""
    customer_mask = rng.random(CUSTOMER_COUNT) < 0.8
    offer_mask = rng.random(OFFER_COUNT) < 0.8
    is_excluded = rng.random(MATRIX_SHAPE) < rng.random()
    eligibility = Eligibility(customer_mask, offer_mask, convert_mask_to_pairs(is_excluded))
    return eligibility, customer_mask[:, None] & offer_mask & ~is_excluded


def sort_eligible_entries(logits: np.ndarray, is_eligible: np.ndarray, k: int) -> list[tuple[int, int, int]]:
    """Return the (row, rank, column) of each row's `k` best eligible columns. Ties break by index."""
    entries = []
    for row in range(len(logits)):
        candidates = sorted((-logits[row, column], column) for column in np.flatnonzero(is_eligible[row]))
        entries += [(row, rank, column) for rank, (_, column) in enumerate(candidates[:k], 1)]
    return entries


def assert_matches_full_sort(lists: TopK, logits: np.ndarray, is_eligible: np.ndarray, k: int) -> None:
    entries = lists.flatten_entries()
    actual = list(zip(entries.rows, entries.ranks, entries.columns, strict=True))
    assert actual == sort_eligible_entries(logits, is_eligible, k)
    assert_allclose(entries.logits, logits[entries.rows, entries.columns], atol=1e-5)


@PROPERTY_SETTINGS
@given(seed=SEEDS, k=LIST_LENGTHS, audience_size=LIST_LENGTHS)
def test_top_k_with_tied_logits_matches_full_sort_along_both_axes(seed, k, audience_size):
    rng = np.random.default_rng(seed)
    embeddings = build_embeddings(rng.integers(-1, 2, (CUSTOMER_COUNT, 2)), rng.integers(-1, 2, (OFFER_COUNT, 2)))
    logits = embeddings.customer_vectors @ embeddings.offer_vectors.T
    eligibility, is_eligible = generate_eligibility(rng)

    rankings = compute_top_k(build_base_logit_scorer(embeddings), eligibility, k, audience_size)

    assert_matches_full_sort(rankings.recommendations, logits, is_eligible, k)
    assert_matches_full_sort(rankings.audiences, logits.T, is_eligible.T, audience_size)


@pytest.mark.parametrize("layer_name", LAYER_NAMES)
def test_top_k_with_every_score_term_matches_full_sort_along_both_axes(layer_name):
    rng = np.random.default_rng(0)
    eligibility, is_eligible = generate_eligibility(rng)
    scorer = generate_scorer(rng, MATRIX_SHAPE, layer_name)
    logits = compute_reference_logits(scorer)

    rankings = compute_top_k(scorer, eligibility, k=3, audience_size=4)

    assert_matches_full_sort(rankings.recommendations, logits, is_eligible, 3)
    assert_matches_full_sort(rankings.audiences, logits.T, is_eligible.T, 4)


@PROPERTY_SETTINGS
@given(seed=SEEDS, k=LIST_LENGTHS)
def test_top_k_with_shuffled_ties_keeps_best_logits_and_eligibility(seed, k):
    rng = np.random.default_rng(seed)
    offer_scores = rng.integers(0, 3, OFFER_COUNT)
    eligibility, is_eligible = generate_eligibility(rng)

    entries = compute_top_k(offer_scores, eligibility, k, shuffle_ties=True).recommendations.flatten_entries()

    expected_entries = sort_eligible_entries(np.broadcast_to(offer_scores, MATRIX_SHAPE), is_eligible, k)
    assert offer_scores[entries.columns].tolist() == [offer_scores[column] for _, _, column in expected_entries]
    assert is_eligible[entries.rows, entries.columns].all()
    assert len(set(zip(entries.rows, entries.columns, strict=True))) == len(entries)


@pytest.mark.parametrize(
    "rule",
    [
        {"customer_mask": np.zeros(CUSTOMER_COUNT, bool)},
        {"offer_mask": np.zeros(OFFER_COUNT, bool)},
        {"excluded_pairs": convert_mask_to_pairs(np.ones(MATRIX_SHAPE, bool))},
    ],
    ids=["no_customers", "no_offers", "no_pairs"],
)
def test_top_k_without_eligible_pairs_is_empty(rule):
    rng = np.random.default_rng(0)
    eligibility, _ = generate_eligibility(rng)
    rankings = compute_top_k(generate_scorer(rng, MATRIX_SHAPE), replace(eligibility, **rule), k=3, audience_size=3)
    assert len(rankings.recommendations.flatten_entries()) == 0
    assert len(rankings.audiences.flatten_entries()) == 0


def test_fallback_list_with_inactive_offers_matches_full_sort():
    rng = np.random.default_rng(0)
    eligibility, _ = generate_eligibility(rng)
    scorer = generate_scorer(rng, MATRIX_SHAPE)
    logits = scorer.head.offer_trends + scorer.head.offer_biases + scorer.head.fallback_bias
    lists = rank_fallback_offers(scorer, eligibility, OFFER_COUNT)
    assert_matches_full_sort(lists, logits[None], eligibility.offer_mask[None], OFFER_COUNT)


@PROPERTY_SETTINGS
@given(seed=SEEDS, k=LIST_LENGTHS)
def test_similar_offers_with_cold_and_inactive_offers_match_full_sort_of_cosines(seed, k):
    rng = np.random.default_rng(seed)
    eligibility, _ = generate_eligibility(rng)
    scorer = generate_scorer(rng, MATRIX_SHAPE)
    is_warm = rng.random(OFFER_COUNT) < 0.7
    scorer.embeddings.offer_counts[~is_warm] = 0
    scorer.head.is_imputed[:] = ~is_warm & (rng.random(OFFER_COUNT) < 0.5)

    lists = find_similar_offers(scorer, eligibility, k)

    vectors = scorer.embeddings.offer_vectors
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    is_query = (is_warm | scorer.head.is_imputed) & eligibility.offer_mask
    is_eligible = is_query[:, None] & is_warm & eligibility.offer_mask & ~np.eye(OFFER_COUNT, dtype=bool)
    assert_matches_full_sort(lists, unit_vectors @ unit_vectors.T, is_eligible, k)
