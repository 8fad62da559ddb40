"""Small histories with planted clusters, and measures of how well embeddings recover the clusters."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import MatrixShape
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.embeddings import Embeddings

CUSTOMER_COUNT = 103
OFFER_COUNT = 61
MATRIX_SHAPE = (CUSTOMER_COUNT, OFFER_COUNT)
# The customer or offer with index `i` is in cluster `i % CLUSTER_COUNT`.
CLUSTER_COUNT = 3
# The first and the last customer, and the first and the last offer, have no events.
ACTIVE_CUSTOMERS = np.arange(1, CUSTOMER_COUNT - 1)
ACTIVE_OFFERS = np.arange(1, OFFER_COUNT - 1)
# The customers that a later history adds.
NEW_CUSTOMERS = np.arange(CUSTOMER_COUNT, CUSTOMER_COUNT + 24)

FIRST_DAY = 20_000
DAY_COUNT = 60
RESPONSES_PER_CUSTOMER = 16
IMPRESSIONS_PER_CUSTOMER = 40
# The ratio of the probability of a response inside the customer's cluster to that outside it.
CLUSTER_PREFERENCE_RATIO = 20
MAX_RESPONSE_RATE = 0.95
MIN_RELATIVE_POPULARITY = 0.6


@dataclass(frozen=True)
class History:
    """Events in any order. Each conversion allocates new arrays, so a model cannot corrupt another test's input."""

    customers: np.ndarray
    offers: np.ndarray
    days: np.ndarray
    is_response: np.ndarray
    matrix_shape: MatrixShape

    def to_interactions(self) -> Interactions:
        events = self.filter_rows(np.lexsort([self.days, self.customers]))
        return Interactions.from_sorted_arrays(
            events.customers, events.offers, events.days, self.matrix_shape, events.is_response
        )

    def to_dataset(self, has_timestamps: bool = True) -> Dataset:
        return Dataset(self.to_interactions(), has_timestamps)

    def to_split(self) -> HoldoutSplit:
        """Return the pipeline's split. The odd customers are the validation customers."""
        customer_hashes, offer_hashes = (np.arange(count, dtype=np.uint64) for count in self.matrix_shape)
        return HoldoutSplit.from_interactions(
            self.to_interactions(), customer_hashes, offer_hashes, exclude_responded=False
        )

    def filter_rows(self, rows: np.ndarray) -> Self:
        return type(self)(
            self.customers[rows], self.offers[rows], self.days[rows], self.is_response[rows], self.matrix_shape
        )

    def reindex_rows(self, customer_indices: np.ndarray, offer_indices: np.ndarray) -> Self:
        """Renumber the ids as `Checkpoint.reindex_rows` does. Every id with an event must be in the indices."""
        return replace(
            self,
            customers=(self.customers[:, None] == customer_indices).argmax(1),
            offers=(self.offers[:, None] == offer_indices).argmax(1),
            matrix_shape=(len(customer_indices), len(offer_indices)),
        )


def is_same_cluster(customers: np.ndarray, offers: np.ndarray) -> np.ndarray:
    return customers % CLUSTER_COUNT == offers % CLUSTER_COUNT


def compute_response_rates(customers: np.ndarray, offers: np.ndarray) -> np.ndarray:
    popularities = np.linspace(1, MIN_RELATIVE_POPULARITY, OFFER_COUNT)[offers]
    preferences = np.where(is_same_cluster(customers, offers), 1, 1 / CLUSTER_PREFERENCE_RATIO)
    return MAX_RESPONSE_RATE * popularities * preferences


