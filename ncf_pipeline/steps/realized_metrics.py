"""Realised metrics: the previous champion's published lists, measured on the events that followed its cutoff."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow.parquet as pq

from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.evaluation.evaluator import Evaluator
from ncf_pipeline.model.evaluation.metric_names import METRIC_K
from ncf_pipeline.model.evaluation.metrics import MetricResult
from ncf_pipeline.model.ranking.top_k import TopK
from ncf_pipeline.partitions import MICROSECONDS_PER_DAY, TimeWindow, to_epoch_microseconds
from ncf_pipeline.serving.id_maps import IdMaps, lookup_indices
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.store.artifacts import CUSTOMER_IDS_FILE
from ncf_pipeline.store.parquet import read_column
from ncf_pipeline.store.registry import VersionRecord, VersionRegistry
from ncf_pipeline.store.schema import FALLBACK_SCORES, OFFER_SCORES
from ncf_pipeline.store.version import ArtifactDirectory


@dataclass(frozen=True)
class RealizedMetrics:
    version: str
    metrics: list[MetricResult]


def evaluate_previous_champion(context: RunContext) -> RealizedMetrics | None:
    """Measure the most recent champion with an earlier cutoff. Returns None without one, or without later responses."""
    registry = context.store.load_registry()
    record = _find_previous_champion(registry, context.cutoff)
    if not record:
        return None
    dataset = context.dataset
    cutoff = to_epoch_microseconds(datetime.fromisoformat(record.cutoff))
    split = HoldoutSplit.from_cutoff(dataset.interactions, cutoff / MICROSECONDS_PER_DAY, dataset.exclude_responded)
    window = TimeWindow(cutoff, context.partition.serving_window.start)
    evaluator = Evaluator(split, dataset.rules.get_active_offers(dataset.id_maps, window))
    if not len(evaluator.responders) or not split.train.is_response.any():
        return None
    version = context.store.open_version(record.version)
    refreshed_lists = context.store.open_refreshed_lists(registry) if record == registry.champion else None
    lists = _read_published_lists(version, refreshed_lists or version, evaluator.responders, dataset.id_maps)
    return RealizedMetrics(record.version, evaluator.evaluate_published_lists(lists))


def _find_previous_champion(registry: VersionRegistry, cutoff: str) -> VersionRecord | None:
    earlier_records = {record.version: record for record in registry.versions if record.cutoff < cutoff}
    for period in reversed(registry.champion_periods):
        if period.version in earlier_records:
            return earlier_records[period.version]
    return None


def _read_published_lists(
    version: ArtifactDirectory, lists: ArtifactDirectory, customers: np.ndarray, id_maps: IdMaps
) -> TopK:
    """Return the top offers in `lists` for `customers`. One whom `version` did not know gets its fallback list."""
    customer_ids = id_maps.customers.take(customers)
    offers = np.full((len(customers), METRIC_K), -1)

    known_ids = read_column(version.get_verified_path(CUSTOMER_IDS_FILE), "customer_id")
    is_unknown = lookup_indices(customer_ids, known_ids) < 0
    fallback_ids = read_column(lists.get_verified_path(FALLBACK_SCORES.file_name), "offer_id")[:METRIC_K]
    offers[is_unknown, : len(fallback_ids)] = lookup_indices(fallback_ids, id_maps.offers)

    filters = [("rank", "<=", METRIC_K), ("customer_id", "in", customer_ids)]
    with lists.get_verified_path(OFFER_SCORES.file_name).open("rb") as file:
        table = pq.read_table(file, columns=["customer_id", "offer_id", "rank"], filters=filters)
    rows = lookup_indices(table["customer_id"], customer_ids)
    offers[rows, np.array(table["rank"]) - 1] = lookup_indices(table["offer_id"], id_maps.offers)
    return TopK(customers, np.maximum(offers, 0), logits=np.where(offers < 0, -np.inf, 0))
