"""What one model's definitions are built from."""

from dataclasses import dataclass, field
from pathlib import Path

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.export.updates import ExportResult
from ncf_pipeline.ingestion.extraction import SourceExtract
from ncf_pipeline.orchestration.names import DefinitionNames
from ncf_pipeline.progress import ProgressCallback
from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.store.model_store import ModelStore


@dataclass
class CliRunContext:
    """What `ncf run` passes to a run, and receives from it. An unattended run has none."""

    report_progress: ProgressCallback
    source_extract: SourceExtract
    options: RunOptions
    summary_lines: list[str] = field(default_factory=list)
    version: str | None = None
    is_rejected: bool = False
    error: Exception | None = None
    export_results: list[ExportResult] = field(default_factory=list)
    export_errors: list[PipelineError] = field(default_factory=list)


@dataclass(frozen=True)
class Deployment:
    """A config under a set of Dagster names. `config_path` is only for the commands that messages suggest."""

    config: PipelineConfig = field(repr=False)
    config_path: Path | None
    names: DefinitionNames
    cli_context: CliRunContext | None = None

    @property
    def store(self) -> ModelStore:
        return ModelStore(self.config.store.path)

    @property
    def pool(self) -> str | None:
        """`ncf run` holds the store's lock before its run starts, so waiting for a slot could deadlock."""
        return None if self.cli_context else self.names.pool
