"""Detect divergence and collapse of embeddings. Every comparison is written so that NaN fails it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.data.sampling import sample_warm_rows
from ncf_pipeline.model.embeddings import Embeddings

STATISTICS_SAMPLE_SIZE = 2048
LOGIT_SAMPLE_CUSTOMER_COUNT = 256
LOGIT_SAMPLE_OFFER_COUNT = 512
MAX_LOGIT_RMS = 50.0
# With fewer warm customers or offers, a collapse cannot be told from a very small history.
MIN_COLLAPSE_SAMPLE_SIZE = 3
MIN_VARIANCE = 1e-12
MIN_VARIANCE_RATIO_TO_PARENT = 1e-4
MAX_MEAN_COSINE = 0.999
# Fewer vectors than this may rightly share one direction, and differ only in length.
MIN_DIRECTION_SAMPLE_SIZE = 20
COMPARED_LIST_LENGTH = 10
# The minimum standard deviation of the personalized part of the logits, relative to that of the offers' means.
MIN_PERSONALIZATION_STD_RATIO = 1e-3
NON_FINITE_HEAD_ERROR = "the head is not finite (NaN or infinity); lower model.learning_rate"
COLLAPSE_FIX = "lower model.weight_decay or model.learning_rate"


@dataclass(frozen=True)
class EmbeddingStatistics:
    """Statistics of a sample of one table's warm vectors. They are NaN if the table is not finite."""

    table_name: str
    variance: float  # about the mean vector, for each dimension
    effective_rank: float  # of the centred vectors (Roy and Vetterli, 2007)
    mean_cosine: float  # between two different vectors


def compute_embedding_statistics(embeddings: Embeddings) -> list[EmbeddingStatistics]:
    return [
        _compute_table_statistics("customer_embeddings", embeddings.customer_vectors, embeddings.customer_counts),
        _compute_table_statistics("offer_embeddings", embeddings.offer_vectors, embeddings.offer_counts),
    ]


def find_health_error(embeddings: Embeddings, parent_variances: dict[str, float] | None = None) -> str | None:
    """Return why `embeddings` must not be served and which setting to change, or None.

    Args:
        embeddings: The embeddings to check.
        parent_variances: The variance of each table in a parent version with the same model config.
    """
    arrays = [value for value in vars(embeddings).values() if isinstance(value, np.ndarray)]
    if not all(map(_is_finite, [*map(torch.from_numpy, arrays), *embeddings.layer.tensors])):
        return "the weights are not finite (NaN or infinity); lower model.learning_rate"
    customers = embeddings.encode_customers(sample_warm_rows(embeddings.customer_counts, LOGIT_SAMPLE_CUSTOMER_COUNT))
    offers = embeddings.encode_offers(sample_warm_rows(embeddings.offer_counts, LOGIT_SAMPLE_OFFER_COUNT))
    logits = embeddings.layer.score_all_pairs(customers, offers)
    logit_rms = float(logits.square().mean().sqrt())
    if not logit_rms < MAX_LOGIT_RMS:
        return f"training diverged (logit RMS {logit_rms:.3g}, limit {MAX_LOGIT_RMS:g}); lower model.learning_rate"
    if min(logits.shape) < MIN_COLLAPSE_SAMPLE_SIZE:
        return None
    for statistics, sample_size in zip(compute_embedding_statistics(embeddings), logits.shape, strict=True):
        parent_variance = (parent_variances or {}).get(statistics.table_name, 0)
        needs_directions = embeddings.embedding_dim > 1 and sample_size >= MIN_DIRECTION_SAMPLE_SIZE
        if _is_collapsed(statistics, parent_variance, needs_directions):
            return (
                f"{statistics.table_name} collapsed (variance {statistics.variance:.2g}, effective rank "
                f"{statistics.effective_rank:.1f}, mean cosine {statistics.mean_cosine:.3f}); {COLLAPSE_FIX}"
            )
    if _is_dominated_by_offer_biases(logits):
        return f"the model collapsed: offer biases dominate the logits, so all lists are identical; {COLLAPSE_FIX}"
    return None


def _is_finite(tensor: Tensor) -> bool:
    # A sum propagates NaN and infinity, and allocates no mask.
    return bool(tensor.sum().isfinite())


def _compute_table_statistics(table_name: str, vectors: np.ndarray, counts: np.ndarray) -> EmbeddingStatistics:
    sample = torch.from_numpy(vectors[sample_warm_rows(counts, STATISTICS_SAMPLE_SIZE)]).double()
    if not len(sample) or not _is_finite(torch.from_numpy(vectors)):
        return EmbeddingStatistics(table_name, np.nan, np.nan, np.nan)
    centered = sample - sample.mean(0)
    singular_values = torch.linalg.eigvalsh(centered.T @ centered).clamp(min=0).sqrt()
    effective_rank = 0.0
    if singular_values.sum() > 0:
        effective_rank = float(torch.special.entr(singular_values / singular_values.sum()).sum().exp())
    unit_vectors = torch.nn.functional.normalize(sample)
    cosine_sum = unit_vectors.sum(0).square().sum() - unit_vectors.square().sum()
    mean_cosine = cosine_sum / max(1, len(sample) * (len(sample) - 1))
    return EmbeddingStatistics(table_name, float(centered.square().mean()), effective_rank, float(mean_cosine))


def _is_collapsed(statistics: EmbeddingStatistics, parent_variance: float, needs_directions: bool) -> bool:
    has_variance = statistics.variance > max(MIN_VARIANCE, MIN_VARIANCE_RATIO_TO_PARENT * parent_variance)
    has_distinct_directions = statistics.mean_cosine < MAX_MEAN_COSINE or not needs_directions
    return not (has_variance and has_distinct_directions)


def _is_dominated_by_offer_biases(logits: Tensor) -> bool:
    offer_effects = logits.mean(0) - logits.mean()
    personalized_logits = logits - logits.mean(1, keepdim=True) - offer_effects
    top_offers = logits.topk(min(COMPARED_LIST_LENGTH, len(offer_effects) - 1)).indices
    are_lists_identical = bool((top_offers.diff(dim=0) == 0).all())
    return are_lists_identical and not personalized_logits.std() > MIN_PERSONALIZATION_STD_RATIO * offer_effects.std()
