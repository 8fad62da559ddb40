"""A forecast of each offer's demand: a non-negative mixture of decayed counts, fitted on several past windows."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.kernels.sparse import compute_decayed_sums
from ncf_pipeline.model.statistics import MIN_POSITIVE

AGE_BINS_PER_DAY = 8
MAX_AGE_DAYS = 2000
# Added to the newest event's day, to make an exclusive end that includes it.
DAY_EPSILON = 1e-6
# A history's span is at most this multiple of its span without this fraction of the oldest responses.
MAX_SPAN_RATIO = 2
OUTLIER_FRACTION = 0.02

# The constants below were tuned on the validation splits of the datasets in docs/accuracy.md.
HALF_LIVES_DAYS = (0.5, 1.5, 4, 10, 30, 90, np.inf)
UNDECAYED_COLUMN = HALF_LIVES_DAYS.index(np.inf)
BACKTEST_WINDOW_COUNT = 8
MIN_WINDOW_DAYS = 7.0
# In a sparse history, a window is lengthened to hold this many responses.
MIN_WINDOW_RESPONSE_COUNT = 1000
ACTIVITY_HALF_LIFE_DAYS = 30
# An offer that every active customer has responded to still has 1 - MAX_SATURATION of its demand.
MAX_SATURATION = 0.95
# An offer's growth is its count at the short half-life over its smoothed count at the long one, squared.
GROWTH_SHORT_COLUMN = HALF_LIVES_DAYS.index(4)
GROWTH_LONG_COLUMN = HALF_LIVES_DAYS.index(10)
GROWTH_SMOOTHING = 3
GROWTH_WEIGHTED_COLUMNS = slice(HALF_LIVES_DAYS.index(1.5), HALF_LIVES_DAYS.index(30))
EM_ITERATION_COUNT = 200
EM_PSEUDOCOUNT = 0.1
# The lowest forecast, relative to the average offer's.
MIN_RELATIVE_DEMAND = 0.01


def compute_decayed_counts(
    groups: np.ndarray,
    days: np.ndarray,
    group_count: int,
    half_lives_days: tuple[float, ...],
    end_day: float = np.inf,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return [group_count, len(half_lives_days)]: exponentially decayed sums of the entries before `end_day`.

    Ages are measured from `end_day`, or from the newest entry if that is earlier. `weights` defaults to ones.
    """
    end_day = min(end_day, days.max(initial=0) + DAY_EPSILON)
    max_age = np.clip(end_day - days.min(initial=end_day), 0, MAX_AGE_DAYS)
    ages = np.arange(int(max_age * AGE_BINS_PER_DAY) + 1)[:, None] / AGE_BINS_PER_DAY
    decay_by_age = np.exp2(-ages / np.array(half_lives_days))
    if weights is None:
        weights = np.ones(len(days), np.float32)
    return compute_decayed_sums(groups, days, weights, end_day, decay_by_age, AGE_BINS_PER_DAY, group_count)


