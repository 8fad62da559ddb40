"""The `Recommender` for `two_tower`: its size, its schedules, its outputs and its checkpoint."""

from collections.abc import Iterator
from itertools import pairwise
from typing import cast

import numpy as np
import torch

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import MatrixShape
from ncf_pipeline.model.data.validation_sample import ValidationSample
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS, Embeddings
from ncf_pipeline.model.recommenders.base import EpochResult, FineTuningStage, Recommender, describe_missing_warm_offers
from ncf_pipeline.model.recommenders.device import resolve_device
from ncf_pipeline.model.recommenders.two_tower.history import History, compute_length_scales
from ncf_pipeline.model.recommenders.two_tower.initialization import compute_offer_factors
from ncf_pipeline.model.recommenders.two_tower.network import Bags, Tower, create_history_weights, encode_histories
from ncf_pipeline.model.recommenders.two_tower.trainer import TowerInput, TowerTrainer
from ncf_pipeline.model.recommenders.two_tower.vocabulary import select_value_keys
from ncf_pipeline.model.spec import ModelSpec

# The constants below were tuned on validation splits of the demo, MovieTweetings, Starbucks and generated impressions.
# The default embedding size is the power of two in this range that is closest to the mean offer count of a customer.
EMBEDDING_DIM_RANGE = (32, 128)
CUSTOMER_HIDDEN_DIM = 32
EPOCH_COUNT = 8
FINE_TUNING_EPOCH_COUNTS = {
    FineTuningStage.INCREMENTAL: 1,
    FineTuningStage.HOLDOUT_AFTER_INCREMENTAL: 1,
    FineTuningStage.HOLDOUT_AFTER_FULL: 4,
}
FINE_TUNING_LEARNING_RATE_SCALE = 0.5
# If more than this fraction of a tower's attribute values is new, fine-tuning takes as long as training.
MAX_NEW_VALUE_FRACTION = 0.5


