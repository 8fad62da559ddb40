"""The transformer against a naive reference, and the batches that it is trained on."""

from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from torch.nn.functional import layer_norm

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.sequences import Sequences
from ncf_pipeline.model.ops import compute_log_partition
from ncf_pipeline.model.recommenders.sequential.cold_offers import NEIGHBOUR_SMOOTHING
from ncf_pipeline.model.recommenders.sequential.encoder import EncoderSpec, TransformerEncoder
from ncf_pipeline.model.recommenders.sequential.network import SequenceNetwork
from ncf_pipeline.model.recommenders.sequential.sampler import SequenceSampler
from ncf_pipeline.model.recommenders.sequential.schedule import compute_recency_weights
from ncf_pipeline.model.recommenders.sequential.windows import NO_CUSTOMER, Windows
from tests.unit.model.builders import PROPERTY_SETTINGS, SEEDS

CUSTOMER_COUNT = 9
OFFER_COUNT = 12
EMBEDDING_DIM = 8
WINDOW_LENGTH = 6
HEAD_COUNT = 2
BLOCK_COUNT = 2
for_each_architecture = pytest.mark.parametrize("architecture", ["sasrec", "bert4rec"])


def build_spec(architecture):
    return EncoderSpec(architecture, EMBEDDING_DIM, BLOCK_COUNT, HEAD_COUNT, WINDOW_LENGTH)


def build_interactions(customers, offers, days, is_response=None):
    order = np.lexsort((days, customers))
    is_response = None if is_response is None else is_response[order]
    matrix_shape = (CUSTOMER_COUNT, OFFER_COUNT)
    return Interactions.from_sorted_arrays(customers[order], offers[order], days[order], matrix_shape, is_response)


def generate_events(rng, event_count=70):
    """Return customers, offers and days, with many ties. The last customer has no event."""
    customers = rng.integers(CUSTOMER_COUNT - 1, size=event_count)
    return customers, rng.integers(OFFER_COUNT, size=event_count), rng.integers(12, size=event_count).astype(float)


def generate_network(architecture, seed):
    """Return a network in which no weight is zero, so that every layer has an effect."""
    network = SequenceNetwork(build_spec(architecture), OFFER_COUNT, seed)
    generator = torch.Generator().manual_seed(seed)
    for weight in (network.offer_table, *network.encoder.weights.values()):
        weight.normal_(std=0.4, generator=generator)
    return network


def compute_naive_attention(encoder: TransformerEncoder, states, block):
    """Attend within one customer's `states` [n, D], with a loop over queries and heads, and no mask."""
    queries, keys, values = (states @ encoder.weights["attention_input"][block]).chunk(3, dim=1)
    head_dim = EMBEDDING_DIM // HEAD_COUNT
    attended = torch.zeros_like(states)
    for query_index in range(len(states)):
        key_indices = torch.arange(query_index + 1 if encoder.spec.is_causal else len(states))
        for head in range(HEAD_COUNT):
            columns = slice(head * head_dim, (head + 1) * head_dim)
            logits = keys[key_indices, columns] @ queries[query_index, columns] / head_dim**0.5
            logits += encoder.weights["position_biases"][block, head, query_index - key_indices + WINDOW_LENGTH - 1]
            attended[query_index, columns] = logits.softmax(0) @ values[key_indices, columns]
    return attended


def encode_naively(network: SequenceNetwork, windows: Windows, tokens):
    """Return the outputs of one customer's `tokens`, computed without any other token."""
    weights = network.encoder.weights
    states = torch.from_numpy(windows.features[tokens]) @ weights["token_features"]
    for position, token in enumerate(tokens):
        events = np.flatnonzero(windows.event_tokens == token)
        for event in events:
            gain = weights["outcome_gains"][windows.event_classes[event]] * (EMBEDDING_DIM / len(events)) ** 0.5
            states[position] += gain * network.offer_table[windows.event_offers[event], :-1]
    for block in range(BLOCK_COUNT):
        attended = compute_naive_attention(network.encoder, layer_norm(states, (EMBEDDING_DIM,)), block)
        states = states + attended @ weights["attention_output"][block]
        normalized = layer_norm(states, (EMBEDDING_DIM,))
        gates = normalized @ weights["feed_forward_gate"][block]
        hidden = gates * gates.sigmoid() * (normalized @ weights["feed_forward_input"][block])
        states = states + hidden @ weights["feed_forward_output"][block]
    return layer_norm(states, (EMBEDDING_DIM,)) * weights["output_gains"] + weights["output_offsets"]


def encode_customers(network, interactions):
    return network.encode_customers(Sequences.from_interactions(interactions), network.offer_table.numpy())


def sample_shards(architecture, interactions, seed, shard_count=1):
    sampler = SequenceSampler(interactions, build_spec(architecture), np.random.default_rng(seed))
    return list(islice(sampler.iterate_shards(compute_recency_weights), shard_count))


@for_each_architecture
@pytest.mark.parametrize("seed", range(4))
def test_encoder_on_packed_windows_matches_naive_encoding_of_each_customer(architecture, seed):
    rng = np.random.default_rng(seed)
    interactions = build_interactions(*generate_events(rng), is_response=rng.random(70) < 0.5)
    network = generate_network(architecture, seed)
    (shard,) = sample_shards(architecture, interactions, seed)
    windows = shard.windows
    customers = windows.customers.ravel()
    event_vectors = network.offer_table[windows.event_offers, :-1]

    outputs = network.encoder.encode_windows(windows, event_vectors, np.arange(len(customers)))

    rows = np.arange(len(customers)) // WINDOW_LENGTH
    segments = {(row, customer) for row, customer in zip(rows, customers, strict=True) if customer != NO_CUSTOMER}
    assert len(segments) > len(windows.customers), "Some window must hold two customers."
    for row, customer in segments:
        tokens = np.flatnonzero((rows == row) & (customers == customer))
        torch.testing.assert_close(outputs[tokens], encode_naively(network, windows, tokens), atol=1e-4, rtol=1e-4)


