"""The loss of one shard of a batch, and its gradients: sampled softmax or, with labels, binary cross-entropy."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.ops import compute_log_partition, gather_rows, softplus
from ncf_pipeline.model.recommenders.sequential.dropout import PooledDropout
from ncf_pipeline.model.recommenders.sequential.network import SequenceNetwork
from ncf_pipeline.model.recommenders.sequential.sampler import SequenceShard
from ncf_pipeline.model.recommenders.sequential.schedule import TrainingSchedule


@dataclass(frozen=True)
class ShardGradients:
    loss: Tensor  # the mean over the shard's targets
    offers: np.ndarray  # [M] distinct
    table_gradient: Tensor  # [M, D + 1]
    weight_gradients: dict[str, Tensor]


class SequenceObjective:
    """It only reads `network`, so several can run at once. Each has its own dropout masks."""

    def __init__(self, network: SequenceNetwork, schedule: TrainingSchedule, rng: np.random.Generator) -> None:
        self.network = network
        self.encoder = network.encoder
        self.input_dropout = PooledDropout(schedule.input_dropout, rng)
        self.block_dropout = PooledDropout(schedule.block_dropout, rng)

    def compute_gradients(self, shard: SequenceShard) -> ShardGradients:
        offer_groups = [shard.windows.event_offers, shard.target_offers, shard.negative_offers]
        offers, columns = np.unique(np.concatenate(offer_groups, dtype=np.int64), return_inverse=True)
        offer_indices = self.encoder.to_tensor(offers)
        column_groups = self.encoder.to_tensor(columns).split([len(group) for group in offer_groups])
        rows = self.network.offer_table.index_select(0, offer_indices)
        vectors = rows[:, :-1].contiguous().requires_grad_()
        biases = (rows[:, -1] + self.network.offer_priors[offer_indices]).requires_grad_()

        loss = self._compute_loss(shard, vectors, biases, *column_groups)
        parameters = [vectors, biases, *self.encoder.weights.values()]
        vector_gradient, bias_gradient, *gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        return ShardGradients(
            loss=loss.detach(),
            offers=offers,
            table_gradient=torch.column_stack([vector_gradient, bias_gradient]),
            weight_gradients=dict(zip(self.encoder.weights, gradients, strict=True)),
        )

    def _compute_loss(
        self,
        shard: SequenceShard,
        vectors: Tensor,
        biases: Tensor,
        event_columns: Tensor,
        target_columns: Tensor,
        negative_columns: Tensor,
    ) -> Tensor:
        """The columns index `vectors` [M, D] and `biases` [M]."""
        encoder = self.encoder
        event_vectors = gather_rows(vectors, event_columns)
        outputs = encoder.encode_windows(
            shard.windows, event_vectors, shard.query_tokens, self.input_dropout, self.block_dropout
        )
        queries = encoder.to_tensor(shard.target_queries)
        products = gather_rows(outputs, queries) * gather_rows(vectors, target_columns)
        logits = products.sum(1) + gather_rows(biases, target_columns)
        if len(shard.negative_offers):
            negative_vectors = gather_rows(vectors, negative_columns)
            negative_biases = gather_rows(biases, negative_columns)
            offsets = encoder.to_tensor(shard.negative_offsets)
            log_partitions = compute_log_partition(outputs, negative_vectors, negative_biases, offsets)
            losses = softplus(gather_rows(log_partitions, queries) - logits)
        else:
            logits = logits + gather_rows(encoder.compute_customer_biases(outputs), queries)
            losses = softplus(logits) - encoder.to_tensor(shard.target_labels) * logits
        return losses.sum() / max(1, len(losses))
