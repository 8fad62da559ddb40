"""Full-batch gradient descent on LightGCN's id embeddings: each step propagates once, and covers every edge."""

import torch
from torch import Tensor

from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.recommenders.history_defaults import compute_recency_factors
from ncf_pipeline.model.recommenders.lightgcn.graph import TRAINING_DTYPE, BipartiteGraph, compute_edge_weights
from ncf_pipeline.model.recommenders.lightgcn.network import LightGCNNetwork
from ncf_pipeline.model.recommenders.lightgcn.objectives import CosineSoftmaxObjective, LabelObjective, Objective
from ncf_pipeline.model.recommenders.optimizer import RowwiseRMSprop

# The constants below were tuned on validation splits of Gowalla, MovieLens-1M, MovieTweetings and the demo.
# These two apply at the defaults of `ModelConfig`, whose settings scale them.
LEARNING_RATE = 0.12
DECOUPLED_WEIGHT_DECAY = 0.2
MIN_RECENCY_WEIGHT = 0.1


class LightGCNTrainer:
    """Trains `network` in place, on its device. Construction sets its counts and biases from `data`."""

    def __init__(self, network: LightGCNNetwork, data: Dataset, config: ModelConfig) -> None:
        self.network = network
        device = network.table.device
        responses = data.interactions.engagements.responses
        graph = BipartiteGraph(responses.pairs, device)
        self.adjacency = graph.build_normalized_adjacency(compute_edge_weights(responses), TRAINING_DTYPE)
        self.learning_rate = LEARNING_RATE * config.learning_rate_ratio
        self.penalty_scale = config.weight_decay_ratio
        self.objective = self._build_objective(graph, data, config)
        self.optimizer = RowwiseRMSprop(network.table)
        self.all_nodes = torch.arange(len(network.table), device=device)

        network.set_statistics(data.interactions, self.objective.customer_biases, self.objective.offer_priors)
        # A cold node has no id embedding, so its vector comes from its neighbours alone.
        self.cold_nodes = torch.from_numpy(network.find_cold_nodes()).to(device)
        network.table.index_fill_(0, self.cold_nodes, 0)

    def _build_objective(self, graph: BipartiteGraph, data: Dataset, config: ModelConfig) -> Objective:
        interactions = data.interactions.engagements
        if interactions.is_labelled:
            return LabelObjective(interactions, self.penalty_scale, graph.device)
        weights = compute_edge_weights(interactions.responses)
        if config.recency and data.has_timestamps:
            weights *= compute_recency_factors(interactions.responses, MIN_RECENCY_WEIGHT)
        return CosineSoftmaxObjective(graph, weights, self.network.logit_scale, config.seed)

    def train_steps(self, learning_rate_scales: list[float]) -> float:
        """Take one step for each of `learning_rate_scales`, and return the mean loss."""
        losses = [self._train_step(self.learning_rate * scale) for scale in learning_rate_scales]
        return float(sum(losses)) / len(losses)

    def _train_step(self, learning_rate: float) -> Tensor:
        table = self.network.table
        layer_count = self.network.layer_count
        result = self.objective.compute_gradient(self.adjacency.propagate_vectors(table, layer_count))
        gradient = self.adjacency.propagate_vectors(result.gradient, layer_count)
        gradient.index_fill_(0, self.cold_nodes, 0)
        table *= 1 - learning_rate * DECOUPLED_WEIGHT_DECAY * self.penalty_scale
        self.optimizer.step(self.all_nodes, gradient, learning_rate)
        return result.loss
