"""Gradient descent on both towers. A step reads and updates only the rows of its batch."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.ops import compute_gathered_dot
from ncf_pipeline.model.recommenders.losses import LossInputs, compute_bce_loss, compute_sampled_softmax_loss
from ncf_pipeline.model.recommenders.optimizer import RowwiseRMSprop
from ncf_pipeline.model.recommenders.priors import compute_noise_level
from ncf_pipeline.model.recommenders.two_tower.history import History
from ncf_pipeline.model.recommenders.two_tower.network import Bags, Tower, encode_attributes, encode_histories
from ncf_pipeline.model.recommenders.two_tower.sampler import DropoutEligibility, TowerBatch, TowerSampler

# The constants below were tuned on validation splits of the demo, MovieTweetings, Starbucks and generated impressions.
TARGET_BATCHES_PER_PASS = 16
MIN_BATCH_SIZE = 256
MAX_BATCH_SIZE = 2048
# An epoch is the whole number of passes that is closest to this many batches.
BATCHES_PER_EPOCH = 48
# Factors on `config.learning_rate`.
CUSTOMER_ID_LEARNING_RATE = 1.0
OFFER_ID_LEARNING_RATE = 0.5
VALUE_LEARNING_RATE = 0.5
DENSE_LEARNING_RATE = 0.2
# Factors on `config.weight_decay`, for the L2 penalty of one row in one pass. See `_compute_noise_level`.
CUSTOMER_ID_PENALTY = 2.0
OFFER_ID_PENALTY = 5.0
CUSTOMER_VALUE_PENALTY = 40.0
OFFER_VALUE_PENALTY = 1.25
OUTPUT_PENALTY = 0.1
HISTORY_PENALTY = 2.5
# With labels, the noise level is multiplied by this and by their standard deviation.
LABEL_NOISE_SCALE = 0.45


@dataclass(frozen=True)
class _Selection:
    """The rows of one table in a batch, as a leaf of the autograd graph, with their L2 penalties in that batch."""

    optimizer: RowwiseRMSprop
    learning_rate: float
    indices: Tensor  # [n]
    rows: Tensor  # [n, columns]
    penalties: Tensor  # [n, 1]


class _TrainedTable:
    """A table with its optimizer, its learning rate, and the L2 penalty of each row in one pass."""

    def __init__(self, table: Tensor, learning_rate: float, penalty: float) -> None:
        self.table = table
        self.learning_rate = learning_rate
        self.penalty = penalty
        self.optimizer = RowwiseRMSprop(table)

    def select_rows(self, indices: np.ndarray, pass_fractions: np.ndarray) -> _Selection:
        """Select the distinct `indices`, for a batch that holds `pass_fractions` of each one's weight in a pass."""
        index_tensor = torch.as_tensor(indices, device=self.table.device)
        penalties = torch.as_tensor(self.penalty * pass_fractions, dtype=torch.float32, device=self.table.device)
        rows = self.table.index_select(0, index_tensor).requires_grad_()
        return _Selection(self.optimizer, self.learning_rate, index_tensor, rows, penalties[:, None])

    def select_all_rows(self, pass_fraction: float) -> _Selection:
        return self.select_rows(np.arange(len(self.table)), np.full(len(self.table), pass_fraction))


@dataclass(frozen=True)
class _TowerTables:
    """One tower's trained tables. `attributes` has a column for each row of `values`."""

    ids: _TrainedTable
    values: _TrainedTable
    output: _TrainedTable
    attributes: Attributes
    value_row_counts: np.ndarray  # [V] The number of trained customers or offers with each value.

    def encode_rows(
        self, indices: np.ndarray, uses_id: np.ndarray, row_fractions: np.ndarray, batch_fraction: float
    ) -> tuple[Tensor, list[_Selection]]:
        """Return the tower's output [n, W] without the history, and the selections that it was computed from.

        Args:
            indices: [n] Distinct customers or offers.
            uses_id: [n] Whether to add each one's id embedding.
            row_fractions: [n] The fraction of each one's weight in a pass that is in this batch.
            batch_fraction: The fraction of a pass that this batch is.
        """
        ids = self.ids.select_rows(indices, row_fractions * uses_id)
        rows = ids.rows * torch.as_tensor(uses_id, dtype=torch.float32, device=ids.rows.device)[:, None]
        positions, entries = self.attributes.matrix.gather_rows(indices)
        if not len(entries):
            return rows, [ids]
        entry_values = self.attributes.entry_values[entries]
        is_selected = np.bincount(entry_values, minlength=self.attributes.value_count) > 0
        columns = (np.cumsum(is_selected) - 1)[entry_values]
        value_fractions = np.bincount(columns, row_fractions[positions]) / self.value_row_counts[is_selected]
        values = self.values.select_rows(np.flatnonzero(is_selected), value_fractions)
        output = self.output.select_all_rows(batch_fraction)
        bags = Bags.from_entries(positions, len(indices), columns, None)
        return rows + encode_attributes(bags, values.rows, output.rows), [ids, values, output]


@dataclass(frozen=True)
class TowerInput:
    """A tower, with the attributes from its `index_attributes`."""

    tower: Tower
    attributes: Attributes

    @property
    def has_attributes(self) -> np.ndarray:
        return np.diff(self.attributes.matrix.row_offsets) > 0


