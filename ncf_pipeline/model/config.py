"""The `[model]` section of the config. It imports only the standard library, so that `model` needs no pydantic."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

AUTO_ARCHITECTURE = "auto"
AUTO_LABELLED = "auto"


class Constraints:
    """Constraints in pydantic's terms (`ge`, `max_length`, ...), enforced when pydantic validates the annotation."""

    def __init__(self, **constraints: object) -> None:
        self.constraints = constraints

    def __get_pydantic_core_schema__(self, source_type: Any, handler: Callable[[Any], Any]) -> Any:
        return handler(source_type) | self.constraints


PositiveCount = Annotated[int, Constraints(ge=1)]
LayerSize = Annotated[int, Constraints(ge=1, le=1024)]


@dataclass(frozen=True)
class ModelConfig:
    """Hyperparameters, and the retraining policy.

    Attributes:
        architecture: A name in `recommenders.registry`, or "auto" for an architecture search.
        embedding_dim: The size of an embedding. With None, the recommender derives it from the data.
        hidden_dims: The sizes of the MLP's hidden layers.
        learning_rate: The initial learning rate.
        weight_decay: The L2 penalty, relative to the noise level of the interaction matrix.
        loss: Binary cross-entropy, or sampled softmax for an unlabelled history.
        labelled: Whether to train on the history's own negatives. "auto" infers it for a store's first version.
        seed: The seed of every random choice in training.
        recency: Whether a customer's recent responses get more weight.
        trend: Whether the score includes each offer's forecast demand.
        max_epochs: The maximum number of epochs of a full retrain. Early stopping usually ends it sooner.
        full_every: The number of partitions between full retrains.
        window_days: An incremental run fine-tunes on the customers who were active in this many days.
        device: The training device. "auto" selects a GPU if PyTorch finds one, and falls back to the CPU if it fails.
    """

    architecture: str = AUTO_ARCHITECTURE
    embedding_dim: LayerSize | None = None
    hidden_dims: Annotated[tuple[LayerSize, ...], Constraints(min_length=1, max_length=8)] = (32,)
    learning_rate: Annotated[float, Constraints(gt=0, allow_inf_nan=False)] = 0.03
    weight_decay: Annotated[float, Constraints(ge=0, allow_inf_nan=False)] = 0.4
    loss: Literal["bce", "softmax"] = "bce"
    labelled: Literal["auto", True, False] = "auto"
    seed: Annotated[int, Constraints(ge=0, le=2**63 - 1)] = 0
    recency: bool = True
    trend: bool = True
    max_epochs: PositiveCount = 30
    full_every: PositiveCount = 7
    window_days: PositiveCount = 7
    device: Literal["auto", "cpu", "cuda"] = "auto"

    @property
    def learning_rate_ratio(self) -> float:
        """`learning_rate` relative to its default, for a model whose own tuned rates it scales."""
        return self.learning_rate / ModelConfig.learning_rate

    @property
    def weight_decay_ratio(self) -> float:
        """The same for `weight_decay`."""
        return self.weight_decay / ModelConfig.weight_decay
