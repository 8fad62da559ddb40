"""Generate seeded interaction histories with known preference clusters and skewed popularity."""

import argparse
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

if TYPE_CHECKING:
    from ncf_pipeline.model.data.interactions import Interactions
    from ncf_pipeline.model.data.split import HoldoutSplit

START_TIME = np.datetime64("2025-01-01T00:00:00", "s")
SECONDS_PER_DAY = 86_400
# An id is a prefix followed by its zero-padded index, so ids sort in index order.
ID_DIGIT_COUNT = 7
# The logit of a response before the embeddings and biases are added: a probability of about 9%.
RESPONSE_INTERCEPT = -2.3


@dataclass(frozen=True)
class SyntheticDataset:
    """A population in which each cluster of customers prefers its own cluster of offers.

    The customer or offer with index `i` is in cluster `i % cluster_count`.

    Attributes:
        customer_count: The number of customers.
        offer_count: The number of offers.
        signal_fraction: The fraction of responses drawn from the customer's cluster. The rest follow popularity alone.
        cluster_count: The number of preference clusters.
        seed: The seed of the offers' popularity and of the responses.
    """

    customer_count: int
    offer_count: int
    signal_fraction: float = 0.7
    cluster_count: int = 20
    seed: int = 0

    def get_probabilities(self) -> np.ndarray:
        """Return each cluster's true distribution over the offers, with shape [cluster_count, offer_count]."""
        offer_indices = np.arange(self.offer_count)
        power_law = (offer_indices + 5.0) ** -0.8
        popularity = np.random.default_rng(self.seed).permutation(power_law)
        is_in_cluster = offer_indices % self.cluster_count == np.arange(self.cluster_count)[:, None]
        cluster_popularity = popularity * is_in_cluster
        signal = self.signal_fraction * cluster_popularity / cluster_popularity.sum(axis=1, keepdims=True)
        noise = (1 - self.signal_fraction) * popularity / popularity.sum()
        return signal + noise

    def generate_responses(self, event_count: int, day_count: int = 90) -> pa.Table:
        """Return `event_count` responses, at uniform times in the `day_count` days from `START_TIME`."""
        generator = np.random.default_rng(self.seed + 1)
        activity = generator.lognormal(0, 0.7, self.customer_count)
        events_per_customer = generator.multinomial(event_count, activity / activity.sum())
        customer_indices = generator.permutation(np.repeat(np.arange(self.customer_count), events_per_customer))
        # Inverse transform sampling for all clusters at once: cluster k covers [k, k + 1) of the cumulative sum.
        cumulative_probabilities = np.cumsum(self.get_probabilities().ravel())
        quantiles = customer_indices % self.cluster_count + generator.random(event_count)
        offer_indices = np.searchsorted(cumulative_probabilities, quantiles) % self.offer_count
        offset_seconds = generator.integers(0, day_count * SECONDS_PER_DAY, event_count)
        return build_history_table(customer_indices, offer_indices, offset_seconds)


def format_customer_id(index: int) -> str:
    return f"cust-{index:0{ID_DIGIT_COUNT}d}"


def format_offer_id(index: int) -> str:
    return f"offer-{index:0{ID_DIGIT_COUNT}d}"


def parse_id_indices(ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return the index that ends each generated customer id or offer id."""
    return pc.utf8_slice_codeunits(ids, -ID_DIGIT_COUNT).cast(pa.int32()).to_numpy()


def build_history_table(
    customer_indices: np.ndarray, offer_indices: np.ndarray, offset_seconds: np.ndarray, **extra_columns: np.ndarray
) -> pa.Table:
    """Return a history with text ids, and timestamps that are `offset_seconds` after `START_TIME`."""
    customer_ids = pa.array(map(format_customer_id, range(customer_indices.max() + 1)))
    offer_ids = pa.array(map(format_offer_id, range(offer_indices.max() + 1)))
    columns = {
        "customer_id": customer_ids.take(customer_indices),
        "offer_id": offer_ids.take(offer_indices),
        "occurred_at": pa.array(START_TIME + offset_seconds, pa.timestamp("s", "UTC")),
    }
    return pa.table(columns | extra_columns)


def generate_impressions(
    customer_count: int, offer_count: int, event_count: int, rank: int = 8, day_count: int = 90, seed: int = 0
) -> pa.Table:
    """Return impressions from a logistic matrix factorization model with embeddings of `rank` dimensions.

    The `probability` column is the true sigmoid(p·q + customer bias + offer bias + `RESPONSE_INTERCEPT`), and the
    0/1 `label` column is drawn from it.
    """
    generator = np.random.default_rng(seed)
    customer_embeddings = generator.normal(size=(customer_count, rank))
    offer_embeddings = generator.normal(size=(offer_count, rank)) / np.sqrt(rank)
    exposure = (np.arange(offer_count) + 10.0) ** -0.7
    customer_indices = generator.integers(0, customer_count, event_count)
    offer_indices = generator.choice(offer_count, event_count, p=exposure / exposure.sum())
    customer_biases = generator.normal(0, 0.4, customer_count)
    offer_biases = generator.normal(0, 0.6, offer_count)

    dot_products = (customer_embeddings[customer_indices] * offer_embeddings[offer_indices]).sum(axis=1)
    biases = customer_biases[customer_indices] + offer_biases[offer_indices]
    logits = RESPONSE_INTERCEPT + dot_products + biases
    probabilities = 1 / (1 + np.exp(-logits))
    labels = (generator.random(event_count) < probabilities).astype(np.int8)
    offset_seconds = generator.integers(0, day_count * SECONDS_PER_DAY, event_count)
    return build_history_table(customer_indices, offer_indices, offset_seconds, label=labels, probability=probabilities)


def to_model_inputs(history: pa.Table) -> "tuple[Interactions, HoldoutSplit]":
    """Convert a generated history to interactions and their holdout split, without the ingestion steps."""
    # Imported here, so that generating a table does not load the model's libraries.
    from ncf_pipeline.model.data.interactions import Interactions
    from ncf_pipeline.model.data.split import HoldoutSplit

    customer_indices = parse_id_indices(history["customer_id"])
    offer_indices = parse_id_indices(history["offer_id"])
    days = history["occurred_at"].cast(pa.int64()).to_numpy() / SECONDS_PER_DAY
    order = np.lexsort((days, customer_indices))
    is_response = history["label"].to_numpy()[order] > 0 if "label" in history.column_names else None
    customer_count = int(customer_indices.max()) + 1
    offer_count = int(offer_indices.max()) + 1
    interactions = Interactions.from_sorted_arrays(
        customer_indices[order], offer_indices[order], days[order], (customer_count, offer_count), is_response
    )
    customer_keys = _generate_hash_keys(customer_count)
    offer_keys = _generate_hash_keys(offer_count)
    return interactions, HoldoutSplit.from_interactions(interactions, customer_keys, offer_keys, exclude_responded=True)


def _generate_hash_keys(id_count: int) -> np.ndarray:
    """Return random substitutes for the id hashes that ingestion computes."""
    return np.random.default_rng(0).integers(2**64, size=id_count, dtype=np.uint64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_path", help="the Parquet file to write")
    parser.add_argument("--events", type=int, default=20_000_000)
    parser.add_argument("--customers", type=int, default=1_000_000)
    parser.add_argument("--offers", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    dataset = SyntheticDataset(arguments.customers, arguments.offers, seed=arguments.seed)
    pq.write_table(dataset.generate_responses(arguments.events), arguments.output_path)


if __name__ == "__main__":
    main()
