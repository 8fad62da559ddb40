"""The pairing AUC: does a model prefer two responses as they occurred to the same two with their customers swapped?

Every customer's and offer's bias cancels in that comparison. So the value does not follow the volume, the season or
the popularity of offers, and it is 0.5 for any model if either id of the responses is random.
"""

import numpy as np

from ncf_pipeline.model.data.pairs import rank_within_groups
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.evaluation.metric_names import CHANCE_AUC

MAX_RESPONSE_COUNT = 512
# An offer contributes as many responses as the median offer, or this many, so that a promotion cannot dominate.
MIN_ALLOWED_RESPONSES_PER_OFFER = 2


def compute_pairing_auc(embeddings: Embeddings, customers: np.ndarray, offers: np.ndarray) -> tuple[float, int]:
    """Return the pairing AUC of one day's responses, and the number that it is based on. That number may be 0.

    An index of -1 is a customer or an offer that `embeddings` does not have.
    """
    rows = _sample_responses(embeddings, customers, offers)
    is_swappable = offers[rows, None] != offers[rows]
    if not is_swappable.any():
        return CHANCE_AUC, 0
    customer_encoding = embeddings.encode_customers(customers[rows])
    logits = embeddings.layer.score_all_pairs(customer_encoding, embeddings.encode_offers(offers[rows])).numpy()
    own_margins = logits.diagonal()[:, None] - logits
    preferences = np.sign(own_margins + own_margins.T)
    return float(1 + preferences[is_swappable].mean()) / 2, len(rows)


def _sample_responses(embeddings: Embeddings, customers: np.ndarray, offers: np.ndarray) -> np.ndarray:
    """Return rows with a warm customer and a warm offer. Each customer has one, so that they are independent."""
    is_known = (customers >= 0) & (offers >= 0)
    rows = np.flatnonzero(is_known & embeddings.warm_customer_mask[customers] & embeddings.warm_offer_mask[offers])
    if not len(rows):
        return rows
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[rank_within_groups(customers[rows], np.arange(len(rows))) == 0]
    _, response_counts = np.unique(offers[rows], return_counts=True)
    allowed_count = max(MIN_ALLOWED_RESPONSES_PER_OFFER, np.median(response_counts))
    rows = rows[rank_within_groups(offers[rows], np.arange(len(rows))) < allowed_count]
    return rows[:MAX_RESPONSE_COUNT]
