"""Training shards. All customers' baskets form one stream, which each pass cuts into windows at a random offset."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.sequences import OutcomeClass, Sequences
from ncf_pipeline.model.kernels.sparse import mask_sequence_prefixes
from ncf_pipeline.model.recommenders.negative_sampling import PeriodicSampler, compute_inclusion_probabilities
from ncf_pipeline.model.recommenders.sequential.encoder import EncoderSpec
from ncf_pipeline.model.recommenders.sequential.schedule import TrainingSchedule
from ncf_pipeline.model.recommenders.sequential.windows import NO_CUSTOMER, Windows

# The constants below were tuned on each customer's last training event in MovieLens-1M and Amazon Beauty.
# One random part of a basket then predicts the other, which teaches what is taken together, and no order.
BASKET_SPLIT_PROBABILITY = 0.5
MASK_PROBABILITY = 0.2
# A list is predicted from a mask at the end of a window.
LAST_TOKEN_MASK_PROBABILITY = 0.7
# With labels, the target is one of this many next baskets. The very next is often the response to the latest send.
LABELLED_HORIZON = 4
# An offer among this many of the customer's preceding events is never a negative.
MAX_MASKED_EVENT_COUNT = 2048
NOT_A_NEGATIVE = -1

# Returns each basket's relative probability of being trained on.
BasketWeighting = Callable[[Sequences], np.ndarray]


@dataclass(frozen=True)
class SequenceShard:
    """Windows with Q predictions, which have T target events and share N negatives.

    Attributes:
        windows: The encoder's input.
        query_tokens: [Q] The tokens whose outputs are predictions.
        target_queries: [T] Each target's index in `query_tokens`.
        target_offers: [T]
        target_labels: [T] float32.
        negative_offers: [N] Empty if the history is labelled.
        negative_offsets: [Q, N] float32. Added to the negatives' logits: minus the log of the sampling probability
            (Bengio and Senécal, 2008), or -inf for an offer that the customer has had by then.
    """

    windows: Windows
    query_tokens: np.ndarray
    target_queries: np.ndarray
    target_offers: np.ndarray
    target_labels: np.ndarray
    negative_offers: np.ndarray
    negative_offsets: np.ndarray


class SequenceSampler:
    def __init__(self, interactions: Interactions, spec: EncoderSpec, rng: np.random.Generator) -> None:
        self.sequences = Sequences.from_interactions(interactions)
        self.schedule = TrainingSchedule.from_sequences(self.sequences, spec, interactions.is_labelled)
        self.is_labelled = interactions.is_labelled
        self.spec = spec
        self.rng = rng
        negative_weights = np.sqrt(interactions.counts_by_offer) * (not interactions.is_labelled)
        negative_probabilities = compute_inclusion_probabilities(negative_weights, self.schedule.negative_count)
        self._negative_sampler = PeriodicSampler(negative_probabilities, rng)
        self._column_by_offer = np.full(interactions.offer_count, NOT_A_NEGATIVE)

    def iterate_shards(self, compute_basket_weights: BasketWeighting) -> Iterator[SequenceShard]:
        """Yield shards without end."""
        length = self.spec.window_length
        while True:
            sequences = self.sequences.split_baskets(BASKET_SPLIT_PROBABILITY, self.rng)
            starts = np.arange(-self.rng.integers(length), sequences.basket_count, length)
            window_weights = np.add.reduceat(compute_basket_weights(sequences), starts.clip(min=0))
            is_sampled = self.rng.random(len(starts)) * window_weights.max() < window_weights
            starts = self.rng.permutation(starts[is_sampled])
            for shard_starts in np.array_split(starts, max(1, len(starts) // self.schedule.rows_per_shard)):
                yield self._build_shard(sequences, shard_starts[:, None] + np.arange(length))

    def _build_shard(self, sequences: Sequences, baskets: np.ndarray) -> SequenceShard:
        is_padding = (baskets < 0) | (baskets >= sequences.basket_count)
        customers = np.where(is_padding, NO_CUSTOMER, sequences.customers.take(baskets, mode="clip"))
        if self.spec.is_causal:
            is_masked = np.zeros(baskets.shape, bool)
            horizon = LABELLED_HORIZON if self.is_labelled else 1
            predicted_baskets = baskets + self.rng.integers(1, horizon + 1, baskets.shape)
            is_query = ~is_padding & (predicted_baskets < sequences.basket_offsets[customers + 1])
        else:
            is_last = np.diff(customers, append=NO_CUSTOMER) != 0
            mask_probabilities = np.where(is_last, LAST_TOKEN_MASK_PROBABILITY, MASK_PROBABILITY)
            is_masked = ~is_padding & (self.rng.random(baskets.shape) < mask_probabilities)
            predicted_baskets = baskets
            is_query = is_masked
        query_baskets = predicted_baskets[is_query]
        event_queries, events = sequences.gather_events(query_baskets)
        is_target = sequences.is_target[events]
        targets = events[is_target]
        negative_offers = self._negative_sampler.draw_sample()
        return SequenceShard(
            windows=Windows.from_baskets(sequences, baskets, customers, is_masked),
            query_tokens=np.flatnonzero(is_query),
            target_queries=event_queries[is_target],
            target_offers=sequences.offers[targets],
            target_labels=(sequences.outcome_classes[targets] == OutcomeClass.RESPONSE).astype(np.float32),
            negative_offers=negative_offers,
            negative_offsets=self._compute_negative_offsets(sequences, query_baskets, negative_offers),
        )

    def _compute_negative_offsets(self, sequences: Sequences, baskets: np.ndarray, offers: np.ndarray) -> np.ndarray:
        if not len(offers):
            return np.zeros((len(baskets), 0), np.float32)
        starts = sequences.event_offsets[sequences.basket_offsets[sequences.customers[baskets]]]
        ends = sequences.event_offsets[baskets + 1]
        corrections = -np.log(self._negative_sampler.probabilities[offers]).astype(np.float32)
        self._column_by_offer[offers] = np.arange(len(offers))
        offsets = mask_sequence_prefixes(
            sequences.offers, starts, ends, MAX_MASKED_EVENT_COUNT, self._column_by_offer, corrections
        )
        self._column_by_offer[offers] = NOT_A_NEGATIVE
        return offsets
