"""Round trips between the model's objects and tensor files."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest
import torch

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.interaction_layer import DenseLayer, InteractionLayer
from ncf_pipeline.model.ranking.scorer import FactorizedScorer, HeadParameters
from ncf_pipeline.model.spec import ModelSpec
from ncf_pipeline.serving import model_files
from ncf_pipeline.serving.model_files import EvaluationCheckpoints, InteractionPairs
from ncf_pipeline.store.tensor_files import load_tensor_file
from tests.unit.store.builders import extract_format_1_files

CUSTOMER_COUNT = 3
OFFER_COUNT = 5
EMBEDDING_DIM = 4
MATRIX_SHAPE = (CUSTOMER_COUNT, OFFER_COUNT)
PAIRS = PairSet.from_arrays(np.array([0, 1, 2, 2]), np.array([4, 0, 1, 3]), MATRIX_SHAPE)


@pytest.fixture
def generate_array():
    generator = np.random.default_rng(0)
    return lambda *shape: generator.standard_normal(shape, np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture
def embeddings(generate_array):
    return Embeddings(
        customer_vectors=generate_array(CUSTOMER_COUNT, EMBEDDING_DIM),
        offer_vectors=generate_array(OFFER_COUNT, EMBEDDING_DIM),
        customer_biases=generate_array(CUSTOMER_COUNT),
        offer_biases=generate_array(OFFER_COUNT),
        offer_priors=generate_array(OFFER_COUNT),
        customer_counts=np.arange(CUSTOMER_COUNT),
        offer_counts=np.arange(OFFER_COUNT),
    )


@pytest.fixture
def head(generate_array):
    return HeadParameters(
        customer_gains=generate_array(CUSTOMER_COUNT),
        customer_mean_logits=generate_array(CUSTOMER_COUNT),
        history_embeddings=generate_array(CUSTOMER_COUNT, EMBEDDING_DIM),
        customer_biases=generate_array(CUSTOMER_COUNT),
        offer_gains=generate_array(OFFER_COUNT),
        offer_mean_logits=generate_array(OFFER_COUNT),
        offer_trends=generate_array(OFFER_COUNT),
        offer_biases=generate_array(OFFER_COUNT),
        is_imputed=generate_array(OFFER_COUNT) > 0,
        repeat_pairs=PAIRS,
        repeat_terms=generate_array(len(PAIRS)),
        fallback_bias=generate_array(1),
    )


def convert_to_builtins(value):
    """Return nested dataclasses and arrays in a form that `==` compares, including each array's dtype and shape."""
    if isinstance(value, np.ndarray | torch.Tensor):
        return str(value.dtype), tuple(value.shape), value.tolist()
    if is_dataclass(value):
        return {field.name: convert_to_builtins(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: convert_to_builtins(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(convert_to_builtins, value))
    return value


@pytest.mark.parametrize("has_baseline", [False, True])
def test_checkpoints_saved_and_loaded_are_equal(path, generate_array, has_baseline):
    model = Checkpoint(
        ModelSpec("example", EMBEDDING_DIM, {"layer_sizes": (8, 2), "dropout": 0.5, "activation": "relu"}),
        customer_arrays={"sequences": generate_array(CUSTOMER_COUNT, 2)},
        offer_arrays={"transposed": generate_array(2, OFFER_COUNT).T},
        shared_arrays={"layers.0.weight": generate_array(2, 2), "temperature": generate_array()},
    )
    baseline = Checkpoint(ModelSpec("dot", 2), customer_arrays={"sequences": generate_array(CUSTOMER_COUNT)})
    checkpoints = EvaluationCheckpoints(model, baseline if has_baseline else None)
    model_files.save_checkpoints(path, checkpoints)
    assert convert_to_builtins(model_files.load_checkpoints(path)) == convert_to_builtins(checkpoints)


@pytest.mark.parametrize("flags", [{}, {"encodes_cold_customers": True}, {"encodes_cold_offers": True}])
def test_embeddings_dot_product_saved_and_loaded_are_equal(path, embeddings, flags):
    embeddings = replace(embeddings, **flags)
    model_files.save_embeddings(path, embeddings)
    assert convert_to_builtins(model_files.load_embeddings(path)) == convert_to_builtins(embeddings)


@pytest.mark.parametrize(
    ("product_dim", "weight_shapes"),
    [(4, []), (0, [(3, 8), (2, 3), (1, 2)]), (2, [(3, 4), (1, 3)])],
    ids=["gmf", "mlp", "neumf"],
)
def test_embeddings_with_layer_saved_and_loaded_are_equal(path, embeddings, generate_array, product_dim, weight_shapes):
    def generate_tensor(*shape):
        return torch.from_numpy(generate_array(*shape))

    mlp_layers = tuple(
        DenseLayer(generate_tensor(output_dim, input_dim), generate_tensor(output_dim))
        for output_dim, input_dim in weight_shapes
    )
    embeddings = replace(embeddings, interaction_layer=InteractionLayer(generate_tensor(product_dim), mlp_layers))
    model_files.save_embeddings(path, embeddings)
    assert convert_to_builtins(model_files.load_embeddings(path)) == convert_to_builtins(embeddings)


def test_scorer_saved_and_loaded_is_equal(path, embeddings, head):
    model_files.save_scorer(path, FactorizedScorer(embeddings, head))
    scorer = model_files.load_scorer(path)
    assert convert_to_builtins((scorer.embeddings, scorer.head)) == convert_to_builtins((embeddings, head))


@pytest.mark.parametrize(
    "refused", [PairSet.create_empty(MATRIX_SHAPE), PairSet.from_arrays(np.array([1]), np.array([2]), MATRIX_SHAPE)]
)
def test_pairs_saved_and_loaded_are_equal(path, refused):
    pairs = InteractionPairs(PAIRS, refused)
    model_files.save_pairs(path, pairs)
    assert convert_to_builtins(model_files.load_pairs(path, MATRIX_SHAPE)) == convert_to_builtins(pairs)


@pytest.mark.parametrize(
    ("file_name", "load_file", "save_file"),
    [
        ("blind.safetensors", model_files.load_checkpoints, model_files.save_checkpoints),
        ("weights.safetensors", model_files.load_scorer, model_files.save_scorer),
        ("pairs.safetensors", lambda path: model_files.load_pairs(path, (79, 25)), model_files.save_pairs),
    ],
    ids=["checkpoints", "scorer", "pairs"],
)
def test_format_1_file_loaded_and_saved_keeps_names_axes_and_values(tmp_path, path, file_name, load_file, save_file):
    extract_format_1_files(tmp_path, f"2025-03-10.1/{file_name}")
    original_path = tmp_path / "ncf_store/versions/2025-03-10.1" / file_name
    save_file(path, load_file(original_path))
    expected_arrays = convert_to_builtins(load_tensor_file(original_path).arrays)
    assert convert_to_builtins(load_tensor_file(path).arrays) == expected_arrays
