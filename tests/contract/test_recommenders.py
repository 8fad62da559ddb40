"""The rules that every class in `RECOMMENDERS` must follow. `pytest tests/contract -k NAME` tests one architecture.

The tests use only the `Recommender` interface and the factory, so a new registry entry needs no change here. They share
the trained models, and fine-tune only copies of them.
"""

import json
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from ncf_pipeline.errors import UsageError
from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.data.validation_sample import ValidationSample
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.evaluation.alignment import MatchedVectors, compute_median_cosine, compute_rotations
from ncf_pipeline.model.evaluation.health import find_health_error
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.explainer import ShapExplainer
from ncf_pipeline.model.ranking.head_fitting import fit_head
from ncf_pipeline.model.ranking.linear_head import HeadFeatures
from ncf_pipeline.model.ranking.scorer import FactorizedScorer
from ncf_pipeline.model.recommenders.base import EpochResult, FineTuningStage, Recommender
from ncf_pipeline.model.recommenders.factory import (
    build_spec,
    copy_recommender,
    create_recommender,
    find_unsupported_reason,
    get_recommender_class,
    restore_recommender,
)
from ncf_pipeline.model.recommenders.registry import RECOMMENDERS
from ncf_pipeline.model.statistics import is_significant
from ncf_pipeline.serving.model_files import (
    EvaluationCheckpoints,
    load_checkpoints,
    load_embeddings,
    save_checkpoints,
    save_embeddings,
)
from ncf_pipeline.store.serialization import parse_model_spec, serialize_model_spec
from ncf_pipeline.store.tensor_files import load_tensor_file, save_tensor_file
from tests.contract.assertions import (
    ROUNDING_TOLERANCE,
    NamedArrays,
    assert_counts_match,
    assert_declared_axes,
    assert_same_arrays,
    assert_valid_embeddings,
    assert_valid_epochs,
    copy_checkpoint_arrays,
    copy_embedding_arrays,
    copy_input_arrays,
)
from tests.contract.histories import (
    ACTIVE_CUSTOMERS,
    ACTIVE_OFFERS,
    CUSTOMER_COUNT,
    MATRIX_SHAPE,
    NEW_CUSTOMERS,
    OFFER_COUNT,
    History,
    build_minimal_history,
    compute_base_logits,
    compute_cluster_auc,
    compute_cluster_margins,
    compute_popularity_auc,
    generate_impressions,
    generate_responses,
    generate_responses_with_new_customers,
)

ONE_EPOCH_CONFIG = ModelConfig(embedding_dim=4, hidden_dims=(8,), max_epochs=1, device="cpu")
# A model gets the next limit only if it has not learned the clusters within the previous one.
MAX_EPOCH_LIMITS = (2, ModelConfig.max_epochs)
# Popularity has an AUC of about 0.5, and the true clusters have 1.
MIN_AUC_GAIN = 0.25
MARGIN_Z_THRESHOLD = 3
MIN_ALIGNED_COSINE = 0.9
SHAP_SAMPLE_COUNT = 64

ALL_CUSTOMERS = np.arange(CUSTOMER_COUNT)
ALL_OFFERS = np.arange(OFFER_COUNT)
RESPONSES = generate_responses()
IMPRESSIONS = generate_impressions()
LATER_RESPONSES = generate_responses_with_new_customers()
# `LATER_RESPONSES` without the new customers' events, and its customers' rows in a model of `RESPONSES`.
PADDED_RESPONSES = replace(RESPONSES, matrix_shape=LATER_RESPONSES.matrix_shape)
LATER_CUSTOMER_INDICES = np.append(ALL_CUSTOMERS, np.full(len(NEW_CUSTOMERS), -1))


@dataclass(frozen=True)
class TrainingRun:
    """A model after `fit` on `history`. `split` holds the objects that were passed to the model."""

    model: Recommender
    epochs: list[EpochResult]
    embeddings: Embeddings
    history: History
    split: HoldoutSplit

    @property
    def auc_gain(self) -> float:
        train = self.split.train
        return compute_cluster_auc(compute_base_logits(self.embeddings), train) - compute_popularity_auc(train)


