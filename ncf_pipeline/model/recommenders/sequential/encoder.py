"""A pre-norm transformer over baskets, with a relative position bias (Raffel et al., 2020) and a tied offer table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import layer_norm, silu

from ncf_pipeline.model.data.sequences import OutcomeClass
from ncf_pipeline.model.ops import gather_rows, sum_into_rows
from ncf_pipeline.model.recommenders.sequential.windows import FEATURE_COUNT, Windows
from ncf_pipeline.model.spec import ModelSpec

CAUSAL_ARCHITECTURE = "sasrec"
FEED_FORWARD_RATIO = 2
# Each head starts with a bias of -slope * log(1 + distance). The slopes are spread over this range.
POSITION_SLOPE_RANGE = (1.8, 0.8)
INITIAL_OUTPUT_GAIN = 1.0
INITIAL_OUTCOME_GAINS = {
    OutcomeClass.RESPONSE: 1.0,
    OutcomeClass.INTEREST: 0.7,
    OutcomeClass.INTENT: 1.0,
    OutcomeClass.NO_RESPONSE: -0.3,
    OutcomeClass.REFUSAL: -0.5,
}
# The weights that multiply a block's activations. Each is stacked over the blocks.
BLOCK_MATRIX_NAMES = (
    "attention_input",
    "attention_output",
    "feed_forward_input",
    "feed_forward_gate",
    "feed_forward_output",
)

Dropout = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class EncoderSpec:
    """The encoder's structure. `window_length` is the maximum number of baskets that a prediction depends on."""

    architecture: str
    embedding_dim: int
    block_count: int
    head_count: int
    window_length: int

    @property
    def is_causal(self) -> bool:
        return self.architecture == CAUSAL_ARCHITECTURE

    @classmethod
    def from_model_spec(cls, spec: ModelSpec) -> Self:
        sizes = {name: value for name, value in spec.hyperparameters.items() if isinstance(value, int)}
        return cls(spec.architecture, spec.embedding_dim, sizes["blocks"], sizes["heads"], sizes["window"])

    def to_model_spec(self) -> ModelSpec:
        sizes = {"blocks": self.block_count, "heads": self.head_count, "window": self.window_length}
        return ModelSpec(self.architecture, self.embedding_dim, dict(sizes))


def create_encoder_weights(spec: EncoderSpec, seed: int) -> dict[str, Tensor]:
    """Return the initial weights, by their stored names. Each block's output is zero, so it starts as the identity."""
    generator = torch.Generator().manual_seed(seed)
    dim = spec.embedding_dim
    hidden_dim = FEED_FORWARD_RATIO * dim
    distances = torch.arange(1 - spec.window_length, spec.window_length).abs()
    slopes = torch.linspace(*POSITION_SLOPE_RANGE, spec.head_count)
    position_biases = -slopes[:, None] * distances.log1p()
    return {
        "token_features": torch.zeros(FEATURE_COUNT, dim),
        "outcome_gains": torch.tensor([INITIAL_OUTCOME_GAINS[outcome] for outcome in OutcomeClass]),
        "position_biases": position_biases.repeat(spec.block_count, 1, 1),
        "attention_input": torch.randn(spec.block_count, dim, 3 * dim, generator=generator) / (2 * dim) ** 0.5,
        "attention_output": torch.zeros(spec.block_count, dim, dim),
        "feed_forward_input": torch.randn(spec.block_count, dim, hidden_dim, generator=generator) / dim**0.5,
        "feed_forward_gate": torch.randn(spec.block_count, dim, hidden_dim, generator=generator) / dim**0.5,
        "feed_forward_output": torch.zeros(spec.block_count, hidden_dim, dim),
        "output_gains": torch.full((dim,), INITIAL_OUTPUT_GAIN),
        "output_offsets": torch.zeros(dim),
        "customer_bias_weights": torch.zeros(dim),
    }


def _skip_dropout(activations: Tensor) -> Tensor:
    return activations


