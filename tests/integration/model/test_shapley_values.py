"""The Shapley values of trained networks, against the definition and the `shap` library."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from math import factorial

import numpy as np
import pytest
import torch

from ncf_pipeline.model.ranking.explainer import ShapExplainer
from ncf_pipeline.serving.loaded_version import LoadedVersion
from ncf_pipeline.store.model_store import ModelStore
from tests.helpers.data import generate_interactions


@dataclass(frozen=True)
class ShapCase:
    """One pair's explanation. A feature vector is the customer's embedding followed by the offer's.

    Attributes:
        shap_values: The pipeline's value for each feature.
        features: The pair's feature vector.
        background: The values that replace absent features.
        compute_logits: The network, as a function of a batch of feature vectors.
    """

    shap_values: np.ndarray
    features: np.ndarray
    background: np.ndarray
    compute_logits: Callable[[np.ndarray], np.ndarray]


def build_shap_case(project, architecture, embedding_dim):
    project.write_history(generate_interactions())
    project.update_config(model={"architecture": architecture, "embedding_dim": embedding_dim})
    project.run_pipeline()
    store = ModelStore(project.store_directory)
    scorer = LoadedVersion(store, store.get_version()).scorer
    explainer = ShapExplainer.from_scorer(scorer, sample_count=512, seed=0)
    layer = scorer.embeddings.layer

    def compute_logits(feature_vectors):
        row_count = len(feature_vectors)
        customer_vectors, offer_vectors = torch.tensor(feature_vectors).float().chunk(2, dim=1)
        customers = layer.encode_customers(customer_vectors, torch.zeros(row_count))
        offers = layer.encode_offers(offer_vectors, torch.zeros(row_count))
        logits = layer.score_candidates(customers, offers, torch.arange(row_count)[:, None])
        return logits[:, 0].double().numpy()

    customer_vector = torch.from_numpy(scorer.embeddings.customer_vectors[7])
    offer_vector = torch.from_numpy(scorer.embeddings.offer_vectors[3])
    values = explainer.explain_interaction(customer_vector[None], offer_vector[None])
    return ShapCase(
        shap_values=torch.cat([values.customer_dimensions[0], values.offer_dimensions[0]]).numpy(),
        features=torch.cat([customer_vector, offer_vector]).numpy(),
        background=torch.cat([explainer.background_customer, explainer.background_offer]).numpy(),
        compute_logits=compute_logits,
    )


def compute_exact_shapley_values(case):
    """Sum each feature's weighted marginal contribution over every coalition of the other features."""
    feature_count = len(case.features)

    def evaluate_coalition(coalition):
        is_present = np.isin(range(feature_count), coalition)
        (logit,) = case.compute_logits(np.where(is_present, case.features, case.background)[None])
        return logit

    values = np.zeros(feature_count)
    for feature in range(feature_count):
        other_features = set(range(feature_count)) - {feature}
        for size in range(feature_count):
            weight = factorial(size) * factorial(feature_count - size - 1) / factorial(feature_count)
            for coalition in combinations(other_features, size):
                values[feature] += weight * (evaluate_coalition((*coalition, feature)) - evaluate_coalition(coalition))
    return values


# NeuMF has two embeddings for each id, so every case has 8 features.
@pytest.mark.parametrize(("architecture", "embedding_dim"), [("mlp", 4), ("gmf", 4), ("neumf", 2)])
def test_shap_values_with_8_features_match_exact_enumeration(project, architecture, embedding_dim):
    case = build_shap_case(project, architecture, embedding_dim)
    expected = compute_exact_shapley_values(case)
    assert np.abs(expected).max() > 1e-3
    assert case.shap_values == pytest.approx(expected, abs=1e-5)


def test_shap_values_with_64_features_match_shap_library(project):
    import shap

    case = build_shap_case(project, "mlp", embedding_dim=32)
    np.random.seed(0)
    reference_explainer = shap.KernelExplainer(case.compute_logits, case.background[None])
    expected = reference_explainer.shap_values(case.features, nsamples=8000, l1_reg=False, silent=True)
    assert np.linalg.norm(case.shap_values - expected) < 0.1 * np.linalg.norm(expected)
