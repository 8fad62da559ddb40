"""Losses over a batch of B customers, each with K of their own events and N negatives that the batch shares."""

from dataclasses import dataclass

from torch import Tensor

from ncf_pipeline.model.ops import softplus
from ncf_pipeline.model.statistics import MIN_POSITIVE


@dataclass(frozen=True)
class LossInputs:
    event_logits: Tensor  # [B, K]
    labels: Tensor  # [B, K]
    customer_weights: Tensor  # [B]: the total weight of each customer's K events
    negative_logits: Tensor  # [B, N]
    negative_weights: Tensor  # [B, N]: importance weights


def compute_bce_loss(inputs: LossInputs) -> Tensor:
    """Return the weighted sum of binary cross-entropies (He et al., 2017)."""
    event_losses = softplus(inputs.event_logits) - inputs.labels * inputs.event_logits
    event_loss = event_losses.mean(1) @ inputs.customer_weights
    negative_loss = softplus(inputs.negative_logits).flatten() @ inputs.negative_weights.flatten()
    return event_loss + negative_loss


def compute_sampled_softmax_loss(inputs: LossInputs) -> Tensor:
    """Return the sampled softmax loss (Bengio and Senécal, 2008). Every event must be a response."""
    log_weights = (inputs.negative_weights / inputs.customer_weights[:, None]).clamp(min=MIN_POSITIVE).log()
    log_partition = (inputs.negative_logits + log_weights).logsumexp(1, keepdim=True)
    return softplus(log_partition - inputs.event_logits).mean(1) @ inputs.customer_weights
