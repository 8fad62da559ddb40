"""The `Recommender` for `sasrec` and `bert4rec`: default sizes, and the training and fine-tuning loops."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Self

import numpy as np
import torch

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import MatrixShape
from ncf_pipeline.model.data.sampling import sample_warm_rows
from ncf_pipeline.model.data.sequences import Sequences
from ncf_pipeline.model.data.validation_sample import ValidationSample
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.recommenders.base import EpochResult, FineTuningStage, Recommender, describe_missing_warm_offers
from ncf_pipeline.model.recommenders.device import resolve_device
from ncf_pipeline.model.recommenders.history_defaults import select_size
from ncf_pipeline.model.recommenders.parallel import open_shard_executor
from ncf_pipeline.model.recommenders.priors import compute_log_popularity, compute_offer_log_odds
from ncf_pipeline.model.recommenders.sequential.encoder import EncoderSpec
from ncf_pipeline.model.recommenders.sequential.initialization import compute_cooccurrence_vectors
from ncf_pipeline.model.recommenders.sequential.network import SequenceNetwork
from ncf_pipeline.model.recommenders.sequential.sampler import BasketWeighting, SequenceSampler
from ncf_pipeline.model.recommenders.sequential.schedule import SHARD_COUNT, compute_recency_weights
from ncf_pipeline.model.recommenders.sequential.trainer import SequenceTrainer
from ncf_pipeline.model.spec import ModelSpec

# The constants below were tuned on each customer's last training event in MovieLens-1M and Amazon Beauty.
DEFAULT_EMBEDDING_DIM = 64
# Layer normalization removes two of a vector's degrees of freedom.
MIN_EMBEDDING_DIM = 8
BLOCK_COUNT = 2
HEAD_COUNT = 2
# The window's length, by the minimum mean number of offers that a customer has responded to.
WINDOW_LENGTH_BY_MIN_OFFER_COUNT = {0: 32, 25: 50}
LABELLED_VECTOR_SCALE = 0.3
WARMUP_FRACTION = 0.02
FINAL_LEARNING_RATE_SCALE = 0.85
# An incremental update replays this many known baskets for each new one, which limits forgetting.
REPLAY_RATIO = 4
# Its number of passes over the new baskets, relative to a full retrain's.
INCREMENTAL_PASS_FRACTIONS = {FineTuningStage.INCREMENTAL: 0.5, FineTuningStage.HOLDOUT_AFTER_INCREMENTAL: 0.25}
INCREMENTAL_LEARNING_RATE_SCALE = 0.3
MIN_FINE_TUNING_BATCH_COUNT = 8
SEARCH_BATCH_COUNT = 32
MONITORED_CUSTOMER_COUNT = 256


class SequentialRecommender(Recommender):
    """SASRec (Kang and McAuley, 2018) predicts the next basket, and BERT4Rec (Sun et al., 2019) masked ones."""

    def __init__(self, spec: ModelSpec, config: ModelConfig, matrix_shape: MatrixShape) -> None:
        super().__init__(spec, config, matrix_shape)
        _, offer_count = matrix_shape
        self.network = SequenceNetwork(EncoderSpec.from_model_spec(spec), offer_count, config.seed)

    @classmethod
    def find_unsupported_reason(cls, architecture: str, data: Dataset, config: ModelConfig) -> str | None:
        if not data.has_timestamps:
            return "it learns from the order of events, and the history has no usable timestamps"
        if not config.recency:
            return "it learns from the order of events, and model.recency is false"
        return describe_missing_warm_offers(data)

    @classmethod
    def build_spec(cls, architecture: str, data: Dataset, config: ModelConfig) -> ModelSpec:
        embedding_dim = max(MIN_EMBEDDING_DIM, config.embedding_dim or DEFAULT_EMBEDDING_DIM)
        head_count = math.gcd(HEAD_COUNT, embedding_dim)
        window_length = select_size(WINDOW_LENGTH_BY_MIN_OFFER_COUNT, data.interactions)
        return EncoderSpec(architecture, embedding_dim, BLOCK_COUNT, head_count, window_length).to_model_spec()

    @classmethod
    def fit_candidate(cls, spec: ModelSpec, train: Dataset, validation: ValidationSample, config: ModelConfig) -> Self:
        candidate = cls(spec, config, train.interactions.matrix_shape)
        sampler = candidate._start_training(train.interactions)
        batch_count = min(SEARCH_BATCH_COUNT, sampler.schedule.batches_per_epoch)
        list(candidate._train_epochs(sampler, compute_recency_weights, 1, batch_count, peak_scale=1))
        return candidate

    def fit(self, train: Dataset, validation: ValidationSample) -> Iterator[EpochResult]:
        """Train for a number of passes that depends on the data. A linear decay needs its end in advance."""
        sampler = self._start_training(train.interactions)
        epoch_count = min(sampler.schedule.pass_count, self.config.max_epochs)
        batch_count = epoch_count * sampler.schedule.batches_per_epoch
        yield from self._train_epochs(sampler, compute_recency_weights, epoch_count, batch_count, peak_scale=1)

    def fine_tune(self, data: Dataset, stage: FineTuningStage) -> Iterator[EpochResult]:
        """Train one epoch: on all baskets after a full retrain, and otherwise mainly on those since the last one."""
        network = self.network
        last_trained_day = network.last_trained_day
        sampler = self._create_sampler(data.interactions)
        # An offer that was cold or unknown starts from the warm offers that were taken around it.
        network.offer_table = torch.from_numpy(network.encode_offers(sampler.sequences))
        self._prepare_network(data.interactions)
        schedule = sampler.schedule
        weighting: BasketWeighting
        if stage is FineTuningStage.HOLDOUT_AFTER_FULL:
            # Emphasis on the holdout would overfit it, over this many passes.
            weighting = compute_recency_weights
            pass_count = schedule.final_pass_count
            peak_scale = FINAL_LEARNING_RATE_SCALE
        else:
            weighting = partial(_compute_incremental_weights, last_trained_day=last_trained_day)
            new_fraction = float((sampler.sequences.days > last_trained_day).mean())
            trained_fraction = min(1, (1 + REPLAY_RATIO) * new_fraction)
            pass_count = INCREMENTAL_PASS_FRACTIONS[stage] * schedule.pass_count * trained_fraction
            peak_scale = INCREMENTAL_LEARNING_RATE_SCALE
        batch_count = round(min(pass_count, self.config.max_epochs) * schedule.batches_per_epoch)
        yield from self._train_epochs(sampler, weighting, 1, max(MIN_FINE_TUNING_BATCH_COUNT, batch_count), peak_scale)

    def compute_embeddings(self, data: Dataset) -> Embeddings:
        network = self.network
        sequences = Sequences.from_interactions(data.interactions)
        offer_rows = network.encode_offers(sequences)
        customer_rows = network.encode_customers(sequences, offer_rows)
        return Embeddings(
            customer_vectors=customer_rows[:, :-1],
            offer_vectors=offer_rows[:, :-1],
            customer_biases=customer_rows[:, -1],
            offer_biases=offer_rows[:, -1],
            offer_priors=network.offer_priors.cpu().numpy(),
            customer_counts=data.interactions.counts_by_customer,
            offer_counts=network.offer_counts,
            encodes_cold_customers=True,
            encodes_cold_offers=True,
            predicts_next_basket=not data.interactions.is_labelled,
        )

    def compute_sample_embeddings(self, data: Dataset) -> Embeddings:
        interactions = data.interactions
        is_sampled = np.zeros(interactions.customer_count, bool)
        is_sampled[sample_warm_rows(interactions.counts_by_customer, MONITORED_CUSTOMER_COUNT)] = True
        return self.compute_embeddings(data.filter_customers(is_sampled))

    def to_checkpoint(self) -> Checkpoint:
        return self.network.to_checkpoint()

    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.network.load_checkpoint(checkpoint)

    def _start_training(self, interactions: Interactions) -> SequenceSampler:
        sampler = self._create_sampler(interactions)
        dim = self.spec.embedding_dim
        vectors = compute_cooccurrence_vectors(sampler.sequences, interactions.offer_count, dim, sampler.rng)
        self.network.offer_table[:, :-1] = vectors * (LABELLED_VECTOR_SCALE if interactions.is_labelled else 1)
        self._prepare_network(interactions)
        return sampler

    def _create_sampler(self, interactions: Interactions) -> SequenceSampler:
        return SequenceSampler(interactions, self.network.encoder.spec, np.random.default_rng(self.config.seed))

    def _prepare_network(self, interactions: Interactions) -> None:
        """Move the network to the training device, and record the data that it is about to be trained on."""
        network = self.network
        network.move_to_device(resolve_device(self.config))
        network.offer_priors.copy_(network.encoder.to_tensor(_compute_offer_priors(interactions)))
        network.offer_counts = interactions.counts_by_offer
        network.last_trained_day = float(interactions.days.max())

    def _train_epochs(
        self,
        sampler: SequenceSampler,
        weighting: BasketWeighting,
        epoch_count: int,
        batch_count: int,
        peak_scale: float,
    ) -> Iterator[EpochResult]:
        """Train on `batch_count` batches. The learning rate's scale rises to `peak_scale`, and then decays to zero."""
        trainer = SequenceTrainer(self.network, sampler.schedule, self.config, sampler.rng)
        shards = sampler.iterate_shards(weighting)
        steps = np.arange(batch_count)
        scales = peak_scale * np.minimum((steps + 1) / (WARMUP_FRACTION * batch_count), 1 - steps / batch_count)
        for epoch_scales in np.array_split(scales, epoch_count):
            with open_shard_executor(SHARD_COUNT) as executor:
                losses = [
                    trainer.train_batch(list(islice(shards, SHARD_COUNT)), scale, executor)
                    for scale in epoch_scales.tolist()
                ]
            loss = float(sum(losses)) / len(losses)
            yield EpochResult(loss)
            if not np.isfinite(loss):
                return


def _compute_incremental_weights(sequences: Sequences, last_trained_day: float) -> np.ndarray:
    is_new = sequences.days > last_trained_day
    weights = compute_recency_weights(sequences)
    replay_scale = min(1, REPLAY_RATIO * max(1, int(is_new.sum())) / weights.sum())
    return np.where(is_new, 1, replay_scale * weights)


def _compute_offer_priors(interactions: Interactions) -> np.ndarray:
    """Return the log odds of each offer's response rate or, without labels, its log relative popularity."""
    if interactions.is_labelled:
        return compute_offer_log_odds(interactions)
    counts = np.bincount(interactions.offers, interactions.engagements.is_response, interactions.offer_count)
    return compute_log_popularity(counts)
