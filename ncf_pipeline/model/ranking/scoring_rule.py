"""How a version turns its embeddings and a history into scores: by its model or, if that was worse, by a baseline."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.ranking.baselines import Baseline, BaselineBuilder
from ncf_pipeline.model.ranking.head_fitting import fit_baseline_head
from ncf_pipeline.model.ranking.linear_head import HeadFeatures, LinearHead
from ncf_pipeline.model.ranking.scorer import FactorizedScorer


@dataclass(frozen=True)
class ScoringRule:
    """A fitted head, and the baseline that it calibrates. Without a baseline, it applies to the model."""

    head: LinearHead
    baseline: Baseline | None = None

    @classmethod
    def from_weights(cls, weights: dict[str, float], baseline_name: str | None) -> Self:
        return cls(LinearHead(weights), Baseline(baseline_name) if baseline_name else None)

    @classmethod
    def fit_baseline(
        cls, baseline: Baseline, builder: BaselineBuilder, split: HoldoutSplit, features: HeadFeatures
    ) -> Self:
        """Calibrate `baseline` on `split`'s validation sample. `builder` and `features` hold its training set."""
        scorer = builder.build_scorer(baseline, np.unique(split.validation_sample.customers))
        return cls(fit_baseline_head(split, features, scorer), baseline)

    def build_scorer(self, features: HeadFeatures, exclude_responded: bool, offer_mask: np.ndarray) -> FactorizedScorer:
        """Apply the rule to the history of `features`. A list can hold the offers in `offer_mask`."""
        if not self.baseline:
            return self.head.build_scorer(features)
        interactions = features.counts.interactions
        builder = BaselineBuilder(interactions, exclude_responded, offer_mask)
        scorer = builder.build_scorer(self.baseline, np.arange(interactions.customer_count))
        return self.head.calibrate_baseline(scorer, features)
