"""The Python API: score, recommend and explain with one version."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ncf_pipeline.errors import UsageError
from ncf_pipeline.model.ranking.top_k import compute_top_k
from ncf_pipeline.model.statistics import sigmoid
from ncf_pipeline.serving.batch_scoring import get_source_column
from ncf_pipeline.serving.explanations import Explanation, explain_pair
from ncf_pipeline.serving.id_maps import lookup_indices, to_string_array
from ncf_pipeline.serving.loaded_version import LoadedVersion
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.version import VersionArtifacts


class Model:
    """One version of a store, as `ncf_pipeline.load` returns it. Ids are text; an integer is converted to text.

    Attributes:
        version: The version's name.
    """

    def __init__(self, store: ModelStore, artifacts: VersionArtifacts) -> None:
        self.version = artifacts.name
        self._loaded = LoadedVersion(store, artifacts)

    def score(self, customers: Sequence[str] | pa.ChunkedArray, offers: Sequence[str] | pa.ChunkedArray) -> pa.Table:
        """Score pairs, whether or not they are eligible.

        Args:
            customers: The customer id of each pair.
            offers: The offer id of each pair. It must have the same length as `customers`.

        Returns:
            `customer_id`, `offer_id`, `score` and `source`, with one row for each pair, in order.
        """
        if isinstance(customers, str | int) or isinstance(offers, str | int):
            raise UsageError('customers and offers must be lists of ids, as in score(["1"], ["A"]).')
        if len(customers) != len(offers):
            raise UsageError(f"customers and offers must have the same length, got {len(customers)} and {len(offers)}.")
        scorer = self._loaded.scorer
        customer_indices = lookup_indices(customers, self._loaded.id_maps.customers)
        offer_indices = lookup_indices(offers, self._loaded.id_maps.offers)
        return pa.table(
            {
                "customer_id": to_string_array(customers),
                "offer_id": to_string_array(offers),
                "score": sigmoid(scorer.score_pairs(customer_indices, offer_indices)),
                "source": get_source_column(scorer, customer_indices, offer_indices),
            }
        )

    def recommend(self, customer: str, k: int = 10) -> pa.Table:
        """Return a customer's top offers under the store's current eligibility rules.

        Args:
            customer: The customer's id. An unknown customer gets the fallback list.
            k: The maximum number of offers.

        Returns:
            `offer_id`, `offer_name`, `rank`, `score` and `source`, best first.
        """
        if k < 1:
            raise UsageError(f"k must be at least 1, got {k}.")
        loaded = self._loaded
        (customer_index,) = lookup_indices([customer], loaded.id_maps.customers)
        if customer_index >= 0:
            is_customer = np.arange(len(loaded.id_maps.customers)) == customer_index
            eligibility = replace(loaded.eligibility, customer_mask=loaded.eligibility.customer_mask & is_customer)
            rankings = compute_top_k(loaded.scorer, eligibility, k)
        else:
            eligibility = loaded.build_customer_eligibility(customer, loaded.id_maps.offers)
            rankings = compute_top_k(loaded.scorer.fallback_logits, eligibility, k)
        entries = rankings.recommendations.flatten_entries()
        return pa.table(
            {
                "offer_id": loaded.id_maps.offers.take(entries.columns),
                "offer_name": loaded.offer_names.take(entries.columns),
                "rank": entries.ranks,
                "score": sigmoid(entries.logits),
                "source": get_source_column(loaded.scorer, np.full(len(entries), customer_index), entries.columns),
            }
        )

    def explain(self, customer: str, offer: str) -> Explanation:
        """Return the score of one pair, with its SHAP values and readable reasons.

        Args:
            customer: The customer's id, known or not.
            offer: The offer's id, known or not.
        """
        return explain_pair(self._loaded, customer, offer)
