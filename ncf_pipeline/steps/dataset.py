"""A partition's validated data, loaded from its staging directory on first use."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.ingestion.cleaning import ANSWERED_IMPRESSIONS_FILE, INTERACTIONS_FILE, WITHHELD_RESPONSES_FILE
from ncf_pipeline.ingestion.customers import CUSTOMER_ATTRIBUTES_FILE
from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import PairSet, merge_pair_sets
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.partitions import MICROSECONDS_PER_DAY
from ncf_pipeline.serving.eligibility_rules import EligibilityRules
from ncf_pipeline.serving.id_maps import IdMaps, encode_attribute_labels, lookup_indices
from ncf_pipeline.steps.staged_files import OBJECTIVE_FILE
from ncf_pipeline.store.artifacts import CUSTOMER_IDS_FILE, OFFER_IDS_FILE
from ncf_pipeline.store.filesystem import write_json
from ncf_pipeline.store.parquet import read_column, read_parquet
from ncf_pipeline.store.serialization import read_document

MIN_TARGET_RESPONSE_COUNT = 50


@dataclass(frozen=True)
class StagedDataset:
    directory: Path
    rules_directory: Path
    configured_exclude_responded: bool  # `scoring.exclude_responded`

    @cached_property
    def id_maps(self) -> IdMaps:
        return IdMaps.from_directory(self.directory)

    @cached_property
    def interactions(self) -> Interactions:
        """The history under the objective that `save_objective` recorded."""
        is_labelled = read_document(self.directory / OBJECTIVE_FILE, lambda document: document["labelled"])
        return replace(self.inferred_interactions, is_labelled=is_labelled)

    def save_objective(self, is_labelled: bool) -> None:
        write_json(self.directory / OBJECTIVE_FILE, {"labelled": is_labelled})

    @property
    def exclude_responded(self) -> bool:
        """Whether a pair with a target event is ineligible. Interest excludes nothing, even where it is the target."""
        return self.configured_exclude_responded and not self.is_interest_target

    @property
    def has_interest(self) -> bool:
        return self._stored_interactions.has_interest

    @cached_property
    def is_interest_target(self) -> bool:
        """Whether the history has too few responses to learn from, so that its interest events are the target."""
        events = self._stored_interactions
        response_count = events.is_response.sum()
        return bool(response_count < min(MIN_TARGET_RESPONSE_COUNT, events.is_interest.sum()))

    @property
    def inferred_interactions(self) -> Interactions:
        """The history under the objective that its own fraction of negatives implies."""
        return self._stored_interactions.engagements if self.is_interest_target else self._stored_interactions

    @cached_property
    def _stored_interactions(self) -> Interactions:
        table = read_parquet(self.directory / INTERACTIONS_FILE)
        return Interactions.from_sorted_arrays(
            customers=np.array(table["customer"]),
            offers=np.array(table["offer"]),
            days=np.array(table["day"]),
            matrix_shape=self.id_maps.matrix_shape,
            is_response=np.array(table["is_response"]),
            is_refusal=np.array(table["is_refusal"]),
            is_trial=np.array(table["is_trial"]),
            is_interest=np.array(table["is_interest"]),
            is_intent=np.array(table["is_intent"]),
        )

    @property
    def responded_pairs(self) -> PairSet:
        """The pairs with a response. One that is withheld from training still makes its pair ineligible."""
        table = read_parquet(self.directory / WITHHELD_RESPONSES_FILE)
        withheld = PairSet.from_arrays(np.array(table["customer"]), np.array(table["offer"]), self.id_maps.matrix_shape)
        history = self._stored_interactions if self.is_interest_target else self.interactions
        responded = history.responses.pairs
        return merge_pair_sets([responded, withheld])

    @cached_property
    def split(self) -> HoldoutSplit:
        customer_hashes = np.array(read_column(self.directory / CUSTOMER_IDS_FILE, "key"))
        offer_hashes = np.array(read_column(self.directory / OFFER_IDS_FILE, "key"))
        split = HoldoutSplit.from_interactions(self.interactions, customer_hashes, offer_hashes, self.exclude_responded)
        split = replace(split, customer_attributes=self.customer_attributes, offer_attributes=self.offer_attributes)
        return self._restore_negatives(split) if split.has_timestamps and split.train.is_labelled else split

    def _restore_negatives(self, split: HoldoutSplit) -> HoldoutSplit:
        """Add to the training set the impressions whose only answer is held out, since their absence would leak it."""
        table = read_parquet(self.directory / ANSWERED_IMPRESSIONS_FILE)
        days = np.array(table["day"])
        is_restored = (days < split.holdout_start) & (np.array(table["response_day"]) >= split.holdout_start)
        if not is_restored.any():
            return split
        customers = np.array(table["customer"])[is_restored]
        offers = np.array(table["offer"])[is_restored]
        return replace(split, train=split.train.add_negatives(customers, offers, days[is_restored]))

    @cached_property
    def rules(self) -> EligibilityRules:
        rules = EligibilityRules.load(self.rules_directory)
        if not rules:
            raise PipelineError(f"{self.rules_directory} is missing; materialize the partition from its first asset.")
        return rules

    @cached_property
    def customer_attributes(self) -> Attributes | None:
        table = read_parquet(self.directory / CUSTOMER_ATTRIBUTES_FILE).drop_null()
        customers = lookup_indices(table["customer_id"], self.id_maps.customers)
        return encode_attribute_labels(customers, table["label"], len(self.id_maps.customers))

    @cached_property
    def offer_attributes(self) -> Attributes | None:
        return self.rules.encode_attributes(self.id_maps)

    @cached_property
    def offer_start_days(self) -> np.ndarray:
        """Each offer's start in the catalogue, in days since the Unix epoch, or NaN if it has none."""
        return np.array(self.rules.get_catalog(self.id_maps)["starts_at"], np.float64) / MICROSECONDS_PER_DAY
