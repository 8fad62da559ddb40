"""The state of a sequence model: the encoder, the offer table, and what they were trained on."""

from dataclasses import replace

import numpy as np
import torch

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.data.sampling import split_into_slices
from ncf_pipeline.model.data.sequences import Sequences
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS
from ncf_pipeline.model.ops import gather_rows
from ncf_pipeline.model.recommenders.sequential.cold_offers import fold_in_cold_offers
from ncf_pipeline.model.recommenders.sequential.encoder import EncoderSpec, TransformerEncoder, create_encoder_weights
from ncf_pipeline.model.recommenders.sequential.windows import build_latest_windows

CPU_CHUNK_TOKEN_COUNT = 4096
GPU_CHUNK_TOKEN_COUNT = 262_144


class SequenceNetwork:
    """It holds nothing for a customer, whose vector is computed from their events.

    Attributes:
        encoder: The transformer.
        offer_table: [O, D + 1] Each offer's vector, followed by its learned bias.
        offer_priors: [O] The fixed part of each offer's bias.
        offer_counts: [O] Each offer's number of events in the data of the last training.
        last_trained_day: The time of the latest event in that data.
    """

    def __init__(self, spec: EncoderSpec, offer_count: int, seed: int) -> None:
        self.encoder = TransformerEncoder(spec, create_encoder_weights(spec, seed))
        self.offer_table = torch.zeros(offer_count, spec.embedding_dim + 1)
        self.offer_priors = torch.zeros(offer_count)
        self.offer_counts = np.zeros(offer_count, np.int64)
        self.last_trained_day = 0.0

    def move_to_device(self, device: str) -> None:
        weights = {name: weight.detach().to(device) for name, weight in self.encoder.weights.items()}
        self.encoder = replace(self.encoder, weights=weights)
        self.offer_table = self.offer_table.to(device)
        self.offer_priors = self.offer_priors.to(device)

    def encode_offers(self, sequences: Sequences) -> np.ndarray:
        """Return [O, D + 1]: each offer's vector and learned bias. A cold offer's are not its id embedding."""
        is_warm = self.offer_counts >= MIN_WARM_INTERACTIONS
        return fold_in_cold_offers(self.offer_table.cpu().numpy(), is_warm, sequences)

    @torch.no_grad()
    def encode_customers(self, sequences: Sequences, offer_rows: np.ndarray) -> np.ndarray:
        """Return [C, D + 1]: each customer's vector and bias after their last basket, or zeros if they have none."""
        encoder = self.encoder
        spec = encoder.spec
        offer_vectors = encoder.to_tensor(offer_rows[:, :-1]).contiguous()
        basket_counts = np.diff(sequences.basket_offsets)
        lengths = np.minimum(basket_counts + (not spec.is_causal), spec.window_length)
        chunk_token_count = CPU_CHUNK_TOKEN_COUNT if self.offer_table.is_cpu else GPU_CHUNK_TOKEN_COUNT
        rows = np.zeros((sequences.customer_count, spec.embedding_dim + 1), np.float32)
        # Customers with windows of one length are encoded together, so nothing is spent on padding.
        for length in np.unique(lengths[basket_counts > 0]).tolist():
            group = np.flatnonzero((lengths == length) & (basket_counts > 0))
            for chunk in split_into_slices(len(group), chunk_token_count // length):
                customers = group[chunk]
                windows = build_latest_windows(sequences, customers, length, appends_mask=not spec.is_causal)
                event_vectors = gather_rows(offer_vectors, encoder.to_tensor(windows.event_offers))
                last_tokens = np.arange(length - 1, len(customers) * length, length)
                outputs = encoder.encode_windows(windows, event_vectors, last_tokens)
                rows[customers] = torch.column_stack([outputs, encoder.compute_customer_biases(outputs)]).cpu().numpy()
        return rows

    def to_checkpoint(self) -> Checkpoint:
        offer_arrays = {
            "offers": self.offer_table.cpu().numpy(),
            "offer_priors": self.offer_priors.cpu().numpy(),
            "offer_counts": self.offer_counts,
        }
        shared_arrays = {name: weight.detach().cpu().numpy() for name, weight in self.encoder.weights.items()}
        shared_arrays["last_trained_day"] = np.array([self.last_trained_day])
        return Checkpoint(self.encoder.spec.to_model_spec(), {}, offer_arrays, shared_arrays)

    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        weights = {name: torch.from_numpy(checkpoint.shared_arrays[name]) for name in self.encoder.weights}
        self.encoder = replace(self.encoder, weights=weights)
        self.offer_table = torch.from_numpy(checkpoint.offer_arrays["offers"])
        self.offer_priors = torch.from_numpy(checkpoint.offer_arrays["offer_priors"])
        self.offer_counts = checkpoint.offer_arrays["offer_counts"]
        self.last_trained_day = checkpoint.shared_arrays["last_trained_day"].item()
