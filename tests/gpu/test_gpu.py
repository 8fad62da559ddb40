"""Training on a GPU. These tests need only PyTorch, NumPy, Numba, PyArrow and pytest:

python -m pytest --noconftest tests/gpu
"""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from benchmarks.synthetic_data import SyntheticDataset, generate_impressions, to_model_inputs
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.validation_sample import ValidationSample
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.evaluation.health import find_health_error
from ncf_pipeline.model.fitting import ModelFitter
from ncf_pipeline.model.recommenders.registry import RECOMMENDERS
from ncf_pipeline.model.selection import select_architecture

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")

MODEL_SETTINGS = [
    {"architecture": "auto"},
    *({"architecture": architecture} for architecture in RECOMMENDERS),
    {"architecture": "mlp", "hidden_dims": (16, 8)},
    {"architecture": "dot", "loss": "softmax"},
]


@dataclass(frozen=True)
class TrainedEmbeddings:
    """Embeddings from the same data and settings. `gpu` and `gpu_repeat` were trained with `device = "auto"`."""

    validation: ValidationSample
    gpu: Embeddings
    gpu_repeat: Embeddings
    cpu: Embeddings
    released_gpu_bytes: int


def train_embeddings(interactions, split, config):
    """Train from scratch, and then incrementally from that result."""
    fitter = ModelFitter(interactions, split, config)
    full_models = fitter.fit_full(select_architecture(split, config).spec)
    incremental_models = fitter.fit_incremental(full_models.evaluation_model, full_models.baseline_model)
    return incremental_models.evaluation_model.compute_embeddings(split.train_dataset)


def list_weights(embeddings):
    tables = [
        embeddings.customer_vectors,
        embeddings.offer_vectors,
        embeddings.customer_biases,
        embeddings.offer_biases,
    ]
    return [*tables, *embeddings.layer.to_arrays().values()]


def score_candidates_on_gpu(embeddings, customer_indices, offer_indices):
    layer = embeddings.layer.map_tensors(torch.Tensor.cuda)
    customer_arrays = embeddings.customer_vectors[customer_indices], embeddings.customer_biases[customer_indices]
    offer_arrays = embeddings.offer_vectors, embeddings.offer_biases + embeddings.offer_priors
    customers = layer.encode_customers(*(torch.tensor(array).cuda() for array in customer_arrays))
    offers = layer.encode_offers(*(torch.tensor(array).cuda() for array in offer_arrays))
    return layer.score_candidates(customers, offers, torch.tensor(offer_indices).cuda()).cpu().numpy()


@pytest.fixture(scope="module", params=["responses", "impressions"])
def model_inputs(request):
    if request.param == "responses":
        history = SyntheticDataset(customer_count=4000, offer_count=500).generate_responses(120_000)
    else:
        history = generate_impressions(customer_count=1000, offer_count=80, event_count=150_000)
    return to_model_inputs(history)


@pytest.fixture(scope="module", params=MODEL_SETTINGS, ids=str)
def trained(request, model_inputs):
    interactions, split = model_inputs
    gpu_config = ModelConfig(device="auto", **request.param)
    cpu_config = ModelConfig(device="cpu", **request.param)
    torch.cuda.reset_peak_memory_stats()
    gpu_embeddings = train_embeddings(interactions, split, gpu_config)
    released_gpu_bytes = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    return TrainedEmbeddings(
        validation=split.validation_sample,
        gpu=gpu_embeddings,
        gpu_repeat=train_embeddings(interactions, split, gpu_config),
        cpu=train_embeddings(interactions, split, cpu_config),
        released_gpu_bytes=released_gpu_bytes,
    )


def test_training_with_auto_device_uses_gpu(trained):
    assert trained.released_gpu_bytes > 0


def test_gpu_training_passes_health_check(trained):
    assert find_health_error(trained.gpu) is None


def test_gpu_training_with_same_seed_gives_identical_weights(trained):
    np.testing.assert_equal(list_weights(trained.gpu_repeat), list_weights(trained.gpu))


def test_gpu_weights_scored_on_cpu_give_same_logits(trained):
    sample = trained.validation
    cpu_logits = trained.gpu.score_candidates(sample.customers, sample.offers)
    gpu_logits = score_candidates_on_gpu(trained.gpu, sample.customers, sample.offers)
    np.testing.assert_allclose(cpu_logits, gpu_logits, atol=1e-4)


def test_gpu_training_matches_cpu_validation_score(trained):
    gpu_score = trained.validation.score_embeddings(trained.gpu).mean()
    cpu_score = trained.validation.score_embeddings(trained.cpu).mean()
    assert gpu_score == pytest.approx(cpu_score, rel=0.03)
