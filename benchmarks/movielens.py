"""MovieLens-1M in the leave-one-out split of He et al. (2017), without the pipeline's ingestion libraries."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from benchmarks.synthetic_data import SECONDS_PER_DAY
from ncf_pipeline.model.data.interactions import Interactions

NEGATIVE_COUNT = 99
CANDIDATE_COUNT = 1 + NEGATIVE_COUNT
TOP_K = 10


class RankingMetrics(NamedTuple):
    """HR@10 and NDCG@10."""

    hit_rate: float
    ndcg: float


@dataclass(frozen=True)
class LeaveOneOutSplit:
    """Training events, sorted by customer and time, and one held-out offer for each customer.

    Attributes:
        customer_indices: The customer of each training event.
        offer_indices: The offer of each training event.
        days: The time of each training event, in days since the Unix epoch.
        candidates: [customer_count, CANDIDATE_COUNT]. Each row is the held-out offer, followed by its negatives.
    """

    customer_indices: np.ndarray
    offer_indices: np.ndarray
    days: np.ndarray
    candidates: np.ndarray

    @staticmethod
    def load_test_split(directory: Path) -> "LeaveOneOutSplit":
        """Read `train.parquet` and `test.parquet` from `directory`."""
        train = pq.read_table(directory / "train.parquet")
        train = train.sort_by([("customer_id", "ascending"), ("occurred_at", "ascending")])
        test = pq.read_table(directory / "test.parquet").sort_by("customer_id")
        epoch_seconds = train["occurred_at"].to_numpy().astype("datetime64[s]").astype(np.float64)
        negatives = np.array(test["negatives"].to_pylist())
        return LeaveOneOutSplit(
            customer_indices=train["customer_id"].to_numpy(),
            offer_indices=train["offer_id"].to_numpy(),
            days=epoch_seconds / SECONDS_PER_DAY,
            candidates=np.column_stack([test["offer_id"].to_numpy(), negatives]).astype(np.int64),
        )

    def build_validation_split(self) -> "LeaveOneOutSplit":
        """Hold out each customer's last training event, with negatives drawn uniformly from their unseen offers."""
        is_last_event = np.append(self.customer_indices[1:] != self.customer_indices[:-1], True)
        # The negatives are the offers with the lowest random keys, so an infinite key excludes a seen offer.
        random_keys = np.random.default_rng(0).random(self.matrix_shape)
        random_keys[self.customer_indices, self.offer_indices] = np.inf
        negatives = np.argpartition(random_keys, NEGATIVE_COUNT)[:, :NEGATIVE_COUNT]
        return LeaveOneOutSplit(
            customer_indices=self.customer_indices[~is_last_event],
            offer_indices=self.offer_indices[~is_last_event],
            days=self.days[~is_last_event],
            candidates=np.column_stack([self.offer_indices[is_last_event], negatives]),
        )

    @property
    def customer_count(self) -> int:
        return len(self.candidates)

    @property
    def offer_count(self) -> int:
        return int(max(self.offer_indices.max(), self.candidates.max())) + 1

    @property
    def matrix_shape(self) -> tuple[int, int]:
        return self.customer_count, self.offer_count

    def list_candidate_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the customer index and the offer index of every candidate, in row-major order."""
        return np.arange(self.customer_count).repeat(CANDIDATE_COUNT), self.candidates.ravel()

    def build_interactions(self) -> Interactions:
        return Interactions.from_sorted_arrays(self.customer_indices, self.offer_indices, self.days, self.matrix_shape)

    def compute_metrics(self, scores: np.ndarray) -> RankingMetrics:
        """Evaluate `scores`, which has the shape of `candidates`.

        A tie or a NaN counts against the held-out offer. A negative that is the held-out offer itself is ignored.
        """
        scores_lower = scores[:, 1:] < scores[:, :1]
        is_other_offer = self.candidates[:, 1:] != self.candidates[:, :1]
        ranks = 1 + (~scores_lower & is_other_offer).sum(axis=1)
        is_hit = ranks <= TOP_K
        return RankingMetrics(hit_rate=float(is_hit.mean()), ndcg=float((is_hit / np.log2(ranks + 1)).mean()))
