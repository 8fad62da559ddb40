"""Time the step that reads the history, with and without the value profile."""

import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.synthetic_data import SyntheticDataset
from ncf_pipeline.config.schema import ColumnMapping, PipelineConfig, SourceConfig
from ncf_pipeline.ingestion.extraction import SourceExtract

ROW_COUNT = 5_000_000
CUTOFF = datetime(2026, 1, 1, tzinfo=UTC)


def generate_export() -> pl.DataFrame:
    """Return a history with four unmapped columns, none of which raises a question."""
    generator = np.random.default_rng(0)
    history = pl.DataFrame(SyntheticDataset(250_000, 2000).generate_responses(ROW_COUNT))
    return history.with_columns(
        price=generator.lognormal(3, 1, ROW_COUNT).round(2),
        store_id=generator.integers(1, 200, ROW_COUNT),
        country=pl.Series(["DE", "FR", "NL", "SE"]).gather(generator.integers(0, 4, ROW_COUNT)),
        channel=pl.Series(["web", "app", "store"]).gather(generator.integers(0, 3, ROW_COUNT)),
    )


def time_reading(source: SourceConfig) -> float:
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        start_time = time.perf_counter()
        with closing(SourceExtract(PipelineConfig(source), directory, CUTOFF)) as extract:
            extract.stage_partition(CUTOFF, directory, salt="", erased_customer_hashes=[])
            return time.perf_counter() - start_time


def compare_value_profile(path: Path, repeat_count: int) -> tuple[float, float]:
    """Return the median seconds to read `path` with the default settings, and with settings that leave no question."""
    default_source = SourceConfig(str(path))
    columns = ColumnMapping(outcome="", rating="", quantity="")
    decided_source = SourceConfig(str(path), columns=columns, anonymous_ids=())
    durations = [(time_reading(default_source), time_reading(decided_source)) for _ in range(repeat_count)]
    default_durations, decided_durations = zip(*durations, strict=True)
    return median(default_durations), median(decided_durations)
