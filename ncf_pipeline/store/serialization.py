"""Conversion between the store's records and JSON documents.

Every stored field declares its key with `Field(alias=...)`, so renaming a field does not change the store format.
"""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.model.spec import ModelSpec

JsonObject = dict[str, Any]


class CorruptStoreError(PipelineError):
    """A file of the store is missing, unreadable, or does not match its checksum."""


# Building an adapter takes milliseconds, so each type's is built once, on first use.
_get_type_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def serialize_record(record: object) -> JsonObject:
    return _get_type_adapter(type(record)).dump_python(record, mode="json", by_alias=True)


def parse_record[T](record_type: type[T], document: JsonObject) -> T:
    """Return the `record_type` in `document`, ignoring other keys. Raises `ValueError` if it is invalid."""
    return _get_type_adapter(record_type).validate_python(document)


def read_document[T](path: Path, parse_document: Callable[[JsonObject], T]) -> T:
    """Return `parse_document` of the JSON file at `path`, and report any defect in it as a `CorruptStoreError`."""
    try:
        return parse_document(json.loads(path.read_bytes()))
    except FileNotFoundError, ValueError, KeyError, TypeError:
        raise CorruptStoreError(f"{path} is missing or corrupt; restore it from a backup.") from None


def serialize_model_spec(spec: ModelSpec) -> JsonObject:
    return {
        "architecture": spec.architecture,
        "embedding_dim": spec.embedding_dim,
        "hyperparameters": spec.hyperparameters,
    }


def parse_model_spec(document: JsonObject) -> ModelSpec:
    hyperparameters = {
        name: tuple(value) if isinstance(value, list) else value for name, value in document["hyperparameters"].items()
    }
    return ModelSpec(document["architecture"], document["embedding_dim"], hyperparameters)
