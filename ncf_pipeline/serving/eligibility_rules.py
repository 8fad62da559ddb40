"""The inputs of eligibility, by id: the catalogue, exclusions, opt-outs, refusals, and the period that is served."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.pairs import merge_excluded_pairs
from ncf_pipeline.model.ranking.eligibility import Eligibility
from ncf_pipeline.partitions import TimeWindow
from ncf_pipeline.serving.id_maps import IdMaps, encode_attribute_labels, lookup_indices
from ncf_pipeline.serving.model_files import InteractionPairs
from ncf_pipeline.serving.serving_period import ServingPeriod
from ncf_pipeline.store.artifacts import (
    CATALOG_FILE,
    EXCLUSIONS_FILE,
    OPT_OUTS_FILE,
    REFUSALS_FILE,
    WITHDRAWN_OFFERS_FILE,
)
from ncf_pipeline.store.filesystem import write_atomically
from ncf_pipeline.store.migrations import upgrade_format_1_refusals
from ncf_pipeline.store.parquet import read_parquet

CATALOG_SCHEMA = pa.schema(
    {
        "offer_id": pa.string(),
        "name": pa.string(),
        "starts_at": pa.int64(),
        "ends_at": pa.int64(),
        "attributes": pa.list_(pa.string()),
    }
)
WITHDRAWN_OFFERS_SCHEMA = pa.schema({"offer_id": pa.string()})
EXCLUSIONS_SCHEMA = pa.schema({"customer_id": pa.string(), "offer_id": pa.string()})
# `word` is the normalized outcome value of the opt-out, and `since` its time.
OPT_OUTS_SCHEMA = pa.schema({"customer_id": pa.string(), "word": pa.string(), "since": pa.int64()})
REFUSALS_SCHEMA = pa.schema(
    {
        "customer_id": pa.string(),
        "offer_id": pa.string(),
        "outcome": pa.string(),
        "refused_at": pa.int64(),
        "responded_at": pa.int64(),
    }
)
ELIGIBILITY_HASH_LENGTH = 16


@dataclass(frozen=True)
class EligibilityRules:
    """The rules as tables of ids, so that they apply to any version. Times are in microseconds.

    Attributes:
        catalog: One row for each offer and date range, sorted by offer and start.
        withdrawn_offers: The offers that were in an earlier catalogue, and have left it.
        exclusions: A null `offer_id` excludes the customer from every offer, and a null `customer_id` the reverse.
        opt_outs: The customers who opted out.
        refusals: Each refused pair's latest refusal and latest response. A response that is not earlier lifts it.
        serving_period: The period in which the lists are used.
    """

    catalog: pa.Table
    withdrawn_offers: pa.Table
    exclusions: pa.Table
    opt_outs: pa.Table
    refusals: pa.Table
    serving_period: ServingPeriod

    @classmethod
    def create_empty(cls, serving_period: ServingPeriod) -> EligibilityRules:
        return cls(
            catalog=CATALOG_SCHEMA.empty_table(),
            withdrawn_offers=WITHDRAWN_OFFERS_SCHEMA.empty_table(),
            exclusions=EXCLUSIONS_SCHEMA.empty_table(),
            opt_outs=OPT_OUTS_SCHEMA.empty_table(),
            refusals=REFUSALS_SCHEMA.empty_table(),
            serving_period=serving_period,
        )

    @classmethod
    def load(cls, directory: Path) -> EligibilityRules | None:
        """Return the rules saved in `directory`, or None if there are none."""
        period = ServingPeriod.load(directory)
        if not period:
            return None
        withdrawn_path = directory / WITHDRAWN_OFFERS_FILE  # Format 1 has no such file.
        withdrawn = read_parquet(withdrawn_path) if withdrawn_path.exists() else WITHDRAWN_OFFERS_SCHEMA.empty_table()
        return cls(
            catalog=read_parquet(directory / CATALOG_FILE),
            withdrawn_offers=withdrawn,
            exclusions=read_parquet(directory / EXCLUSIONS_FILE),
            opt_outs=read_parquet(directory / OPT_OUTS_FILE),
            refusals=upgrade_format_1_refusals(read_parquet(directory / REFUSALS_FILE), period.start),
            serving_period=period,
        )

    def save(self, directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        # The withdrawn offers precede the catalogue, so that a kill between the two cannot lose a removed offer.
        tables_by_file = {
            WITHDRAWN_OFFERS_FILE: self.withdrawn_offers,
            CATALOG_FILE: self.catalog,
            EXCLUSIONS_FILE: self.exclusions,
            OPT_OUTS_FILE: self.opt_outs,
            REFUSALS_FILE: self.refusals,
        }
        for file_name, table in tables_by_file.items():
            with write_atomically(directory / file_name) as temporary_path:
                pq.write_table(table, temporary_path)
        self.serving_period.save(directory)

    def restrict_to_period(self, period: ServingPeriod) -> EligibilityRules:
        """Return the rules for a version that serves `period`, without the events after its cutoff."""
        refusals = self.refusals.filter(pc.less(self.refusals["refused_at"], period.start))
        is_known = pc.less(refusals["responded_at"], period.start)
        return replace(
            self,
            opt_outs=self.opt_outs.filter(pc.less(self.opt_outs["since"], period.start)),
            refusals=_replace_response_times(refusals, pc.if_else(is_known, refusals["responded_at"], None)),
            serving_period=period,
        )

    def drop_responses(self) -> EligibilityRules:
        """Return rules that lift no refusal when they are merged."""
        return replace(self, refusals=_replace_response_times(self.refusals, pa.nulls(len(self.refusals), pa.int64())))

    def get_catalog(self, id_maps: IdMaps) -> pa.Table:
        """Return one row for each of the model's offers: its current or next date range, or else its last.

        The row is null for an offer that is not listed.
        """
        has_ended = _has_ended(self.catalog, self.serving_period.window)
        preferred_rows = np.concatenate([np.flatnonzero(~has_ended), np.flatnonzero(has_ended)[::-1]])
        catalog = self.catalog.take(preferred_rows)
        return catalog.take(pc.index_in(id_maps.offers, catalog["offer_id"].combine_chunks()))

    def get_listed_offers(self, id_maps: IdMaps) -> np.ndarray:
        """Return a mask of the offers that are in the catalogue."""
        return _mark_ids(id_maps.offers, self.catalog["offer_id"])

    def get_active_offers(self, id_maps: IdMaps, window: TimeWindow) -> np.ndarray:
        """Return a mask of the offers that may be recommended at any time in `window`."""
        has_started = np.array(pc.less(self.catalog["starts_at"], window.end).fill_null(True), bool)
        active_ranges = self.catalog.filter(has_started & ~_has_ended(self.catalog, window))
        is_active = _mark_ids(id_maps.offers, active_ranges["offer_id"]) | ~self.get_listed_offers(id_maps)
        offer_exclusions = self.exclusions.filter(pc.is_null(self.exclusions["customer_id"]))
        is_withdrawn = _mark_ids(id_maps.offers, self.withdrawn_offers["offer_id"])
        return is_active & ~is_withdrawn & ~_mark_ids(id_maps.offers, offer_exclusions["offer_id"])

    def get_refused_pairs(self) -> pa.Table:
        """Return the refusals that no response has lifted."""
        is_lifted = pc.greater_equal(self.refusals["responded_at"], self.refusals["refused_at"]).fill_null(False)
        return self.refusals.filter(pc.invert(is_lifted))

    def encode_attributes(self, id_maps: IdMaps) -> Attributes | None:
        """Return the offers' attributes, if any."""
        label_lists = self.get_catalog(id_maps)["attributes"]
        label_counts = np.array(pc.list_value_length(label_lists).fill_null(0))
        offers = np.repeat(np.arange(len(label_lists)), label_counts)
        return encode_attribute_labels(offers, pc.list_flatten(label_lists), len(label_lists))

    def build_eligibility(self, id_maps: IdMaps, pairs: InteractionPairs, exclude_responded: bool) -> Eligibility:
        """Apply the rules to a version's ids, together with the responses and refusals in its own history."""
        customer_mask = np.ones(len(id_maps.customers), bool)
        customer_exclusions = self.exclusions.filter(pc.is_null(self.exclusions["offer_id"]))
        for table in (customer_exclusions, self.opt_outs):
            customers = lookup_indices(table["customer_id"], id_maps.customers)
            customer_mask[customers[customers >= 0]] = False
        excluded_pairs = merge_excluded_pairs(
            pairs.responded,
            exclude_responded,
            pairs.refused,
            id_maps.encode_pairs(self.exclusions),
            id_maps.encode_pairs(self.get_refused_pairs()),
        )
        return Eligibility(customer_mask, self.get_active_offers(id_maps, self.serving_period.window), excluded_pairs)

    def compute_hash(self, id_maps: IdMaps, eligibility: Eligibility) -> str:
        """Return a hash of everything that one version's recommendation tables depend on, apart from its model."""
        checksum = hashlib.sha256(json.dumps(self.get_catalog(id_maps).to_pydict()).encode())
        excluded = eligibility.excluded_pairs
        for array in (eligibility.customer_mask, eligibility.offer_mask, excluded.customers, excluded.offers):
            checksum.update(np.ascontiguousarray(array).data)
        return checksum.hexdigest()[:ELIGIBILITY_HASH_LENGTH]


def _replace_response_times(refusals: pa.Table, response_times: pa.Array | pa.ChunkedArray) -> pa.Table:
    return refusals.set_column(refusals.column_names.index("responded_at"), "responded_at", response_times)


def _has_ended(catalog: pa.Table, window: TimeWindow) -> np.ndarray:
    return np.array(pc.less_equal(catalog["ends_at"], window.start).fill_null(False), bool)


def _mark_ids(ids: pa.Array, members: pa.ChunkedArray) -> np.ndarray:
    """Return a mask of the `ids` that are among `members`."""
    return np.array(pc.is_in(ids, members.combine_chunks()), bool)
