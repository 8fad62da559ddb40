"""Extract, stage and clean one partition, as a run does, but without Dagster or training."""

from contextlib import closing
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from ncf_pipeline.config.loading import load_config
from ncf_pipeline.ingestion.cleaning import open_history
from ncf_pipeline.ingestion.extraction import SourceExtract, StagingSummary
from ncf_pipeline.ingestion.inference.questions import require_answers
from ncf_pipeline.ingestion.profile import DataProfile
from ncf_pipeline.partitions import Partition
from ncf_pipeline.serving.eligibility_rules import REFUSALS_SCHEMA
from tests.helpers.project import CliProject

CSV_HEADER = "customer_id,offer_id,occurred_at"
PARTITION_DAY = date(2025, 12, 31)
SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class IngestionResult:
    """The data profile, each staged or cleaned Parquet file by its stem, and the staging summary."""

    profile: DataProfile
    tables: dict[str, pl.DataFrame]
    summary: StagingSummary

    @property
    def customer_ids(self) -> list[str]:
        return self.tables["customers"]["customer_id"].to_list()

    @property
    def epoch_seconds(self) -> list[float]:
        """The times of the interactions, sorted."""
        return sorted((self.tables["interactions"]["day"] * SECONDS_PER_DAY).round())


def ingest_source(project: CliProject, **source_settings: Any) -> IngestionResult:
    """Merge `source_settings` into the project's `[source]`, and ingest the partition of `PARTITION_DAY`."""
    project.update_config(source=source_settings)
    config = load_config(project.config_path)
    partition = Partition.from_date(PARTITION_DAY, config.schedule)
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        with closing(SourceExtract(config, directory, partition.cutoff)) as extract:
            require_answers(extract.questions)
            summary = extract.stage_partition(partition.cutoff, directory, salt="", erased_customer_hashes=[])
        stored_refusals = REFUSALS_SCHEMA.empty_table()
        with open_history(directory, summary, config.source, partition, parent_sample=None) as history:
            profile = history.write_interactions((), stored_refusals)
        tables = {path.stem: pl.read_parquet(path) for path in directory.glob("*.parquet")}
    return IngestionResult(profile, tables, summary)


def ingest_file(
    project: CliProject, content: str | bytes, file_name: str = "history.csv", **source_settings: Any
) -> IngestionResult:
    """Write `content` to `file_name` in the project, and ingest that file as the history."""
    (project.directory / file_name).write_bytes(content.encode() if isinstance(content, str) else content)
    return ingest_source(project, uri=file_name, **source_settings)


def build_csv(*rows: str, header: str = CSV_HEADER) -> str:
    return "\n".join([header, *rows])


def assert_same_scores(expected_project: CliProject, project: CliProject, **source_settings: Any) -> str:
    """Run 2025-03-10 on `source_settings`, assert the scores of `expected_project`, and return the run's output."""
    result = project.update_config(source=source_settings).run_partition("2025-03-10")
    assert project.get_scores() == expected_project.get_scores()
    return result.output