class TwoTowerRecommender(Recommender):
    """The dot product of two towers (Covington, Adams and Sargin, 2016), which sum embeddings (Kula, 2015).

    An offer is its id embedding plus its attributes' embeddings. A customer is the same, plus the pooled offers of
    their history. A cold customer or offer has no id term, in training or in `compute_embeddings`.
    """

    def __init__(self, spec: ModelSpec, config: ModelConfig, matrix_shape: MatrixShape) -> None:
        super().__init__(spec, config, matrix_shape)
        customer_count, offer_count = matrix_shape
        width = spec.embedding_dim + 1
        hidden_dim = cast(int, spec.hyperparameters["hidden_dim"])
        generator = torch.Generator().manual_seed(config.seed)
        self.customer_tower = Tower.create_untrained(customer_count, width, hidden_dim, generator)
        self.offer_tower = Tower.create_untrained(offer_count, width, hidden_dim=0, generator=generator)
        self.history_weights = create_history_weights(width)
        self.offer_priors = np.zeros(offer_count, np.float32)

    @classmethod
    def find_unsupported_reason(cls, architecture: str, data: Dataset, config: ModelConfig) -> str | None:
        return None if data.offer_attributes else describe_missing_warm_offers(data)

    @classmethod
    def build_spec(cls, architecture: str, data: Dataset, config: ModelConfig) -> ModelSpec:
        embedding_dim = config.embedding_dim or _choose_embedding_dim(data.interactions)
        return ModelSpec(architecture, embedding_dim, {"hidden_dim": CUSTOMER_HIDDEN_DIM})

    def fit(self, train: Dataset, validation: ValidationSample) -> Iterator[EpochResult]:
        """Train on a fixed schedule. The L2 penalties limit overfitting, so `validation` is not used."""
        history = self._build_history(train)
        self._update_vocabularies(train, history)
        signals = history.compute_pooling_weights(history.compute_offer_priors())
        factors = compute_offer_factors(history, signals, self.spec.embedding_dim, self.config.seed)
        self.offer_tower.id_table[:, : factors.shape[1]] += factors
        yield from self._train_epochs(train, history, EPOCH_COUNT, start_scale=1)

    def fine_tune(self, data: Dataset, stage: FineTuningStage) -> Iterator[EpochResult]:
        history = self._build_history(data)
        new_value_fraction = self._update_vocabularies(data, history)
        if new_value_fraction > MAX_NEW_VALUE_FRACTION:
            yield from self._train_epochs(data, history, EPOCH_COUNT, start_scale=1)
        else:
            yield from self._train_epochs(
                data, history, FINE_TUNING_EPOCH_COUNTS[stage], FINE_TUNING_LEARNING_RATE_SCALE
            )

    def compute_embeddings(self, data: Dataset) -> Embeddings:
        history = self._build_history(data)
        weights = history.shares * history.compute_pooling_weights(self.offer_priors)
        weights *= compute_length_scales(history.distinct_offer_counts)[history.customers]
        offer_rows = self.offer_tower.encode_all_rows(self.offer_tower.index_attributes(data.offer_attributes))
        customer_rows = self.customer_tower.encode_all_rows(
            self.customer_tower.index_attributes(data.customer_attributes)
        )
        histories = Bags(history.row_offsets, history.offers, weights)
        customer_rows += encode_histories(histories, offer_rows, self.history_weights)
        customers = customer_rows.cpu().numpy()
        offers = offer_rows.cpu().numpy()
        return Embeddings(
            customer_vectors=customers[:, :-1],
            offer_vectors=offers[:, :-1],
            customer_biases=customers[:, -1] * history.is_labelled,
            offer_biases=offers[:, -1],
            offer_priors=self.offer_priors,
            customer_counts=self.customer_tower.counts,
            offer_counts=self.offer_tower.counts,
            encodes_cold_customers=True,
            encodes_cold_offers=True,
            encodes_offer_attributes=True,
        )

    def to_checkpoint(self) -> Checkpoint:
        return Checkpoint(
            spec=self.spec,
            customer_arrays=self.customer_tower.get_row_arrays("customer"),
            offer_arrays=self.offer_tower.get_row_arrays("offer") | {"offer_priors": self.offer_priors},
            shared_arrays={
                **self.customer_tower.get_shared_arrays("customer"),
                **self.offer_tower.get_shared_arrays("offer"),
                "history_weights": self.history_weights.cpu().numpy(),
            },
        )

    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        arrays = checkpoint.customer_arrays | checkpoint.offer_arrays | checkpoint.shared_arrays
        self.customer_tower = Tower.from_arrays("customer", arrays)
        self.offer_tower = Tower.from_arrays("offer", arrays)
        self.history_weights = torch.from_numpy(arrays["history_weights"])
        self.offer_priors = arrays["offer_priors"]

    def _build_history(self, data: Dataset) -> History:
        return History.from_interactions(data.interactions, use_recency=self.config.recency and data.has_timestamps)

    def _update_vocabularies(self, data: Dataset, history: History) -> float:
        """Give each tower the values that it can learn from `data`. Return the larger of their fractions of new values.

        An embedding that was learned from a few customers would be their data, which erasure could not reach.
        """
        customer_keys = select_value_keys(data.customer_attributes, history.entry_counts > 0, MIN_WARM_INTERACTIONS)
        offer_keys = select_value_keys(data.offer_attributes, history.offer_weights > 0, min_trained_count=1)
        generator = torch.Generator().manual_seed(self.config.seed)
        new_fractions = []
        for tower, keys in ((self.customer_tower, customer_keys), (self.offer_tower, offer_keys)):
            new_fractions.append(len(np.setdiff1d(keys, tower.value_keys)) / max(1, len(keys)))
            tower.replace_vocabulary(keys, generator)
        return max(new_fractions)

    def _train_epochs(
        self, data: Dataset, history: History, epoch_count: int, start_scale: float
    ) -> Iterator[EpochResult]:
        """Train for at most `epoch_count` epochs, while the learning rates decay linearly to zero."""
        device = resolve_device(self.config)
        self.customer_tower.move_to_device(device)
        self.offer_tower.move_to_device(device)
        self.history_weights = self.history_weights.to(device)
        self.customer_tower.counts = data.interactions.counts_by_customer
        self.offer_tower.counts = data.interactions.counts_by_offer
        self.offer_priors = history.compute_offer_priors()
        customers = TowerInput(self.customer_tower, self.customer_tower.index_attributes(data.customer_attributes))
        offers = TowerInput(self.offer_tower, self.offer_tower.index_attributes(data.offer_attributes))
        trainer = TowerTrainer(customers, offers, self.history_weights, self.offer_priors, history, self.config)
        scales = np.linspace(start_scale, 0, min(epoch_count, self.config.max_epochs) + 1)
        for epoch_start_scale, epoch_end_scale in pairwise(scales):
            loss = trainer.train_epoch(epoch_start_scale, epoch_end_scale)
            yield EpochResult(loss)
            if not np.isfinite(loss):
                return


def _choose_embedding_dim(interactions: Interactions) -> int:
    offers_per_customer = interactions.mean_offers_per_customer
    return 2 ** round(float(np.log2(np.clip(offers_per_customer, *EMBEDDING_DIM_RANGE))))