@dataclass(frozen=True)
class FineTuningRun:
    """A restored model after `fine_tune` on `data`, with its new customers' cluster margins before they had events."""

    model: Recommender
    epochs: list[EpochResult]
    embeddings: Embeddings
    data: Dataset
    initial_margins: np.ndarray


def create_model(architecture: str, data: Dataset, config: ModelConfig = ONE_EPOCH_CONFIG) -> Recommender:
    return create_recommender(build_spec(architecture, data, config), config, data.interactions.matrix_shape)


def check_refusal(architecture: str, data: Dataset) -> bool:
    """Return whether the model does not support `data`, in which case creating it must raise a clear error."""
    if not find_unsupported_reason(architecture, data, ONE_EPOCH_CONFIG):
        return False
    with pytest.raises(UsageError, match=architecture):
        create_model(architecture, data)
    return True


def run_epochs(model: Recommender, data: Dataset, results: Iterator[EpochResult]) -> list[EpochResult]:
    """Exhaust `results`, and compute the embeddings after each epoch as the pipeline does."""
    epochs = []
    for result in results:
        epochs.append(result)
        assert_valid_embeddings(model.compute_embeddings(data), model)
    return epochs


def train_model(architecture: str, history: History, config: ModelConfig) -> TrainingRun:
    split = history.to_split()
    train = split.train_dataset
    model = create_model(architecture, train, config)
    epochs = run_epochs(model, train, model.fit(train, split.validation_sample))
    return TrainingRun(model, epochs, model.compute_embeddings(train), history, split)


def train_until_learned(architecture: str, history: History) -> TrainingRun:
    for max_epochs in MAX_EPOCH_LIMITS:
        run = train_model(architecture, history, replace(ONE_EPOCH_CONFIG, max_epochs=max_epochs))
        if run.auc_gain >= MIN_AUC_GAIN:
            break
    return run


def build_empty_validation_sample(history: History) -> ValidationSample:
    return HoldoutSplit.from_cutoff(history.to_interactions(), np.inf, exclude_responded=True).validation_sample


def copy_split_arrays(split: HoldoutSplit) -> NamedArrays:
    return copy_input_arrays(split.train_dataset, "train") | copy_input_arrays(split.validation_sample, "validation")


def restore_with_new_customers(model: Recommender) -> Recommender:
    return restore_recommender(model.to_checkpoint(), model.config, LATER_CUSTOMER_INDICES, ALL_OFFERS)


def get_array_shapes(checkpoint: Checkpoint) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in copy_checkpoint_arrays(checkpoint).items()}


def get_shapes_without_id_axes(checkpoint: Checkpoint) -> dict[str, tuple[int, ...]]:
    row_shapes = {
        name: array.shape[1:] for name, array in (checkpoint.customer_arrays | checkpoint.offer_arrays).items()
    }
    return row_shapes | {name: array.shape for name, array in checkpoint.shared_arrays.items()}


def fit_scorer(run: TrainingRun) -> FactorizedScorer:
    counts = CountFeatures.from_interactions(run.split.train, run.split, run.model.config)
    features = HeadFeatures.from_embeddings(run.embeddings, counts, attributes=None)
    return fit_head(run.split, features).build_scorer(features)


@pytest.fixture(scope="module", params=list(RECOMMENDERS))
def architecture(request) -> str:
    return request.param


@pytest.fixture(scope="module")
def response_run(architecture) -> TrainingRun:
    return train_until_learned(architecture, RESPONSES)


@pytest.fixture(scope="module")
def impression_run(architecture) -> TrainingRun:
    return train_until_learned(architecture, IMPRESSIONS)


@pytest.fixture(params=["responses", "impressions"])
def training_run(request, response_run, impression_run) -> TrainingRun:
    return {"responses": response_run, "impressions": impression_run}[request.param]


@pytest.fixture(scope="module")
def fine_tuning_runs(response_run) -> dict[FineTuningStage, FineTuningRun]:
    runs = {}
    for stage in FineTuningStage:
        model = restore_with_new_customers(deepcopy(response_run.model))
        initial_margins = compute_cluster_margins(
            model.compute_embeddings(PADDED_RESPONSES.to_dataset()), NEW_CUSTOMERS
        )
        data = LATER_RESPONSES.to_dataset()
        epochs = run_epochs(model, data, model.fine_tune(data, stage))
        runs[stage] = FineTuningRun(model, epochs, model.compute_embeddings(data), data, initial_margins)
    return runs


