"""Initial id embeddings of the offers, from a truncated SVD. Pooling them gives each customer an initial vector too."""

import numpy as np
import torch
from torch import Tensor

from ncf_pipeline.model.recommenders.svd import SparseMatrix, compute_truncated_svd
from ncf_pipeline.model.recommenders.two_tower.history import History

# Starting values, which were not tuned.
# The root mean square of the initial vectors' norms.
RESPONSE_VECTOR_NORM = 2.0
LABEL_VECTOR_NORM = 1.0
MIN_NORM = 1e-6


def compute_offer_factors(history: History, signals: np.ndarray, rank: int, seed: int) -> Tensor:
    """Return [O, at most `rank`]: the directions of the history that the offers' priors do not explain."""
    customer_scales = (history.entry_counts + history.entry_counts.mean()) ** -0.5
    offer_scales = (history.offer_weights + history.offer_weights.mean()) ** -0.5
    values = signals * history.entry_weights * customer_scales[history.customers] * offer_scales[history.offers]
    matrix = SparseMatrix(history.row_offsets, history.offers, values.astype(np.float32), len(offer_scales))
    svd = compute_truncated_svd(matrix, rank, seed)
    # The first component of an unlabelled history is popularity.
    first_component = 0 if history.is_labelled else 1
    components = slice(first_component, first_component + rank)
    # The smallest singular value is an estimate of the noise.
    strengths = (svd.singular_values[components] - svd.singular_values[-1]).sqrt()
    factors = svd.right_vectors[:, components] * strengths * torch.from_numpy(offer_scales).float()[:, None]
    norm = (factors.square().sum() / int(np.count_nonzero(history.offer_weights))).sqrt().clamp(min=MIN_NORM)
    return factors * (LABEL_VECTOR_NORM if history.is_labelled else RESPONSE_VECTOR_NORM) / norm
