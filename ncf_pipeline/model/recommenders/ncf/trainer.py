"""Gradient descent on an `NCFNetwork`, over batches of customers."""

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.sampling import sample_warm_rows
from ncf_pipeline.model.recommenders.losses import LossInputs, compute_bce_loss, compute_sampled_softmax_loss
from ncf_pipeline.model.recommenders.ncf.network import NCFNetwork
from ncf_pipeline.model.recommenders.ncf.sampler import BatchSampler, TrainingBatch
from ncf_pipeline.model.recommenders.optimizer import RowwiseRMSprop

# The constants below were tuned on the validation splits of the datasets in docs/accuracy.md.
TARGET_BATCHES_PER_PASS = 16
MIN_BATCH_SIZE = 256
MAX_CPU_BATCH_SIZE = 2048
MAX_GPU_BATCH_SIZE = 16384
# In one pass, a customer is in one batch, an offer in many, and the interaction layer in all.
OFFER_LEARNING_RATE_SCALE = 0.3
LAYER_LEARNING_RATE_SCALE = 0.1
# A bias acts as a dimension whose other factor is 1, so its gradient is several times larger than the others.
BIAS_GRADIENT_SCALE = 0.08
# The interaction layer's L2 penalties, relative to the batch's customer penalties.
PRODUCT_WEIGHT_PENALTY = 1.0
MLP_WEIGHT_PENALTY = 100.0
# With labels, a column's penalty is halved when its contribution to the logit has this standard deviation.
PENALTY_HALVING_STD = 0.15
MIN_PENALTY_SCALE = 0.3
PENALTY_SCALE_SAMPLE_SIZE = 2048