@pytest.fixture(params=list(FineTuningStage), ids=lambda stage: stage.name.lower())
def stage(request, architecture) -> FineTuningStage:
    return request.param


@pytest.fixture
def checkpoint_path(response_run, tmp_path) -> Path:
    """The checkpoint of `response_run`, in the store's format."""
    path = tmp_path / "checkpoint.safetensors"
    save_checkpoints(path, EvaluationCheckpoints(response_run.model.to_checkpoint(), baseline=None))
    return path


# The spec


def test_spec_for_registered_name_has_that_architecture(architecture):
    spec = build_spec(architecture, RESPONSES.to_dataset(), ONE_EPOCH_CONFIG)
    assert spec.architecture == architecture, (
        "build_spec must set ModelSpec.architecture to its `architecture` argument."
    )


def test_spec_with_configured_embedding_dim_has_at_least_that_size_and_grows_with_it(architecture):
    data = RESPONSES.to_dataset()
    small_spec = build_spec(architecture, data, replace(ONE_EPOCH_CONFIG, embedding_dim=6))
    large_spec = build_spec(architecture, data, replace(ONE_EPOCH_CONFIG, embedding_dim=12))
    rule = "spec.embedding_dim must be at least config.embedding_dim (it may have several branches), and grow with it."
    assert 6 <= small_spec.embedding_dim < large_spec.embedding_dim, rule
    assert large_spec.embedding_dim >= 12, rule


def test_spec_without_configured_embedding_dim_has_positive_size(architecture):
    spec = build_spec(architecture, RESPONSES.to_dataset(), ModelConfig())
    rule = "If config.embedding_dim is None, build_spec must choose a positive int."
    assert isinstance(spec.embedding_dim, int), rule
    assert spec.embedding_dim >= 1, rule


@pytest.mark.parametrize("config", [ONE_EPOCH_CONFIG, ModelConfig()], ids=["configured", "default"])
def test_spec_after_serialization_is_unchanged(architecture, config):
    spec = build_spec(architecture, RESPONSES.to_dataset(), config)
    rule = "A spec must survive JSON: each hyperparameter must be a Python int, float, str or tuple of ints."
    document = json.dumps(serialize_model_spec(spec), default=lambda value: pytest.fail(f"{rule} Got {value!r}."))
    assert parse_model_spec(json.loads(document)) == spec, rule


# Training


def test_embeddings_before_training_have_documented_shapes_and_dtypes(architecture):
    data = RESPONSES.to_dataset()
    model = create_model(architecture, data, ModelConfig(device="cpu"))
    assert_valid_embeddings(model.compute_embeddings(data), model)


def test_embeddings_before_training_count_either_no_events_or_encoded_events(architecture):
    data = RESPONSES.to_dataset()
    embeddings = create_model(architecture, data).compute_embeddings(data)
    rule = "Before training, a count must be 0, or the data's count for a vector that is computed from events."
    counts = np.append(embeddings.customer_counts, embeddings.offer_counts)
    data_counts = np.append(data.interactions.counts_by_customer, data.interactions.counts_by_offer)
    assert ((counts == 0) | (counts == data_counts)).all(), rule


def test_fit_with_epoch_limit_yields_finite_losses_within_limit(training_run):
    assert_valid_epochs(training_run.epochs, "fit")
    max_epochs = training_run.model.config.max_epochs
    assert len(training_run.epochs) <= max_epochs, f"fit must yield at most config.max_epochs={max_epochs} times."


def test_embeddings_after_training_have_documented_shapes_and_dtypes(training_run):
    assert_valid_embeddings(training_run.embeddings, training_run.model)


def test_embeddings_after_training_count_training_events(training_run):
    assert_counts_match(training_run.embeddings, training_run.split.train)


def test_embeddings_of_ids_without_events_are_cold(training_run):
    rule = "A customer or offer without events must have a count of 0."
    assert training_run.embeddings.customer_counts[[0, -1]].tolist() == [0, 0], rule
    assert training_run.embeddings.offer_counts[[0, -1]].tolist() == [0, 0], rule


