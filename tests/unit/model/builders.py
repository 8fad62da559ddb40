"""Random inputs and naive reference implementations that the model's unit tests share."""

from itertools import pairwise

import numpy as np
import torch
from hypothesis import settings
from hypothesis import strategies as st

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import MatrixShape, PairSet
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.interaction_layer import DenseLayer, InteractionLayer
from ncf_pipeline.model.ranking.scorer import FactorizedScorer, HeadParameters

PROPERTY_SETTINGS = settings(derandomize=True, database=None, deadline=None, max_examples=25)
SEEDS = st.integers(0, 2**32 - 1)

EMBEDDING_DIM = 4
WARM_COUNT = 20
# The size of the product branch, and the MLP's hidden sizes. "dot" has no interaction layer.
LAYER_SHAPES = {"gmf": (EMBEDDING_DIM, ()), "mlp": (0, (5,)), "neumf": (2, (5,)), "deep_neumf": (2, (5, 3))}
LAYER_NAMES = ["dot", *LAYER_SHAPES]


def sample_normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def build_embeddings(customer_vectors: np.ndarray, offer_vectors: np.ndarray) -> Embeddings:
    """Return a dot product without biases, in which every customer and offer is warm."""
    return Embeddings(
        customer_vectors=customer_vectors.astype(np.float32),
        offer_vectors=offer_vectors.astype(np.float32),
        customer_biases=np.zeros(len(customer_vectors), np.float32),
        offer_biases=np.zeros(len(offer_vectors), np.float32),
        offer_priors=np.zeros(len(offer_vectors), np.float32),
        customer_counts=np.full(len(customer_vectors), WARM_COUNT),
        offer_counts=np.full(len(offer_vectors), WARM_COUNT),
    )


def generate_layer(rng: np.random.Generator, layer_name: str) -> InteractionLayer | None:
    if layer_name == "dot":
        return None
    product_dim, hidden_dims = LAYER_SHAPES[layer_name]
    sizes = (2 * (EMBEDDING_DIM - product_dim), *hidden_dims, 1) if hidden_dims else ()
    mlp_layers = []
    for input_size, output_size in pairwise(sizes):
        weight = torch.from_numpy(sample_normal(rng, output_size, input_size) / 2)
        mlp_layers.append(DenseLayer(weight, torch.from_numpy(sample_normal(rng, output_size))))
    return InteractionLayer(torch.from_numpy(sample_normal(rng, product_dim)), tuple(mlp_layers))


def generate_embeddings(rng: np.random.Generator, matrix_shape: MatrixShape, layer_name: str = "dot") -> Embeddings:
    """Return random embeddings, in which every customer and offer is warm."""
    customer_count, offer_count = matrix_shape
    return Embeddings(
        customer_vectors=sample_normal(rng, customer_count, EMBEDDING_DIM),
        offer_vectors=sample_normal(rng, offer_count, EMBEDDING_DIM),
        customer_biases=sample_normal(rng, customer_count),
        offer_biases=sample_normal(rng, offer_count),
        offer_priors=sample_normal(rng, offer_count),
        customer_counts=np.full(customer_count, WARM_COUNT),
        offer_counts=np.full(offer_count, WARM_COUNT),
        interaction_layer=generate_layer(rng, layer_name),
    )


def generate_scorer(rng: np.random.Generator, matrix_shape: MatrixShape, layer_name: str = "dot") -> FactorizedScorer:
    """Return a scorer in which every term is random. About a third of the pairs have a repeat term."""
    customer_count, offer_count = matrix_shape
    repeat_pairs = convert_mask_to_pairs(rng.random(matrix_shape) < 1 / 3)
    head = HeadParameters(
        customer_gains=rng.random(customer_count, np.float32),
        customer_mean_logits=sample_normal(rng, customer_count),
        history_embeddings=sample_normal(rng, customer_count, get_similarity_dim(layer_name)),
        customer_biases=sample_normal(rng, customer_count),
        offer_gains=rng.random(offer_count, np.float32),
        offer_mean_logits=sample_normal(rng, offer_count),
        offer_trends=sample_normal(rng, offer_count),
        offer_biases=sample_normal(rng, offer_count),
        is_imputed=np.zeros(offer_count, bool),
        repeat_pairs=repeat_pairs,
        repeat_terms=sample_normal(rng, len(repeat_pairs)),
        fallback_bias=sample_normal(rng, 1),
    )
    return FactorizedScorer(generate_embeddings(rng, matrix_shape, layer_name), head)


def get_similarity_dim(layer_name: str) -> int:
    product_dim, _ = LAYER_SHAPES.get(layer_name, (EMBEDDING_DIM, ()))
    return product_dim or EMBEDDING_DIM


