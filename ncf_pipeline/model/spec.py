"""The structure of a model, apart from its weights."""

from dataclasses import dataclass, field

Hyperparameter = int | float | str | tuple[int, ...]


@dataclass(frozen=True)
class ModelSpec:
    """The structure of a model. It is chosen once and inherited by later versions, so embeddings keep their shape.

    Attributes:
        architecture: A name in `recommenders.registry`.
        embedding_dim: The length of a vector in the model's `Embeddings`.
        hyperparameters: Any other values that the structure depends on. The keys are written to the store.
    """

    architecture: str
    embedding_dim: int
    hyperparameters: dict[str, Hyperparameter] = field(default_factory=dict)
