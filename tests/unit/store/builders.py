"""Small store records with literal values, and the files of the format-1 fixture."""

import json
import tarfile
from dataclasses import replace
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from hypothesis import settings

from ncf_pipeline.config.schema import PipelineConfig, SourceConfig
from ncf_pipeline.model.spec import ModelSpec
from ncf_pipeline.store.manifest import (
    AlignmentRecord,
    CheckRecord,
    EvaluationKind,
    EvaluationRecord,
    InputRecord,
    Manifest,
    MetricRecord,
    OutcomeRecord,
    ScoringRecord,
    Severity,
    TrainingRecord,
)
from ncf_pipeline.store.registry import RejectionCause, TrainingMode, VersionRecord, VersionRegistry, VersionStatus
from tests.helpers.environment import REPOSITORY_ROOT

FORMAT_1_ARCHIVE_PATH = REPOSITORY_ROOT / "tests/fixtures/store_format_1.tar.xz"
PROPERTY_SETTINGS = settings(max_examples=25, deadline=None, derandomize=True, database=None)


@cache
def _read_format_1_files() -> dict[Path, bytes]:
    with tarfile.open(FORMAT_1_ARCHIVE_PATH) as archive:
        return {Path(member.name): archive.extractfile(member).read() for member in archive if member.isfile()}


def extract_format_1_files(output_directory: Path, *patterns: str) -> None:
    """Write the fixture's files whose paths end with one of the glob `patterns`."""
    for relative_path, content in _read_format_1_files().items():
        if any(relative_path.match(pattern) for pattern in patterns):
            path = output_directory / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def read_format_1_document(path_in_store: str) -> dict[str, Any]:
    return json.loads(_read_format_1_files()[Path("ncf_store", path_in_store)])


def build_metric(ranker: str, metric: str, value: float, **changes: Any) -> MetricRecord:
    return replace(MetricRecord(ranker, EvaluationKind.HOLDOUT, metric, value, None, None, "2025-03-02.1"), **changes)


CHECK = CheckRecord("table_has_rows", Severity.ERROR, passed=True, observed="12,352 rows")
INPUTS = InputRecord(
    version="2025-03-02.1",
    parent_version="2025-03-01.1",
    cutoff="2025-03-03T00:00:00+00:00",
    config=PipelineConfig(SourceConfig("history.csv")),
    source_config_hash="source-config-hash",
    interactions_hash="interactions-hash",
    fingerprint="fingerprint",
    row_counts={"used": 12_345, "duplicate": 7},
    checks=(CHECK,),
)
TRAINING = TrainingRecord(
    is_labelled=False,
    has_timestamps=True,
    holdout_start=20_140.5,
    holdout_days=6.5,
    sparse_data_warning=None,
    mode=TrainingMode.INCREMENTAL,
    mode_reason="mode-reason",
    last_full_retrain=date(2025, 3, 1),
    spec=ModelSpec("neumf", 12, {"product_dim": 8, "mlp_dim": 4, "hidden_dims": (16, 8)}),
    branch_dims=(8, 4),
    architecture_reason="architecture-reason",
    epoch_count=3,
    duration_seconds=2.54,
    customer_count=1_200,
    offer_count=34,
    variances={"customer_embeddings": 0.25, "offer_embeddings": 0.5},
)
EVALUATION = EvaluationRecord(
    head_weights={"personalization": 0.75, "intercept": -3.0},
    is_personalized=True,
    metrics=(
        build_metric("model", "ndcg@10", 0.25),
        build_metric("popularity", "ndcg@10", 0.2),
        build_metric("model", "ndcg@10_gain", 0.05, ci_low=0.01, ci_high=0.09),
    ),
    primary_metric="ndcg@10",
    best_baseline="popularity",
    calibration_curve=((0.1, 0.125), (0.5, 0.375)),
)
SCORING = ScoringRecord("eligibility-hash", table_row_counts={"offer_scores": 24_000}, drift={"list_overlap": 0.875})
MANIFEST = Manifest(
    inputs=INPUTS,
    outcome=OutcomeRecord(rejection_reason=None, warnings=("warning",)),
    training=TRAINING,
    evaluation=EVALUATION,
    alignment=AlignmentRecord({"customer": [[0.0, 1.0], [1.0, 0.0]], "offer": [[1.0, 0.0], [0.0, -1.0]]}),
    scoring=SCORING,
)


def register_version(registry: VersionRegistry, day: int, rejection_cause: RejectionCause | None = None) -> str:
    """Add the next version of that `day` of March 2025 to `registry`, and return its name."""
    name = registry.get_next_version_name(f"2025-03-{day:02}")
    record = VersionRecord(
        version=name,
        cutoff=format_cutoff(day),
        status=VersionStatus.REJECTED if rejection_cause else VersionStatus.CHALLENGER,
        reason="reason",
        mode=TrainingMode.FULL,
        parent_version=None,
        architecture="dot",
        interaction_count=100,
        created_at="2025-04-01T00:00:00+00:00",
        primary_metric_summary="ndcg@10 0.2500",
        fingerprint=f"fingerprint-{name}",
        interactions_hash=f"interactions-{name}",
        rejection_cause=rejection_cause,
    )
    registry.add_version(record)
    return name


def format_cutoff(day: int) -> str:
    """Return the cutoff of the partition of that `day` of March 2025."""
    return f"2025-03-{day + 1:02}T00:00:00+00:00"


def build_registry(*days: int) -> VersionRegistry:
    """Return a registry with one valid version for each of `days`, added in that order."""
    registry = VersionRegistry.create_empty()
    for day in days:
        register_version(registry, day)
    return registry