@dataclass(frozen=True)
class TransformerEncoder:
    spec: EncoderSpec
    weights: dict[str, Tensor]

    def to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.weights["output_gains"].device)

    def encode_windows(
        self,
        windows: Windows,
        event_vectors: Tensor,
        query_tokens: np.ndarray,
        input_dropout: Dropout = _skip_dropout,
        block_dropout: Dropout = _skip_dropout,
    ) -> Tensor:
        """Return [Q, D]: the output at each of `query_tokens`, which index the flattened rows.

        Args:
            windows: B rows of L tokens.
            event_vectors: [E, D] The offer vector of each event in `windows`.
            query_tokens: [Q]
            input_dropout: Applied to the tokens' embeddings.
            block_dropout: Applied to the output of each attention and feed-forward layer.
        """
        weights = self.weights
        dim = self.spec.embedding_dim
        states = input_dropout(self._embed_tokens(windows, event_vectors))  # [B * L, D]
        mask = self._build_attention_mask(self.to_tensor(windows.customers))
        for block in range(self.spec.block_count):
            attended = self._apply_attention(layer_norm(states, (dim,)), mask, block)
            if block == self.spec.block_count - 1:
                # No later attention reads the other tokens.
                attended = gather_rows(attended, self.to_tensor(query_tokens))
                states = gather_rows(states, self.to_tensor(query_tokens))
            states = states + block_dropout(attended @ weights["attention_output"][block])
            states = states + block_dropout(self._apply_feed_forward(layer_norm(states, (dim,)), block))
        return layer_norm(states, (dim,), weights["output_gains"], weights["output_offsets"])

    def compute_customer_biases(self, outputs: Tensor) -> Tensor:
        return outputs @ self.weights["customer_bias_weights"] / self.spec.embedding_dim**0.5

    def _embed_tokens(self, windows: Windows, event_vectors: Tensor) -> Tensor:
        """A sum over each basket's events, so their order has no effect."""
        gains = gather_rows(self.weights["outcome_gains"], self.to_tensor(windows.event_classes))
        scales = gains * self.to_tensor(windows.event_weights) * self.spec.embedding_dim**0.5
        feature_vectors = self.to_tensor(windows.features) @ self.weights["token_features"]
        return sum_into_rows(feature_vectors, self.to_tensor(windows.event_tokens), event_vectors * scales[:, None])

    def _build_attention_mask(self, customers: Tensor) -> Tensor:
        """Return [B, 1, L, L]: 0 where the query (row) may attend to the key (column), and -inf elsewhere."""
        is_visible = customers[:, None, :, None] == customers[:, None, None, :]
        if self.spec.is_causal:
            is_visible = is_visible.tril()
        return torch.where(is_visible, 0.0, -torch.inf)

    def _apply_feed_forward(self, states: Tensor, block: int) -> Tensor:
        """SwiGLU (Shazeer, 2020)."""
        gates = silu(states @ self.weights["feed_forward_gate"][block])
        hidden = gates * (states @ self.weights["feed_forward_input"][block])
        return hidden @ self.weights["feed_forward_output"][block]

    def _apply_attention(self, states: Tensor, mask: Tensor, block: int) -> Tensor:
        row_count, _, length, _ = mask.shape
        head_count = self.spec.head_count
        head_dim = self.spec.embedding_dim // head_count
        projections = (states @ self.weights["attention_input"][block]).view(row_count, length, 3, head_count, head_dim)
        queries, keys, values = projections.permute(2, 0, 3, 1, 4).flatten(1, 2)  # each [B * H, L, head_dim]
        positions = torch.arange(length, device=mask.device)
        distance_indices = positions[:, None] - positions + self.spec.window_length - 1
        position_biases = gather_rows(self.weights["position_biases"][block].T, distance_indices).permute(2, 0, 1)
        biases = (mask + position_biases.contiguous()).flatten(0, 1)  # [B * H, L, L]
        attention = biases.baddbmm(queries, keys.transpose(1, 2), alpha=head_dim**-0.5).softmax(-1)
        attended = (attention @ values).view(row_count, head_count, length, head_dim)
        return attended.transpose(1, 2).reshape(states.shape)
