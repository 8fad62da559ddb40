"""LightGCN's losses over the whole graph, with their gradients with respect to the propagated vectors [N, D]."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.model.data.sampling import split_into_slices
from ncf_pipeline.model.ops import compute_log_partition, softplus
from ncf_pipeline.model.recommenders.lightgcn.graph import TRAINING_DTYPE, BipartiteGraph, normalize_rows
from ncf_pipeline.model.recommenders.negative_sampling import PeriodicSampler, compute_inclusion_probabilities
from ncf_pipeline.model.recommenders.priors import compute_noise_level, compute_offer_log_odds
from ncf_pipeline.model.statistics import (
    MIN_POSITIVE,
    PSEUDOCOUNT,
    sigmoid,
)

# The constants below were tuned on validation splits of Gowalla, MovieLens-1M, MovieTweetings and the demo.
SHARED_NEGATIVE_COUNT = 512
TARGET_BLOCK_COUNT = 64
MIN_BLOCK_SIZE = 512
MAX_BLOCK_SIZE = 4096
# An offer's prior is the logarithm of its relative popularity to this power.
POPULARITY_EXPONENT = 0.75
# A customer's weight is proportional to the total weight of their responses to this power.
ACTIVITY_EXPONENT = 0.85

# The constants below were tuned on generated impressions.
LABEL_PENALTY_SCALE = 0.9
CUSTOMER_BIAS_PRIOR_PRECISION = 2.0

PAIR_BLOCK_SIZE = 16384
NOT_SAMPLED = -1


@dataclass(frozen=True)
class LossGradient:
    loss: Tensor  # a scalar
    gradient: Tensor  # [N, D]


class Objective(ABC):
    """A loss, and the fixed biases in its logits.

    Attributes:
        customer_biases: [C] float32.
        offer_priors: [O] float32.
    """

    customer_biases: np.ndarray
    offer_priors: np.ndarray

    @abstractmethod
    def compute_gradient(self, vectors: Tensor) -> LossGradient:
        """Return the mean loss and its gradient. `vectors` [N, D] is overwritten."""


class CosineSoftmaxObjective(Objective):
    """The sampled softmax loss on cosine similarities (Wu et al., 2024), for an unlabelled history.

    A customer's partition function covers the offers that they have not responded to. The positive term is therefore
    linear in each unit vector, and one sparse product gives its gradient for every edge.
    """

    def __init__(self, graph: BipartiteGraph, edge_weights: np.ndarray, logit_scale: float, seed: int) -> None:
        """Prepare the loss.

        Args:
            graph: The pairs with a response.
            edge_weights: [E] The weight of each pair in the loss, before `ACTIVITY_EXPONENT` applies.
            logit_scale: The factor on a cosine, which is the inverse of the softmax's temperature.
            seed: The seed of the blocks and of their negatives.
        """
        self.pairs = graph.pairs
        self.logit_scale = logit_scale
        self.rng = np.random.default_rng(seed)
        customer_count, offer_count = self.pairs.matrix_shape
        customer_totals = np.bincount(self.pairs.customers, edge_weights)[self.pairs.customers]
        weights = edge_weights * customer_totals ** (ACTIVITY_EXPONENT - 1)
        weights /= weights.sum()
        positive_values = torch.tensor(-logit_scale * weights, dtype=TRAINING_DTYPE, device=graph.device)
        self.positive_matrix = graph.build_adjacency(positive_values)

        customer_weights = np.bincount(self.pairs.customers, weights, customer_count)
        self.customer_weights = _to_float_tensor(customer_weights, graph.device)
        self.active_customers = np.flatnonzero(customer_weights)
        self.block_size = int(np.clip(len(self.active_customers) // TARGET_BLOCK_COUNT, MIN_BLOCK_SIZE, MAX_BLOCK_SIZE))

        popularities = np.bincount(self.pairs.offers, weights * len(weights), offer_count)
        is_active = popularities > 0
        prior_weights = ((popularities + PSEUDOCOUNT) / popularities[is_active].mean()) ** POPULARITY_EXPONENT
        self.offer_priors = np.log(prior_weights).astype(np.float32)
        self.customer_biases = np.zeros(customer_count, np.float32)
        self.mean_positive_prior = float(np.average(self.offer_priors, weights=popularities))

        probabilities = compute_inclusion_probabilities(prior_weights * is_active, SHARED_NEGATIVE_COUNT)
        self.negative_sampler = PeriodicSampler(probabilities, self.rng)
        log_probabilities = np.log(np.maximum(probabilities, MIN_POSITIVE))
        self.negative_biases = _to_float_tensor(self.offer_priors - log_probabilities, graph.device)
        self.column_by_offer = np.full(offer_count, NOT_SAMPLED)

    def compute_gradient(self, vectors: Tensor) -> LossGradient:
        norms = normalize_rows(vectors)
        gradient = self.positive_matrix.multiply_vectors(vectors)
        # The symmetric matrix has each edge twice.
        loss = gradient.flatten() @ vectors.flatten() / 2 - self.mean_positive_prior
        customers = self.rng.permutation(self.active_customers)
        for block in split_into_slices(len(customers), self.block_size):
            loss += self._add_partition_gradient(gradient, vectors, customers[block])
        # The backward pass of the normalization.
        radial_components = torch.linalg.vecdot(gradient, vectors)[:, None]
        gradient.addcmul_(vectors, radial_components, value=-1).div_(norms)
        return LossGradient(loss, gradient)

    def _add_partition_gradient(self, gradient: Tensor, unit_vectors: Tensor, customers: np.ndarray) -> Tensor:
        """Return the weighted log partition functions of `customers` [B], and add their gradient to `gradient`."""
        customer_count, _ = self.pairs.matrix_shape
        negatives = self.negative_sampler.draw_sample()  # [K]
        customer_nodes = torch.from_numpy(customers).to(gradient.device)
        offers = torch.from_numpy(negatives).to(gradient.device)
        offer_nodes = offers + customer_count
        customer_rows = unit_vectors.index_select(0, customer_nodes).requires_grad_()  # [B, D]
        offer_rows = unit_vectors.index_select(0, offer_nodes).requires_grad_()  # [K, D]
        mask = self._build_response_mask(customers, negatives, gradient.device)
        log_partitions = compute_log_partition(
            customer_rows * self.logit_scale, offer_rows, self.negative_biases[offers], mask
        )
        loss = log_partitions @ self.customer_weights[customer_nodes]
        customer_gradient, offer_gradient = torch.autograd.grad(loss, [customer_rows, offer_rows])
        # The nodes are distinct, so these sums are deterministic on a GPU too.
        gradient.index_add_(0, customer_nodes, customer_gradient)
        gradient.index_add_(0, offer_nodes, offer_gradient)
        return loss.detach()

    def _build_response_mask(self, customers: np.ndarray, negatives: np.ndarray, device: torch.device) -> Tensor:
        """Return [B, K]: -inf where one of `customers` has responded to one of `negatives`, and 0 elsewhere."""
        rows, edges = self.pairs.gather_rows(customers)
        self.column_by_offer[negatives] = np.arange(len(negatives))
        columns = self.column_by_offer[self.pairs.offers[edges]]
        self.column_by_offer[negatives] = NOT_SAMPLED
        entries = np.stack([rows, columns])[:, columns != NOT_SAMPLED]
        mask = torch.zeros(len(customers), len(negatives), device=device)
        mask[*torch.from_numpy(entries).to(device)] = -torch.inf
        return mask


class LabelObjective(Objective):
    """Binary cross-entropy on inner products, with an L2 penalty, over the trials of a labelled history."""

    def __init__(self, interactions: Interactions, penalty_scale: float, device: torch.device) -> None:
        trials = interactions.filter_rows(interactions.is_trial)
        labels = trials.is_response
        offer_priors = compute_offer_log_odds(trials)
        self.offer_priors = offer_priors.astype(np.float32)
        self.customer_biases = _estimate_customer_biases(trials, offer_priors)

        pairs = PairSet.from_arrays(trials.customers, trials.offers, trials.matrix_shape)
        pair_indices = pairs.find_indices(trials.customers, trials.offers)
        self.trial_graph = BipartiteGraph(pairs, device)
        self.customer_nodes = torch.tensor(pairs.customers, device=device)
        self.offer_nodes = torch.tensor(pairs.offers + trials.customer_count, device=device)
        self.trial_counts = _to_float_tensor(np.bincount(pair_indices), device)
        self.response_counts = _to_float_tensor(np.bincount(pair_indices, labels), device)
        pair_biases = self.customer_biases[pairs.customers] + self.offer_priors[pairs.offers]
        self.pair_biases = _to_float_tensor(pair_biases, device)
        noise_level = compute_noise_level(trials.counts_by_customer, trials.counts_by_offer, len(trials))
        self.penalty = penalty_scale * LABEL_PENALTY_SCALE * noise_level * float(labels.std())

    def compute_gradient(self, vectors: Tensor) -> LossGradient:
        logits = self.pair_biases.clone()  # [E]
        for block in split_into_slices(len(logits), PAIR_BLOCK_SIZE):
            customer_rows = vectors.index_select(0, self.customer_nodes[block])
            offer_rows = vectors.index_select(0, self.offer_nodes[block])
            logits[block] += torch.linalg.vecdot(customer_rows, offer_rows)
        loss = self.trial_counts @ softplus(logits) - self.response_counts @ logits
        loss += torch.linalg.vector_norm(vectors).square() * self.penalty / 2
        residuals = self.trial_counts * logits.sigmoid() - self.response_counts
        gradient = self.trial_graph.build_adjacency(residuals).multiply_vectors(vectors)
        gradient += vectors.mul_(self.penalty)
        total_trial_count = self.trial_counts.sum()
        return LossGradient(loss / total_trial_count, gradient.div_(total_trial_count))


def _to_float_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(array, dtype=torch.float32, device=device)


def _estimate_customer_biases(trials: Interactions, offer_priors: np.ndarray) -> np.ndarray:
    """Return each customer's bias [C], by one Newton step from zero under a Gaussian prior."""
    rates = sigmoid(offer_priors)[trials.offers]
    residual_sums = np.bincount(trials.customers, trials.is_response - rates, trials.customer_count)
    variance_sums = np.bincount(trials.customers, rates * (1 - rates), trials.customer_count)
    return (residual_sums / (variance_sums + CUSTOMER_BIAS_PRIOR_PRECISION)).astype(np.float32)
