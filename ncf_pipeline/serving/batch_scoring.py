"""Write the tables that depend on eligibility, for a new version or when the rules have changed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from ncf_pipeline.config.schema import ScoringConfig
from ncf_pipeline.model.data.sampling import split_into_slices
from ncf_pipeline.model.ranking.eligibility import Eligibility
from ncf_pipeline.model.ranking.explainer import ShapExplainer, ShapValues
from ncf_pipeline.model.ranking.scorer import SCORE_SOURCES, FactorizedScorer
from ncf_pipeline.model.ranking.top_k import (
    RankedEntries,
    TaskMapper,
    TopK,
    compute_top_k,
    find_similar_offers,
    map_in_threads,
    rank_fallback_offers,
)
from ncf_pipeline.model.statistics import sigmoid
from ncf_pipeline.serving.id_maps import IdMaps
from ncf_pipeline.serving.ray_executor import build_ray_mapper
from ncf_pipeline.store import schema
from ncf_pipeline.store.parquet import BATCH_ROW_COUNT, ColumnBatch, write_table

SHAP_PAIRS_PER_TASK = 8192


def get_source_column(scorer: FactorizedScorer, customers: np.ndarray, offers: np.ndarray) -> pa.Array:
    """Return the published `source` of each pair."""
    return pa.array(SCORE_SOURCES, pa.string()).take(scorer.get_score_sources(customers, offers))


def _explain_chunk(explainer: ShapExplainer, pairs: tuple[np.ndarray, np.ndarray]) -> ShapValues:
    customers, offers = pairs
    return explainer.explain_pairs(customers, offers)


@dataclass(frozen=True)
class BatchScorer:
    """Ranks one version's eligible pairs.

    Attributes:
        scorer: The version's model.
        id_maps: Its ids.
        catalog: One catalogue row for each of its offers.
        eligibility: The pairs to rank.
        config: The sizes of the tables, and where to compute them.
        seed: The seed of the SHAP samples.
    """

    scorer: FactorizedScorer
    id_maps: IdMaps
    catalog: pa.Table
    eligibility: Eligibility
    config: ScoringConfig
    seed: int

    def write_recommendation_tables(self, directory: Path, version: str) -> dict[str, int]:
        """Write each table's file in `directory`, labelled with `version`, and return the row counts by table name."""
        config = self.config
        map_tasks = build_ray_mapper(config.ray_address) if config.ray_address else map_in_threads
        rankings = compute_top_k(self.scorer, self.eligibility, config.top_k, config.audience_size, map_tasks=map_tasks)
        recommendations = rankings.recommendations.flatten_entries()
        audiences = rankings.audiences.flatten_entries()
        batches_by_table: dict[schema.TableSchema, Iterable[ColumnBatch]] = {
            schema.OFFER_SCORES: self._iterate_score_batches(
                recommendations.rows, recommendations.columns, recommendations
            ),
            schema.OFFER_AUDIENCES: self._iterate_score_batches(audiences.columns, audiences.rows, audiences),
            schema.FALLBACK_SCORES: [self._build_fallback_batch()],
            schema.SIMILAR_OFFERS: [self._build_similar_offers_batch()],
            schema.OFFERS: [self._build_offers_batch()],
        }
        if config.compute_shap:
            batches_by_table[schema.SHAP_VALUES] = self._iterate_shap_batches(rankings.recommendations, map_tasks)
        return {
            table.name: write_table(directory, table, version, batches) for table, batches in batches_by_table.items()
        }

    @cached_property
    def _offer_names(self) -> pa.Array:
        return self.catalog["name"].combine_chunks()

    def _iterate_score_batches(
        self, customers: np.ndarray, offers: np.ndarray, entries: RankedEntries
    ) -> Iterator[ColumnBatch]:
        for rows in split_into_slices(len(entries), BATCH_ROW_COUNT):
            yield {
                "customer_id": self.id_maps.customers.take(customers[rows]),
                "offer_id": self.id_maps.offers.take(offers[rows]),
                "offer_name": self._offer_names.take(offers[rows]),
                "rank": entries.ranks[rows],
                "score": sigmoid(entries.logits[rows]),
                "source": get_source_column(self.scorer, customers[rows], offers[rows]),
            }

    def _build_fallback_batch(self) -> ColumnBatch:
        entries = rank_fallback_offers(self.scorer, self.eligibility, self.config.top_k).flatten_entries()
        return {
            "offer_id": self.id_maps.offers.take(entries.columns),
            "offer_name": self._offer_names.take(entries.columns),
            "rank": entries.ranks,
            "score": sigmoid(entries.logits),
        }

    def _build_similar_offers_batch(self) -> ColumnBatch:
        entries = find_similar_offers(self.scorer, self.eligibility, self.config.similar_k).flatten_entries()
        return {
            "offer_id": self.id_maps.offers.take(entries.rows),
            "offer_name": self._offer_names.take(entries.rows),
            "similar_offer_id": self.id_maps.offers.take(entries.columns),
            "similar_offer_name": self._offer_names.take(entries.columns),
            "rank": entries.ranks,
            "similarity": entries.logits.clip(-1, 1).astype(np.float64),
        }

    def _build_offers_batch(self) -> ColumnBatch:
        return {
            "offer_id": self.id_maps.offers,
            "offer_name": self._offer_names,
            "starts_at": self.catalog["starts_at"],
            "ends_at": self.catalog["ends_at"],
            "eligible": self.eligibility.offer_mask,
            "attributes": self.catalog["attributes"],
        }

    def _iterate_shap_batches(self, recommendations: TopK, map_tasks: TaskMapper) -> Iterator[ColumnBatch]:
        entries = recommendations.flatten_entries(max_rank=self.config.shap_offers)
        chunks = split_into_slices(len(entries), SHAP_PAIRS_PER_TASK)
        explainer = ShapExplainer.from_scorer(self.scorer, self.config.shap_samples, self.seed)
        results = map_tasks(_explain_chunk, explainer, [(entries.rows[rows], entries.columns[rows]) for rows in chunks])
        for rows, values in zip(chunks, results, strict=True):
            yield {
                "customer_id": self.id_maps.customers.take(entries.rows[rows]),
                "offer_id": self.id_maps.offers.take(entries.columns[rows]),
                "rank": entries.ranks[rows],
                "logit": values.logits.astype(np.float64),
                "base_value": values.base_values,
                "customer_dimensions": values.customer_dimensions,
                "offer_dimensions": values.offer_dimensions,
                **values.head_terms,
            }
