"""`FactorizedScorer`, against the formula in its module's docstring."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS
from ncf_pipeline.model.ranking import scorer as scorer_module
from ncf_pipeline.model.ranking.scorer import SCORE_SOURCES, UNKNOWN_OFFER_PENALTY, ScoreSource, ScoreTerms
from tests.unit.model.builders import (
    LAYER_NAMES,
    compute_reference_interaction,
    compute_reference_logits,
    convert_mask_to_pairs,
    generate_scorer,
    list_pairs,
)

CUSTOMER_COUNT = 7
OFFER_COUNT = 5
MATRIX_SHAPE = (CUSTOMER_COUNT, OFFER_COUNT)
CUSTOMERS, OFFERS = np.indices(MATRIX_SHAPE).reshape(2, -1)
UNKNOWN = -1
TOLERANCE = 1e-5


@pytest.fixture
def scorer():
    return generate_scorer(np.random.default_rng(0), MATRIX_SHAPE, "neumf")


@pytest.fixture(params=LAYER_NAMES)
def layer_scorer(request):
    """A scorer for each kind of interaction layer."""
    return generate_scorer(np.random.default_rng(1), MATRIX_SHAPE, request.param)


def sum_head_terms(terms: ScoreTerms) -> np.ndarray:
    return terms.trend + terms.offer_bias + terms.customer_bias + terms.similarity + terms.repeat


def test_score_pairs_with_known_ids_matches_formula(layer_scorer):
    expected = compute_reference_logits(layer_scorer).ravel()
    assert_allclose(layer_scorer.score_pairs(CUSTOMERS, OFFERS), expected, atol=TOLERANCE)


def test_score_pairs_without_similarity_or_repeat_terms_matches_formula(scorer):
    head = replace(
        scorer.head,
        history_embeddings=np.zeros((CUSTOMER_COUNT, 0), np.float32),
        repeat_pairs=PairSet.create_empty(MATRIX_SHAPE),
        repeat_terms=np.zeros(0, np.float32),
    )
    scorer = replace(scorer, head=head)
    assert_allclose(scorer.score_pairs(CUSTOMERS, OFFERS), compute_reference_logits(scorer).ravel(), atol=TOLERANCE)


def test_score_pairs_with_unknown_ids_across_chunks_matches_formula_at_known_pairs(scorer, monkeypatch):
    monkeypatch.setattr(scorer_module, "PAIR_CHUNK_SIZE", 4)
    rng = np.random.default_rng(0)
    customers = rng.integers(UNKNOWN, CUSTOMER_COUNT, 50)
    offers = rng.integers(UNKNOWN, OFFER_COUNT, 50)
    is_known = (customers != UNKNOWN) & (offers != UNKNOWN)
    expected = compute_reference_logits(scorer)[customers, offers]
    assert_allclose(scorer.score_pairs(customers, offers)[is_known], expected[is_known], atol=TOLERANCE)


def test_score_all_pairs_with_reordered_subsets_matches_formula(layer_scorer):
    customers = np.array([6, 0, 3, 0])
    offers = np.array([4, 1, 2])
    column_by_offer = np.array([-1, 1, 2, -1, 0])
    actual = layer_scorer.score_all_pairs(customers, layer_scorer.get_offer_factors(offers), column_by_offer)
    assert_allclose(actual, compute_reference_logits(layer_scorer)[np.ix_(customers, offers)], atol=TOLERANCE)


def test_decompose_pairs_with_known_ids_sums_to_formula(layer_scorer):
    terms = layer_scorer.decompose_pairs(CUSTOMERS, OFFERS)
    interactions = [compute_reference_interaction(layer_scorer.embeddings, *pair) for pair in np.ndindex(MATRIX_SHAPE)]
    actual = terms.interaction_gains * interactions + sum_head_terms(terms)
    assert_allclose(actual, compute_reference_logits(layer_scorer).ravel(), atol=TOLERANCE)


def test_decompose_pairs_with_known_ids_assigns_each_term_to_its_field(scorer):
    head = scorer.head
    terms = scorer.decompose_pairs(CUSTOMERS, OFFERS)
    gains = head.customer_gains[CUSTOMERS] * head.offer_gains[OFFERS]
    centered_biases = (scorer.embeddings.customer_biases - head.customer_mean_logits)[CUSTOMERS]
    repeat_terms = dict(zip(list_pairs(head.repeat_pairs), head.repeat_terms, strict=True))
    product_vectors = scorer.embeddings.offer_vectors[OFFERS, :2]
    similarities = (head.history_embeddings[CUSTOMERS] * product_vectors).sum(1) / np.hypot(*product_vectors.T)
    assert_allclose(terms.interaction_gains, gains, atol=TOLERANCE)
    assert_allclose(terms.trend, head.offer_trends[OFFERS])
    assert_allclose(terms.customer_bias, head.customer_biases[CUSTOMERS] + gains * centered_biases, atol=TOLERANCE)
    assert_allclose(terms.similarity, head.offer_gains[OFFERS] * similarities, atol=TOLERANCE)
    assert_allclose(terms.repeat, [repeat_terms.get(pair, 0) for pair in np.ndindex(MATRIX_SHAPE)])


def test_score_pairs_with_unknown_customer_gives_fallback_logits(scorer):
    expected = scorer.head.offer_trends + scorer.head.offer_biases + scorer.head.fallback_bias
    assert_allclose(scorer.score_pairs(np.full(OFFER_COUNT, UNKNOWN), np.arange(OFFER_COUNT)), expected, atol=TOLERANCE)
    assert_allclose(scorer.fallback_logits, expected, atol=TOLERANCE)


def test_score_pairs_with_unknown_offer_is_below_lowest_offer_term(scorer):
    head = scorer.head
    customers = np.arange(UNKNOWN, CUSTOMER_COUNT)
    lowest_logits = np.append(head.fallback_bias, head.customer_biases) + (head.offer_trends + head.offer_biases).min()
    actual = scorer.score_pairs(customers, np.full(len(customers), UNKNOWN))
    assert_allclose(actual, lowest_logits - UNKNOWN_OFFER_PENALTY, atol=TOLERANCE)
    assert (actual < lowest_logits).all()


def test_decompose_pairs_with_unknown_id_sums_to_score_without_interaction(scorer):
    customers, offers = np.mgrid[UNKNOWN:CUSTOMER_COUNT, UNKNOWN:OFFER_COUNT]
    has_unknown_id = (customers == UNKNOWN) | (offers == UNKNOWN)
    customers = customers[has_unknown_id]
    offers = offers[has_unknown_id]
    terms = scorer.decompose_pairs(customers, offers)
    assert not terms.interaction_gains.any()
    assert_allclose(sum_head_terms(terms), scorer.score_pairs(customers, offers), atol=TOLERANCE)


@pytest.mark.parametrize(
    ("customer_state", "offer_state", "has_pair_term", "expected_source"),
    [
        ("warm", "warm", False, ScoreSource.MODEL),
        ("warm", "warm", True, ScoreSource.MODEL),
        ("warm", "imputed", False, ScoreSource.ATTRIBUTES),
        ("warm", "cold", False, ScoreSource.FALLBACK),
        ("warm", "cold", True, ScoreSource.HISTORY),
        ("warm", "unknown", False, ScoreSource.FALLBACK),
        ("cold", "warm", False, ScoreSource.FALLBACK),
        ("cold", "warm", True, ScoreSource.HISTORY),
        ("cold", "imputed", False, ScoreSource.FALLBACK),
        ("encoded", "warm", False, ScoreSource.HISTORY),
        ("encoded", "imputed", False, ScoreSource.HISTORY),
        ("encoded", "cold", False, ScoreSource.FALLBACK),
        ("warm", "encoded", False, ScoreSource.HISTORY),
        ("imputed", "warm", False, ScoreSource.ATTRIBUTES),
        ("unknown", "warm", True, ScoreSource.FALLBACK),
        ("unknown", "imputed", False, ScoreSource.FALLBACK),
    ],
)
def test_score_sources_for_each_id_state_give_expected_source(
    scorer, customer_state, offer_state, has_pair_term, expected_source
):
    pairs = convert_mask_to_pairs(np.full(scorer.head.repeat_pairs.matrix_shape, has_pair_term))
    scorer = replace(scorer, head=replace(scorer.head, repeat_pairs=pairs))
    index_by_state = {"warm": 0, "cold": 1, "imputed": 2, "encoded": 3, "unknown": UNKNOWN}
    for counts in (scorer.embeddings.customer_counts, scorer.embeddings.offer_counts):
        counts[:4] = [MIN_WARM_INTERACTIONS, MIN_WARM_INTERACTIONS - 1, 0, 1]
    for values in (scorer.head.customer_gains, scorer.head.history_embeddings, scorer.head.offer_gains):
        values[index_by_state["cold"]] = 0
    scorer.head.customer_biases[index_by_state["cold"]] = scorer.head.fallback_bias.item()
    scorer.head.is_imputed[index_by_state["imputed"]] = True
    customers = np.array([index_by_state[customer_state]])
    offers = np.array([index_by_state[offer_state]])
    assert scorer.get_score_sources(customers, offers).tolist() == [SCORE_SOURCES.index(expected_source)]


@pytest.mark.parametrize("layer_name", LAYER_NAMES)
def test_reindexed_scorer_gives_same_logits_for_known_and_unknown_ids(layer_name):
    scorer = generate_scorer(np.random.default_rng(0), (6, 5), layer_name)
    customer_indices = np.array([0, -1, 2, 5, -1])
    offer_indices = np.array([-1, 1, 2, 4])
    customers, offers = np.indices((len(customer_indices), len(offer_indices))).reshape(2, -1)
    actual = scorer.reindex_rows(customer_indices, offer_indices).score_pairs(customers, offers)
    assert actual == pytest.approx(scorer.score_pairs(customer_indices[customers], offer_indices[offers]), abs=1e-5)
