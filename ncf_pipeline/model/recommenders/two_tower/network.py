"""The weights of the two towers, and their forward pass. A row of W = D + 1 columns is a vector and its bias."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.pairs import compute_row_offsets
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS
from ncf_pipeline.model.recommenders.two_tower.vocabulary import NO_KEYS, find_key_indices, index_attributes

# Starting values, which were not tuned.
INITIAL_ID_STD = 0.01
INITIAL_PREACTIVATION_STD = 0.1
INITIAL_OUTPUT_STD = 0.03
INITIAL_HISTORY_GAIN = 1.0


@dataclass(frozen=True)
class Bags:
    """n weighted sets of rows of a table, in CSR form."""

    row_offsets: np.ndarray  # [n + 1]
    indices: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def from_attributes(cls, attributes: Attributes) -> Self:
        return cls(attributes.matrix.row_offsets, attributes.entry_values)

    @classmethod
    def from_entries(cls, bags: np.ndarray, bag_count: int, indices: np.ndarray, weights: np.ndarray | None) -> Self:
        """Build from entries that are sorted by `bags`."""
        return cls(compute_row_offsets(bags, bag_count), indices, weights)

    def sum_rows(self, table: Tensor) -> Tensor:
        """Return [n, columns]: each bag's weighted sum of rows of `table`."""
        device = table.device
        indices = torch.as_tensor(self.indices, dtype=torch.int64, device=device)
        offsets = torch.as_tensor(self.row_offsets[:-1], dtype=torch.int64, device=device)
        weights = None if self.weights is None else torch.as_tensor(self.weights, dtype=table.dtype, device=device)
        return embedding_bag(indices, table, offsets, mode="sum", per_sample_weights=weights)


@dataclass
class Tower:
    """One side's weights, for R customers or offers and V attribute values.

    Attributes:
        id_table: [R, W]
        counts: [R] The number of interactions that each id was last trained on.
        value_keys: [V] The sorted keys of the attribute values.
        value_table: [V, W + H] Each value's embedding, followed by its inputs to the H hidden units. H may be 0.
        output_weights: [H, W] The hidden units' contribution to a row.
    """

    id_table: Tensor
    counts: np.ndarray
    value_keys: np.ndarray
    value_table: Tensor
    output_weights: Tensor

    @classmethod
    def create_untrained(cls, row_count: int, width: int, hidden_dim: int, generator: torch.Generator) -> Self:
        return cls(
            id_table=INITIAL_ID_STD * torch.randn(row_count, width, generator=generator),
            counts=np.zeros(row_count, np.int64),
            value_keys=NO_KEYS,
            value_table=torch.zeros(0, width + hidden_dim),
            output_weights=INITIAL_OUTPUT_STD * torch.randn(hidden_dim, width, generator=generator),
        )

    @classmethod
    def from_arrays(cls, side: str, arrays: dict[str, np.ndarray]) -> Self:
        return cls(
            id_table=torch.from_numpy(arrays[f"{side}_id_table"]),
            counts=arrays[f"{side}_counts"],
            value_keys=arrays[f"{side}_value_keys"],
            value_table=torch.from_numpy(arrays[f"{side}_value_table"]),
            output_weights=torch.from_numpy(arrays[f"{side}_output_weights"]),
        )

    def get_row_arrays(self, side: str) -> dict[str, np.ndarray]:
        return {f"{side}_id_table": self.id_table.cpu().numpy(), f"{side}_counts": self.counts}

    def get_shared_arrays(self, side: str) -> dict[str, np.ndarray]:
        return {
            f"{side}_value_keys": self.value_keys,
            f"{side}_value_table": self.value_table.cpu().numpy(),
            f"{side}_output_weights": self.output_weights.cpu().numpy(),
        }

    @property
    def is_warm(self) -> np.ndarray:
        return self.counts >= MIN_WARM_INTERACTIONS

    def move_to_device(self, device: str) -> None:
        self.id_table = self.id_table.to(device)
        self.value_table = self.value_table.to(device)
        self.output_weights = self.output_weights.to(device)

    def replace_vocabulary(self, value_keys: np.ndarray, generator: torch.Generator) -> None:
        """Keep the rows of the values in the sorted `value_keys`, add rows for the new ones, and drop the others."""
        hidden_dim, width = self.output_weights.shape
        table = torch.zeros(len(value_keys), width + hidden_dim)
        table[:, width:] = INITIAL_PREACTIVATION_STD * torch.randn(len(value_keys), hidden_dim, generator=generator)
        previous_rows = torch.from_numpy(find_key_indices(value_keys, self.value_keys))
        is_known = previous_rows >= 0
        table[is_known] = self.value_table.cpu()[previous_rows[is_known]]
        self.value_keys = value_keys
        self.value_table = table.to(self.value_table.device)

    def index_attributes(self, attributes: Attributes | None) -> Attributes:
        """Return `attributes`, with a column for each row of `value_table`."""
        return index_attributes(attributes, self.value_keys, len(self.counts))

    def encode_all_rows(self, indexed_attributes: Attributes) -> Tensor:
        """Return [R, W]: the attribute embeddings, plus the id embeddings of the warm rows."""
        rows = encode_attributes(Bags.from_attributes(indexed_attributes), self.value_table, self.output_weights)
        is_warm = torch.as_tensor(self.is_warm, dtype=rows.dtype, device=rows.device)
        return rows.addcmul_(self.id_table, is_warm[:, None])


def encode_attributes(values: Bags, value_rows: Tensor, output_weights: Tensor) -> Tensor:
    """Return [n, W]: the sum of each bag's embeddings, plus a hidden layer for their interactions. No value gives 0."""
    hidden_dim, width = output_weights.shape
    embeddings, preactivations = values.sum_rows(value_rows).split([width, hidden_dim], dim=1)
    return torch.addmm(embeddings, preactivations.relu(), output_weights)


def create_history_weights(width: int) -> Tensor:
    """Return [2, W]: the gain of each pooled column, and the row that is added to every pooled offer."""
    weights = torch.zeros(2, width)
    weights[0, :-1] = INITIAL_HISTORY_GAIN
    return weights


def encode_histories(histories: Bags, offer_rows: Tensor, history_weights: Tensor) -> Tensor:
    """Return [n, W]: each history's weighted sum of an affine function of its `offer_rows`. No event gives 0."""
    gains, offsets = history_weights
    return histories.sum_rows(torch.addcmul(offsets, offer_rows, gains))