@for_each_architecture
@PROPERTY_SETTINGS
@given(seed=SEEDS)
def test_customer_vectors_with_renumbered_offers_and_shuffled_rows_are_unchanged(architecture, seed):
    rng = np.random.default_rng(seed)
    customers, offers, days = generate_events(rng)
    network = generate_network(architecture, seed)
    expected_rows = encode_customers(network, build_interactions(customers, offers, days))
    new_indices = rng.permutation(OFFER_COUNT)
    network.offer_table = network.offer_table[np.argsort(new_indices)]
    order = rng.permutation(len(days))

    interactions = build_interactions(customers[order], new_indices[offers[order]], days[order])
    rows = encode_customers(network, interactions)

    np.testing.assert_allclose(rows, expected_rows, atol=1e-4)
    assert not rows[-1].any()


@for_each_architecture
@pytest.mark.parametrize("changed_input", ["order", "gap", "outcome"])
def test_customer_vector_depends_on_each_input(architecture, changed_input):
    network = generate_network(architecture, seed=0)

    def encode_events(offers=(1, 2, 3), days=(0.0, 1.0, 2.0), is_response=(True, True, True)):
        interactions = build_interactions(np.zeros(3, int), np.array(offers), np.array(days), np.array(is_response))
        return encode_customers(network, interactions)[0]

    changes = {
        "order": {"offers": (2, 1, 3)},
        "gap": {"days": (0.0, 1.0, 40.0)},
        "outcome": {"is_response": (True, False, True)},
    }
    assert np.abs(encode_events(**changes[changed_input]) - encode_events()).max() > 1e-3


def test_cold_offer_is_mean_of_nearby_warm_offers_and_not_its_id_embedding():
    network = generate_network("sasrec", seed=0)
    network.offer_counts[:10] = 5
    # Offer 1 is four baskets before the cold offer 10, and offer 9 belongs to another customer.
    offers = np.array([1, 2, 3, 11, 10, 4, 9])
    interactions = build_interactions(np.array([0, 0, 0, 0, 0, 0, 1]), offers, np.array([0.0, 1, 2, 3, 4, 4, 4]))

    rows = network.encode_offers(Sequences.from_interactions(interactions))

    table = network.offer_table.numpy()
    np.testing.assert_array_equal(rows[:10], table[:10])
    np.testing.assert_allclose(rows[10], table[[2, 3, 4]].sum(0) / (3 + NEIGHBOUR_SMOOTHING), atol=1e-6)


def test_labelled_sequences_omit_responses_of_open_attribution_windows():
    is_response = np.array([True, False, True])
    is_trial = np.array([True, True, False])
    events = (np.zeros(3, int), np.arange(3), np.arange(3.0))
    interactions = Interactions.from_sorted_arrays(*events, (1, 3), is_response, is_trial=is_trial)
    assert Sequences.from_interactions(interactions).offers.tolist() == [0, 1]


def test_shards_of_one_basket_predict_each_offer_from_the_other_equally_often():
    customers = np.repeat(np.arange(CUSTOMER_COUNT), 2)
    interactions = build_interactions(customers, np.tile([3, 7], CUSTOMER_COUNT), np.zeros(len(customers)))

    targets = np.concatenate([shard.target_offers for shard in sample_shards("sasrec", interactions, 0, 400)])

    assert len(targets) > 400
    assert (targets == 3).mean() == pytest.approx(0.5, abs=0.06)


@for_each_architecture
@PROPERTY_SETTINGS
@given(seed=SEEDS)
def test_shard_hides_its_targets_and_masks_exactly_the_offers_taken_by_then(architecture, seed):
    rng = np.random.default_rng(seed)
    histories = np.array([rng.permutation(OFFER_COUNT)[:8] for _ in range(CUSTOMER_COUNT)])
    customers, positions = np.indices(histories.shape).reshape(2, -1)
    interactions = build_interactions(customers, histories.ravel(), positions.astype(float))

    (shard,) = sample_shards(architecture, interactions, seed)

    windows = shard.windows
    assert len(shard.target_offers)
    for query, offer in zip(shard.target_queries, shard.target_offers, strict=True):
        token = shard.query_tokens[query]
        history = histories[windows.customers.ravel()[token]].tolist()
        position = history.index(offer)
        visible_offers = windows.event_offers[windows.event_tokens == token].tolist()
        assert visible_offers == ([history[position - 1]] if architecture == "sasrec" else [])
        masked_offers = shard.negative_offers[np.isinf(shard.negative_offsets[query])]
        assert set(masked_offers) == set(history[: position + 1])


@PROPERTY_SETTINGS
@given(seed=SEEDS)
def test_log_partition_and_its_gradients_match_logsumexp(seed):
    generator = torch.Generator().manual_seed(seed)
    left, right, biases = (torch.randn(shape, generator=generator).requires_grad_() for shape in ((5, 3), (7, 3), (7,)))
    offsets = torch.randn(5, 7, generator=generator)
    offsets[:, 1:][offsets[:, 1:] > 0.5] = -torch.inf
    output_gradient = torch.randn(5, generator=generator)
    expected = (left @ right.T + biases + offsets).logsumexp(1)

    actual = compute_log_partition(left, right, biases, offsets.clone())

    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, (left, right, biases), output_gradient),
        torch.autograd.grad(expected, (left, right, biases), output_gradient),
    )
