"""Step 6: write the recommendation tables, and measure their drift from the parent's."""

from pathlib import Path

import numpy as np

from ncf_pipeline.database import connect_duckdb, escape_glob, execute_sql_file
from ncf_pipeline.model.data.sampling import subsample_evenly
from ncf_pipeline.model.evaluation.alignment import compute_psi
from ncf_pipeline.serving.batch_scoring import BatchScorer
from ncf_pipeline.serving.model_files import load_pairs, load_scorer
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.results import EmbeddingResult, ScoringResult, ValidationResult
from ncf_pipeline.store.artifacts import PAIRS_FILE, SCORER_FILE
from ncf_pipeline.store.manifest import ScoringRecord
from ncf_pipeline.store.parquet import read_column, write_rows
from ncf_pipeline.store.schema import DRIFT, OFFER_SCORES

# A prime, so that an evenly spaced sample does not follow the period of the ranks.
PSI_SAMPLE_SIZE = 1_000_003
NO_ELIGIBLE_PAIRS_WARNING = (
    "No pair is eligible, so every list is empty; check the catalogue's dates and the exclusions."
)


def score_offers(context: RunContext, validation: ValidationResult, embedding: EmbeddingResult) -> ScoringResult:
    context.release_dataset()  # Scoring needs the ids and the rules, but not the interactions.
    inputs = validation.inputs
    id_maps = context.dataset.id_maps
    rules = context.dataset.rules
    directory = context.version_directory
    context.report_progress(f"Ranking {len(id_maps.offers):,} offers for {len(id_maps.customers):,} customers")
    pairs = load_pairs(directory / PAIRS_FILE, id_maps.matrix_shape)
    eligibility = rules.build_eligibility(id_maps, pairs, context.config.scoring.exclude_responded)
    batch_scorer = BatchScorer(
        scorer=load_scorer(directory / SCORER_FILE),
        id_maps=id_maps,
        catalog=rules.get_catalog(id_maps),
        eligibility=eligibility,
        config=context.config.scoring,
        seed=context.config.model.seed,
    )
    row_counts = batch_scorer.write_recommendation_tables(directory, inputs.version)

    drift = embedding.drift
    if inputs.parent_version:
        drift = drift | _compute_score_drift(context, inputs.parent_version)
    drift_rows = [
        {"parent_version": inputs.parent_version, "metric": name, "value": value} for name, value in drift.items()
    ]
    write_rows(directory, DRIFT, inputs.version, drift_rows)
    record = ScoringRecord(rules.compute_hash(id_maps, eligibility), row_counts, drift)
    return ScoringResult(record, warnings=() if row_counts[OFFER_SCORES.name] else (NO_ELIGIBLE_PAIRS_WARNING,))


def _compute_score_drift(context: RunContext, parent_version: str) -> dict[str, float]:
    current_path = context.version_directory / OFFER_SCORES.file_name
    parent_path = context.store.get_version(parent_version).get_verified_path(OFFER_SCORES.file_name)
    with connect_duckdb(context.staging_directory) as connection:
        paths = {"current_path": escape_glob(current_path), "parent_path": escape_glob(parent_path)}
        ((overlap,),) = execute_sql_file(connection, "scoring/compute_top_k_overlap", **paths).fetchall()
    if overlap is None:
        return {}
    return {
        "list_overlap": overlap,
        "score_psi": compute_psi(_sample_scores(current_path), _sample_scores(parent_path)),
    }


def _sample_scores(path: Path) -> np.ndarray:
    return subsample_evenly(np.array(read_column(path, "score")), PSI_SAMPLE_SIZE)
