"""The input of a recommender."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.interactions import Interactions


@dataclass(frozen=True)
class Dataset:
    """What a recommender is trained on, and encodes.

    Attributes:
        interactions: The events.
        has_timestamps: Whether `interactions.days` orders the events. If not, the model must ignore times.
        customer_attributes: The attributes of `source.customers`, if any.
        offer_attributes: The attributes of the catalogue, if any.
    """

    interactions: Interactions
    has_timestamps: bool
    customer_attributes: Attributes | None = None
    offer_attributes: Attributes | None = None

    def filter_customers(self, customer_mask: np.ndarray) -> Self:
        """Return the dataset with only the events of the customers in `customer_mask`. Its shape is unchanged."""
        return replace(self, interactions=self.interactions.filter_rows(customer_mask[self.interactions.customers]))
