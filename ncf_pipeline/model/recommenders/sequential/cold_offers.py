"""Vectors for cold offers, whose id embeddings are never served, from the warm offers that were taken around them."""

import numpy as np

from ncf_pipeline.model.data.pairs import expand_ranges
from ncf_pipeline.model.data.row_sums import sum_row_groups
from ncf_pipeline.model.data.sequences import Sequences

# Both were tuned on each customer's last training event in Amazon Beauty.
MAX_BASKET_DISTANCE = 3
# Added to the number of neighbours in a mean, which shrinks the vector of an offer that has few.
NEIGHBOUR_SMOOTHING = 0.5


def fold_in_cold_offers(offer_rows: np.ndarray, is_warm: np.ndarray, sequences: Sequences) -> np.ndarray:
    """Return `offer_rows` [O, D + 1], with each cold row replaced by the mean of its events' warm neighbours."""
    is_warm_event = is_warm[sequences.offers]
    cold_events = np.flatnonzero(sequences.is_positive & ~is_warm_event)
    cold_events = cold_events[np.argsort(sequences.offers[cold_events], kind="stable")]
    event_positions, neighbour_baskets = expand_ranges(*sequences.find_basket_ranges(cold_events, MAX_BASKET_DISTANCE))
    cold_offers = sequences.offers[cold_events[event_positions]]

    # Each basket is summed once, so the cost is linear in its size.
    baskets, basket_columns = np.unique(neighbour_baskets, return_inverse=True)
    basket_positions, events = sequences.gather_events(baskets)
    is_used = sequences.is_positive[events] & is_warm_event[events]
    # The sum of the last column counts the neighbours.
    counted_rows = np.column_stack([offer_rows, np.ones(len(offer_rows), np.float32)])
    basket_sums = sum_row_groups(
        counted_rows, sequences.offers[events[is_used]], basket_positions[is_used], len(baskets)
    )
    sums, neighbour_counts = np.hsplit(sum_row_groups(basket_sums, basket_columns, cold_offers, len(offer_rows)), [-1])
    return np.where(is_warm[:, None], offer_rows, sums / (neighbour_counts + NEIGHBOUR_SMOOTHING))
