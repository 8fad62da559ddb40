"""Time top-k ranking and explanations for a published version, and for their baselines."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median

import numpy as np
import shap
import torch
from threadpoolctl import threadpool_limits

from benchmarks.baselines import ALSParameters, build_interaction_matrix, fit_als
from benchmarks.movielens import LeaveOneOutSplit
from ncf_pipeline.model.ranking.explainer import ShapExplainer
from ncf_pipeline.model.ranking.top_k import compute_top_k
from ncf_pipeline.serving.loaded_version import LoadedVersion

TOP_K = 20
EMBEDDING_DIM = 32
TOP_K_REPEAT_COUNT = 7
# The numbers of customers for which the plain forward pass scores all offers at once.
FORWARD_PASS_BLOCK_SIZES = (1, 4, 16)

TIMED_PAIR_COUNT = 2000
COMPARED_PAIR_COUNT = 30
# The default of `scoring.shap_samples`, and a sample count whose estimate is treated as exact.
PIPELINE_SAMPLE_COUNT = 512
EXACT_SAMPLE_COUNT = 100_000
# `shap` gets the first of these sample counts at which its error is within `MAX_ERROR_RATIO` of the pipeline's.
SHAP_SAMPLE_COUNTS = (256, 384, 512, 768, 1024, 2048)
MAX_ERROR_RATIO = 1.1


@dataclass(frozen=True)
class ExplanationCost:
    """An explainer's time for one pair, and the relative L2 error of its values with `sample_count` coalitions."""

    seconds: float
    relative_error: float
    sample_count: int


def measure_duration(operation: Callable[[], object], repeat_count: int) -> float:
    """Return the median seconds of `repeat_count` calls of `operation`, after one warm-up call."""
    operation()
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        operation()
        durations.append(time.perf_counter() - start_time)
    return median(durations)


def time_pipeline_top_k(model: LoadedVersion) -> float:
    """Time every customer's top offers, including the head and the exclusion of responded pairs."""
    return measure_duration(lambda: compute_top_k(model.scorer, model.eligibility, TOP_K), TOP_K_REPEAT_COUNT)


@torch.no_grad()
def time_plain_forward_pass(model: LoadedVersion) -> float:
    """Time concatenation, the MLP's two layers and `topk` for every customer, at the fastest block size."""
    embeddings = model.scorer.embeddings
    layer = embeddings.layer
    customer_embeddings = torch.from_numpy(embeddings.customer_vectors).contiguous()
    offer_embeddings = torch.from_numpy(embeddings.offer_vectors).contiguous()
    excluded_pairs = model.eligibility.excluded_pairs
    is_excluded = torch.zeros(excluded_pairs.matrix_shape, dtype=torch.bool)
    is_excluded[excluded_pairs.customers, excluded_pairs.offers] = True

    def rank_in_blocks(block_size: int) -> None:
        blocks = zip(customer_embeddings.split(block_size), is_excluded.split(block_size), strict=True)
        for block_embeddings, block_is_excluded in blocks:
            # Both are [block_size, offer_count, embedding_dim].
            customer_inputs = block_embeddings[:, None].expand(-1, len(offer_embeddings), -1)
            offer_inputs = offer_embeddings.expand(len(block_embeddings), -1, -1)
            logits = layer.apply_mlp(layer.mlp_layers[0](torch.cat([customer_inputs, offer_inputs], dim=2)))
            logits.masked_fill_(block_is_excluded, -torch.inf).topk(TOP_K)

    return min(measure_duration(partial(rank_in_blocks, size), repeat_count=1) for size in FORWARD_PASS_BLOCK_SIZES)


def time_implicit_recommend(split: LeaveOneOutSplit) -> float:
    """Time `implicit`'s `recommend` for every customer."""
    matrix = build_interaction_matrix(split.build_interactions())
    model = fit_als(matrix, ALSParameters(factors=EMBEDDING_DIM, regularization=50, alpha=3), iteration_count=3)
    customer_indices = np.arange(split.customer_count)
    with threadpool_limits(1, "blas"):
        return measure_duration(lambda: model.recommend(customer_indices, matrix, N=TOP_K), TOP_K_REPEAT_COUNT)


