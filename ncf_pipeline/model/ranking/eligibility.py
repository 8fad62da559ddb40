"""The pairs that may be recommended. Every list, audience and metric applies this before it selects a top k."""

from dataclasses import dataclass

import numpy as np

from ncf_pipeline.model.data.pairs import PairSet


@dataclass(frozen=True)
class Eligibility:
    customer_mask: np.ndarray  # False for a customer who opted out or is excluded from every offer
    offer_mask: np.ndarray  # False for an offer that has not started or has ended
    excluded_pairs: PairSet
