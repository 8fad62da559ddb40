"""Step 5: apply the head to the serving model, and write its embedding tables, aligned to the parent's."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ncf_pipeline.model.data.sampling import split_into_slices, subsample_evenly
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS, Embeddings
from ncf_pipeline.model.evaluation.alignment import MatchedVectors, compute_median_cosine, compute_rotations
from ncf_pipeline.model.evaluation.health import NON_FINITE_HEAD_ERROR
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.scoring_rule import ScoringRule
from ncf_pipeline.serving.model_files import InteractionPairs, load_embeddings, save_pairs, save_scorer
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.head_features import build_head_features
from ncf_pipeline.steps.reference_version import ReferenceVersion
from ncf_pipeline.steps.results import (
    EmbeddingResult,
    EvaluationResult,
    Rejection,
    ValidationResult,
    build_health_rejection,
)
from ncf_pipeline.steps.staged_files import ROTATIONS_FILE, SERVING_EMBEDDINGS_FILE
from ncf_pipeline.store.artifacts import CUSTOMER_IDS_FILE, OFFER_IDS_FILE, PAIRS_FILE, SCORER_FILE
from ncf_pipeline.store.parquet import BATCH_ROW_COUNT, ColumnBatch, read_parquet, write_table
from ncf_pipeline.store.schema import CUSTOMER_EMBEDDINGS, OFFER_EMBEDDINGS, TableSchema

ALIGNMENT_SAMPLE_SIZE = 100_000


@dataclass(frozen=True)
class _EmbeddingTable:
    """The customers' or the offers' side of the embeddings."""

    side: str  # the key in the manifest's `alignment`, and the prefix of the drift metrics
    schema: TableSchema
    vectors: np.ndarray
    interaction_counts: np.ndarray
    label_columns: dict[str, pa.Array | pa.ChunkedArray]

    def iterate_batches(self, rotation: np.ndarray) -> Iterator[ColumnBatch]:
        for rows in split_into_slices(len(self.vectors), BATCH_ROW_COUNT):
            yield {
                "embedding": self.vectors[rows] @ rotation,
                "interactions": self.interaction_counts[rows],
                "is_cold": self.interaction_counts[rows] < MIN_WARM_INTERACTIONS,
                **{name: column[rows] for name, column in self.label_columns.items()},
            }


@dataclass(frozen=True)
class _Alignment:
    rotations: dict[str, np.ndarray]  # by side
    drift: dict[str, float]


def write_embedding_snapshot(
    context: RunContext, validation: ValidationResult, evaluation: EvaluationResult
) -> EmbeddingResult | Rejection:
    context.report_progress("Writing the embeddings")
    dataset = context.dataset
    interactions = dataset.interactions
    counts = CountFeatures.from_interactions(interactions, dataset.split, context.config.model)
    serving_embeddings = load_embeddings(context.staging_directory / SERVING_EMBEDDINGS_FILE)
    features = build_head_features(dataset, serving_embeddings, counts)
    rule = ScoringRule.from_weights(evaluation.record.head_weights, evaluation.record.served_baseline)
    offer_mask = dataset.rules.get_active_offers(dataset.id_maps, context.partition.serving_window)
    scorer = rule.build_scorer(features, dataset.exclude_responded, offer_mask)
    if not scorer.head.is_finite:
        return build_health_rejection(NON_FINITE_HEAD_ERROR)

    directory = context.version_directory
    save_scorer(directory / SCORER_FILE, scorer)
    save_pairs(directory / PAIRS_FILE, InteractionPairs(dataset.responded_pairs, interactions.refused_pairs))
    for file_name in (CUSTOMER_IDS_FILE, OFFER_IDS_FILE):
        shutil.copyfile(context.staging_directory / file_name, directory / file_name)

    customers, offers = _get_embedding_tables(context, scorer.embeddings)
    parent = ReferenceVersion.load_parent(context, validation.inputs)
    alignment = _align_embeddings(scorer.embeddings, customers, offers, parent)
    for table in (customers, offers):
        batches = table.iterate_batches(alignment.rotations[table.side])
        write_table(directory, table.schema, validation.inputs.version, batches)
    np.savez(context.staging_directory / ROTATIONS_FILE, allow_pickle=False, **alignment.rotations)
    return EmbeddingResult(alignment.drift)


def _get_embedding_tables(context: RunContext, embeddings: Embeddings) -> tuple[_EmbeddingTable, _EmbeddingTable]:
    id_maps = context.dataset.id_maps
    customer_labels = {"customer_id": id_maps.customers}
    offer_labels = {"offer_id": id_maps.offers, "offer_name": context.dataset.rules.get_catalog(id_maps)["name"]}
    return (
        _EmbeddingTable(
            "customer", CUSTOMER_EMBEDDINGS, embeddings.customer_vectors, embeddings.customer_counts, customer_labels
        ),
        _EmbeddingTable("offer", OFFER_EMBEDDINGS, embeddings.offer_vectors, embeddings.offer_counts, offer_labels),
    )


def _align_embeddings(
    embeddings: Embeddings, customers: _EmbeddingTable, offers: _EmbeddingTable, parent: ReferenceVersion | None
) -> _Alignment:
    parent_alignment = parent.artifacts.manifest.alignment if parent else None
    if not parent or not parent_alignment or parent.training.branch_dims != embeddings.branch_dims:
        identity = np.eye(embeddings.embedding_dim, dtype=np.float32)
        return _Alignment({customers.side: identity, offers.side: identity}, drift={})
    matched_customers = _match_vectors(customers, parent, parent.customer_indices)
    matched_offers = _match_vectors(offers, parent, parent.offer_indices)
    customer_rotation, offer_rotation = compute_rotations(embeddings, matched_customers, matched_offers)
    rotations = {customers.side: customer_rotation, offers.side: offer_rotation}
    drift = {}
    for side, matched in ((customers.side, matched_customers), (offers.side, matched_offers)):
        if len(matched.current):
            unaligned_parent = matched.parent @ np.array(parent_alignment.rotations[side], np.float32).T
            drift[f"{side}_cosine"] = compute_median_cosine(matched.current @ rotations[side], matched.parent)
            drift[f"{side}_cosine_unaligned"] = compute_median_cosine(matched.current, unaligned_parent)
    return _Alignment(rotations, drift)


def _match_vectors(table: _EmbeddingTable, parent: ReferenceVersion, parent_indices: np.ndarray) -> MatchedVectors:
    parent_table = read_parquet(parent.artifacts.get_verified_path(table.schema.file_name), "embedding", "is_cold")
    is_warm_in_parent = (parent_indices >= 0) & ~np.array(parent_table["is_cold"])[parent_indices]
    shared_rows = np.flatnonzero((table.interaction_counts >= MIN_WARM_INTERACTIONS) & is_warm_in_parent)
    rows = subsample_evenly(shared_rows, ALIGNMENT_SAMPLE_SIZE)
    parent_values = np.array(pc.list_flatten(parent_table["embedding"].take(parent_indices[rows])), np.float32)
    return MatchedVectors(table.vectors[rows], parent_values.reshape(-1, table.vectors.shape[1]))
