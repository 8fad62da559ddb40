"""From an interaction history to versioned NCF embeddings and offer scores."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ncf_pipeline.errors import UsageError

if TYPE_CHECKING:
    from ncf_pipeline.orchestration.component import NCFComponent
    from ncf_pipeline.orchestration.definitions import build_definitions
    from ncf_pipeline.serving.api import Model

__all__ = ["NCFComponent", "build_definitions", "load"]

# These are imported on first use, so that importing the package does not import Dagster.
_LAZY_ATTRIBUTES = {
    "NCFComponent": "ncf_pipeline.orchestration.component:NCFComponent",
    "build_definitions": "ncf_pipeline.orchestration.definitions:build_definitions",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_ATTRIBUTES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(_LAZY_ATTRIBUTES[name])


def __dir__() -> list[str]:
    """`dg` finds components among these names."""
    return [*globals(), *_LAZY_ATTRIBUTES]


def load(store: str | Path = "ncf_store", version: str | None = None) -> "Model":
    """Load one version for scoring, recommendations and explanations.

    Args:
        store: The store's directory, which contains `warehouse.duckdb`.
        version: A version's name, such as "2017-12-31.1". The default is the champion.
    """
    # Imported lazily, so that importing the package does not import PyTorch.
    from ncf_pipeline.serving.api import Model
    from ncf_pipeline.store.model_store import ModelStore

    if not Path(store).is_dir():
        raise UsageError(f"store must be the directory that contains warehouse.duckdb, got {store}.")
    model_store = ModelStore(store)
    model_store.recover_if_needed()
    return Model(model_store, model_store.get_version(version))
