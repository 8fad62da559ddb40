"""The head: its regression, its fit on planted data, and its conversion to a scorer."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.head_fitting import (
    NONNEGATIVE_BOUNDS,
    UNLABELLED_BOUNDS,
    fit_head,
)
from ncf_pipeline.model.ranking.linear_head import REPEAT_DISCOUNT, HeadFeatures, LinearHead
from ncf_pipeline.model.ranking.objectives import MIN_BASE_LOGIT_WEIGHT
from ncf_pipeline.model.ranking.regression import BCEObjective, GaussianPrior, SoftmaxObjective, minimize_newton
from tests.unit.model.builders import (
    LAYER_NAMES,
    PROPERTY_SETTINGS,
    SEEDS,
    build_embeddings,
    build_interactions,
    convert_mask_to_pairs,
    generate_embeddings,
    split_interactions,
)

MATRIX_SHAPE = (300, 40)
CUSTOMER_COUNT, OFFER_COUNT = MATRIX_SHAPE
EVENTS_PER_CUSTOMER = 30
DAY_COUNT = 60
CUTOFF_DAY = 40
PLANTED_INTERCEPT = -1
PLANTED_WEIGHTS = {"first": 1.5, "second": -0.5}
WEAK_PRIORS = [GaussianPrior(0, 10)] * len(PLANTED_WEIGHTS)


@dataclass(frozen=True)
class PlantedData:
    split: HoldoutSplit
    embeddings: Embeddings

    def build_features(self, config: ModelConfig | None = None) -> HeadFeatures:
        counts = CountFeatures.from_interactions(self.split.train, self.split, config or ModelConfig())
        return HeadFeatures.from_embeddings(self.embeddings, counts, attributes=None)


def generate_planted_data(personalization_weight: float, is_labelled: bool, seed: int = 0) -> PlantedData:
    """Sample events whose true logit is `personalization_weight` times the embeddings' dot product.

    Every held-out event is a validation event.
    """
    rng = np.random.default_rng(seed)
    embeddings = build_embeddings(rng.normal(0, 0.7, (CUSTOMER_COUNT, 4)), rng.normal(0, 0.7, (OFFER_COUNT, 4)))
    embeddings.customer_vectors[:] -= embeddings.customer_vectors.mean(0)
    embeddings.offer_vectors[:] -= embeddings.offer_vectors.mean(0)
    logits = personalization_weight * embeddings.customer_vectors @ embeddings.offer_vectors.T
    customers = np.repeat(np.arange(CUSTOMER_COUNT), EVENTS_PER_CUSTOMER)
    if is_labelled:
        offers = rng.integers(0, OFFER_COUNT, len(customers))
        is_response = rng.logistic(size=len(customers)) < logits[customers, offers] + PLANTED_INTERCEPT
    else:
        offers = (logits[customers] + rng.gumbel(size=(len(customers), OFFER_COUNT))).argmax(1)
        is_response = np.ones(len(customers), bool)
    days = rng.uniform(0, DAY_COUNT, len(customers))
    interactions = build_interactions(customers, offers, days, MATRIX_SHAPE, is_response=is_response)
    split = HoldoutSplit.from_cutoff(interactions, CUTOFF_DAY, exclude_responded=True)
    return PlantedData(replace(split, is_validation_customer=np.ones(CUSTOMER_COUNT, bool)), embeddings)


def compute_weighted_sum(weights: dict[str, float], columns: dict[str, np.ndarray]) -> np.ndarray:
    return sum(weights.get(name, 0) * values for name, values in columns.items())


def test_logistic_regression_on_planted_data_recovers_weights():
    rng = np.random.default_rng(0)
    features = {name: rng.normal(size=(5000, 1)) for name in PLANTED_WEIGHTS}
    offsets = rng.normal(size=(5000, 1))
    labels = rng.logistic(size=(5000, 1)) < compute_weighted_sum(PLANTED_WEIGHTS, features) + offsets
    fit = minimize_newton(features, BCEObjective(labels, np.ones(labels.shape)), offsets, WEAK_PRIORS)
    assert fit.weights == pytest.approx(PLANTED_WEIGHTS, abs=0.1)


def test_softmax_regression_with_importance_weights_recovers_planted_weights():
    rng = np.random.default_rng(0)
    features = {name: rng.normal(size=(3000, 6)) for name in PLANTED_WEIGHTS}
    # Each candidate with a positive first feature represents three offers.
    weights = np.where(features["first"] > 0, 3.0, 1.0)
    utilities = compute_weighted_sum(PLANTED_WEIGHTS, features) + np.log(weights) + rng.gumbel(size=weights.shape)
    labels = np.eye(6)[utilities.argmax(1)] / weights
    fit = minimize_newton(features, SoftmaxObjective(labels, weights), 0.0, WEAK_PRIORS)
    assert fit.weights == pytest.approx(PLANTED_WEIGHTS, abs=0.1)


@PROPERTY_SETTINGS
@given(seed=SEEDS, prior_mean=st.floats(-3, 3), prior_std=st.floats(0.1, 2))
def test_logistic_regression_with_any_prior_reaches_minimum_of_grid_search(seed, prior_mean, prior_std):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(10, 1))
    labels = rng.random((10, 1)) < 0.5
    weights = rng.random((10, 1))

    def compute_losses(candidates: np.ndarray) -> np.ndarray:
        event_losses = np.log1p(np.exp(np.where(labels, -values, values) * candidates))
        return (weights * event_losses).sum(0) + ((candidates - prior_mean) / prior_std) ** 2 / 2

    fit = minimize_newton({"value": values}, BCEObjective(labels, weights), 0.0, [GaussianPrior(prior_mean, prior_std)])

    assert compute_losses(np.array([fit.weights["value"]])) <= compute_losses(np.linspace(-8, 8, 1601)).min() + 2e-3


@pytest.mark.parametrize("is_labelled", [False, True])
@pytest.mark.parametrize("planted_weight", [0.6, 1.5])
def test_head_on_planted_data_recovers_personalization_weight(planted_weight, is_labelled):
    data = generate_planted_data(planted_weight, is_labelled)
    features = data.build_features(ModelConfig(recency=False))
    scorer = fit_head(data.split, features).build_scorer(features)
    effective_weight = scorer.head.customer_gains.mean() * scorer.head.offer_gains.mean()
    assert effective_weight == pytest.approx(planted_weight, rel=0.2)


def test_head_with_labels_predicts_validation_response_rate():
    data = generate_planted_data(1, is_labelled=True)
    features = data.build_features()
    validation = data.split.get_validation_set()
    logits = fit_head(data.split, features).build_scorer(features).score_pairs(validation.customers, validation.offers)
    assert (1 / (1 + np.exp(-logits))).mean() == pytest.approx(validation.is_response.mean(), rel=0.02)


def test_head_without_labels_predicts_number_of_responded_pairs():
    data = generate_planted_data(1, is_labelled=False)
    features = data.build_features()
    customers, offers = np.indices(MATRIX_SHAPE).reshape(2, -1)
    is_eligible = ~data.split.excluded_pairs.contains_pairs(customers, offers)
    logits = fit_head(data.split, features).build_scorer(features).score_pairs(customers, offers)[is_eligible]
    expected_count = len(data.split.get_validation_set().responses.pairs)
    assert (1 / (1 + np.exp(-logits))).sum() == pytest.approx(expected_count, rel=0.05)


@pytest.mark.parametrize("is_labelled", [False, True])
def test_head_on_noise_disables_personalization_for_most_seeds(is_labelled):
    # The significance test has a false positive rate of about 7%, so one seed is not enough.
    datasets = [generate_planted_data(0, is_labelled, seed) for seed in range(7)]
    heads = [fit_head(data.split, data.build_features()) for data in datasets]
    assert sum(head.is_personalized for head in heads) < len(heads) / 2


def test_head_on_noise_with_few_validation_rows_keeps_personalization():
    data = generate_planted_data(0, is_labelled=True)
    split = replace(data.split, is_validation_customer=np.arange(CUSTOMER_COUNT) < 5)
    assert fit_head(split, data.build_features()).is_personalized


@pytest.mark.parametrize(("is_labelled", "bounds"), [(True, NONNEGATIVE_BOUNDS), (False, UNLABELLED_BOUNDS)])
def test_head_with_anticorrelated_embeddings_clamps_weights_to_bounds(is_labelled, bounds):
    data = generate_planted_data(-1, is_labelled)
    weights = fit_head(data.split, data.build_features(), allow_disabling_personalization=False).weights
    assert weights["personalization"] == 0
    assert [name for name, bound in bounds.items() if weights.get(name, bound) < bound] == []


def test_head_without_trend_or_labels_ties_base_logit_components_at_minimum_weight():
    data = generate_planted_data(-1, is_labelled=False)
    features = data.build_features(ModelConfig(trend=False, recency=False))
    weights = fit_head(data.split, features, allow_disabling_personalization=False).weights
    tied_weights = [weights[name] for name in ("personalization", "popularity", "residual_offer_bias")]
    assert tied_weights == [MIN_BASE_LOGIT_WEIGHT] * 3


def test_head_with_only_repeated_responses_ranks_past_offer_first():
    rng = np.random.default_rng(0)
    customers = np.repeat(np.arange(100), 10)
    offers = customers % OFFER_COUNT
    interactions = build_interactions(customers, offers, rng.uniform(0, DAY_COUNT, 1000), (100, OFFER_COUNT))
    split = split_interactions(interactions, exclude_responded=False)
    features = PlantedData(split, generate_embeddings(rng, interactions.matrix_shape)).build_features()
    scorer = fit_head(split, features).build_scorer(features)
    logits = scorer.score_pairs(*np.indices(interactions.matrix_shape).reshape(2, -1))
    assert logits.reshape(interactions.matrix_shape).argmax(1).tolist() == (np.arange(100) % OFFER_COUNT).tolist()


@pytest.mark.parametrize("exclude_responded", [True, False], ids=["without_repeats", "with_repeats"])
@settings(PROPERTY_SETTINGS, max_examples=15)
@given(seed=SEEDS, layer_name=st.sampled_from(LAYER_NAMES), is_labelled=st.booleans(), use_times=st.booleans())
def test_scorer_from_any_weights_equals_weighted_sum_of_features(
    exclude_responded, seed, layer_name, is_labelled, use_times
):
    rng = np.random.default_rng(seed)
    matrix_shape = (9, 7)
    customers, offers = (rng.integers(0, count, 80) for count in matrix_shape)
    is_response = rng.random(80) < (0.5 if is_labelled else 1)
    days = rng.uniform(0, DAY_COUNT, 80)
    interactions = build_interactions(customers, offers, days, matrix_shape, is_response=is_response)
    split = split_interactions(interactions, exclude_responded)
    embeddings = generate_embeddings(rng, matrix_shape, layer_name)
    embeddings = replace(embeddings, encodes_cold_customers=rng.random() < 0.5, encodes_cold_offers=rng.random() < 0.5)
    embeddings.customer_counts[:2] = [0, 2]
    embeddings.offer_counts[:2] = [0, 2]
    attributes = Attributes(convert_mask_to_pairs(rng.random((7, 2)) < 0.5))
    counts = CountFeatures.from_interactions(split.train, split, ModelConfig(recency=use_times, trend=use_times))
    features = HeadFeatures.from_embeddings(embeddings, counts, attributes)
    customer_grid, offer_grid = np.indices(matrix_shape)
    pair_columns = features.build_pair_features(np.arange(9), offer_grid)
    weights = {name: rng.normal() for name in [*pair_columns, *features.customer_features, REPEAT_DISCOUNT]}
    # The scorer clips a negative gain to zero, so the equality holds only for non-negative gains.
    weights |= {name: rng.random() for name in features.gain_features if name != "personalization_by_activity"}
    weights["personalization"] += 3 * abs(weights["personalization_by_activity"])

    actual = LinearHead(weights).build_scorer(features).score_pairs(customer_grid.ravel(), offer_grid.ravel())

    repeat_columns = {name: pair_columns[name] for name in counts.pair_features.columns}
    repeat_logits = compute_weighted_sum(weights, repeat_columns)
    ranking_logits = compute_weighted_sum(weights, pair_columns) - repeat_logits
    discounts = weights[REPEAT_DISCOUNT] * pair_columns.get("has_responded", 0) * ranking_logits
    customer_logits = compute_weighted_sum(weights, features.customer_features)[:, None]
    assert_allclose(actual, (ranking_logits + repeat_logits + discounts + customer_logits).ravel(), atol=1e-4)


def test_scorer_with_negative_gain_clips_it_to_zero():
    features = generate_planted_data(1, is_labelled=True).build_features()
    scorer = LinearHead({"intercept": 0, "personalization": -1}).build_scorer(features)
    assert not scorer.head.customer_gains.any()


def test_scorer_with_fitted_head_gives_fallback_logits_to_cold_customer():
    data = generate_planted_data(1, is_labelled=True)
    data.embeddings.customer_counts[0] = 4
    features = data.build_features()
    scorer = fit_head(data.split, features).build_scorer(features)
    actual = scorer.score_pairs(np.zeros(OFFER_COUNT, np.int64), np.arange(OFFER_COUNT))
    assert_allclose(actual, scorer.fallback_logits, atol=1e-6)