class NCFTrainer:
    """Trains `network` in place, on its device. Construction sets its priors and counts from `sampler`."""

    def __init__(self, network: NCFNetwork, sampler: BatchSampler, config: ModelConfig) -> None:
        self.network = network
        self.sampler = sampler
        self.config = config
        self.rng = np.random.default_rng(config.seed)
        uses_softmax = config.loss == "softmax" and not sampler.interactions.is_labelled
        self.compute_loss = compute_sampled_softmax_loss if uses_softmax else compute_bce_loss
        max_batch_size = MAX_CPU_BATCH_SIZE if network.offer_table.is_cpu else MAX_GPU_BATCH_SIZE
        target_batch_size = len(sampler.active_customers) // TARGET_BATCHES_PER_PASS
        self.batch_size = int(np.clip(target_batch_size, MIN_BATCH_SIZE, max_batch_size))

        self.customer_optimizer = RowwiseRMSprop(network.customer_table)
        self.offer_optimizer = RowwiseRMSprop(network.offer_table)
        is_dot_product = network.spec.architecture == "dot"
        trainable_tensors = [] if is_dot_product else network.layer.tensors
        self.layer_parameters = [tensor.requires_grad_() for tensor in trainable_tensors if tensor.numel()]
        self.layer_optimizers = [RowwiseRMSprop(parameter.data.view(1, -1)) for parameter in self.layer_parameters]
        self.initial_mlp_norms = [layer.weight.detach().norm() for layer in network.layer.mlp_layers]
        self.passes_completed = 0.0
        self.last_decay_pass = np.zeros(len(network.offer_table))

        network.offer_priors.copy_(network.to_tensor(sampler.offer_priors))
        network.customer_counts = sampler.interactions.counts_by_customer
        network.offer_counts = sampler.interactions.counts_by_offer

    def build_batches(
        self, pass_count: int, focus_mask: np.ndarray | None = None, min_replay_count: int = 0
    ) -> list[np.ndarray]:
        """Return the customers of each batch, for `pass_count` shuffled passes.

        Args:
            pass_count: The number of passes.
            focus_mask: If given, a pass takes these customers and replays as many others, which limits forgetting.
            min_replay_count: The minimum number of other customers in such a pass.
        """
        batches = []
        for _ in range(pass_count):
            customers = self.rng.permutation(self.sampler.active_customers)
            if focus_mask is not None:
                is_in_focus = focus_mask[customers]
                is_replayed = np.cumsum(~is_in_focus) <= max(is_in_focus.sum(), min_replay_count)
                customers = self.rng.permutation(customers[is_in_focus | is_replayed])
            batches += np.array_split(customers, max(1, len(customers) // self.batch_size))
        return batches

    def build_epoch_batches(self, target_batch_count: int) -> list[np.ndarray]:
        """Return the batches of the whole number of passes that is closest to `target_batch_count` batches."""
        batches_per_pass = max(1, len(self.sampler.active_customers) // self.batch_size)
        return self.build_batches(max(1, round(target_batch_count / batches_per_pass)))

    def train_batches(self, batches: list[np.ndarray], start_scale: float, end_scale: float) -> float:
        """Return the mean loss of `batches`. The learning rate's scale goes from `start_scale` to `end_scale`."""
        penalty_scales = self._compute_penalty_scales() if self.sampler.interactions.is_labelled else None
        learning_rates = np.linspace(start_scale, end_scale, len(batches), endpoint=False) * self.config.learning_rate
        losses = [
            self._train_batch(customers, learning_rate, penalty_scales)
            for customers, learning_rate in zip(batches, learning_rates, strict=True)
        ]
        return float(sum(losses)) / len(batches)

    def _train_batch(self, customers: np.ndarray, learning_rate: float, penalty_scales: Tensor | None) -> Tensor:
        network = self.network
        batch = self.sampler.sample_batch(customers, self.rng)
        customer_indices = network.to_tensor(batch.customers)
        offer_indices = network.to_tensor(batch.offers)
        customer_rows = network.customer_table.index_select(0, customer_indices).requires_grad_()
        offer_rows = network.offer_table.index_select(0, offer_indices).requires_grad_()
        loss = self._compute_batch_loss(batch, customer_rows, offer_rows, network.offer_priors[offer_indices])
        parameters = [customer_rows, offer_rows, *self.layer_parameters]
        customer_gradient, offer_gradient, *layer_gradients = torch.autograd.grad(loss, parameters)

        customer_penalties = self.sampler.customer_penalties[customers]
        offer_penalties = self._advance_offer_penalties(batch)
        with torch.no_grad():
            self._regularize_row_gradient(customer_gradient, customer_rows, customer_penalties, penalty_scales)
            self._regularize_row_gradient(offer_gradient, offer_rows, offer_penalties, penalty_scales)
            self.customer_optimizer.step(customer_indices, customer_gradient, learning_rate)
            self.offer_optimizer.step(offer_indices, offer_gradient, learning_rate * OFFER_LEARNING_RATE_SCALE)
            layer_penalty = self.config.weight_decay * float(customer_penalties.sum())
            self._update_layer(layer_gradients, layer_penalty, learning_rate * LAYER_LEARNING_RATE_SCALE)
        return loss.detach() / float(batch.customer_weights.sum())

    def _compute_batch_loss(
        self, batch: TrainingBatch, customer_rows: Tensor, offer_rows: Tensor, offer_priors: Tensor
    ) -> Tensor:
        network = self.network
        customers = network.encode_customers(customer_rows)
        offers = network.encode_offers(offer_rows, offer_priors)
        event_logits = network.layer.score_candidates(customers, offers, network.to_tensor(batch.event_columns))
        negative_logits = network.layer.score_all_pairs(customers, offers.select_rows(slice(batch.negative_count)))
        return self.compute_loss(
            LossInputs(
                event_logits=event_logits,
                labels=network.to_tensor(batch.labels),
                customer_weights=network.to_tensor(batch.customer_weights),
                negative_logits=negative_logits,
                negative_weights=network.to_tensor(batch.negative_weights),
            )
        )

    def _advance_offer_penalties(self, batch: TrainingBatch) -> np.ndarray:
        """Lazy weight decay: return each offer's penalty, scaled by the passes since its last update."""
        self.passes_completed += len(batch.customers) / len(self.sampler.active_customers)
        pending_passes = (self.passes_completed - self.last_decay_pass[batch.offers]).astype(np.float32)
        self.last_decay_pass[batch.offers] = self.passes_completed
        return self.sampler.offer_penalties[batch.offers] * pending_passes

    def _regularize_row_gradient(
        self, gradient: Tensor, rows: Tensor, row_penalties: np.ndarray, penalty_scales: Tensor | None
    ) -> None:
        """Add the L2 penalty's gradient to `gradient` in place, and scale its bias column."""
        penalized_rows = rows if penalty_scales is None else rows * penalty_scales
        penalties = self.network.to_tensor(row_penalties)[:, None]
        gradient.addcmul_(penalized_rows, penalties, value=self.config.weight_decay)
        gradient[:, -1] *= BIAS_GRADIENT_SCALE

    def _update_layer(self, gradients: list[Tensor], penalty: float, learning_rate: float) -> None:
        """Update the interaction layer. Unregularized, it would grow so that the tables could evade their penalty."""
        layer = self.network.layer
        for optimizer, parameter, gradient in zip(self.layer_optimizers, self.layer_parameters, gradients, strict=True):
            if parameter is layer.product_weights:
                gradient = gradient + penalty * PRODUCT_WEIGHT_PENALTY * (parameter - 1)
            elif parameter.dim() > 1 and layer.product_dim:
                gradient = gradient + penalty * MLP_WEIGHT_PENALTY / parameter.numel() * parameter
            only_row = gradient.new_zeros(1, dtype=torch.int64)
            optimizer.step(only_row, gradient.reshape(1, -1), learning_rate)
        if not layer.product_dim:
            # A penalty would shrink a standalone MLP to zero, so its weight norms are held constant instead.
            for dense_layer, initial_norm in zip(layer.mlp_layers, self.initial_mlp_norms, strict=True):
                dense_layer.weight.mul_(initial_norm / dense_layer.weight.norm())

    def _compute_penalty_scales(self) -> Tensor:
        """Return a factor on each column's penalty, lower where it contributes more (Candès et al., 2008).

        Labels are noisy. A uniform penalty that suppresses the unused columns would also flatten the informative ones.
        """
        network = self.network
        customers = network.to_tensor(sample_warm_rows(network.customer_counts, PENALTY_SCALE_SAMPLE_SIZE))
        offers = network.to_tensor(sample_warm_rows(network.offer_counts, PENALTY_SCALE_SAMPLE_SIZE))
        customer_stds = network.customer_table[customers].std(0, correction=0)
        offer_stds = network.offer_table[offers].std(0, correction=0)
        contributions = customer_stds * offer_stds
        contributions[-1] = 1  # The biases always contribute.
        return (PENALTY_HALVING_STD / (PENALTY_HALVING_STD + contributions)).clamp(min=MIN_PENALTY_SCALE)
