"""Evaluate a model and its baselines on the test set, which trains and selects nothing."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.sampling import subsample_evenly
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.data.validation_sample import MAX_TRIAL_COUNT
from ncf_pipeline.model.evaluation import metrics
from ncf_pipeline.model.evaluation.metric_names import (
    ABLATION_RANKER,
    AUC,
    CALIBRATION_ERROR,
    COVERAGE,
    LOG_LOSS,
    METRIC_K,
    MODEL_RANKER,
    NDCG,
    WITHIN_CUSTOMER_AUC,
    get_gain_name,
)
from ncf_pipeline.model.evaluation.metrics import MetricResult, PairedBootstrap
from ncf_pipeline.model.ranking.baselines import PROBABILITY_BASELINES, Baseline, BaselineBuilder
from ncf_pipeline.model.ranking.eligibility import Eligibility
from ncf_pipeline.model.ranking.scorer import FactorizedScorer
from ncf_pipeline.model.ranking.top_k import Ranker, TopK, compute_top_k
from ncf_pipeline.model.statistics import compute_log_loss, sigmoid

# Lists are computed for as many responders as fit in MAX_SCORED_PAIR_COUNT, within these bounds.
MAX_SCORED_PAIR_COUNT = 200_000_000
MIN_CUSTOMER_COUNT = 2_000
MAX_CUSTOMER_COUNT = 20_000
CALIBRATION_CUSTOMER_COUNT = 2_000
CALIBRATION_LIST_LENGTH = 20
# A bootstrap over fewer customers understates the uncertainty, so a gain then has no interval.
MIN_INTERVAL_CUSTOMER_COUNT = 10

# The bootstrap resamples of each (ranker, metric).
Resamples = dict[tuple[str, str], np.ndarray]


@dataclass(frozen=True)
class HoldoutReport:
    """A model's test metrics. It is empty, with no primary metric, if the test set has no response."""

    metrics: list[MetricResult]
    primary_metric: str | None = None  # the metric in which the lift is reported
    best_baseline: Baseline | None = None
    replacement_baseline: Baseline | None = None  # set if the model is significantly worse than any baseline


