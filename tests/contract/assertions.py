"""Assertions on embeddings, checkpoints and inputs. Each failure message starts with the rule that was broken."""

from dataclasses import fields, is_dataclass

import numpy as np

from ncf_pipeline.model.checkpoint import Checkpoint
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.recommenders.base import EpochResult, Recommender

NamedArrays = dict[str, np.ndarray]

# For results whose float32 sums may be computed in another order.
ROUNDING_TOLERANCE = 1e-4
ALL_ROWS = slice(None)


def copy_embedding_arrays(
    embeddings: Embeddings, customers: np.ndarray | slice = ALL_ROWS, offers: np.ndarray | slice = ALL_ROWS
) -> NamedArrays:
    """Return the rows `customers` and `offers` of every array, and the interaction layer's weights."""
    arrays = {f"interaction_layer.{name}": array for name, array in embeddings.layer.to_arrays().items()}
    for name in ("customer_vectors", "customer_biases", "customer_counts"):
        arrays[name] = getattr(embeddings, name)[customers]
    for name in ("offer_vectors", "offer_biases", "offer_priors", "offer_counts"):
        arrays[name] = getattr(embeddings, name)[offers]
    return {name: array.copy() for name, array in arrays.items()}


def copy_checkpoint_arrays(checkpoint: Checkpoint) -> NamedArrays:
    groups = ("customer_arrays", "offer_arrays", "shared_arrays")
    return {
        f"{group}[{name!r}]": array.copy() for group in groups for name, array in getattr(checkpoint, group).items()
    }


def copy_input_arrays(value: object, path: str) -> NamedArrays:
    """Return every array in the dataclass `value`, recursively, including those that `Interactions` caches."""
    if isinstance(value, np.ndarray):
        return {path: value.copy()}
    if not is_dataclass(value):
        return {}
    names = [field.name for field in fields(value)]
    if isinstance(value, Interactions):
        names += ["counts_by_customer", "counts_by_offer", "responses"]
    arrays = {}
    for name in names:
        arrays |= copy_input_arrays(getattr(value, name), f"{path}.{name}")
    return arrays


def assert_same_arrays(actual: NamedArrays, expected: NamedArrays, rule: str, tolerance: float = 0) -> None:
    assert actual.keys() == expected.keys(), f"{rule} Got the arrays {sorted(actual)}, expected {sorted(expected)}."
    for name, expected_array in expected.items():
        actual_array = actual[name]
        assert actual_array.shape == expected_array.shape, (
            f"{rule} {name} has the shape {actual_array.shape}, expected {expected_array.shape}."
        )
        is_close = np.isclose(actual_array, expected_array, rtol=tolerance, atol=tolerance, equal_nan=True)
        assert is_close.all(), f"{rule} {name} differs in {np.count_nonzero(~is_close)} of {is_close.size} values."


def assert_valid_epochs(epochs: list[EpochResult], method_name: str) -> None:
    assert epochs, f"{method_name} must yield at least once."
    for epoch in epochs:
        assert isinstance(epoch, EpochResult), f"{method_name} must yield EpochResult objects, got {epoch!r}."
        assert np.isfinite(epoch.loss), f"{method_name} must yield a finite loss, got {epoch.loss}."


def assert_valid_embeddings(embeddings: Embeddings, model: Recommender) -> None:
    """Assert the shapes and dtypes in the docstring of `Embeddings`, and that every value is finite."""
    customer_count, offer_count = model.matrix_shape
    embedding_dim = model.spec.embedding_dim
    expected_types = {
        "customer_vectors": ((customer_count, embedding_dim), "float32"),
        "offer_vectors": ((offer_count, embedding_dim), "float32"),
        "customer_biases": ((customer_count,), "float32"),
        "offer_biases": ((offer_count,), "float32"),
        "offer_priors": ((offer_count,), "float32"),
        "customer_counts": ((customer_count,), "int64"),
        "offer_counts": ((offer_count,), "int64"),
    }
    for name, (shape, dtype) in expected_types.items():
        array = getattr(embeddings, name)
        assert isinstance(array, np.ndarray), f"Embeddings.{name} must be a NumPy array, got {type(array)}."
        assert array.shape == shape, f"Embeddings.{name} must have the shape {shape}, got {array.shape}."
        assert array.dtype == dtype, f"Embeddings.{name} must have the dtype {dtype}, got {array.dtype}."
        assert np.isfinite(array).all(), f"Embeddings.{name} must be finite, including the rows without events."
        assert min(array.strides) >= 0, f"Embeddings.{name} must be a valid PyTorch tensor: copy a reversed view."
    assert sum(embeddings.branch_dims) == embedding_dim, (
        f"The interaction layer's branch sizes {embeddings.branch_dims} must sum to spec.embedding_dim={embedding_dim}."
    )
    assert not any(tensor.requires_grad or not tensor.is_cpu for tensor in embeddings.layer.tensors), (
        "The tensors of Embeddings.interaction_layer must be detached and on the CPU."
    )


def assert_counts_match(embeddings: Embeddings, interactions: Interactions) -> None:
    actual = {"customer_counts": embeddings.customer_counts, "offer_counts": embeddings.offer_counts}
    expected = {
        "customer_counts": np.bincount(interactions.customers, minlength=interactions.customer_count),
        "offer_counts": np.bincount(interactions.offers, minlength=interactions.offer_count),
    }
    rule = "After training, the counts must equal the data's counts_by_customer and counts_by_offer."
    assert_same_arrays(actual, expected, rule)


def assert_declared_axes(model: Recommender) -> None:
    checkpoint = model.to_checkpoint()
    customer_count, offer_count = model.matrix_shape
    for group, row_count in {"customer_arrays": customer_count, "offer_arrays": offer_count}.items():
        for name, array in getattr(checkpoint, group).items():
            assert array.shape[:1] == (row_count,), (
                f"Checkpoint.{group}[{name!r}] must have one row for each of {row_count} ids, got {array.shape}."
            )
