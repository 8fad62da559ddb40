"""Safetensors files whose header declares what the first axis of each array indexes."""

import json
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save

from ncf_pipeline.model.spec import ModelSpec
from ncf_pipeline.store.artifacts import UndeclaredArtifactError
from ncf_pipeline.store.migrations import build_format_1_tensor_header
from ncf_pipeline.store.serialization import JsonObject, parse_model_spec, serialize_model_spec

# The header is one JSON value, because safetensors writes several metadata keys in an unstable order.
HEADER_KEY = "ncf_pipeline"


class Axis(StrEnum):
    CUSTOMER = "customer"  # one row for each customer, in the order of the version's customer ids
    OFFER = "offer"
    PAIR = "pair"  # one row for each entry of a list of (customer, offer) pairs
    SHARED = "shared"  # no customer's data


@dataclass(frozen=True)
class DeclaredArray:
    """An array with its first axis. For `Axis.PAIR`, `customer_index` names the array of the pairs' customers."""

    values: np.ndarray
    axis: Axis
    customer_index: str | None = None

    def __post_init__(self) -> None:
        if (self.axis is Axis.PAIR) != (self.customer_index is not None):
            raise UndeclaredArtifactError(
                f"customer_index must be set exactly for Axis.PAIR, got {self.customer_index!r} for {self.axis!r}."
            )


@dataclass(frozen=True)
class TensorFile:
    """Arrays named "GROUP.NAME", and the spec of each group that is a model's checkpoint."""

    arrays: dict[str, DeclaredArray]
    specs: dict[str, ModelSpec] = field(default_factory=dict)

    def get_group(self, group: str, axis: Axis | None = None) -> dict[str, np.ndarray]:
        """Return the arrays of `group` by their names within it, optionally only those along `axis`."""
        prefix = f"{group}."
        return {
            name.removeprefix(prefix): array.values
            for name, array in self.arrays.items()
            if name.startswith(prefix) and axis in (None, array.axis)
        }

    def drop_customer_rows(self, is_retained: np.ndarray) -> TensorFile:
        """Return the arrays for the customers in the mask `is_retained`, with the pairs' customers renumbered."""
        new_customer_indices = np.cumsum(is_retained) - 1
        arrays = {}
        for name, array in self.arrays.items():
            values = array.values
            if array.axis is Axis.CUSTOMER:
                values = values[is_retained]
            elif array.customer_index:
                values = values[is_retained[self.arrays[array.customer_index].values]]
                if name == array.customer_index:
                    values = new_customer_indices.astype(values.dtype)[values]
            arrays[name] = replace(array, values=values)
        return replace(self, arrays=arrays)


def declare_group(group: str, axis: Axis, arrays: dict[str, np.ndarray]) -> dict[str, DeclaredArray]:
    return {f"{group}.{name}": DeclaredArray(values, axis) for name, values in arrays.items()}


def declare_pairs(group: str, customer_index: str, arrays: dict[str, np.ndarray]) -> dict[str, DeclaredArray]:
    """Declare the parallel `arrays` of one list of pairs. `arrays[customer_index]` holds the customers."""
    index_name = f"{group}.{customer_index}"
    return {f"{group}.{name}": DeclaredArray(values, Axis.PAIR, index_name) for name, values in arrays.items()}


def save_tensor_file(path: Path, tensor_file: TensorFile) -> None:
    header = {
        "arrays": {
            name: {"axis": array.axis, "customer_index": array.customer_index}
            for name, array in tensor_file.arrays.items()
        },
        "specs": {group: serialize_model_spec(spec) for group, spec in tensor_file.specs.items()},
    }
    arrays = {name: np.asarray(array.values, order="C") for name, array in tensor_file.arrays.items()}
    path.write_bytes(save(arrays, {HEADER_KEY: json.dumps(header, sort_keys=True)}))


def load_tensor_file(path: Path) -> TensorFile:
    """Load the file at `path`. Raises `UndeclaredArtifactError` if it has an array without a declared axis."""
    values_by_name = load_file(path)
    _, header = _read_header(path)
    header = header or build_format_1_tensor_header(values_by_name)
    _check_declared(path, list(values_by_name), header)
    arrays = {}
    for name, values in values_by_name.items():
        declaration = header["arrays"][name]
        arrays[name] = DeclaredArray(values, Axis(declaration["axis"]), declaration.get("customer_index"))
    return TensorFile(arrays, {group: parse_model_spec(spec) for group, spec in header["specs"].items()})


def check_tensor_declarations(path: Path) -> None:
    """Raise `UndeclaredArtifactError` unless the newly written file at `path` declares all its arrays."""
    names, header = _read_header(path)
    _check_declared(path, names, header or {"arrays": {}})


def _read_header(path: Path) -> tuple[list[str], JsonObject | None]:
    """Return the names of the file's arrays, and its header if it has one."""
    with safe_open(path, framework="numpy") as file:
        metadata = file.metadata() or {}
        return list(file.keys()), json.loads(metadata[HEADER_KEY]) if HEADER_KEY in metadata else None


def _check_declared(path: Path, names: list[str], header: JsonObject) -> None:
    if undeclared_names := sorted(set(names) - set(header["arrays"])):
        raise UndeclaredArtifactError(
            f"Customers cannot be erased from {path}: no axis is declared for {', '.join(undeclared_names)}."
        )
