"""A version's model and ids, loaded on first use, together with the store's current eligibility rules."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ncf_pipeline.errors import UsageError
from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.model.ranking.eligibility import Eligibility
from ncf_pipeline.model.ranking.scorer import FactorizedScorer
from ncf_pipeline.serving.eligibility_rules import EligibilityRules
from ncf_pipeline.serving.id_maps import IdMaps, to_string_array
from ncf_pipeline.serving.model_files import InteractionPairs, load_pairs, load_scorer
from ncf_pipeline.store.artifacts import PAIRS_FILE, SCORER_FILE
from ncf_pipeline.store.erasure import is_customer_erased
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.parquet import read_column
from ncf_pipeline.store.registry import VersionRegistry
from ncf_pipeline.store.schema import OFFERS
from ncf_pipeline.store.serialization import CorruptStoreError
from ncf_pipeline.store.version import VersionArtifacts


class LoadedVersion:
    def __init__(self, store: ModelStore, artifacts: VersionArtifacts) -> None:
        if not artifacts.has_file(SCORER_FILE):
            raise UsageError(f"{artifacts.name} was rejected, so it has no scores; `ncf versions` gives the reason.")
        self.store = store
        self.artifacts = artifacts
        self.config = artifacts.manifest.inputs.config

    @cached_property
    def id_maps(self) -> IdMaps:
        return IdMaps.from_version(self.artifacts)

    @cached_property
    def scorer(self) -> FactorizedScorer:
        return load_scorer(self.artifacts.get_verified_path(SCORER_FILE))

    @cached_property
    def pairs(self) -> InteractionPairs:
        return load_pairs(self.artifacts.get_verified_path(PAIRS_FILE), self.id_maps.matrix_shape)

    @cached_property
    def offer_names(self) -> pa.Array:
        return read_column(self.artifacts.get_verified_path(OFFERS.file_name), "offer_name")

    @cached_property
    def rules(self) -> EligibilityRules:
        """The latest rules that any run has read, which may be newer than this version."""
        rules = EligibilityRules.load(self.store.rules_directory)
        if not rules:
            raise CorruptStoreError(
                f"{self.store.rules_directory} is missing; restore it, or rebuild it with `ncf run`."
            )
        return rules

    @cached_property
    def _registry(self) -> VersionRegistry:
        return self.store.load_registry()

    @cached_property
    def eligibility(self) -> Eligibility:
        return self.rules.build_eligibility(self.id_maps, self.pairs, self.config.scoring.exclude_responded)

    def build_customer_eligibility(self, customer_id: str, offer_ids: pa.Array) -> Eligibility:
        """Apply the rules to one customer and `offer_ids`, known or not. The version's own history is not applied."""
        id_maps = IdMaps(to_string_array([customer_id]), offer_ids)
        no_pairs = PairSet.create_empty(id_maps.matrix_shape)
        eligibility = self.rules.build_eligibility(
            id_maps, InteractionPairs(no_pairs, no_pairs), exclude_responded=False
        )
        # Erasure also deletes a customer's exclusions and opt-outs, so an erased customer must stay ineligible.
        if is_customer_erased(self._registry, str(customer_id)):
            return replace(eligibility, customer_mask=np.zeros(1, bool))
        return eligibility