def build_base_logit_scorer(embeddings: Embeddings) -> FactorizedScorer:
    """Return a scorer whose logit is the base logit."""
    customer_count = len(embeddings.customer_counts)
    offer_count = len(embeddings.offer_counts)
    head = HeadParameters(
        customer_gains=np.ones(customer_count, np.float32),
        customer_mean_logits=np.zeros(customer_count, np.float32),
        history_embeddings=np.zeros((customer_count, 0), np.float32),
        customer_biases=np.zeros(customer_count, np.float32),
        offer_gains=np.ones(offer_count, np.float32),
        offer_mean_logits=np.zeros(offer_count, np.float32),
        offer_trends=np.zeros(offer_count, np.float32),
        offer_biases=np.zeros(offer_count, np.float32),
        is_imputed=np.zeros(offer_count, bool),
        repeat_pairs=PairSet.create_empty((customer_count, offer_count)),
        repeat_terms=np.zeros(0, np.float32),
        fallback_bias=np.zeros(1, np.float32),
    )
    return FactorizedScorer(embeddings, head)


def build_interactions(
    customers: np.ndarray, offers: np.ndarray, days: np.ndarray, matrix_shape: MatrixShape, **flags: np.ndarray
) -> Interactions:
    """Build from events in any order. `flags` are the masks of `Interactions.from_sorted_arrays`."""
    order = np.lexsort([days, customers])
    sorted_flags = {name: values[order] for name, values in flags.items()}
    sorted_days = days[order].astype(np.float64)
    return Interactions.from_sorted_arrays(customers[order], offers[order], sorted_days, matrix_shape, **sorted_flags)


def split_interactions(interactions: Interactions, exclude_responded: bool) -> HoldoutSplit:
    """Split with seeded random id hashes."""
    rng = np.random.default_rng(0)
    customer_hashes, offer_hashes = (rng.integers(0, 2**64, count, np.uint64) for count in interactions.matrix_shape)
    return HoldoutSplit.from_interactions(interactions, customer_hashes, offer_hashes, exclude_responded)


def convert_mask_to_pairs(mask: np.ndarray) -> PairSet:
    return PairSet.from_arrays(*np.nonzero(mask), mask.shape)


def list_pairs(pairs: PairSet | Interactions) -> list[tuple[int, int]]:
    return list(zip(pairs.customers.tolist(), pairs.offers.tolist(), strict=True))


def compute_reference_interaction(embeddings: Embeddings, customer: int, offer: int) -> float:
    """Return h·(p ⊙ q) + MLP(p' ⊕ q'), in float64."""
    customer_vector = embeddings.customer_vectors[customer].astype(np.float64)
    offer_vector = embeddings.offer_vectors[offer].astype(np.float64)
    layer = embeddings.interaction_layer
    if layer is None:
        return customer_vector @ offer_vector
    product_dim = len(layer.product_weights)
    logit = layer.product_weights.numpy() @ (customer_vector * offer_vector)[:product_dim]
    activations = np.append(customer_vector[product_dim:], offer_vector[product_dim:])
    outputs = np.zeros(1)
    for dense_layer in layer.mlp_layers:
        outputs = dense_layer.weight.numpy() @ activations + dense_layer.bias.numpy()
        activations = np.maximum(outputs, 0)
    return logit + outputs.item()


def compute_reference_logits(scorer: FactorizedScorer) -> np.ndarray:
    """Return the logits [C, O] by the formula in the docstring of `ranking.scorer`, one pair at a time."""
    embeddings = scorer.embeddings
    head = scorer.head
    repeat_terms = dict(zip(list_pairs(head.repeat_pairs), head.repeat_terms, strict=True))
    logits = np.zeros(head.repeat_pairs.matrix_shape)
    for customer, offer in np.ndindex(logits.shape):
        biases = embeddings.customer_biases[customer] + embeddings.offer_biases[offer] + embeddings.offer_priors[offer]
        base_logit = compute_reference_interaction(embeddings, customer, offer) + biases
        centered_logit = base_logit - head.offer_mean_logits[offer] - head.customer_mean_logits[customer]
        similarity_vector = embeddings.offer_vectors[offer, : head.history_embeddings.shape[1]]
        unit_vector = similarity_vector / np.linalg.norm(similarity_vector)
        logits[customer, offer] = (
            head.customer_gains[customer] * head.offer_gains[offer] * centered_logit
            + head.offer_gains[offer] * (head.history_embeddings[customer] @ unit_vector)
            + head.offer_trends[offer]
            + head.offer_biases[offer]
            + head.customer_biases[customer]
            + repeat_terms.get((customer, offer), 0)
        )
    return logits
