"""The encoder's input: rows of consecutive baskets, each of which is one token."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ncf_pipeline.model.data.sequences import OutcomeClass, Sequences

SECONDS_PER_DAY = 86_400
# The gap since the customer's previous basket is binned at these values: a half second, tripled up to 8 months.
GAP_BOUNDARIES_DAYS = 0.5 * 3.0 ** np.arange(17) / SECONDS_PER_DAY
NO_CUSTOMER = -1

# The columns of `Windows.features`. They index stored weights.
FIRST_BASKET_COLUMN = len(GAP_BOUNDARIES_DAYS) + 1
MASK_COLUMN = FIRST_BASKET_COLUMN + 1
SIZE_COLUMN = MASK_COLUMN + 1
FIRST_OUTCOME_COLUMN = SIZE_COLUMN + 1
FEATURE_COUNT = FIRST_OUTCOME_COLUMN + len(OutcomeClass)


@dataclass(frozen=True)
class Windows:
    """B rows of L tokens, which hold E visible events. A row may hold several customers.

    Attributes:
        customers: [B, L] Each token's customer, or `NO_CUSTOMER` for padding.
        features: [B * L, FEATURE_COUNT] float32. The gap, size and outcome classes of each token's basket.
        event_tokens: [E] Each event's token, as an index into the flattened rows.
        event_offers: [E]
        event_classes: [E] Each event's `OutcomeClass`.
        event_weights: [E] float32. The inverse square root of the size of each event's basket.
    """

    customers: np.ndarray
    features: np.ndarray
    event_tokens: np.ndarray
    event_offers: np.ndarray
    event_classes: np.ndarray
    event_weights: np.ndarray

    @classmethod
    def from_baskets(
        cls, sequences: Sequences, baskets: np.ndarray, customers: np.ndarray, is_masked: np.ndarray
    ) -> Self:
        """Build the tokens of `baskets` [B, L]. A masked token reveals nothing of its basket, which need not exist."""
        tokens = np.flatnonzero((customers != NO_CUSTOMER) & ~is_masked)
        visible_baskets = baskets.ravel()[tokens]
        positions, events = sequences.gather_events(visible_baskets)
        event_tokens = tokens[positions]
        event_classes = sequences.outcome_classes[events].astype(np.int64)
        sizes = sequences.basket_sizes[visible_baskets].astype(np.float32)

        features = np.zeros((baskets.size, FEATURE_COUNT), np.float32)
        features[tokens, _find_gap_columns(sequences, visible_baskets)] = 1
        features[:, MASK_COLUMN] = is_masked.ravel()
        features[tokens, SIZE_COLUMN] = np.log(sizes)
        features[event_tokens, FIRST_OUTCOME_COLUMN + event_classes] = 1
        return cls(customers, features, event_tokens, sequences.offers[events], event_classes, sizes[positions] ** -0.5)


def _find_gap_columns(sequences: Sequences, baskets: np.ndarray) -> np.ndarray:
    is_first = baskets == sequences.basket_offsets[sequences.customers[baskets]]
    gaps = sequences.days[baskets] - sequences.days[baskets - 1]
    return np.where(is_first, FIRST_BASKET_COLUMN, np.searchsorted(GAP_BOUNDARIES_DAYS, gaps))


def build_latest_windows(sequences: Sequences, customers: np.ndarray, length: int, appends_mask: bool) -> Windows:
    """Return a row of `length` tokens for each of `customers`, which ends with their last basket or with a mask."""
    ends = sequences.basket_offsets[customers + 1, None]
    baskets = ends + np.arange(-length, 0) + appends_mask
    is_padding = baskets < sequences.basket_offsets[customers, None]
    token_customers = np.where(is_padding, NO_CUSTOMER, customers[:, None])
    return Windows.from_baskets(sequences, baskets, token_customers, is_masked=baskets == ends)
