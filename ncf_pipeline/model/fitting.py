"""Train the models of one version: one to evaluate, its baseline, and one to serve."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.evaluation.health import EmbeddingStatistics, compute_embedding_statistics, find_health_error
from ncf_pipeline.model.recommenders.base import EpochResult, FineTuningStage, Recommender
from ncf_pipeline.model.recommenders.factory import build_spec, copy_recommender, create_recommender
from ncf_pipeline.model.recommenders.registry import BASELINE_ARCHITECTURE
from ncf_pipeline.model.spec import ModelSpec


@dataclass(frozen=True)
class EpochRecord:
    architecture: str
    epoch: int  # from 1
    loss: float
    statistics: list[EmbeddingStatistics]


@dataclass(frozen=True)
class FittedModels:
    """The result of training.

    Attributes:
        evaluation_model: Trained without the holdout. It is evaluated, and the next version starts from it.
        baseline_model: A dot product trained on the same events. None if `evaluation_model` is one, or is unhealthy.
        serving_model: A copy of `evaluation_model`, fine-tuned on the holdout as well.
        epochs: The epochs of `evaluation_model`, followed by those of `serving_model`.
    """

    evaluation_model: Recommender
    baseline_model: Recommender | None
    serving_model: Recommender
    epochs: list[EpochRecord]


@dataclass(frozen=True)
class _TrainedModel:
    recommender: Recommender
    epochs: list[EpochRecord]


@dataclass(frozen=True)
class ModelFitter:
    """Trains on one history.

    Attributes:
        interactions: All the events.
        split: Their holdout split.
        config: The hyperparameters.
        report_epoch: Called after each epoch of any model.
    """

    interactions: Interactions
    split: HoldoutSplit
    config: ModelConfig
    report_epoch: Callable[[EpochRecord], None] = lambda _: None

    @property
    def dataset(self) -> Dataset:
        return self.split.build_dataset(self.interactions)

    def fit_full(self, spec: ModelSpec) -> FittedModels:
        """Train `spec` from its initial weights."""
        model = self._train_from_scratch(spec)
        if not self._is_healthy(model):
            return FittedModels(model.recommender, None, model.recommender, model.epochs)
        baseline = None
        if spec.architecture != BASELINE_ARCHITECTURE:
            baseline = self._train_baseline(None).recommender
        return self._add_serving_model(model, baseline, FineTuningStage.HOLDOUT_AFTER_FULL)

    def fit_incremental(self, parent_model: Recommender, parent_baseline: Recommender | None) -> FittedModels:
        """Fine-tune the parent version's evaluation model and baseline in place, at this history's shape."""
        model = self._update_model(parent_model)
        if not self._is_healthy(model):
            return FittedModels(model.recommender, None, model.recommender, model.epochs)
        baseline = None
        if parent_model.spec.architecture != BASELINE_ARCHITECTURE:
            baseline = self._train_baseline(parent_baseline).recommender
        return self._add_serving_model(model, baseline, FineTuningStage.HOLDOUT_AFTER_INCREMENTAL)

    def _train_from_scratch(self, spec: ModelSpec) -> _TrainedModel:
        train = self.split.train_dataset
        recommender = create_recommender(spec, self.config, self.interactions.matrix_shape)
        results = recommender.fit(train, self.split.validation_sample)
        return _TrainedModel(recommender, self._run_epochs(recommender, train, results))

    def _update_model(self, recommender: Recommender) -> _TrainedModel:
        train = self.split.train_dataset
        results = recommender.fine_tune(train, FineTuningStage.INCREMENTAL)
        return _TrainedModel(recommender, self._run_epochs(recommender, train, results))

    def _train_baseline(self, parent_baseline: Recommender | None) -> _TrainedModel:
        if parent_baseline:
            return self._update_model(parent_baseline)
        return self._train_from_scratch(build_spec(BASELINE_ARCHITECTURE, self.dataset, self.config))

    def _add_serving_model(
        self, model: _TrainedModel, baseline: Recommender | None, stage: FineTuningStage
    ) -> FittedModels:
        serving_model = copy_recommender(model.recommender)
        results = serving_model.fine_tune(self.dataset, stage)
        serving_epochs = self._run_epochs(serving_model, self.dataset, results, first_epoch=len(model.epochs) + 1)
        return FittedModels(model.recommender, baseline, serving_model, model.epochs + serving_epochs)

    def _run_epochs(
        self, recommender: Recommender, data: Dataset, results: Iterator[EpochResult], first_epoch: int = 1
    ) -> list[EpochRecord]:
        records = []
        for epoch, result in enumerate(results, first_epoch):
            statistics = compute_embedding_statistics(recommender.compute_sample_embeddings(data))
            record = EpochRecord(recommender.spec.architecture, epoch, result.loss, statistics)
            self.report_epoch(record)
            records.append(record)
        return records

    def _is_healthy(self, model: _TrainedModel) -> bool:
        """An unhealthy model is trained no further, so that the evaluation step reports its original error."""
        return find_health_error(model.recommender.compute_sample_embeddings(self.split.train_dataset)) is None
