"""The `Recommender` for `dot`, `gmf`, `mlp` and `neumf`: default sizes, early stopping and fine-tuning schedules."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.pairs import MatrixShape
from ncf_pipeline.model.data.validation_sample import ValidationSample
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.recommenders.base import EpochResult, FineTuningStage, Recommender
from ncf_pipeline.model.recommenders.device import resolve_device
from ncf_pipeline.model.recommenders.history_defaults import select_size
from ncf_pipeline.model.recommenders.ncf.initialization import compute_svd_factors, initialize_network
from ncf_pipeline.model.recommenders.ncf.network import NCFNetwork, NetworkSpec
from ncf_pipeline.model.recommenders.ncf.sampler import BatchSampler
from ncf_pipeline.model.recommenders.ncf.trainer import NCFTrainer
from ncf_pipeline.model.spec import ModelSpec

# The constants below were tuned on the validation splits of the datasets in docs/accuracy.md.
# The default embedding size, by the minimum mean number of offers that a customer has responded to.
EMBEDDING_DIM_BY_MIN_OFFER_COUNT = {0: 32, 25: 64, 100: 128}
MAX_DEFAULT_MLP_DIM = 64
DEFAULT_NEUMF_MLP_DIM = 16
BATCHES_PER_EPOCH = 60
SEARCH_BATCH_COUNT = 48
MIN_EPOCHS = 3
EARLY_STOPPING_EPOCHS = 2
MIN_RELATIVE_IMPROVEMENT = 0.002
# The number of epochs of learning rate decay, for each epoch at the full learning rate.
DECAY_EPOCH_RATIO = 1.0
# A large history converges in few passes, so fine-tuning is limited to this many batches, but not below MIN_PASS_LIMIT.
MAX_FINE_TUNING_BATCH_COUNT = 480
MIN_PASS_LIMIT = 4
FINE_TUNING_LEARNING_RATE_SCALE = 0.7


@dataclass(frozen=True)
class FineTuningSchedule:
    max_pass_count: int
    min_replay_count: int  # customers without new events, in each pass


FINE_TUNING_SCHEDULES = {
    FineTuningStage.INCREMENTAL: FineTuningSchedule(max_pass_count=3, min_replay_count=256),
    FineTuningStage.HOLDOUT_AFTER_INCREMENTAL: FineTuningSchedule(max_pass_count=3, min_replay_count=256),
    FineTuningStage.HOLDOUT_AFTER_FULL: FineTuningSchedule(max_pass_count=24, min_replay_count=4096),
}


class NCFRecommender(Recommender):
    """Id embeddings with a dot product, a weighted product (GMF), an MLP, or both (NeuMF); He et al., 2017."""

    def __init__(self, spec: ModelSpec, config: ModelConfig, matrix_shape: MatrixShape) -> None:
        super().__init__(spec, config, matrix_shape)
        self.network = NCFNetwork(NetworkSpec.from_model_spec(spec), matrix_shape, config.seed)

    @classmethod
    def build_spec(cls, architecture: str, data: Dataset, config: ModelConfig) -> ModelSpec:
        branch_dim = config.embedding_dim or select_size(EMBEDDING_DIM_BY_MIN_OFFER_COUNT, data.interactions)
        if architecture == "mlp":
            mlp_dim = config.embedding_dim or min(branch_dim, MAX_DEFAULT_MLP_DIM)
            spec = NetworkSpec(architecture, product_dim=0, mlp_dim=mlp_dim, hidden_dims=config.hidden_dims)
        elif architecture == "neumf":
            mlp_dim = config.embedding_dim or DEFAULT_NEUMF_MLP_DIM
            spec = NetworkSpec(architecture, product_dim=branch_dim, mlp_dim=mlp_dim, hidden_dims=config.hidden_dims)
        else:
            spec = NetworkSpec(architecture, product_dim=branch_dim, mlp_dim=0, hidden_dims=())
        return spec.to_model_spec()

    @classmethod
    def fit_candidate(cls, spec: ModelSpec, train: Dataset, validation: ValidationSample, config: ModelConfig) -> Self:
        candidate = cls(spec, config, train.interactions.matrix_shape)
        trainer = candidate.start_training(train)
        trainer.train_batches(trainer.build_epoch_batches(SEARCH_BATCH_COUNT), start_scale=1, end_scale=0)
        return candidate

    def start_training(self, train: Dataset) -> NCFTrainer:
        """Initialize the embeddings from the SVD of `train`, and return a trainer that has taken no step yet."""
        sampler = _build_sampler(train, self.config)
        initialize_network(self.network, compute_svd_factors(sampler, _get_svd_rank(self.spec), self.config.seed))
        return self._create_trainer(sampler)

    def fit(self, train: Dataset, validation: ValidationSample) -> Iterator[EpochResult]:
        yield from self.train_epochs(self.start_training(train), validation)

    def train_epochs(self, trainer: NCFTrainer, validation: ValidationSample) -> Iterator[EpochResult]:
        """Train at the full learning rate until the validation score stops improving, then decay it to zero."""
        max_constant_epochs = math.ceil(self.config.max_epochs / (1 + DECAY_EPOCH_RATIO))
        min_epochs = MIN_EPOCHS * trainer.sampler.sample_multiplier
        best_score = -np.inf
        best_epoch = 0
        for epoch in range(1, max_constant_epochs + 1):
            loss = trainer.train_batches(trainer.build_epoch_batches(BATCHES_PER_EPOCH), start_scale=1, end_scale=1)
            yield EpochResult(loss)
            if not np.isfinite(loss):
                return
            row_scores = validation.score_embeddings(self.network.to_embeddings())
            score = float(row_scores.mean()) if len(row_scores) else np.nan
            if score > best_score + MIN_RELATIVE_IMPROVEMENT * abs(score):
                best_score = score
                best_epoch = epoch
            if epoch >= min_epochs and epoch - best_epoch >= EARLY_STOPPING_EPOCHS:
                break

        decay_epoch_count = min(round(epoch * DECAY_EPOCH_RATIO), self.config.max_epochs - epoch)
        for remaining_epochs in range(decay_epoch_count, 0, -1):
            start_scale = remaining_epochs / decay_epoch_count
            end_scale = (remaining_epochs - 1) / decay_epoch_count
            batches = trainer.build_epoch_batches(BATCHES_PER_EPOCH)
            yield EpochResult(trainer.train_batches(batches, start_scale, end_scale))

    def fine_tune(self, data: Dataset, stage: FineTuningStage) -> Iterator[EpochResult]:
        """Train one short epoch on the customers with new events and, if incremental, the recently active ones."""
        interactions = data.interactions
        focus_mask = interactions.counts_by_customer != self.network.customer_counts
        if stage is FineTuningStage.INCREMENTAL and data.has_timestamps:
            is_recent = interactions.days >= interactions.days.max() - self.config.window_days
            focus_mask[interactions.customers[is_recent]] = True
        trainer = self._create_trainer(_build_sampler(data, self.config))
        schedule = FINE_TUNING_SCHEDULES[stage]
        pass_count_limit = MAX_FINE_TUNING_BATCH_COUNT * trainer.batch_size // len(trainer.sampler.active_customers)
        pass_count = min(schedule.max_pass_count, max(MIN_PASS_LIMIT, pass_count_limit))
        batches = trainer.build_batches(pass_count, focus_mask, schedule.min_replay_count)
        yield EpochResult(trainer.train_batches(batches, start_scale=FINE_TUNING_LEARNING_RATE_SCALE, end_scale=0))

    def compute_embeddings(self, data: Dataset) -> Embeddings:
        return self.network.to_embeddings()

    def to_checkpoint(self) -> Checkpoint:
        return self.network.to_checkpoint()

    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.network.load_checkpoint(checkpoint)

    def _create_trainer(self, sampler: BatchSampler) -> NCFTrainer:
        self.network.move_to_device(resolve_device(self.config))
        return NCFTrainer(self.network, sampler, self.config)


def _get_svd_rank(spec: ModelSpec) -> int:
    network_spec = NetworkSpec.from_model_spec(spec)
    return max(network_spec.product_dim, network_spec.mlp_dim)


def _build_sampler(data: Dataset, config: ModelConfig) -> BatchSampler:
    return BatchSampler(data.interactions.engagements, use_recency=config.recency and data.has_timestamps)
