"""Gradient descent on a `SequenceNetwork`."""

from concurrent.futures import Executor

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.recommenders.optimizer import Muon, RowwiseRMSprop
from ncf_pipeline.model.recommenders.sequential.encoder import BLOCK_MATRIX_NAMES
from ncf_pipeline.model.recommenders.sequential.network import SequenceNetwork
from ncf_pipeline.model.recommenders.sequential.objective import SequenceObjective, ShardGradients
from ncf_pipeline.model.recommenders.sequential.sampler import SequenceShard
from ncf_pipeline.model.recommenders.sequential.schedule import SHARD_COUNT, TrainingSchedule

# The values at the default `model.learning_rate` and `model.weight_decay`, which scale them. They were tuned on each
# customer's last training event in MovieLens-1M and Amazon Beauty.
MATRIX_LEARNING_RATE = 0.02
VECTOR_LEARNING_RATE = 0.02
MATRIX_WEIGHT_DECAY = 0.01


class SequenceTrainer:
    """Trains `network` in place, on its device."""

    def __init__(
        self, network: SequenceNetwork, schedule: TrainingSchedule, config: ModelConfig, rng: np.random.Generator
    ) -> None:
        self.network = network
        self.encoder = network.encoder
        self.config = config
        self.table_learning_rate = schedule.table_learning_rate
        self.table_weight_decay = schedule.table_weight_decay * config.weight_decay_ratio
        self.objectives = [SequenceObjective(network, schedule, shard_rng) for shard_rng in rng.spawn(SHARD_COUNT)]
        self.table_optimizer = RowwiseRMSprop(network.offer_table)
        self.matrix_optimizers = {}
        self.vector_optimizers = {}
        for name, weight in self.encoder.weights.items():
            weight.requires_grad_()
            if name in BLOCK_MATRIX_NAMES:
                self.matrix_optimizers[name] = Muon(weight.data)
            else:
                self.vector_optimizers[name] = RowwiseRMSprop(weight.data.view(-1, 1))

    def train_batch(self, shards: list[SequenceShard], learning_rate_scale: float, executor: Executor) -> Tensor:
        """Take one step, and return the mean loss of the batch's `SHARD_COUNT` shards."""
        results = list(executor.map(SequenceObjective.compute_gradients, self.objectives, shards))
        scale = learning_rate_scale * self.config.learning_rate_ratio
        self._update_table(results, scale * self.table_learning_rate)
        for name in self.encoder.weights:
            self._update_weight(name, torch.stack([result.weight_gradients[name] for result in results]).sum(0), scale)
        return torch.stack([result.loss for result in results]).mean()

    def _update_table(self, results: list[ShardGradients], learning_rate: float) -> None:
        """Update only the rows of the offers in the batch."""
        table = self.network.offer_table
        offers = np.unique(np.concatenate([result.offers for result in results]))
        gradient = table.new_zeros(len(offers), table.shape[1])
        for result in results:
            rows = self.encoder.to_tensor(np.searchsorted(offers, result.offers))
            gradient.index_add_(0, rows, result.table_gradient)
        offer_indices = self.encoder.to_tensor(offers)
        decay_factor = max(0, 1 - learning_rate * self.table_weight_decay)
        table.index_copy_(0, offer_indices, table.index_select(0, offer_indices).mul_(decay_factor))
        self.table_optimizer.step(offer_indices, gradient, learning_rate)

    def _update_weight(self, name: str, gradient: Tensor, scale: float) -> None:
        if name in self.matrix_optimizers:
            weight_decay = MATRIX_WEIGHT_DECAY * self.config.weight_decay_ratio
            self.matrix_optimizers[name].step(gradient, scale * MATRIX_LEARNING_RATE, weight_decay)
        else:
            all_rows = torch.arange(gradient.numel(), device=gradient.device)
            self.vector_optimizers[name].step(all_rows, gradient.reshape(-1, 1), scale * VECTOR_LEARNING_RATE)
