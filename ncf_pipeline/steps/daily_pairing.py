"""Measure the pairing AUC of each day's responses: on the holdout, and as the parent version realised it."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.evaluation.pairing import compute_pairing_auc
from ncf_pipeline.partitions import Partition, to_epoch_days
from ncf_pipeline.serving.id_maps import IdMaps, lookup_indices
from ncf_pipeline.serving.model_files import load_embeddings
from ncf_pipeline.store.artifacts import SCORER_FILE
from ncf_pipeline.store.manifest import DailyPairing
from ncf_pipeline.store.version import VersionArtifacts
from ncf_pipeline.validation.anomalous_days import REFERENCE_DAY_COUNT
from ncf_pipeline.validation.pairing_history import MIN_OFFER_AGE_DAYS


def measure_holdout_pairing(embeddings: Embeddings, split: HoldoutSplit, partition: Partition) -> list[DailyPairing]:
    """Measure `embeddings` on the holdout's first days with a response. A history without timestamps has none."""
    if not split.has_timestamps:
        return []
    is_established = np.zeros(split.train.offer_count, bool)
    is_established[split.train.offers[split.train.days <= split.holdout_start - MIN_OFFER_AGE_DAYS]] = True
    responses = split.holdout.filter_rows(split.holdout.is_response & is_established[split.holdout.offers])
    day_offsets = np.floor(responses.days - to_epoch_days(partition.cutoff)).astype(np.int64)
    days = np.datetime64(partition.last_day + timedelta(days=1)) + day_offsets
    first_days = np.unique(days)[:REFERENCE_DAY_COUNT].tolist()
    return _measure_days(embeddings, responses.customers, responses.offers, days, first_days)


def measure_realized_pairing(version: VersionArtifacts, responses: pa.Table) -> list[DailyPairing]:
    """Measure the served model of `version` on `responses`, which has `day`, `customer_id` and `offer_id`."""
    if not len(responses):
        return []
    id_maps = IdMaps.from_version(version)
    embeddings = load_embeddings(version.get_verified_path(SCORER_FILE))
    if not all(id_maps.matrix_shape):
        return []
    customers = lookup_indices(responses["customer_id"], id_maps.customers)
    offers = lookup_indices(responses["offer_id"], id_maps.offers)
    days = np.array(responses["day"])
    return _measure_days(embeddings, customers, offers, days, np.unique(days).tolist())


def _measure_days(
    embeddings: Embeddings, customers: np.ndarray, offers: np.ndarray, days: np.ndarray, measured_days: list[date]
) -> list[DailyPairing]:
    results = []
    for day in measured_days:
        is_on_day = days == np.datetime64(day)
        auc, response_count = compute_pairing_auc(embeddings, customers[is_on_day], offers[is_on_day])
        if response_count:
            results.append(DailyPairing(day, auc, response_count))
    return results