def generate_responses(active_customers: np.ndarray = ACTIVE_CUSTOMERS, seed: int = 0) -> History:
    """Return an unlabelled history, in which some pairs repeat."""
    rng = np.random.default_rng(seed)
    offers = []
    for rates in compute_response_rates(active_customers[:, None], ACTIVE_OFFERS):
        offers.extend(rng.choice(ACTIVE_OFFERS, RESPONSES_PER_CUSTOMER, p=rates / rates.sum()))
    customers = np.repeat(active_customers, RESPONSES_PER_CUSTOMER)
    days = FIRST_DAY + rng.uniform(0, DAY_COUNT, len(customers))
    return History(customers, np.array(offers), days, np.ones(len(customers), bool), MATRIX_SHAPE)


def generate_impressions() -> History:
    """Return a labelled history. Offers are shown uniformly at random, so only the labels reveal the clusters."""
    rng = np.random.default_rng(0)
    customers = np.repeat(ACTIVE_CUSTOMERS, IMPRESSIONS_PER_CUSTOMER)
    offers = rng.choice(ACTIVE_OFFERS, len(customers))
    days = FIRST_DAY + rng.uniform(0, DAY_COUNT, len(customers))
    is_response = rng.random(len(customers)) < compute_response_rates(customers, offers)
    return History(customers, offers, days, is_response, MATRIX_SHAPE)


def generate_responses_with_new_customers() -> History:
    """Return `generate_responses()`, followed by one more day with the responses of `NEW_CUSTOMERS`."""
    old_events = generate_responses()
    new_events = generate_responses(NEW_CUSTOMERS, seed=1)
    new_days = FIRST_DAY + DAY_COUNT + (new_events.days - FIRST_DAY) / DAY_COUNT
    return History(
        customers=np.concatenate([old_events.customers, new_events.customers]),
        offers=np.concatenate([old_events.offers, new_events.offers]),
        days=np.concatenate([old_events.days, new_days]),
        is_response=np.concatenate([old_events.is_response, new_events.is_response]),
        matrix_shape=(CUSTOMER_COUNT + len(NEW_CUSTOMERS), OFFER_COUNT),
    )


def build_minimal_history() -> History:
    """Return four responses in a 3 × 2 matrix, whose rank is below any usual embedding size."""
    return History(np.array([0, 0, 1, 2]), np.array([0, 1, 0, 1]), FIRST_DAY + np.arange(4.0), np.ones(4, bool), (3, 2))


def compute_base_logits(embeddings: Embeddings) -> np.ndarray:
    """Return the base logits [C, O]."""
    return embeddings.layer.score_all_pairs(embeddings.encode_customers(), embeddings.encode_offers()).numpy()


def compute_cluster_auc(logits: np.ndarray, train: Interactions, customers: np.ndarray = ACTIVE_CUSTOMERS) -> float:
    """Return how often `logits` [C, O] rank an offer of the customer's cluster above another offer.

    Pairs in `train` are left out, so a model that only memorizes them scores 0.5.
    """
    customer_aucs = []
    for customer in customers:
        unseen_offers = np.setdiff1d(ACTIVE_OFFERS, train.offers[train.customers == customer])
        is_preferred = is_same_cluster(customer, unseen_offers)
        unseen_logits = logits[customer, unseen_offers]
        differences = unseen_logits[is_preferred, None] - unseen_logits[~is_preferred]
        customer_aucs.append((np.sign(differences).mean() + 1) / 2)
    return float(np.mean(customer_aucs))


def compute_popularity_auc(train: Interactions) -> float:
    response_counts = np.bincount(train.offers, train.is_response, train.offer_count)
    return compute_cluster_auc(np.broadcast_to(response_counts, train.matrix_shape), train)


def compute_cluster_margins(embeddings: Embeddings, customers: np.ndarray) -> np.ndarray:
    """Return each customer's mean base logit over their cluster's offers, minus that over the other offers."""
    logits = compute_base_logits(embeddings)[np.ix_(customers, ACTIVE_OFFERS)]
    is_preferred = is_same_cluster(customers[:, None], ACTIVE_OFFERS)
    return logits.mean(1, where=is_preferred) - logits.mean(1, where=~is_preferred)
