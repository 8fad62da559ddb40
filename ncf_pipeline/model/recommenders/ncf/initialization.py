"""Initial embeddings from a truncated SVD of the training matrix, which saves dozens of passes of gradient descent."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.recommenders.ncf.network import NCFNetwork
from ncf_pipeline.model.recommenders.ncf.sampler import BatchSampler
from ncf_pipeline.model.recommenders.svd import SparseMatrix, compute_degree_scales, compute_truncated_svd

# The rank is at most the smaller side of the matrix divided by this.
MAX_RANK_DIVISOR = 3
EPSILON = 1e-12

# The constants below were tuned on the validation splits of the datasets in docs/accuracy.md.
# This fraction of the smallest retained singular value is subtracted from all of them, as noise.
SINGULAR_VALUE_SHRINKAGE = 0.85
# The factors' rows are multiplied by the matrix's normalization to this power.
FACTOR_SCALE_EXPONENT = 0.7
# The standard deviation of the initial logits.
RESPONSE_LOGIT_STD = 0.9
LABEL_LOGIT_STD = 0.3
MIN_UNSCALED_LOGIT_STD = 0.01
# The factors on the Xavier values that remain as noise.
TABLE_NOISE_SCALE = 0.1
LAYER_NOISE_SCALE = 0.3
DIFFERENCE_UNIT_NOISE_SCALE = 0.1
# The output weight of a difference unit, relative to the standard deviation of its inputs.
DIFFERENCE_UNIT_WEIGHT = 6
BIAS_CORRECTION_SAMPLE_SIZE = 128


@dataclass(frozen=True)
class SVDFactors:
    """Factors whose product approximates the part of the training matrix that popularity does not explain."""

    customers: Tensor  # [C, rank]
    offers: Tensor  # [O, rank]

    @property
    def rank(self) -> int:
        return self.offers.shape[1]


def _build_normalized_matrix(
    sampler: BatchSampler, customer_scales: np.ndarray, offer_scales: np.ndarray
) -> SparseMatrix:
    """Return the training matrix, with rows and columns scaled so that the most active ones do not dominate its SVD."""
    entries = sampler.entries
    if sampler.interactions.is_labelled:
        response_rates = 1 / (1 + np.exp(-sampler.offer_priors))
        values = entries.labels - response_rates[entries.offers]
    else:
        values = sampler.entry_weights
    values = values * customer_scales[entries.customers] * offer_scales[entries.offers]
    return SparseMatrix(sampler.row_offsets, entries.offers, values.astype(np.float32), len(offer_scales))


def compute_svd_factors(sampler: BatchSampler, max_rank: int, seed: int) -> SVDFactors:
    """Return factors of `sampler`'s training matrix, with a rank of at most `max_rank`."""
    customer_scales = compute_degree_scales(sampler.customer_weights)
    offer_scales = compute_degree_scales(sampler.offer_weights)
    svd = compute_truncated_svd(_build_normalized_matrix(sampler, customer_scales, offer_scales), max_rank, seed)

    smaller_side = min(sampler.active_offer_count, len(sampler.active_customers))
    rank = min(max_rank, max(1, smaller_side // MAX_RANK_DIVISOR))
    # The leading singular vector of a response matrix is popularity, which the offer priors already model.
    first_component = 0 if sampler.interactions.is_labelled else 1
    components = slice(first_component, first_component + rank)
    singular_values = svd.singular_values[components]
    component_scales = (singular_values - SINGULAR_VALUE_SHRINKAGE * singular_values[-1]).sqrt()

    customer_factors = svd.left_vectors[:, components] * component_scales
    customer_factors *= torch.from_numpy(customer_scales**FACTOR_SCALE_EXPONENT).float()[:, None]
    offer_factors = svd.right_vectors[:, components] * component_scales
    offer_factors *= torch.from_numpy(offer_scales**FACTOR_SCALE_EXPONENT).float()[:, None]
    return _scale_factors(customer_factors, offer_factors, sampler)


def _scale_factors(customer_factors: Tensor, offer_factors: Tensor, sampler: BatchSampler) -> SVDFactors:
    """Give both sides the same mean row norm, and their products the target standard deviation."""
    customer_count = len(sampler.active_customers)
    offer_count = sampler.active_offer_count
    customer_factors = customer_factors / (customer_factors.square().sum() / customer_count).sqrt().clamp(min=EPSILON)
    offer_factors = offer_factors / (offer_factors.square().sum() / offer_count).sqrt().clamp(min=EPSILON)
    logit_variance = customer_factors.square().sum(0) @ offer_factors.square().sum(0) / (customer_count * offer_count)
    target_std = LABEL_LOGIT_STD if sampler.interactions.is_labelled else RESPONSE_LOGIT_STD
    scale = (target_std / logit_variance.sqrt().clamp(min=MIN_UNSCALED_LOGIT_STD)).sqrt()
    return SVDFactors(customer_factors * scale, offer_factors * scale)


@torch.no_grad()
def initialize_network(network: NCFNetwork, factors: SVDFactors) -> None:
    """Shrink the untrained `network`'s tables to noise, and add `factors` to each branch. It must be on the CPU."""
    spec = network.spec
    for table, side_factors in ((network.customer_table, factors.customers), (network.offer_table, factors.offers)):
        table *= TABLE_NOISE_SCALE
        for branch_start, branch_dim in ((0, spec.product_dim), (spec.product_dim, spec.mlp_dim)):
            column_count = min(branch_dim, factors.rank)
            table[:, branch_start : branch_start + column_count] += side_factors[:, :column_count]
    if spec.architecture == "mlp":
        _initialize_mlp_as_dot_product(network, factors)
        _center_mlp_outputs(network)


def _initialize_mlp_as_dot_product(network: NCFNetwork, factors: SVDFactors) -> None:
    """Make the MLP approximate p·q, which it is slow to learn from random weights (Rendle et al., 2020).

    Hidden unit d computes relu(p_d - q_d), and has a negative output weight. Its even part, |p_d - q_d| / 2, falls as
    p_d * q_d rises. Its odd part is a sum of one term for each side, which `_center_mlp_outputs` cancels.
    """
    first_layer, *later_layers = network.layer.mlp_layers
    mlp_dim = network.spec.mlp_dim
    hidden_dim = len(first_layer.weight)
    unit_count = min(mlp_dim, factors.rank, hidden_dim)
    units = torch.arange(unit_count)
    for layer in network.layer.mlp_layers:
        layer.weight.mul_(LAYER_NOISE_SCALE)
    first_layer.weight[:unit_count] *= DIFFERENCE_UNIT_NOISE_SCALE
    first_layer.weight[units, units] += 1
    first_layer.weight[units, mlp_dim + units] -= 1

    input_stds = (factors.customers[:, :unit_count].std(0) * factors.offers[:, :unit_count].std(0)).sqrt()
    unit_weights = torch.zeros(hidden_dim)
    unit_weights[:unit_count] = DIFFERENCE_UNIT_WEIGHT * input_stds
    # The first unit of each later layer carries the weighted sum. It is never negative, so it passes through a ReLU.
    second_layer = later_layers[0]
    second_layer.weight[0] = unit_weights + second_layer.weight[0] * (unit_weights == 0)
    for layer in later_layers[1:]:
        layer.weight[0, 0] = 1
    later_layers[-1].weight.neg_()


def _center_mlp_outputs(network: NCFNetwork) -> None:
    """Subtract each customer's and each offer's mean MLP output from its bias."""
    customers = network.encode_customers(network.customer_table).preactivations
    offers = network.encode_offers(network.offer_table, network.offer_priors).preactivations
    customer_sample = customers[:: max(1, len(customers) // BIAS_CORRECTION_SAMPLE_SIZE)]
    offer_sample = offers[:: max(1, len(offers) // BIAS_CORRECTION_SAMPLE_SIZE)]
    apply_mlp = network.layer.apply_mlp_all_pairs
    overall_mean = apply_mlp(customer_sample, offer_sample).mean()
    network.offer_table[:, -1] -= apply_mlp(customer_sample, offers).mean(0)
    network.customer_table[:, -1] -= apply_mlp(customers, offer_sample).mean(1) - overall_mean