def test_fit_on_planted_clusters_outperforms_popularity(training_run):
    assert training_run.auc_gain >= MIN_AUC_GAIN, (
        f"Within max_epochs={training_run.model.config.max_epochs}, the model must rank each customer's unseen offers "
        f"by cluster with an AUC at least {MIN_AUC_GAIN} above popularity's "
        f"(interactions.is_labelled={training_run.split.train.is_labelled}; a row is positive only if is_response)."
    )


def test_embeddings_after_training_pass_health_check(training_run):
    error = find_health_error(training_run.embeddings)
    assert error is None, f"Trained embeddings must pass the health check, but {error}."


def test_fit_with_same_seed_gives_identical_embeddings(architecture, response_run):
    repeated_run = train_model(architecture, RESPONSES, response_run.model.config)
    assert_same_arrays(
        copy_embedding_arrays(repeated_run.embeddings),
        copy_embedding_arrays(response_run.embeddings),
        "Two runs with the same data and config.seed must be identical: seed every generator from config.seed.",
    )


def test_fit_with_tied_timestamps_in_another_row_order_gives_identical_embeddings(architecture):
    history = replace(IMPRESSIONS, days=IMPRESSIONS.days // 7)
    _, distinct_rows = np.unique(np.stack([history.customers, history.offers, history.days]), axis=1, return_index=True)
    shuffled_rows = np.random.default_rng(0).permutation(distinct_rows)
    assert_same_arrays(
        copy_embedding_arrays(
            train_model(architecture, history.filter_rows(shuffled_rows), ONE_EPOCH_CONFIG).embeddings
        ),
        copy_embedding_arrays(
            train_model(architecture, history.filter_rows(distinct_rows), ONE_EPOCH_CONFIG).embeddings
        ),
        "Events with the same timestamp have no order, so the order of their rows must have no effect.",
    )


@pytest.mark.parametrize("value", [0, np.nan], ids=["collapsed", "diverged"])
def test_embeddings_of_constant_weights_fail_health_check(response_run, value):
    model = copy_recommender(response_run.model)
    checkpoint = model.to_checkpoint()
    for array in (checkpoint.customer_arrays | checkpoint.offer_arrays | checkpoint.shared_arrays).values():
        if array.dtype == np.float32:
            array.fill(value)
    model.load_checkpoint(checkpoint)

    error = find_health_error(model.compute_embeddings(response_run.split.train_dataset))

    assert error is not None, f"If every weight is {value}, compute_embeddings must not hide it from the health check."


def test_fit_after_completion_leaves_inputs_unmodified(training_run):
    assert_same_arrays(
        copy_split_arrays(training_run.split),
        copy_split_arrays(training_run.history.to_split()),
        "build_spec, fit and compute_embeddings must not modify their arguments.",
    )


@pytest.mark.parametrize("history", [RESPONSES, build_minimal_history()], ids=["responses", "minimal"])
def test_fit_with_empty_validation_sample_and_one_epoch_limit_trains_one_epoch(architecture, history):
    data = history.to_dataset()
    if check_refusal(architecture, data):
        return
    model = create_model(architecture, data)
    epochs = run_epochs(model, data, model.fit(data, build_empty_validation_sample(history)))
    assert_valid_epochs(epochs, "With an empty validation sample, fit")
    assert len(epochs) == 1, "fit must yield exactly once if config.max_epochs is 1."
    assert_counts_match(model.compute_embeddings(data), data.interactions)


def test_fit_without_timestamps_ignores_event_times_or_is_refused(architecture):
    untimed_data = RESPONSES.to_dataset(has_timestamps=False)
    if check_refusal(architecture, untimed_data):
        return

    def fit_without_timestamps(days: np.ndarray) -> NamedArrays:
        data = replace(RESPONSES, days=days).to_dataset(has_timestamps=False)
        model = create_model(architecture, data)
        epochs = run_epochs(model, data, model.fit(data, build_empty_validation_sample(RESPONSES)))
        assert_valid_epochs(epochs, "Without timestamps, fit")
        return copy_embedding_arrays(model.compute_embeddings(data))

    assert_same_arrays(
        fit_without_timestamps(np.zeros_like(RESPONSES.days)),
        fit_without_timestamps(RESPONSES.days),
        "If Dataset.has_timestamps is False, the result must not depend on interactions.days or interactions.sessions.",
    )


def test_fit_candidate_returns_trained_model_of_spec(architecture):
    split = RESPONSES.to_split()
    train = split.train_dataset
    spec = build_spec(architecture, train, ONE_EPOCH_CONFIG)

    model = get_recommender_class(architecture).fit_candidate(spec, train, split.validation_sample, ONE_EPOCH_CONFIG)

    assert model.spec == spec, "fit_candidate must return a model of its `spec` argument."
    embeddings = model.compute_embeddings(train)
    assert_valid_embeddings(embeddings, model)
    assert_counts_match(embeddings, train.interactions)
    untrained_embeddings = create_recommender(spec, ONE_EPOCH_CONFIG, MATRIX_SHAPE).compute_embeddings(train)
    assert not np.array_equal(embeddings.offer_vectors, untrained_embeddings.offer_vectors), (
        "fit_candidate must return a trained model."
    )


# Checkpoints


def test_checkpoint_after_training_has_spec_of_model(response_run):
    model = response_run.model
    assert model.to_checkpoint().spec == model.spec, "Checkpoint.spec must be the spec that the model was created with."


def test_checkpoint_after_training_has_one_row_for_each_id(training_run):
    assert_declared_axes(training_run.model)


def test_checkpoint_before_training_has_same_arrays_as_after(training_run):
    model = training_run.model
    untrained_model = create_recommender(model.spec, model.config, model.matrix_shape)
    assert get_array_shapes(untrained_model.to_checkpoint()) == get_array_shapes(model.to_checkpoint()), (
        "__init__ must allocate every array of the checkpoint, with the shape that it has after training."
    )


def test_checkpoint_at_another_matrix_shape_differs_only_along_declared_axes(response_run):
    model = response_run.model
    larger_model = create_recommender(model.spec, model.config, (CUSTOMER_COUNT + 10, OFFER_COUNT + 6))
    assert_declared_axes(larger_model)
    actual_shapes = get_shapes_without_id_axes(larger_model.to_checkpoint())
    assert actual_shapes == get_shapes_without_id_axes(model.to_checkpoint()), (
        "Only the first axis of customer_arrays and offer_arrays may depend on matrix_shape. An array with a row for "
        "each customer must be in customer_arrays, or erasure would miss it."
    )


def test_checkpoint_after_store_round_trip_reproduces_embeddings(response_run, checkpoint_path):
    checkpoint = load_checkpoints(checkpoint_path).model
    restored_model = restore_recommender(checkpoint, response_run.model.config, ALL_CUSTOMERS, ALL_OFFERS)
    assert_same_arrays(
        copy_embedding_arrays(restored_model.compute_embeddings(RESPONSES.to_split().train_dataset)),
        copy_embedding_arrays(response_run.embeddings),
        "A model that is restored from its checkpoint must compute the same embeddings.",
    )


def test_checkpoint_after_store_round_trip_fine_tunes_like_original(response_run, checkpoint_path, stage):
    def fine_tune_model(model: Recommender) -> NamedArrays:
        data = RESPONSES.to_dataset()
        run_epochs(model, data, model.fine_tune(data, stage))
        return copy_embedding_arrays(model.compute_embeddings(data))

    checkpoint = load_checkpoints(checkpoint_path).model
    assert_same_arrays(
        fine_tune_model(restore_recommender(checkpoint, response_run.model.config, ALL_CUSTOMERS, ALL_OFFERS)),
        fine_tune_model(deepcopy(response_run.model)),
        "A checkpoint must hold all state that fine_tune reads, including that of optimizers and random generators.",
        ROUNDING_TOLERANCE,
    )


def test_checkpoint_after_reindexing_keeps_vectors_of_known_ids(response_run):
    rng = np.random.default_rng(0)
    customer_indices = rng.permutation(np.append(ALL_CUSTOMERS, [-1, -1, -1]))
    offer_indices = rng.permutation(np.append(ALL_OFFERS, [-1, -1]))
    model = response_run.model
    reindexed_model = restore_recommender(model.to_checkpoint(), model.config, customer_indices, offer_indices)

    embeddings = reindexed_model.compute_embeddings(
        RESPONSES.reindex_rows(customer_indices, offer_indices).to_dataset()
    )

    assert_valid_embeddings(embeddings, reindexed_model)
    known_customers = customer_indices[customer_indices >= 0]
    known_offers = offer_indices[offer_indices >= 0]
    assert_same_arrays(
        copy_embedding_arrays(embeddings, customer_indices >= 0, offer_indices >= 0),
        copy_embedding_arrays(model.compute_embeddings(RESPONSES.to_dataset()), known_customers, known_offers),
        "Reordering and adding ids must keep the embeddings of known ids: no array may hold or depend on an index.",
        ROUNDING_TOLERANCE,
    )


def test_checkpoint_after_reindexing_leaves_new_customers_cold_unless_encoded_from_events(response_run):
    model = restore_with_new_customers(response_run.model)
    vectors_without_events = model.compute_embeddings(PADDED_RESPONSES.to_dataset()).customer_vectors[NEW_CUSTOMERS]
    embeddings = model.compute_embeddings(LATER_RESPONSES.to_dataset())
    ignores_events = (embeddings.customer_vectors[NEW_CUSTOMERS] == vectors_without_events).all(axis=1)
    assert not embeddings.customer_counts[NEW_CUSTOMERS][ignores_events].any(), (
        "A vector that still has its initial value must have a count of 0, or the gate scores it as trained. Keep the "
        "counts of id embeddings in the checkpoint, instead of reading them from the argument of compute_embeddings."
    )


def test_checkpoint_after_erasing_customer_keeps_other_embeddings(response_run, checkpoint_path):
    is_retained = np.ones(CUSTOMER_COUNT, bool)
    is_retained[ACTIVE_CUSTOMERS[5]] = False
    retained_customers = np.flatnonzero(is_retained)
    # Both models encode the same events, because a graph model's vectors depend on other customers' events.
    retained_events = RESPONSES.filter_rows(is_retained[RESPONSES.customers])
    model = response_run.model

    save_tensor_file(checkpoint_path, load_tensor_file(checkpoint_path).drop_customer_rows(is_retained))
    checkpoint = load_checkpoints(checkpoint_path).model
    erased_model = restore_recommender(checkpoint, model.config, np.arange(len(retained_customers)), ALL_OFFERS)

    erased_data = retained_events.reindex_rows(retained_customers, ALL_OFFERS).to_dataset()
    assert_same_arrays(
        copy_embedding_arrays(erased_model.compute_embeddings(erased_data)),
        copy_embedding_arrays(model.compute_embeddings(retained_events.to_dataset()), retained_customers),
        "Deleting one customer's row from every array in customer_arrays must not change any other embedding.",
        ROUNDING_TOLERANCE,
    )


# Fine-tuning


def test_fine_tune_at_each_stage_yields_finite_losses(fine_tuning_runs, stage):
    assert_valid_epochs(fine_tuning_runs[stage].epochs, "fine_tune")


def test_fine_tune_with_new_events_updates_counts(fine_tuning_runs, stage):
    run = fine_tuning_runs[stage]
    assert_counts_match(run.embeddings, run.data.interactions)


def test_fine_tune_with_new_customers_moves_them_toward_their_clusters(fine_tuning_runs, stage):
    run = fine_tuning_runs[stage]
    margin_gains = compute_cluster_margins(run.embeddings, NEW_CUSTOMERS) - run.initial_margins
    assert is_significant(margin_gains, MARGIN_Z_THRESHOLD), (
        "fine_tune must learn new customers: their logits must rise for their own cluster's offers, relative to the "
        f"others. The mean change is {margin_gains.mean():.3g}, with a standard deviation of {margin_gains.std():.3g}."
    )


def test_fine_tune_with_new_customers_keeps_clusters_of_known_customers(fine_tuning_runs, stage):
    run = fine_tuning_runs[stage]
    interactions = run.data.interactions
    auc = compute_cluster_auc(compute_base_logits(run.embeddings), interactions)
    assert auc - compute_popularity_auc(interactions) >= MIN_AUC_GAIN, (
        f"After fine_tune, the known customers' AUC must still be at least {MIN_AUC_GAIN} above popularity's."
    )


def test_embeddings_after_incremental_fine_tuning_and_rotation_align_with_parent(response_run, fine_tuning_runs):
    parent = response_run.embeddings
    current = fine_tuning_runs[FineTuningStage.INCREMENTAL].embeddings
    # Reflecting the parent's axes stands for the rotation under which it was published.
    customers = MatchedVectors(current.customer_vectors[ACTIVE_CUSTOMERS], -parent.customer_vectors[ACTIVE_CUSTOMERS])
    offers = MatchedVectors(current.offer_vectors[ACTIVE_OFFERS], -parent.offer_vectors[ACTIVE_OFFERS])

    rotations = compute_rotations(current, customers, offers)

    for vectors, rotation in zip((customers, offers), rotations, strict=True):
        assert compute_median_cosine(vectors.current @ rotation, vectors.parent) >= MIN_ALIGNED_COSINE, (
            "An incremental update must keep each known id's vector, up to one rotation."
        )


def test_fine_tune_at_each_stage_passes_health_check(fine_tuning_runs, stage):
    error = find_health_error(fine_tuning_runs[stage].embeddings)
    assert error is None, f"Fine-tuned embeddings must pass the health check, but {error}."


def test_fine_tune_after_completion_leaves_inputs_unmodified(fine_tuning_runs, stage):
    assert_same_arrays(
        copy_input_arrays(fine_tuning_runs[stage].data, "data"),
        copy_input_arrays(LATER_RESPONSES.to_dataset(), "data"),
        "fine_tune must not modify its arguments.",
    )


def test_fine_tune_on_copy_leaves_original_unmodified(impression_run, stage):
    original = impression_run.model
    expected_arrays = copy_checkpoint_arrays(original.to_checkpoint())
    data = IMPRESSIONS.to_dataset()
    model_copy = copy_recommender(original)

    run_epochs(model_copy, data, model_copy.fine_tune(data, stage))

    assert_same_arrays(
        copy_checkpoint_arrays(original.to_checkpoint()),
        expected_arrays,
        "Fine-tuning a copy must not change the original: instances must share no state, such as a class attribute.",
    )


# Scoring


def test_embeddings_after_store_round_trip_are_unchanged(response_run, tmp_path):
    path = tmp_path / "embeddings.safetensors"
    save_embeddings(path, response_run.embeddings)
    assert_same_arrays(
        copy_embedding_arrays(load_embeddings(path)),
        copy_embedding_arrays(response_run.embeddings),
        "Embeddings must survive save_embeddings and load_embeddings, which pass them between steps.",
    )


def test_scorer_with_fitted_head_outperforms_popularity(training_run):
    scorer = fit_scorer(training_run)
    logits = scorer.score_all_pairs(ALL_CUSTOMERS, scorer.get_offer_factors(ALL_OFFERS), ALL_OFFERS)
    train = training_run.split.train
    assert np.isfinite(logits).all(), "With the head that is fitted on these embeddings, every logit must be finite."
    assert compute_cluster_auc(logits, train) - compute_popularity_auc(train) >= MIN_AUC_GAIN, (
        f"With the head that is fitted on these embeddings, the AUC must be at least {MIN_AUC_GAIN} above popularity's."
    )


def test_shap_values_with_fitted_head_sum_to_logit(response_run):
    scorer = fit_scorer(response_run)
    customers, offers = np.mgrid[-1:6, -1:6].reshape(2, -1)

    values = ShapExplainer.from_scorer(scorer, SHAP_SAMPLE_COUNT, seed=0).explain_pairs(customers, offers)

    dimension_sums = values.customer_dimensions.sum(axis=1) + values.offer_dimensions.sum(axis=1)
    assert_same_arrays(
        {"logits": values.base_values + dimension_sums + sum(values.head_terms.values())},
        {"logits": scorer.score_pairs(customers, offers)},
        "A pair's base value and SHAP values must sum to its logit.",
        ROUNDING_TOLERANCE,
    )
