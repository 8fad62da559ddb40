"""Serializers between the model's objects and tensor files. The array names here are part of the store format."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.data.pairs import MatrixShape, PairSet
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.interaction_layer import InteractionLayer
from ncf_pipeline.model.ranking.scorer import FactorizedScorer, HeadParameters
from ncf_pipeline.store.tensor_files import (
    Axis,
    DeclaredArray,
    TensorFile,
    declare_group,
    declare_pairs,
    load_tensor_file,
    save_tensor_file,
)


@dataclass(frozen=True)
class EvaluationCheckpoints:
    """The models that were trained without the holdout. The next version is warm-started from them."""

    model: Checkpoint
    baseline: Checkpoint | None


@dataclass(frozen=True)
class InteractionPairs:
    """The pairs of a version's history that can be ineligible."""

    responded: PairSet
    refused: PairSet


def save_checkpoints(path: Path, checkpoints: EvaluationCheckpoints) -> None:
    checkpoints_by_group = {"network": checkpoints.model}
    if checkpoints.baseline:
        checkpoints_by_group["baseline"] = checkpoints.baseline
    arrays: dict[str, DeclaredArray] = {}
    for group, checkpoint in checkpoints_by_group.items():
        arrays |= declare_group(group, Axis.CUSTOMER, checkpoint.customer_arrays)
        arrays |= declare_group(group, Axis.OFFER, checkpoint.offer_arrays)
        arrays |= declare_group(group, Axis.SHARED, checkpoint.shared_arrays)
    specs = {group: checkpoint.spec for group, checkpoint in checkpoints_by_group.items()}
    save_tensor_file(path, TensorFile(arrays, specs))


def load_checkpoints(path: Path) -> EvaluationCheckpoints:
    file = load_tensor_file(path)
    checkpoints_by_group = {
        group: Checkpoint(
            spec=spec,
            customer_arrays=file.get_group(group, Axis.CUSTOMER),
            offer_arrays=file.get_group(group, Axis.OFFER),
            shared_arrays=file.get_group(group, Axis.SHARED),
        )
        for group, spec in file.specs.items()
    }
    return EvaluationCheckpoints(checkpoints_by_group["network"], checkpoints_by_group.get("baseline"))


def save_embeddings(path: Path, embeddings: Embeddings) -> None:
    save_tensor_file(path, TensorFile(_serialize_embeddings(embeddings)))


def load_embeddings(path: Path) -> Embeddings:
    return _parse_embeddings(load_tensor_file(path))


def save_scorer(path: Path, scorer: FactorizedScorer) -> None:
    save_tensor_file(path, TensorFile(_serialize_embeddings(scorer.embeddings) | _serialize_head(scorer.head)))


def load_scorer(path: Path) -> FactorizedScorer:
    file = load_tensor_file(path)
    return FactorizedScorer(_parse_embeddings(file), _parse_head(file))


def save_pairs(path: Path, pairs: InteractionPairs) -> None:
    responded = {"responded_customer": pairs.responded.customers, "responded_offer": pairs.responded.offers}
    refused = {"refused_customer": pairs.refused.customers, "refused_offer": pairs.refused.offers}
    arrays = declare_pairs("pairs", "responded_customer", responded) | declare_pairs(
        "pairs", "refused_customer", refused
    )
    save_tensor_file(path, TensorFile(arrays))


def load_pairs(path: Path, matrix_shape: MatrixShape) -> InteractionPairs:
    arrays = load_tensor_file(path).get_group("pairs")
    return InteractionPairs(
        responded=PairSet(arrays["responded_customer"], arrays["responded_offer"], matrix_shape),
        refused=PairSet(arrays["refused_customer"], arrays["refused_offer"], matrix_shape),
    )