def compute_decayed_counts_by_flag(
    offers: np.ndarray,
    flags: np.ndarray,
    days: np.ndarray,
    offer_count: int,
    half_lives_days: tuple[float, ...],
    end_day: float = np.inf,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each offer's decayed counts of the flagged entries, and of all entries, in one pass."""
    counts = compute_decayed_counts(offers * 2 + flags, days, offer_count * 2, half_lives_days, end_day)
    counts = counts.reshape(offer_count, 2, -1)
    return counts[:, 1], counts.sum(1)


@dataclass(frozen=True)
class _DemandFeatures:
    shares: np.ndarray  # [O, F]: each column is one estimate of the offers' shares of demand, and sums to 1
    eligible_fractions: np.ndarray  # [O]: the fraction of customer activity that can still respond to each offer
    has_responses: np.ndarray  # [O]


@dataclass(frozen=True)
class _DemandForecaster:
    """Responses in chronological order.

    Each customer's weights sum to 1 in each window, so that one very active customer cannot determine the trend.
    """

    customers: np.ndarray
    offers: np.ndarray
    days: np.ndarray
    is_first: np.ndarray
    weights: np.ndarray
    window_boundaries: np.ndarray  # in days, newest first
    customer_count: int
    offer_count: int
    exclude_responded: bool

    @classmethod
    def from_interactions(cls, interactions: Interactions, exclude_responded: bool) -> Self:
        responses = interactions.responses
        order = np.argsort(responses.days)
        days = responses.days[order]
        pair_indices = responses.pair_indices[order]
        is_first = responses.is_first[order]
        customers = responses.pairs.customers[pair_indices]
        # Only the responses that a recommendation could have predicted have any weight.
        is_predictable = is_first if exclude_responded else np.ones(len(days), bool)

        end_day = days[-1] + DAY_EPSILON
        newest_days = days[is_predictable][-MIN_WINDOW_RESPONSE_COUNT:]
        days_for_min_count = end_day - newest_days.min()
        # A few misdated responses must not lengthen the windows.
        main_span_days = end_day - days[int(OUTLIER_FRACTION * len(days))]
        span_days = min(end_day - days[0], MAX_SPAN_RATIO * main_span_days)
        max_window_days = span_days / (BACKTEST_WINDOW_COUNT + 1)
        window_days = min(max(MIN_WINDOW_DAYS, days_for_min_count), max_window_days)
        # All responses older than this many windows share one time bucket.
        last_bucket = 2 * BACKTEST_WINDOW_COUNT
        time_buckets = np.minimum((end_day - days) / window_days, last_bucket).astype(np.int8)
        customer_buckets = customers * np.int64(last_bucket + 1) + time_buckets
        bucket_sizes = np.bincount(customer_buckets, is_predictable)[customer_buckets]
        return cls(
            customers=customers,
            offers=responses.pairs.offers[pair_indices],
            days=days,
            is_first=is_first,
            weights=(is_predictable / bucket_sizes.clip(1)).astype(np.float32),
            window_boundaries=end_day - window_days * np.arange(BACKTEST_WINDOW_COUNT + 1),
            customer_count=interactions.customer_count,
            offer_count=interactions.offer_count,
            exclude_responded=exclude_responded,
        )

    def build_demand_features(self, end_day: float) -> _DemandFeatures:
        """Return the features of the responses before `end_day`."""
        rows = slice(np.searchsorted(self.days, end_day))
        offers = self.offers[rows]
        days = self.days[rows]
        first_counts, all_counts = compute_decayed_counts_by_flag(
            offers, self.is_first[rows], days, self.offer_count, HALF_LIVES_DAYS, end_day
        )
        weighted_counts = compute_decayed_counts(
            offers, days, self.offer_count, HALF_LIVES_DAYS, end_day, self.weights[rows]
        )
        eligible_fractions = self._compute_eligible_fractions(rows, end_day)
        # Counts of the past underestimate a new release, so some features favour offers whose responses are newest.
        short_counts = first_counts[:, GROWTH_SHORT_COLUMN, None]
        long_counts = first_counts[:, GROWTH_LONG_COLUMN, None]
        growth = (short_counts / (long_counts + GROWTH_SMOOTHING)) ** 2
        growing_counts = weighted_counts[:, GROWTH_WEIGHTED_COLUMNS] * growth
        adjusted_counts = np.hstack([weighted_counts, first_counts, growing_counts]) / eligible_fractions[:, None]
        has_responses = all_counts[:, UNDECAYED_COLUMN] > 0
        features = np.column_stack([adjusted_counts, all_counts, has_responses])
        return _DemandFeatures(features / np.maximum(features.sum(0), MIN_POSITIVE), eligible_fractions, has_responses)

    def _compute_eligible_fractions(self, rows: slice, end_day: float) -> np.ndarray:
        """An offer that most active customers have responded to gets few first responses, but suits the others."""
        if not self.exclude_responded:
            return np.ones(self.offer_count)
        customers = self.customers[rows]
        activity = compute_decayed_counts(
            customers, self.days[rows], self.customer_count, (ACTIVITY_HALF_LIFE_DAYS,), end_day, self.weights[rows]
        )[:, 0]
        responder_activity = np.bincount(self.offers[rows], activity[customers] * self.is_first[rows], self.offer_count)
        return 1 - MAX_SATURATION * responder_activity / max(activity.sum(), MIN_POSITIVE)

    def fit_mixture_weights(self) -> np.ndarray:
        """Return the feature weights that best predict each past window, by expectation maximization."""
        feature_blocks = []
        demand_blocks = []
        exposures = 0
        for end_day, start_day in pairwise(self.window_boundaries):
            features = self.build_demand_features(start_day)
            window_rows = slice(*np.searchsorted(self.days, [start_day, end_day]))
            demand = np.bincount(self.offers[window_rows], self.weights[window_rows], self.offer_count)
            is_observed = (demand > 0) & features.has_responses
            feature_blocks.append(features.shares[is_observed])
            demand_blocks.append(demand[is_observed])
            eligible_shares = features.eligible_fractions @ features.shares
            exposures += demand[is_observed].sum() * eligible_shares / max(eligible_shares.mean(), MIN_POSITIVE)
        shares = np.vstack(feature_blocks)
        observed_demand = np.concatenate(demand_blocks)
        weights = np.ones(shares.shape[1])
        for _ in range(EM_ITERATION_COUNT):
            responsibilities = weights * ((observed_demand / (shares @ weights)) @ shares)
            weights = (responsibilities + EM_PSEUDOCOUNT) / (exposures + 1)
            weights /= weights.sum()
        return weights


def compute_trend(interactions: Interactions, exclude_responded: bool) -> np.ndarray:
    """Return the log of each offer's forecast demand, relative to the average offer with any response."""
    if not interactions.is_response.any():
        return np.zeros(interactions.offer_count)
    forecaster = _DemandForecaster.from_interactions(interactions, exclude_responded)
    features = forecaster.build_demand_features(np.inf)
    demand_shares = features.shares @ forecaster.fit_mixture_weights()
    return np.log(demand_shares * np.count_nonzero(features.has_responses) + MIN_RELATIVE_DEMAND)
