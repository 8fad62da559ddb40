"""The published scores, recomputed with NumPy from the published embeddings and the stored weights."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.helpers.data import generate_interactions


def load_trained_embeddings(project, entity, ids):
    """Return the row indices and the embeddings of `ids`, with the alignment to the parent version undone.

    Args:
        project: The project whose champion is read.
        entity: "customer" or "offer".
        ids: The ids to look up, which may repeat.
    """
    published = dict(project.fetch_rows(f"SELECT {entity}_id, embedding FROM {entity}_embeddings ORDER BY {entity}_id"))
    rotation = np.array(project.read_manifest()["alignment"][entity])
    embeddings = np.array(list(published.values())) @ rotation.T
    index_by_id = {entity_id: index for index, entity_id in enumerate(published)}
    indices = np.array([index_by_id[entity_id] for entity_id in ids])
    return indices, embeddings[indices]


def test_mlp_scores_after_incremental_run_match_reference_formula(project):
    project.write_history(generate_interactions()).update_config(model={"architecture": "mlp"})
    project.run_partitions("2025-03-09", "2025-03-10")
    rows = [row for row in project.get_scores() if row.source == "model"]
    weights = load_file(project.get_version_directory() / "weights.safetensors")
    customers, customer_embeddings = load_trained_embeddings(project, "customer", [row.customer_id for row in rows])
    offers, offer_embeddings = load_trained_embeddings(project, "offer", [row.offer_id for row in rows])

    mlp_input = np.hstack([customer_embeddings, offer_embeddings])
    hidden = np.maximum(0, mlp_input @ weights["network.layers.0.weight"].T + weights["network.layers.0.bias"])
    network_logits = hidden @ weights["network.layers.1.weight"][0] + weights["network.layers.1.bias"]
    network_logits += weights["network.customers"][customers, -1]
    network_logits += weights["network.offers"][offers, -1]
    network_logits += weights["network.offers_prior"][offers]

    centred_logits = network_logits - weights["head.offer_baseline"][offers]
    centred_logits -= weights["head.customer_centre"][customers]
    lift = weights["head.customer_gain"][customers] * centred_logits
    normalized_offer_embeddings = offer_embeddings / np.linalg.norm(offer_embeddings, axis=1, keepdims=True)
    similarity = (weights["head.customer_likes"][customers] * normalized_offer_embeddings).sum(axis=1)
    logits = weights["head.offer_gain"][offers] * (lift + similarity)
    logits += weights["head.offer_trend"][offers]
    logits += weights["head.offer_standing"][offers]
    logits += weights["head.customer_level"][customers]

    assert lift.std() > 0.01, "The network must contribute to the scores, or its formula is untested."
    assert [row.score for row in rows] == pytest.approx(1 / (1 + np.exp(-logits)), rel=1e-4)