@dataclass(frozen=True)
class Evaluator:
    """Measures rankers on `split`'s test set, over the offers in `offer_mask`: those that a list could have held."""

    split: HoldoutSplit
    offer_mask: np.ndarray

    @cached_property
    def test_set(self) -> Interactions:
        events = self.split.get_test_set()
        return events.filter_rows(self.offer_mask[events.offers])

    @cached_property
    def trials(self) -> Interactions:
        """A bounded sample of the test set, for the metrics of a labelled history."""
        return self.test_set.filter_rows(subsample_evenly(np.arange(len(self.test_set)), MAX_TRIAL_COUNT))

    @cached_property
    def responders(self) -> np.ndarray:
        """A bounded sample of the test set's responders, for the ranking metrics."""
        max_count = int(np.clip(MAX_SCORED_PAIR_COUNT // len(self.offer_mask), MIN_CUSTOMER_COUNT, MAX_CUSTOMER_COUNT))
        return subsample_evenly(np.unique(self.test_set.responses.pairs.customers), max_count)

    @cached_property
    def customers_with_both_labels(self) -> np.ndarray:
        """The customers whose `trials` can be ordered. There are none unless the history is labelled."""
        customers = self.trials.customers
        is_response = self.trials.is_response
        return np.intersect1d(customers[is_response], customers[~is_response & self.trials.is_labelled])

    @property
    def primary_metric(self) -> str:
        """The order within a customer's list or, where too few customers were shown two offers, between all trials."""
        if len(self.customers_with_both_labels) >= MIN_INTERVAL_CUSTOMER_COUNT:
            return WITHIN_CUSTOMER_AUC
        return AUC if self.test_set.is_labelled and not self.trials.is_response.all() else NDCG

    @cached_property
    def baseline_builder(self) -> BaselineBuilder:
        return BaselineBuilder(self.split.train, self.split.exclude_responded, self.offer_mask)

    def trim_holdout(self, start: float) -> Self:
        """Return an evaluator without the held-out events before position `start`."""
        split = self.split.trim_holdout(start)
        return self if split is self.split else replace(self, split=split)

    def rank_responders(self, ranker: Ranker) -> TopK:
        eligibility = self._build_eligibility(self.responders)
        return compute_top_k(ranker, eligibility, METRIC_K, shuffle_ties=True).recommendations

    def score_trials(self, scorer: FactorizedScorer) -> np.ndarray:
        return scorer.score_pairs(self.trials.customers, self.trials.offers)

    def compute_within_customer_auc(self, logits: np.ndarray) -> np.ndarray:
        """Return the AUC of each of `customers_with_both_labels`, from the result of `score_trials`."""
        return metrics.compute_within_customer_auc(self.trials.customers, logits, self.trials.is_response)

    def evaluate_published_lists(self, published_lists: TopK) -> list[MetricResult]:
        """Return the metrics of `published_lists`, which has one row for each of `responders`, and of the baselines."""
        baselines = self._build_baselines(self.responders)
        lists = {MODEL_RANKER: published_lists}
        lists |= {name: self.rank_responders(scorer) for name, scorer in baselines.items()}
        return _summarize_resamples(self._resample_ranking_metrics(lists))

    def evaluate_holdout(self, model: FactorizedScorer, ablation: FactorizedScorer) -> HoldoutReport:
        """Return the metrics of `model`, of its `ablation` and of every baseline, and its gain over the best one."""
        if not len(self.responders):
            return HoldoutReport([])
        primary_metric = self.primary_metric
        test_customers = self.responders if primary_metric == NDCG else np.unique(self.test_set.customers)
        baselines = self._build_baselines(test_customers)
        scorers = {MODEL_RANKER: model, **baselines, ABLATION_RANKER: ablation}
        lists = {name: self.rank_responders(scorer) for name, scorer in scorers.items()}
        resamples = self._resample_ranking_metrics(lists)
        if primary_metric != NDCG:
            resamples |= self._resample_trial_metrics(scorers)
        best_baseline = _find_best_baseline(resamples, baselines, primary_metric)
        gain = self._measure_gain(resamples, best_baseline, primary_metric)
        replacement_baseline = self._select_replacement(resamples, baselines, primary_metric)
        has_lift = gain.ci_low is not None and gain.ci_low > 0
        if primary_metric == WITHIN_CUSTOMER_AUC and not replacement_baseline and not has_lift:
            # The lists are no better than a baseline's, so the audiences decide.
            replacement_baseline = self._select_replacement(resamples, baselines, AUC)
        coverages = [MetricResult(name, COVERAGE, self._compute_coverage(top)) for name, top in lists.items()]
        results = [*coverages, *_summarize_resamples(resamples), gain]
        return HoldoutReport(results, primary_metric, best_baseline, replacement_baseline)

    def select_next_basket_replacement(self, model: FactorizedScorer, uses_trend: bool) -> Baseline | None:
        """Return the best baseline on each customer's first held-out basket, if `model` is significantly worse.

        Without `uses_trend`, the trending baseline is left out, because the model has no trend term.
        """
        evaluator = replace(self, split=self.split.select_next_baskets())
        if not len(evaluator.responders):
            return None
        baselines = self._build_baselines(evaluator.responders)
        if not uses_trend:
            baselines.pop(Baseline.TRENDING, None)
        scorers = {MODEL_RANKER: model, **baselines}
        lists = {name: evaluator.rank_responders(scorer) for name, scorer in scorers.items()}
        return evaluator._select_replacement(evaluator._resample_ranking_metrics(lists), baselines, NDCG)

    def _select_replacement(self, resamples: Resamples, baselines: Collection[str], metric: str) -> Baseline | None:
        """Return the best baseline in `metric`, if the whole interval of the gain over any of them is below zero."""
        upper_bounds = [self._measure_gain(resamples, baseline, metric).ci_high for baseline in baselines]
        is_worse = any(bound is not None and bound < 0 for bound in upper_bounds)
        return _find_best_baseline(resamples, baselines, metric) if is_worse else None

    def _measure_gain(self, resamples: Resamples, baseline: str, metric: str) -> MetricResult:
        differences = resamples[MODEL_RANKER, metric] - resamples[baseline, metric]
        gain = MetricResult.from_resamples(MODEL_RANKER, get_gain_name(metric), differences)
        if len(self.responders) < MIN_INTERVAL_CUSTOMER_COUNT:
            return replace(gain, ci_low=None, ci_high=None)
        return gain

    def compute_calibration_curve(self, model: FactorizedScorer) -> list[tuple[float, float]]:
        if not len(self.responders):
            return []
        if self.test_set.is_labelled:
            return metrics.compute_calibration_curve(sigmoid(self.score_trials(model)), self.trials.is_response)
        # Users act on the lists, so the curve covers the lists of known test customers, whether or not they responded.
        is_known_test_customer = ~self.split.is_validation_customer & (self.split.train.counts_by_customer > 0)
        customers = subsample_evenly(np.flatnonzero(is_known_test_customer), CALIBRATION_CUSTOMER_COUNT)
        rankings = compute_top_k(model, self._build_eligibility(customers), CALIBRATION_LIST_LENGTH)
        entries = rankings.recommendations.flatten_entries()
        has_response = self.test_set.responses.pairs.contains_pairs(entries.rows, entries.columns)
        return metrics.compute_calibration_curve(sigmoid(entries.logits), has_response)

    def _build_baselines(self, customers: np.ndarray) -> dict[str, FactorizedScorer]:
        builder = self.baseline_builder
        return {baseline.value: builder.build_scorer(baseline, customers) for baseline in builder.list_baselines()}

    def _build_eligibility(self, customers: np.ndarray) -> Eligibility:
        customer_mask = np.zeros(self.split.train.customer_count, bool)
        customer_mask[customers] = True
        return Eligibility(customer_mask, self.offer_mask, self.split.excluded_pairs)

    def _compute_coverage(self, lists: TopK) -> float:
        return len(np.unique(lists.flatten_entries().columns)) / int(self.offer_mask.sum())

    def _resample_ranking_metrics(self, lists_by_ranker: dict[str, TopK]) -> Resamples:
        bootstrap = PairedBootstrap(self.responders)
        return {
            (ranker, metric): bootstrap.resample_means(values)
            for ranker, lists in lists_by_ranker.items()
            for metric, values in metrics.compute_ranking_metrics(lists, self.test_set.responses.pairs).items()
        }

    def _resample_trial_metrics(self, scorers: dict[str, FactorizedScorer]) -> Resamples:
        bootstrap = PairedBootstrap(self.trials.customers)
        labels = self.trials.is_response
        resamples = {}
        for name, scorer in scorers.items():
            logits = self.score_trials(scorer)
            resamples[name, AUC] = metrics.compute_auc(bootstrap, logits, labels)
            if self.primary_metric == WITHIN_CUSTOMER_AUC:
                customer_bootstrap = PairedBootstrap(self.customers_with_both_labels)
                customer_aucs = self.compute_within_customer_auc(logits)
                resamples[name, WITHIN_CUSTOMER_AUC] = customer_bootstrap.resample_means(customer_aucs)
            if not scorer.head.is_baseline or name in PROBABILITY_BASELINES:
                resamples[name, LOG_LOSS] = bootstrap.resample_means(compute_log_loss(logits, labels))
                calibration_errors = metrics.compute_calibration_error(bootstrap, sigmoid(logits), labels)
                resamples[name, CALIBRATION_ERROR] = calibration_errors
        return resamples


def _find_best_baseline(resamples: Resamples, baselines: Collection[str], metric: str) -> Baseline:
    return Baseline(max(baselines, key=lambda name: metrics.get_point_estimate(resamples[name, metric])))


def _summarize_resamples(resamples: Resamples) -> list[MetricResult]:
    return [MetricResult.from_resamples(ranker, metric, values) for (ranker, metric), values in resamples.items()]
