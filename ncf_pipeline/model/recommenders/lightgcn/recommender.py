"""The `Recommender` for `lightgcn`: default sizes, and the training and fine-tuning schedules."""

import math
from collections.abc import Iterator

import numpy as np

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import MatrixShape
from ncf_pipeline.model.data.validation_sample import ValidationSample
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.recommenders.base import EpochResult, FineTuningStage, Recommender, describe_missing_warm_offers
from ncf_pipeline.model.recommenders.device import resolve_device
from ncf_pipeline.model.recommenders.history_defaults import select_size
from ncf_pipeline.model.recommenders.lightgcn.network import LAYER_COUNT_KEY, LOGIT_SCALE_KEY, LightGCNNetwork
from ncf_pipeline.model.recommenders.lightgcn.trainer import LightGCNTrainer
from ncf_pipeline.model.spec import ModelSpec

# The constants below were tuned on validation splits of Gowalla, MovieLens-1M, MovieTweetings and the demo.
LAYER_COUNT = 3
# The default embedding size, by the minimum mean number of offers that a customer has responded to.
EMBEDDING_DIM_BY_MIN_OFFER_COUNT = {0: 64, 20: 128}
# A softmax over more offers needs a wider range of logits: the scale is this multiple of the log offer count.
LOGIT_SCALE_PER_LOG_OFFER_COUNT = 0.85
MIN_LOGIT_SCALE = 2.0
STEPS_PER_EPOCH = 10
EPOCH_COUNT = 8
# On a larger graph, the numbers of epochs and of fine-tuning steps are proportional to its pair count to this power.
# That offsets the cost of each edge, which rises as the table outgrows the CPU's cache.
FULL_SCHEDULE_MAX_PAIR_COUNT = 100_000
SCHEDULE_EXPONENT = -0.25
# Fine-tuning takes this many steps, times the square root of the fraction of the events that are new.
FINE_TUNING_STEP_COUNT = 80
MIN_FINE_TUNING_STEP_COUNT = 2
# The learning rate of fine-tuning, relative to the initial one, is this multiple of its step count, up to 1.
FINE_TUNING_LEARNING_RATE_PER_STEP = 0.03

# The constants below were tuned on generated impressions.
LABELLED_LAYER_COUNT = 1
LABELLED_EMBEDDING_DIM = 32


class LightGCNRecommender(Recommender):
    """Id embeddings, averaged with their propagation over the graph of responses; He et al., 2020.

    The schedule is fixed, with a linear decay of the learning rate, so `fit` does not read the validation sample.
    """

    def __init__(self, spec: ModelSpec, config: ModelConfig, matrix_shape: MatrixShape) -> None:
        super().__init__(spec, config, matrix_shape)
        self.network = LightGCNNetwork(spec, matrix_shape)

    @classmethod
    def find_unsupported_reason(cls, architecture: str, data: Dataset, config: ModelConfig) -> str | None:
        return describe_missing_warm_offers(data)

    @classmethod
    def build_spec(cls, architecture: str, data: Dataset, config: ModelConfig) -> ModelSpec:
        active_offer_count = max(1, int(np.count_nonzero(data.interactions.counts_by_offer)))
        logit_scale = max(MIN_LOGIT_SCALE, LOGIT_SCALE_PER_LOG_OFFER_COUNT * math.log(active_offer_count))
        embedding_dim = config.embedding_dim or _choose_embedding_dim(data.interactions)
        layer_count = LABELLED_LAYER_COUNT if data.interactions.is_labelled else LAYER_COUNT
        return ModelSpec(architecture, embedding_dim, {LAYER_COUNT_KEY: layer_count, LOGIT_SCALE_KEY: logit_scale})

    def fit(self, train: Dataset, validation: ValidationSample) -> Iterator[EpochResult]:
        self.network.initialize_table(train.interactions, self.config.seed)
        trainer = self._create_trainer(train)
        epoch_count = min(self.config.max_epochs, math.ceil(EPOCH_COUNT * _compute_schedule_scale(train.interactions)))
        scales = np.linspace(1, 0, epoch_count * STEPS_PER_EPOCH, endpoint=False)
        for epoch_scales in np.split(scales, epoch_count):
            yield EpochResult(trainer.train_steps(epoch_scales.tolist()))

    def fine_tune(self, data: Dataset, stage: FineTuningStage) -> Iterator[EpochResult]:
        """Train one epoch, whose length depends on the new events. Propagation uses those even without training."""
        interactions = data.interactions
        new_fraction = min(1, self.network.count_changed_events(interactions) / len(interactions))
        target_step_count = FINE_TUNING_STEP_COUNT * math.sqrt(new_fraction) * _compute_schedule_scale(interactions)
        step_count = max(MIN_FINE_TUNING_STEP_COUNT, round(target_step_count))
        start_scale = min(1, FINE_TUNING_LEARNING_RATE_PER_STEP * step_count)
        scales = np.linspace(start_scale, 0, step_count, endpoint=False)
        yield EpochResult(self._create_trainer(data).train_steps(scales.tolist()))

    def compute_embeddings(self, data: Dataset) -> Embeddings:
        return self.network.compute_embeddings(data.interactions)

    def to_checkpoint(self) -> Checkpoint:
        return self.network.to_checkpoint()

    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.network.load_checkpoint(checkpoint)

    def _create_trainer(self, data: Dataset) -> LightGCNTrainer:
        self.network.move_to_device(resolve_device(self.config))
        return LightGCNTrainer(self.network, data, self.config)


def _choose_embedding_dim(interactions: Interactions) -> int:
    if interactions.is_labelled:
        return LABELLED_EMBEDDING_DIM
    return select_size(EMBEDDING_DIM_BY_MIN_OFFER_COUNT, interactions)


def _compute_schedule_scale(interactions: Interactions) -> float:
    pair_count = max(FULL_SCHEDULE_MAX_PAIR_COUNT, len(interactions.engagements.responses.pairs))
    return math.pow(pair_count / FULL_SCHEDULE_MAX_PAIR_COUNT, SCHEDULE_EXPONENT)
