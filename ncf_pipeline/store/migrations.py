"""Upgrade the documents of an older store format, in memory, as they are read.

Opening a store rewrites nothing. A document is written in the current format the next time that it changes.

To change the format, increment `STORE_FORMAT`, add a function for each kind of document that changes, and add a store
of the previous format to `tests/fixtures/`. A migration spells out its keys, and is never edited after its release.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.store.serialization import JsonObject

STORE_FORMAT = 2

Migrations = Mapping[int, Callable[[JsonObject], JsonObject]]

FORMAT_1_HEAD_WEIGHT_NAMES = {
    "lift": "personalization",
    "lift_by_activity": "personalization_by_activity",
    "likeness_to_latest": "similarity_to_latest",
    "likeness_to_recent": "similarity_to_recent",
    "appeal": "residual_offer_bias",
    "promise": "content_prior",
    "constant": "intercept",
    "warm": "is_warm",
    "centre": "customer_mean_logit",
    "taken": "has_responded",
    "taken_once": "has_one_response",
    "times_taken": "response_count",
    "visits": "session_count",
    "taken_lately": "response_count_14d",
    "taken_this_season": "response_count_60d",
    "days_since_taken": "days_since_last_response",
    "days_of_taking": "response_span_days",
    "taste_if_taken": "repeat_discount",
}
# Every array that format 1 wrote, by a pattern of its name.
FORMAT_1_ARRAY_DECLARATIONS: dict[str, JsonObject] = {
    r"(network|baseline)\.customers(_seen)?": {"axis": "customer"},
    r"(network|baseline)\.offers(_seen|_prior)?": {"axis": "offer"},
    r"(network|baseline)\.(h|layers\.\d+\.(weight|bias))": {"axis": "shared"},
    r"head\.customer_(gain|centre|likes|level)": {"axis": "customer"},
    r"head\.offer_(gain|baseline|trend|standing|attributed)": {"axis": "offer"},
    r"head\.fallback_level": {"axis": "shared"},
    r"head\.past_(customer|offer|term)": {"axis": "pair", "customer_index": "head.past_customer"},
    r"pairs\.responded_(customer|offer)": {"axis": "pair", "customer_index": "pairs.responded_customer"},
    r"pairs\.refused_(customer|offer)": {"axis": "pair", "customer_index": "pairs.refused_customer"},
}


def _build_format_1_spec(architecture: str, product_dim: int, mlp_dim: int, hidden_dims: list[int]) -> JsonObject:
    hyperparameters = {"product_dim": product_dim, "mlp_dim": mlp_dim, "hidden_dims": hidden_dims}
    return {"architecture": architecture, "embedding_dim": product_dim + mlp_dim, "hyperparameters": hyperparameters}


def _upgrade_format_1_manifest(manifest: JsonObject) -> JsonObject:
    """Format 2 describes any model where format 1 described an NCF network, and renames the head's weights."""
    upgraded = {key: value for key, value in manifest.items() if key not in ("shape", "staged")}
    if shape := manifest.get("shape"):
        upgraded["model_spec"] = _build_format_1_spec(
            shape["architecture"], shape["product_dim"], shape["mlp_dim"], shape["hidden_dims"]
        )
        upgraded["branch_dims"] = [shape["product_dim"], shape["mlp_dim"]]
    if weights := manifest.get("head"):
        upgraded["head"] = {FORMAT_1_HEAD_WEIGHT_NAMES.get(name, name): weight for name, weight in weights.items()}
    return upgraded


def _upgrade_format_1_registry(registry: JsonObject) -> JsonObject:
    """Format 1 has no revisions, and does not record when it last erased a customer.

    Each change of champion becomes a revision. An erasure may have followed any version.
    """
    revisions = [
        {"revision": number, "cause": period["cause"], "version": period["version"], "created_at": period["live_from"]}
        for number, period in enumerate(registry["spells"], start=1)
    ]
    counters_at_erasure = registry["counters"] if registry["forgotten"] else {}
    return registry | {"revisions": revisions, "counters_at_erasure": counters_at_erasure}


# Each function upgrades a document from the format of its key to the next. A format without one changed nothing.
MANIFEST_MIGRATIONS: Migrations = {1: _upgrade_format_1_manifest}
REGISTRY_MIGRATIONS: Migrations = {1: _upgrade_format_1_registry}


def migrate_document(document: JsonObject, migrations: Migrations, path: Path) -> JsonObject:
    """Return `document`, which was read from `path`, in the current format."""
    document_format = int(document["format"])
    if document_format > STORE_FORMAT:
        raise PipelineError(
            f"{path} has store format {document_format}, and this release reads up to format {STORE_FORMAT}; "
            "upgrade ncf_pipeline."
        )
    for source_format in range(document_format, STORE_FORMAT):
        if source_format in migrations:
            document = migrations[source_format](document)
    return document | {"format": STORE_FORMAT}


def upgrade_format_1_serving_period(document: JsonObject | list[int]) -> JsonObject:
    """Format 1 stored the period as a list of its start and its end."""
    if isinstance(document, dict):
        return document
    start, end = document
    return {"start": start, "end": end, "follows_clock": False}


def upgrade_format_1_refusals(refusals: Any, serving_start: int) -> Any:
    """Format 1 stored only the pairs, as an Arrow table. Each was refused before `serving_start`, and not lifted."""
    import pyarrow as pa

    if "refused_at" in refusals.column_names:
        return refusals
    row_count = len(refusals)
    return (
        refusals.append_column("outcome", pa.nulls(row_count, pa.string()))
        .append_column("refused_at", pa.repeat(pa.scalar(serving_start - 1, pa.int64()), row_count))
        .append_column("responded_at", pa.nulls(row_count, pa.int64()))
    )


def build_format_1_tensor_header(arrays: Mapping[str, Any]) -> JsonObject:
    """Return the header that a format-1 tensor file lacks. An array that format 1 never wrote stays undeclared."""
    declarations = {
        name: declaration
        for name in arrays
        for pattern, declaration in FORMAT_1_ARRAY_DECLARATIONS.items()
        if re.fullmatch(pattern, name)
    }
    specs = {group: _infer_format_1_spec(arrays, group) for group in ("network", "baseline") if f"{group}.h" in arrays}
    return {"arrays": declarations, "specs": specs}


def _infer_format_1_spec(arrays: Mapping[str, Any], group: str) -> JsonObject:
    product_weights = arrays[f"{group}.h"]
    product_dim = len(product_weights)
    mlp_dim = arrays[f"{group}.offers"].shape[1] - 1 - product_dim
    layer_count = sum(name.startswith(f"{group}.layers.") and name.endswith(".bias") for name in arrays)
    hidden_dims = [len(arrays[f"{group}.layers.{index}.bias"]) for index in range(layer_count - 1)]
    if not product_dim:
        architecture = "mlp"
    elif mlp_dim:
        architecture = "neumf"
    else:
        architecture = "dot" if (product_weights == 1).all() else "gmf"
    return _build_format_1_spec(architecture, product_dim, mlp_dim, hidden_dims)
