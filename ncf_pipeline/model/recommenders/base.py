"""The interface that every model implements. `docs/architecture.md` shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import numpy as np

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.pairs import MatrixShape
from ncf_pipeline.model.data.validation_sample import ValidationSample
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS, Embeddings
from ncf_pipeline.model.spec import ModelSpec

MIN_WARM_OFFER_COUNT = 2


@dataclass(frozen=True)
class EpochResult:
    """One epoch of training. `loss` is the mean training loss, in the model's own unit."""

    loss: float


class FineTuningStage(Enum):
    """Why a trained model is being fine-tuned, so that it can choose how long to train."""

    INCREMENTAL = auto()
    """The parent version's model is being updated to this run's training set."""
    HOLDOUT_AFTER_INCREMENTAL = auto()
    """A copy of the evaluated model is being updated with the holdout for serving, after an incremental update."""
    HOLDOUT_AFTER_FULL = auto()
    """The same, after a full retrain."""


def describe_missing_warm_offers(data: Dataset) -> str | None:
    """The `find_unsupported_reason` of a model in which only warm offers have id embeddings."""
    if np.count_nonzero(data.interactions.counts_by_offer >= MIN_WARM_INTERACTIONS) >= MIN_WARM_OFFER_COUNT:
        return None
    return f"fewer than {MIN_WARM_OFFER_COUNT} offers have {MIN_WARM_INTERACTIONS} interactions to train on"


class Recommender(ABC):
    """A model that learns `Embeddings` from a `Dataset`.

    Every result must be a function of the arguments and `config.seed` alone. The arrays that `compute_embeddings` and
    `to_checkpoint` return may share memory with the model: callers neither modify them nor keep them across training.
    A model never modifies its arguments.
    """

    def __init__(self, spec: ModelSpec, config: ModelConfig, matrix_shape: MatrixShape) -> None:
        """Create an untrained model. A subclass allocates all its arrays here, with their initial values.

        Args:
            spec: The structure, from `build_spec`.
            config: The hyperparameters.
            matrix_shape: The numbers of customers and offers. Every `Dataset` given to this model has this shape.
        """
        self.spec = spec
        self.config = config
        self.matrix_shape = matrix_shape

    @classmethod
    def find_unsupported_reason(cls, architecture: str, data: Dataset, config: ModelConfig) -> str | None:
        """Return why the model cannot learn from `data` under `config`, as a clause that follows "but", or None."""
        return None

    @classmethod
    @abstractmethod
    def build_spec(cls, architecture: str, data: Dataset, config: ModelConfig) -> ModelSpec:
        """Choose the model's structure.

        Args:
            architecture: The name under which this class is registered.
            data: The training data, for sizes that the config leaves unset.
            config: The hyperparameters. If `config.embedding_dim` is set, the spec's is at least that.
        """

    @abstractmethod
    def fit(self, train: Dataset, validation: ValidationSample) -> Iterator[EpochResult]:
        """Train from the initial weights. Yield after each epoch's update, from 1 to `config.max_epochs` times.

        Args:
            train: The training set.
            validation: Held-out events for early stopping, through `validation.score_embeddings`. It may be empty.
        """

    @abstractmethod
    def fine_tune(self, data: Dataset, stage: FineTuningStage) -> Iterator[EpochResult]:
        """Continue training from the current weights. Yield after each epoch, at least once.

        Args:
            data: The whole history, including the events that the model has already been trained on. Customers and
                offers that are new to the model have their initial values.
            stage: The purpose of this call.
        """

    @abstractmethod
    def compute_embeddings(self, data: Dataset) -> Embeddings:
        """Return the embeddings under the current weights.

        Every vector is finite and has `spec.embedding_dim` entries. The counts are those of the data that the weights
        were last trained on, so an id that is new since then has a count of 0. A model with id embeddings therefore
        keeps its counts in its checkpoint.

        Args:
            data: The history to encode, for a model whose vectors are computed from events.
        """

    def compute_sample_embeddings(self, data: Dataset) -> Embeddings:
        """Return embeddings for the statistics of an epoch. A model that is slow to encode may cover few customers."""
        return self.compute_embeddings(data)

    @abstractmethod
    def to_checkpoint(self) -> Checkpoint:
        """Return all the model's state, trained or not."""

    @abstractmethod
    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Replace the model's state with `checkpoint`, which has this model's shape. The model may keep its arrays."""

    @classmethod
    def fit_candidate(cls, spec: ModelSpec, train: Dataset, validation: ValidationSample, config: ModelConfig) -> Self:
        """Return a briefly trained model for the architecture search. The default is a training of one epoch."""
        candidate = cls(spec, replace(config, max_epochs=1), train.interactions.matrix_shape)
        list(candidate.fit(train, validation))
        return candidate
