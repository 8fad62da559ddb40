"""LightGCN's propagation and gradients against dense references, and the behaviour that the contract leaves open."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS
from ncf_pipeline.model.evaluation.health import find_health_error
from ncf_pipeline.model.recommenders.base import FineTuningStage
from ncf_pipeline.model.recommenders.factory import build_spec, create_recommender
from ncf_pipeline.model.recommenders.lightgcn import objectives
from ncf_pipeline.model.recommenders.lightgcn.graph import TRAINING_DTYPE, BipartiteGraph
from ncf_pipeline.model.recommenders.lightgcn.objectives import CosineSoftmaxObjective, LabelObjective

CUSTOMER_COUNT = 31
OFFER_COUNT = 23
MATRIX_SHAPE = (CUSTOMER_COUNT, OFFER_COUNT)
EMBEDDING_DIM = 5
EDGE_PROBABILITY = 0.25
EVENT_COUNT = 170
LOGIT_SCALE = 3.0
CPU = torch.device("cpu")
CONFIG = ModelConfig(embedding_dim=EMBEDDING_DIM, max_epochs=3, device="cpu")
# The maximum error, relative to the norm of the expected result.
TOLERANCE_BY_DTYPE = {torch.float32: 1e-5, torch.bfloat16: 1e-2}
SEEDS = range(3)


def generate_weight_matrix(seed):
    """Return edge weights [C, O]. The first customer and the last offer are isolated."""
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.5, 3, MATRIX_SHAPE) * (rng.random(MATRIX_SHAPE) < EDGE_PROBABILITY)
    weights[0] = 0
    weights[:, -1] = 0
    return weights


def generate_vectors(seed):
    return torch.randn(sum(MATRIX_SHAPE), EMBEDDING_DIM, generator=torch.Generator().manual_seed(seed))


def generate_interactions(seed, response_rate=1.0):
    """Return events at random times, in which some pairs repeat, and some customers and offers are cold."""
    rng = np.random.default_rng(seed)
    customers = np.sort(rng.integers(CUSTOMER_COUNT, size=EVENT_COUNT))
    offers = rng.integers(OFFER_COUNT, size=EVENT_COUNT)
    is_response = rng.random(EVENT_COUNT) < response_rate
    days = np.sort(rng.uniform(0, 60, EVENT_COUNT))
    return Interactions.from_sorted_arrays(customers, offers, days, MATRIX_SHAPE, is_response)


def build_graph(weights):
    return BipartiteGraph(PairSet.from_arrays(*weights.nonzero(), MATRIX_SHAPE), CPU)


def propagate_densely(weights, vectors, layer_count):
    """Equations 7 and 8 of He et al. (2020), with equal layer weights."""
    adjacency = torch.zeros(len(vectors), len(vectors))
    adjacency[:CUSTOMER_COUNT, CUSTOMER_COUNT:] = torch.from_numpy(weights)
    adjacency = adjacency + adjacency.T
    inverse_roots = torch.diag(adjacency.sum(1).rsqrt().nan_to_num(posinf=0))
    layers = [vectors]
    for _ in range(layer_count):
        layers.append(inverse_roots @ adjacency @ inverse_roots @ layers[-1])
    return torch.stack(layers).mean(0)


def compute_softmax_loss_densely(weights, vectors, offer_priors):
    """Return the loss of `CosineSoftmaxObjective`, with every active offer as a negative."""
    customer_vectors, offer_vectors = normalize(vectors).split(list(MATRIX_SHAPE))
    logits = LOGIT_SCALE * customer_vectors @ offer_vectors.T + torch.from_numpy(offer_priors)
    loss = 0
    total_weight = 0
    for customer in np.flatnonzero(weights.any(1)):
        row = weights[customer]
        log_partition = logits[customer, (row == 0) & weights.any(0)].logsumexp(0)
        customer_weight = row.sum() ** objectives.ACTIVITY_EXPONENT
        loss += customer_weight * (log_partition - logits[customer] @ torch.tensor(row / row.sum()).float())
        total_weight += customer_weight
    return loss / total_weight


def compute_relative_error(actual, expected):
    return float(((actual - expected).norm() / expected.norm()).detach())


def train_model(interactions, config=CONFIG):
    data = Dataset(interactions, has_timestamps=True)
    model = create_recommender(build_spec("lightgcn", data, config), config, MATRIX_SHAPE)
    list(model.fit(data, HoldoutSplit.from_cutoff(interactions, np.inf, exclude_responded=True).validation_sample))
    return model, data


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("layer_count", [1, 3])
@pytest.mark.parametrize("dtype", TOLERANCE_BY_DTYPE, ids=str)
def test_propagation_on_random_graph_matches_dense_reference_and_its_gradient(seed, layer_count, dtype):
    weights = generate_weight_matrix(seed)
    vectors = generate_vectors(seed).requires_grad_()
    output_gradient = generate_vectors(seed + 1)
    expected_output = propagate_densely(weights, vectors, layer_count)
    expected_output.backward(output_gradient)
    adjacency = build_graph(weights).build_normalized_adjacency(weights[weights > 0], dtype)

    output = adjacency.propagate_vectors(vectors.detach(), layer_count)
    gradient = adjacency.propagate_vectors(output_gradient, layer_count)

    assert compute_relative_error(output, expected_output) < TOLERANCE_BY_DTYPE[dtype]
    assert compute_relative_error(gradient, vectors.grad) < TOLERANCE_BY_DTYPE[dtype]


@pytest.mark.parametrize("seed", SEEDS)
def test_softmax_objective_in_several_blocks_matches_dense_loss_and_gradient(seed):
    weights = generate_weight_matrix(seed)
    vectors = generate_vectors(seed).requires_grad_()
    objective = CosineSoftmaxObjective(build_graph(weights), weights[weights > 0], LOGIT_SCALE, seed)
    objective.block_size = 8
    expected_loss = compute_softmax_loss_densely(weights, vectors, objective.offer_priors)
    expected_loss.backward()

    result = objective.compute_gradient(vectors.detach().clone())

    assert compute_relative_error(result.loss, expected_loss) < TOLERANCE_BY_DTYPE[TRAINING_DTYPE]
    assert compute_relative_error(result.gradient, vectors.grad) < TOLERANCE_BY_DTYPE[TRAINING_DTYPE]


def test_softmax_objective_with_sampled_negatives_approximates_full_loss(monkeypatch):
    monkeypatch.setattr(objectives, "SHARED_NEGATIVE_COUNT", 14)
    weights = generate_weight_matrix(0)
    vectors = generate_vectors(0)
    objective = CosineSoftmaxObjective(build_graph(weights), weights[weights > 0], LOGIT_SCALE, seed=0)

    losses = torch.stack([objective.compute_gradient(vectors.clone()).loss for _ in range(20)])

    # Without the importance weights, the loss would be lower by about log(22 / 14) = 0.45.
    expected_loss = compute_softmax_loss_densely(weights, vectors, objective.offer_priors)
    assert losses.mean().item() == pytest.approx(expected_loss.item(), abs=0.15)


@pytest.mark.parametrize("seed", SEEDS)
def test_label_objective_with_repeated_trials_matches_dense_loss_and_gradient(seed, monkeypatch):
    monkeypatch.setattr(objectives, "PAIR_BLOCK_SIZE", 32)
    trials = generate_interactions(seed, response_rate=0.4)
    vectors = generate_vectors(seed).requires_grad_()
    objective = LabelObjective(trials, penalty_scale=0.1, device=CPU)
    biases = torch.from_numpy(objective.customer_biases[:, None] + objective.offer_priors)
    logits = (vectors[:CUSTOMER_COUNT] @ vectors[CUSTOMER_COUNT:].T + biases)[trials.customers, trials.offers]
    penalty = objective.penalty / 2 * vectors.square().sum() / len(trials)
    expected_loss = binary_cross_entropy_with_logits(logits, torch.tensor(trials.is_response).float()) + penalty
    expected_loss.backward()

    result = objective.compute_gradient(vectors.detach().clone())

    assert compute_relative_error(result.loss, expected_loss) < TOLERANCE_BY_DTYPE[torch.float32]
    assert compute_relative_error(result.gradient, vectors.grad) < TOLERANCE_BY_DTYPE[torch.float32]


def test_embeddings_of_cold_customers_come_from_neighbours_without_id_embedding():
    interactions = generate_interactions(0)
    counts = interactions.counts_by_customer
    is_cold = (counts > 0) & (counts < MIN_WARM_INTERACTIONS)

    model, data = train_model(interactions)

    assert is_cold.any()
    assert not model.to_checkpoint().customer_arrays["customer_table"][is_cold].any()
    assert model.compute_embeddings(data).encoded_customer_mask.tolist() == is_cold.tolist()


def test_fine_tune_after_customer_becomes_cold_drops_id_embedding():
    interactions = generate_interactions(0)
    model, data = train_model(interactions)
    customer = interactions.counts_by_customer.argmax()
    removed_rows = np.flatnonzero(interactions.customers == customer)[1:]
    remaining = interactions.filter_rows(np.delete(np.arange(len(interactions)), removed_rows))

    list(model.fine_tune(replace(data, interactions=remaining), FineTuningStage.INCREMENTAL))

    assert not model.to_checkpoint().customer_arrays["customer_table"][customer].any()


def test_fit_with_interest_events_treats_them_as_responses():
    responses = generate_interactions(0)
    is_interest = np.arange(len(responses)) % 2 == 0
    funnel = replace(responses, is_response=~is_interest, is_trial=~is_interest, is_interest=is_interest)

    funnel_model, funnel_data = train_model(funnel)
    response_model, response_data = train_model(responses)

    np.testing.assert_array_equal(
        funnel_model.compute_embeddings(funnel_data).offer_vectors,
        response_model.compute_embeddings(response_data).offer_vectors,
    )


def test_fit_on_labelled_history_without_responses_gives_finite_embeddings():
    model, data = train_model(replace(generate_interactions(0, response_rate=0), is_labelled=True))
    assert np.isfinite(model.compute_embeddings(data).customer_vectors).all()


@pytest.mark.parametrize("response_rate", [1.0, 0.4], ids=["unlabelled", "labelled"])
@pytest.mark.parametrize("setting", ["learning_rate", "weight_decay"])
@pytest.mark.parametrize("value", [1e3, 1e300])
def test_fit_with_extreme_setting_fails_health_check(response_rate, setting, value):
    model, data = train_model(generate_interactions(0, response_rate), replace(CONFIG, **{setting: value}))
    assert find_health_error(model.compute_embeddings(data)) is not None
