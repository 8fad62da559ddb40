"""The hyperparameters that depend on the data's statistics, and the number of steps of each kind of training."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ncf_pipeline.model.data.sequences import Sequences
from ncf_pipeline.model.recommenders.sequential.encoder import EncoderSpec

# The constants below were tuned on each customer's last training event in MovieLens-1M and Amazon Beauty.
# A customer's n-th latest basket is sampled with a probability of RECENT_BASKET_COUNT / n, since lists follow the last.
RECENT_BASKET_COUNT = 200
# A masked pass predicts only a fraction of the baskets.
MASKED_PASS_MULTIPLIER = 2.5
# Labels are noisy, and are memorized sooner.
LABELLED_PASS_FRACTION = 0.3
# Above this many baskets in a pass, the number of passes falls with its square root.
LARGE_BASKET_COUNT = 500_000
# A batch's shards are computed in parallel. Their number is fixed, so that it does not depend on the machine.
SHARD_COUNT = 2
TARGET_BATCHES_PER_PASS = 50
MIN_BATCH_TOKEN_COUNT = 512
MAX_BATCH_TOKEN_COUNT = 3200
MAX_BATCH_EVENT_COUNT = 16_384
MIN_EPOCH_BATCH_COUNT = 10
# These hyperparameters are interpolated between their values at these mean numbers of events for each offer.
EVENTS_PER_OFFER_RANGE = (15, 200)
PASS_COUNT_RANGE = (4, 8)
FINAL_PASS_COUNT_RANGE = (4, 2)
INPUT_DROPOUT_RANGE = (0.4, 0.15)
BLOCK_DROPOUT_RANGE = (0.5, 0.0)
TABLE_WEIGHT_DECAY_RANGE = (0.75, 0.15)
TABLE_LEARNING_RATE_RANGE = (0.02, 0.01)
OFFERS_PER_NEGATIVE = 12
NEGATIVE_COUNT_RANGE = (512, 1024)


@dataclass(frozen=True)
class TrainingSchedule:
    """How to train on one history.

    Attributes:
        rows_per_shard: The number of windows in each shard of a batch.
        batches_per_pass: The expected number of batches in one pass over the stream.
        pass_count: The number of passes of a full retrain.
        final_pass_count: The number of passes that follow those, once the holdout has been added.
        negative_count: The number of negatives that a shard's predictions share.
        input_dropout: The dropout probability of the tokens' embeddings.
        block_dropout: That of each layer's output.
        table_learning_rate: The offer table's learning rate, at the default `model.learning_rate`.
        table_weight_decay: The decoupled weight decay of an offer, in each step that includes it.
    """

    rows_per_shard: int
    batches_per_pass: float
    pass_count: int
    final_pass_count: float
    negative_count: int
    input_dropout: float
    block_dropout: float
    table_learning_rate: float
    table_weight_decay: float

    @classmethod
    def from_sequences(cls, sequences: Sequences, spec: EncoderSpec, is_labelled: bool) -> Self:
        token_count = compute_recency_weights(sequences).sum()
        batch_token_count = np.clip(token_count / TARGET_BATCHES_PER_PASS, MIN_BATCH_TOKEN_COUNT, MAX_BATCH_TOKEN_COUNT)
        batch_token_count = min(batch_token_count, MAX_BATCH_EVENT_COUNT / sequences.basket_sizes.mean())
        rows_per_shard = math.ceil(batch_token_count / (SHARD_COUNT * spec.window_length))

        pass_scale = min(1, math.sqrt(LARGE_BASKET_COUNT / token_count))
        if not spec.is_causal:
            pass_scale *= MASKED_PASS_MULTIPLIER
        if is_labelled:
            pass_scale *= LABELLED_PASS_FRACTION

        offer_count = np.count_nonzero(np.bincount(sequences.offers))
        events_per_offer = len(sequences.offers) / offer_count
        return cls(
            rows_per_shard=rows_per_shard,
            batches_per_pass=token_count / (SHARD_COUNT * rows_per_shard * spec.window_length),
            pass_count=max(1, round(pass_scale * _interpolate_by_density(events_per_offer, PASS_COUNT_RANGE))),
            final_pass_count=pass_scale * _interpolate_by_density(events_per_offer, FINAL_PASS_COUNT_RANGE),
            negative_count=0 if is_labelled else int(np.clip(offer_count / OFFERS_PER_NEGATIVE, *NEGATIVE_COUNT_RANGE)),
            input_dropout=_interpolate_by_density(events_per_offer, INPUT_DROPOUT_RANGE),
            block_dropout=_interpolate_by_density(events_per_offer, BLOCK_DROPOUT_RANGE),
            table_learning_rate=_interpolate_by_density(events_per_offer, TABLE_LEARNING_RATE_RANGE),
            table_weight_decay=_interpolate_by_density(events_per_offer, TABLE_WEIGHT_DECAY_RANGE),
        )

    @property
    def batches_per_epoch(self) -> int:
        return max(MIN_EPOCH_BATCH_COUNT, round(self.batches_per_pass))


def _interpolate_by_density(events_per_offer: float, value_range: tuple[float, float]) -> float:
    return float(np.interp(np.log(events_per_offer), np.log(EVENTS_PER_OFFER_RANGE), value_range))


def compute_recency_weights(sequences: Sequences) -> np.ndarray:
    """Return [K]: the probability that a pass trains on each basket."""
    recency_ranks = sequences.basket_offsets[sequences.customers + 1] - np.arange(sequences.basket_count)
    return np.minimum(1, RECENT_BASKET_COUNT / recency_ranks)