def compute_relative_error(values: np.ndarray, exact_values: np.ndarray) -> float:
    return float(np.linalg.norm(values - exact_values) / np.linalg.norm(exact_values))


def compare_explainers(model: LoadedVersion) -> tuple[ExplanationCost, ExplanationCost]:
    """Return the cost of the pipeline's explainer, and of `shap`'s KernelSHAP at a similar error, for an `mlp`."""
    embeddings = model.scorer.embeddings
    explainer = ShapExplainer.from_scorer(model.scorer, PIPELINE_SAMPLE_COUNT, seed=0)
    exact_explainer = ShapExplainer.from_scorer(model.scorer, EXACT_SAMPLE_COUNT, seed=1)
    customer_indices = np.arange(TIMED_PAIR_COUNT)
    offer_indices = np.flatnonzero(embeddings.warm_offer_mask)[:TIMED_PAIR_COUNT]
    customer_embeddings = torch.from_numpy(embeddings.customer_vectors[customer_indices[:COMPARED_PAIR_COUNT]])
    offer_embeddings = torch.from_numpy(embeddings.offer_vectors[offer_indices[:COMPARED_PAIR_COUNT]])

    def compute_values(shap_explainer: ShapExplainer) -> np.ndarray:
        values = shap_explainer.explain_interaction(customer_embeddings, offer_embeddings)
        return np.hstack([values.customer_dimensions, values.offer_dimensions])

    exact_values = compute_values(exact_explainer)
    pipeline_error = compute_relative_error(compute_values(explainer), exact_values)

    background = torch.cat([explainer.background_customer, explainer.background_offer])[None].numpy()
    shap_cost = measure_shap_cost(
        shap.KernelExplainer(build_numpy_mlp(model), background),
        features=torch.hstack([customer_embeddings, offer_embeddings]).numpy(),
        exact_values=exact_values,
        max_error=MAX_ERROR_RATIO * pipeline_error,
    )
    batch_seconds = measure_duration(lambda: explainer.explain_pairs(customer_indices, offer_indices), repeat_count=3)
    pipeline_cost = ExplanationCost(batch_seconds / TIMED_PAIR_COUNT, pipeline_error, PIPELINE_SAMPLE_COUNT)
    return pipeline_cost, shap_cost


def build_numpy_mlp(model: LoadedVersion) -> Callable[[np.ndarray], np.ndarray]:
    """Return the model's MLP as a NumPy function from concatenated embeddings to logits."""
    hidden_layer, output_layer = model.scorer.embeddings.layer.mlp_layers
    hidden_weight = hidden_layer.weight.numpy()
    hidden_bias = hidden_layer.bias.numpy()
    (output_weight,) = output_layer.weight.numpy()
    output_bias = output_layer.bias.numpy()

    def compute_logits(features: np.ndarray) -> np.ndarray:
        hidden = np.maximum(features @ hidden_weight.T + hidden_bias, 0)
        return hidden @ output_weight + output_bias

    return compute_logits


def measure_shap_cost(
    explainer: shap.KernelExplainer, features: np.ndarray, exact_values: np.ndarray, max_error: float
) -> ExplanationCost:
    """Return the cost at the first of `SHAP_SAMPLE_COUNTS` whose error is at most `max_error`, or at the last."""
    for sample_count in SHAP_SAMPLE_COUNTS:
        start_time = time.perf_counter()
        values = explainer.shap_values(features, nsamples=sample_count, l1_reg=False, silent=True)
        seconds_per_pair = (time.perf_counter() - start_time) / len(features)
        cost = ExplanationCost(seconds_per_pair, compute_relative_error(values, exact_values), sample_count)
        if cost.relative_error <= max_error:
            break
    return cost
