"""The architecture search of `model.architecture = "auto"`."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ncf_pipeline.model.config import AUTO_ARCHITECTURE, ModelConfig
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.sampling import subsample_evenly
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.evaluation.health import find_health_error
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.head_fitting import fit_validation_logits
from ncf_pipeline.model.ranking.linear_head import HeadFeatures
from ncf_pipeline.model.recommenders.factory import build_spec, find_unsupported_reason, get_recommender_class
from ncf_pipeline.model.recommenders.registry import (
    ATTRIBUTE_ARCHITECTURE,
    BASELINE_ARCHITECTURE,
    RECOMMENDERS,
    SEARCH_VARIANTS_BY_ARCHITECTURE,
)
from ncf_pipeline.model.spec import ModelSpec
from ncf_pipeline.model.statistics import is_significant

# The search trains on a sample of the customers, within both limits.
MAX_SEARCH_CUSTOMER_COUNT = 30_000
MAX_SEARCH_EVENT_COUNT = 1_000_000
# A later candidate must beat the best so far by this many standard errors, and by this fraction of its score.
SEARCH_Z_THRESHOLD = 3
MIN_RELATIVE_GAIN = 0.005


@dataclass(frozen=True)
class ModelSelection:
    spec: ModelSpec
    reason: str


def select_architecture(
    split: HoldoutSplit,
    config: ModelConfig,
    max_embedding_dim: float = math.inf,
    report_candidate: Callable[[str], None] = lambda _: None,
) -> ModelSelection:
    """Return the configured architecture or, for "auto", the cheapest that no other beats after brief training.

    Args:
        split: The history. Its test set is not read.
        config: The hyperparameters.
        max_embedding_dim: The search skips a candidate with larger vectors.
        report_candidate: Called with each candidate's name, before it is trained.
    """
    train = split.train_dataset
    if config.architecture != AUTO_ARCHITECTURE:
        return ModelSelection(build_spec(config.architecture, train, config), "Set by model.architecture")
    specs = _build_candidate_specs(train, config, max_embedding_dim)
    # No other model gives a list to a customer without events, and the validation set has few of those.
    prefers_attributes = train.customer_attributes is not None and ATTRIBUTE_ARCHITECTURE in specs
    default = ATTRIBUTE_ARCHITECTURE if prefers_attributes else BASELINE_ARCHITECTURE
    search_split = _sample_search_split(split)
    has_responses = (search_split.train.is_response & search_split.train.is_trial).any()
    if not has_responses or not search_split.validation_sample.is_scorable.any():
        reason = f"Defaulted to {default}: too few validation events for an architecture search"
        return ModelSelection(specs[default], reason)

    counts = CountFeatures.from_interactions(search_split.train, search_split, config)
    scores: dict[str, np.ndarray] = {}

    def compare_candidates(architectures: Iterable[str], best: str | None) -> str | None:
        for architecture in filter(specs.__contains__, architectures):
            report_candidate(architecture)
            row_scores = _score_candidate(specs[architecture], search_split, counts, config)
            if row_scores is None:
                continue
            scores[architecture] = row_scores
            if best is None or _is_significantly_better(row_scores, scores[best]):
                best = architecture
        return best

    best = compare_candidates(sorted(SEARCH_VARIANTS_BY_ARCHITECTURE, key=lambda name: name != default), None)
    if best is None:
        return ModelSelection(specs[default], f"Defaulted to {default}: no candidate passed the health check")
    best = compare_candidates(SEARCH_VARIANTS_BY_ARCHITECTURE[best], best) or best
    results = ", ".join(f"{architecture} {row_scores.mean():.4f}" for architecture, row_scores in scores.items())
    reason = (
        f"Architecture search selected {best} (validation {search_split.validation_sample.metric_name}: {results}); "
        "no later candidate was significantly better"
    )
    return ModelSelection(specs[best], reason)


def _build_candidate_specs(data: Dataset, config: ModelConfig, max_embedding_dim: float) -> dict[str, ModelSpec]:
    """Return the spec of the baseline, and of each other architecture that supports `data` and is small enough."""
    supported_names = [name for name in RECOMMENDERS if not find_unsupported_reason(name, data, config)]
    specs = {name: build_spec(name, data, config) for name in supported_names}
    return {
        name: spec
        for name, spec in specs.items()
        if spec.embedding_dim <= max_embedding_dim or name == BASELINE_ARCHITECTURE
    }


def _sample_search_split(split: HoldoutSplit) -> HoldoutSplit:
    """Return the split of a bounded sample of the customers, in which those of the validation sample come first."""
    event_counts = split.train.counts_by_customer
    validation_customers = np.unique(split.validation_sample.customers)
    other_customers = np.setdiff1d(np.flatnonzero(event_counts), validation_customers, assume_unique=True)
    customer_budget = MAX_SEARCH_CUSTOMER_COUNT
    event_budget = MAX_SEARCH_EVENT_COUNT
    samples = []
    for customers in (validation_customers, other_customers):
        max_sample_count = len(customers) * event_budget // max(1, event_counts[customers].sum())
        sample = subsample_evenly(customers, max(0, min(customer_budget, max_sample_count)))
        customer_budget -= len(sample)
        event_budget -= event_counts[sample].sum()
        samples.append(sample)
    return split.select_customers(np.sort(np.concatenate(samples)))


def _score_candidate(
    spec: ModelSpec, split: HoldoutSplit, counts: CountFeatures, config: ModelConfig
) -> np.ndarray | None:
    """Return the validation scores of a briefly trained model with a head, or None if the model is unhealthy."""
    train = split.train_dataset
    candidate = get_recommender_class(spec.architecture).fit_candidate(spec, train, split.validation_sample, config)
    embeddings = candidate.compute_embeddings(train)
    if find_health_error(embeddings):
        return None
    features = HeadFeatures.from_embeddings(embeddings, counts, attributes=None)
    return split.validation_sample.score_logits(fit_validation_logits(split, features))


def _is_significantly_better(scores: np.ndarray, best_scores: np.ndarray) -> bool:
    gains = scores - best_scores
    return is_significant(gains, SEARCH_Z_THRESHOLD) and gains.mean() > MIN_RELATIVE_GAIN * abs(best_scores.mean())
