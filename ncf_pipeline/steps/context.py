"""What every step of one partition's run is given."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.ingestion.extraction import SourceExtract
from ncf_pipeline.partitions import Partition
from ncf_pipeline.progress import ProgressCallback
from ncf_pipeline.store.model_store import ModelStore

if TYPE_CHECKING:
    from ncf_pipeline.steps.dataset import StagedDataset


@dataclass
class RunContext:
    """The config, the partition and the directories of a run. The caller holds the store's write lock.

    Attributes:
        config: The pipeline's config.
        partition: The partition to build.
        report_progress: Receives a message at the start of each stage.
        source_extract: A copy of the sources that several partitions share. With None, the sources are read again.
    """

    config: PipelineConfig
    partition: Partition
    report_progress: ProgressCallback
    source_extract: SourceExtract | None = None

    @cached_property
    def store(self) -> ModelStore:
        return ModelStore(self.config.store.path)

    @property
    def cutoff(self) -> str:
        """The partition's cutoff, in the registry's format."""
        return self.partition.iso_cutoff

    @property
    def staging_directory(self) -> Path:
        return self.store.staging_directory / self.partition.key

    @property
    def version_directory(self) -> Path:
        """The staged files that publication moves into the store."""
        return self.staging_directory / "version"

    @property
    def rules_directory(self) -> Path:
        """The eligibility rules as of this partition."""
        return self.staging_directory / "rules"

    @cached_property
    def dataset(self) -> StagedDataset:
        # Imported lazily, so that loading the Dagster definitions does not import PyTorch.
        from ncf_pipeline.steps.dataset import StagedDataset

        return StagedDataset(self.staging_directory, self.rules_directory, self.config.scoring.exclude_responded)

    def release_dataset(self) -> None:
        """Free the memory of everything that `dataset` has loaded."""
        vars(self).pop("dataset", None)