def _serialize_embeddings(embeddings: Embeddings) -> dict[str, DeclaredArray]:
    """Each row of `customers` and `offers` is a vector followed by its bias."""
    customer_arrays = {
        "customers": np.column_stack([embeddings.customer_vectors, embeddings.customer_biases]),
        "customers_seen": embeddings.customer_counts,
    }
    offer_arrays = {
        "offers": np.column_stack([embeddings.offer_vectors, embeddings.offer_biases]),
        "offers_seen": embeddings.offer_counts,
        "offers_prior": embeddings.offer_priors,
    }
    flags = {
        "encodes_cold_customers": embeddings.encodes_cold_customers,
        "encodes_cold_offers": embeddings.encodes_cold_offers,
        "encodes_offer_attributes": embeddings.encodes_offer_attributes,
        "predicts_next_basket": embeddings.predicts_next_basket,
    }
    shared_arrays = embeddings.layer.to_arrays() | {name: np.ones(1, bool) for name, is_set in flags.items() if is_set}
    return (
        declare_group("network", Axis.CUSTOMER, customer_arrays)
        | declare_group("network", Axis.OFFER, offer_arrays)
        | declare_group("network", Axis.SHARED, shared_arrays)
    )


def _parse_embeddings(file: TensorFile) -> Embeddings:
    arrays = file.get_group("network")
    layer = InteractionLayer.from_arrays(arrays)
    return Embeddings(
        customer_vectors=arrays["customers"][:, :-1],
        offer_vectors=arrays["offers"][:, :-1],
        customer_biases=arrays["customers"][:, -1],
        offer_biases=arrays["offers"][:, -1],
        offer_priors=arrays["offers_prior"],
        customer_counts=arrays["customers_seen"],
        offer_counts=arrays["offers_seen"],
        interaction_layer=None if layer.is_dot_product else layer,
        encodes_cold_customers="encodes_cold_customers" in arrays,
        encodes_cold_offers="encodes_cold_offers" in arrays,
        encodes_offer_attributes="encodes_offer_attributes" in arrays,
        predicts_next_basket="predicts_next_basket" in arrays,
    )


def _serialize_head(head: HeadParameters) -> dict[str, DeclaredArray]:
    customer_arrays = {
        "customer_gain": head.customer_gains,
        "customer_centre": head.customer_mean_logits,
        "customer_likes": head.history_embeddings,
        "customer_level": head.customer_biases,
    }
    offer_arrays = {
        "offer_gain": head.offer_gains,
        "offer_baseline": head.offer_mean_logits,
        "offer_trend": head.offer_trends,
        "offer_standing": head.offer_biases,
        "offer_attributed": head.is_imputed,
    }
    repeat_arrays = {
        "past_customer": head.repeat_pairs.customers,
        "past_offer": head.repeat_pairs.offers,
        "past_term": head.repeat_terms,
    }
    shared_arrays = {"fallback_level": head.fallback_bias}
    if head.is_baseline:
        shared_arrays["is_baseline"] = np.ones(1, bool)
    return (
        declare_group("head", Axis.CUSTOMER, customer_arrays)
        | declare_group("head", Axis.OFFER, offer_arrays)
        | declare_pairs("head", "past_customer", repeat_arrays)
        | declare_group("head", Axis.SHARED, shared_arrays)
    )


def _parse_head(file: TensorFile) -> HeadParameters:
    arrays = file.get_group("head")
    matrix_shape = len(arrays["customer_gain"]), len(arrays["offer_gain"])
    return HeadParameters(
        customer_gains=arrays["customer_gain"],
        customer_mean_logits=arrays["customer_centre"],
        history_embeddings=arrays["customer_likes"],
        customer_biases=arrays["customer_level"],
        offer_gains=arrays["offer_gain"],
        offer_mean_logits=arrays["offer_baseline"],
        offer_trends=arrays["offer_trend"],
        offer_biases=arrays["offer_standing"],
        is_imputed=arrays["offer_attributed"],
        repeat_pairs=PairSet(arrays["past_customer"], arrays["past_offer"], matrix_shape),
        repeat_terms=arrays["past_term"],
        fallback_bias=arrays["fallback_level"],
        is_baseline="is_baseline" in arrays,
    )