class TowerTrainer:
    """Trains the towers and `history_weights` in place, on their device."""

    def __init__(
        self,
        customers: TowerInput,
        offers: TowerInput,
        history_weights: Tensor,
        offer_priors: np.ndarray,
        history: History,
        config: ModelConfig,
    ) -> None:
        self._history = history
        self._rng = np.random.default_rng(config.seed)
        self._device = history_weights.device
        self._offer_priors = self._to_tensor(offer_priors)
        eligibility = DropoutEligibility(
            customers.tower.is_warm, offers.tower.is_warm, customers.has_attributes, offers.has_attributes
        )
        self._sampler = TowerSampler(history, history.compute_pooling_weights(offer_priors), eligibility, self._rng)
        penalty = config.weight_decay * _compute_noise_level(history)
        learning_rate = config.learning_rate

        def build_tables(
            side: TowerInput, weights: np.ndarray, id_learning_rate: float, id_penalty: float, value_penalty: float
        ) -> _TowerTables:
            tower = side.tower
            attributes = side.attributes
            is_trained_entry = weights[attributes.entry_rows] > 0
            return _TowerTables(
                ids=_TrainedTable(tower.id_table, learning_rate * id_learning_rate, penalty * id_penalty),
                values=_TrainedTable(tower.value_table, learning_rate * VALUE_LEARNING_RATE, penalty * value_penalty),
                output=_TrainedTable(
                    tower.output_weights, learning_rate * DENSE_LEARNING_RATE, penalty * OUTPUT_PENALTY
                ),
                attributes=attributes,
                value_row_counts=np.bincount(attributes.entry_values, is_trained_entry, attributes.value_count),
            )

        self._customer_tables = build_tables(
            customers, history.entry_counts, CUSTOMER_ID_LEARNING_RATE, CUSTOMER_ID_PENALTY, CUSTOMER_VALUE_PENALTY
        )
        self._offer_tables = build_tables(
            offers, history.offer_weights, OFFER_ID_LEARNING_RATE, OFFER_ID_PENALTY, OFFER_VALUE_PENALTY
        )
        self._history_table = _TrainedTable(
            history_weights, learning_rate * DENSE_LEARNING_RATE, penalty * HISTORY_PENALTY
        )

    def train_epoch(self, start_scale: float, end_scale: float) -> float:
        """Return the mean loss of one epoch. The learning rates' scale goes from `start_scale` to `end_scale`."""
        customers = self._sampler.active_customers
        batch_size = int(np.clip(len(customers) // TARGET_BATCHES_PER_PASS, MIN_BATCH_SIZE, MAX_BATCH_SIZE))
        batches_per_pass = max(1, len(customers) // batch_size)
        batches = []
        for _ in range(max(1, round(BATCHES_PER_EPOCH / batches_per_pass))):
            batches += np.array_split(self._rng.permutation(customers), batches_per_pass)
        scales = np.linspace(start_scale, end_scale, len(batches), endpoint=False)
        losses = [
            self._train_batch(self._sampler.sample_batch(batch_customers), scale)
            for batch_customers, scale in zip(batches, scales, strict=True)
        ]
        return float(sum(losses)) / len(losses)

    def _train_batch(self, batch: TowerBatch, learning_rate_scale: float) -> Tensor:
        batch_fraction = len(batch.customers) / len(self._sampler.active_customers)
        sample_count = batch.target_columns.shape[1]
        target_weights = np.repeat(batch.customer_weights / sample_count, sample_count)
        offer_weights = np.bincount(batch.target_columns.ravel(), target_weights, len(batch.offers))
        offer_rows, offer_selections = self._offer_tables.encode_rows(
            batch.offers, batch.uses_offer_id, offer_weights / self._history.offer_weights[batch.offers], batch_fraction
        )
        customer_rows, customer_selections = self._customer_tables.encode_rows(
            batch.customers, batch.uses_customer_id, np.ones(len(batch.customers)), batch_fraction
        )
        history_weights = self._history_table.select_all_rows(batch_fraction)
        customer_rows = customer_rows + encode_histories(batch.histories, offer_rows, history_weights.rows)
        loss = self._compute_loss(batch, customer_rows, offer_rows)

        selections = [*offer_selections, *customer_selections, history_weights]
        gradients = torch.autograd.grad(loss, [selection.rows for selection in selections])
        with torch.no_grad():
            for selection, gradient in zip(selections, gradients, strict=True):
                gradient.addcmul_(selection.rows, selection.penalties)
                selection.optimizer.step(selection.indices, gradient, selection.learning_rate * learning_rate_scale)
        return loss.detach() / float(batch.customer_weights.sum())

    def _compute_loss(self, batch: TowerBatch, customer_rows: Tensor, offer_rows: Tensor) -> Tensor:
        customer_vectors, customer_biases = customer_rows.split([customer_rows.shape[1] - 1, 1], dim=1)
        # With a customer's bias replaced by 1, the product of two rows includes the offer's bias.
        left = torch.cat([customer_vectors, torch.ones_like(customer_biases)], dim=1)
        priors = self._offer_priors[self._to_tensor(batch.offers)]
        columns = self._to_tensor(batch.target_columns)
        _, negative_count = batch.negative_weights.shape
        event_logits = compute_gathered_dot(left, offer_rows, columns) + priors[columns]
        negative_logits = torch.addmm(priors[:negative_count], left, offer_rows[:negative_count].T)
        is_labelled = self._history.is_labelled
        inputs = LossInputs(
            # A softmax does not depend on the customer's bias.
            event_logits=event_logits + customer_biases if is_labelled else event_logits,
            labels=self._to_tensor(batch.labels),
            customer_weights=self._to_tensor(batch.customer_weights),
            negative_logits=negative_logits,
            negative_weights=self._to_tensor(batch.negative_weights),
        )
        return compute_bce_loss(inputs) if is_labelled else compute_sampled_softmax_loss(inputs)

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self._device)


def _compute_noise_level(history: History) -> float:
    noise_level = compute_noise_level(history.entry_counts, history.offer_weights, len(history.offers))
    if history.is_labelled:
        return noise_level * LABEL_NOISE_SCALE * float(history.labels.std())
    return noise_level
