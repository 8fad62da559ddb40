"""An earlier version, such as the parent or the champion, with its rows joined to the current run's by id."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.recommenders.base import Recommender
from ncf_pipeline.model.recommenders.factory import restore_recommender
from ncf_pipeline.model.recommenders.registry import RECOMMENDERS
from ncf_pipeline.serving.id_maps import IdMaps, lookup_indices
from ncf_pipeline.serving.model_files import EvaluationCheckpoints, load_checkpoints
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.store.artifacts import CHECKPOINT_FILE
from ncf_pipeline.store.manifest import EvaluationRecord, InputRecord, TrainingRecord
from ncf_pipeline.store.serialization import CorruptStoreError
from ncf_pipeline.store.version import VersionArtifacts


@dataclass(frozen=True)
class ReferenceVersion:
    context: RunContext
    artifacts: VersionArtifacts

    @classmethod
    def load_parent(cls, context: RunContext, inputs: InputRecord) -> ReferenceVersion | None:
        return cls(context, context.store.get_version(inputs.parent_version)) if inputs.parent_version else None

    @property
    def name(self) -> str:
        return self.artifacts.name

    @property
    def inputs(self) -> InputRecord:
        return self.artifacts.manifest.inputs

    @property
    def training(self) -> TrainingRecord:
        return self._require_record(self.artifacts.manifest.training, "training")

    @property
    def evaluation(self) -> EvaluationRecord:
        return self._require_record(self.artifacts.manifest.evaluation, "evaluation")

    def _require_record[T](self, record: T | None, name: str) -> T:
        if record is None:
            raise CorruptStoreError(f"{self.artifacts.manifest_path} has no {name} record; restore it from a backup.")
        return record

    @cached_property
    def id_maps(self) -> IdMaps:
        return IdMaps.from_version(self.artifacts)

    @cached_property
    def customer_indices(self) -> np.ndarray:
        """This version's index of each current customer, or -1."""
        return lookup_indices(self.context.dataset.id_maps.customers, self.id_maps.customers)

    @cached_property
    def offer_indices(self) -> np.ndarray:
        """This version's index of each current offer, or -1."""
        return lookup_indices(self.context.dataset.id_maps.offers, self.id_maps.offers)

    def is_comparable(self, inputs: InputRecord) -> bool:
        """Return whether the model can be restored, and its events were read and split as for `inputs`."""
        split = self.context.dataset.split
        return (
            self.training.spec.architecture in RECOMMENDERS
            and self.inputs.source_config_hash == inputs.source_config_hash
            and self.training.is_labelled == split.train.is_labelled
            and self.training.has_timestamps == split.has_timestamps
            and bool(self.training.has_interest) == self.context.dataset.has_interest
            and self.training.is_interest_target == self.context.dataset.is_interest_target
        )

    @property
    def exclude_responded(self) -> bool:
        """`StagedDataset.exclude_responded`, as it was for this version."""
        return self.inputs.config.scoring.exclude_responded and not self.training.is_interest_target

    def has_same_settings(self, inputs: InputRecord) -> bool:
        """Return whether `inputs` would train the same kind of model on the same kind of history."""
        config = self.inputs.config
        return (
            self.is_comparable(inputs)
            and config.model == replace(inputs.config.model, seed=config.model.seed, device=config.model.device)
            and config.source.lookback_days == inputs.config.source.lookback_days
            and config.scoring.exclude_responded == inputs.config.scoring.exclude_responded
        )

    def load_checkpoints(self) -> EvaluationCheckpoints:
        return load_checkpoints(self.artifacts.get_verified_path(CHECKPOINT_FILE))

    def restore_model(self, checkpoint: Checkpoint, config: ModelConfig) -> Recommender:
        """Return the model of one of this version's checkpoints, on the current run's customers and offers."""
        return restore_recommender(checkpoint, config, self.customer_indices, self.offer_indices)
