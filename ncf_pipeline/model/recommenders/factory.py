"""Create the registered recommenders, untrained or from a checkpoint."""

from pkgutil import resolve_name

import numpy as np

from ncf_pipeline.errors import PipelineError, UsageError
from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.pairs import MatrixShape
from ncf_pipeline.model.recommenders.base import Recommender
from ncf_pipeline.model.recommenders.registry import RECOMMENDERS
from ncf_pipeline.model.spec import ModelSpec


def get_recommender_class(architecture: str) -> type[Recommender]:
    if architecture not in RECOMMENDERS:
        raise PipelineError(f"This release has no architecture {architecture!r}; it has {', '.join(RECOMMENDERS)}.")
    return resolve_name(RECOMMENDERS[architecture])


def find_unsupported_reason(architecture: str, data: Dataset, config: ModelConfig) -> str | None:
    return get_recommender_class(architecture).find_unsupported_reason(architecture, data, config)


def build_spec(architecture: str, data: Dataset, config: ModelConfig) -> ModelSpec:
    """Return the structure of `architecture` for `data`, or raise `UsageError` if it cannot learn from it."""
    if reason := find_unsupported_reason(architecture, data, config):
        raise UsageError(f'model.architecture is "{architecture}", but {reason}; set it to "auto".')
    return get_recommender_class(architecture).build_spec(architecture, data, config)


def create_recommender(spec: ModelSpec, config: ModelConfig, matrix_shape: MatrixShape) -> Recommender:
    return get_recommender_class(spec.architecture)(spec, config, matrix_shape)


def restore_recommender(
    checkpoint: Checkpoint, config: ModelConfig, customer_indices: np.ndarray, offer_indices: np.ndarray
) -> Recommender:
    """Return a model with a copy of `checkpoint`'s weights. The indices are those of `Checkpoint.reindex_rows`."""
    recommender = create_recommender(checkpoint.spec, config, (len(customer_indices), len(offer_indices)))
    recommender.load_checkpoint(checkpoint.reindex_rows(customer_indices, offer_indices, recommender.to_checkpoint()))
    return recommender


def copy_recommender(recommender: Recommender) -> Recommender:
    customer_count, offer_count = recommender.matrix_shape
    checkpoint = recommender.to_checkpoint()
    return restore_recommender(checkpoint, recommender.config, np.arange(customer_count), np.arange(offer_count))
