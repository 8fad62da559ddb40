"""The files that the pipeline stores, and where each one holds customer ids.

Publication and erasure both refuse a file that is not declared here or, for a published table, in `schema`.
"""

from pathlib import Path

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.store.schema import TABLES

MANIFEST_FILE = "manifest.json"
CUSTOMER_IDS_FILE = "customers.parquet"
OFFER_IDS_FILE = "offer_ids.parquet"
EVENT_SAMPLE_FILE = "witnesses.parquet"
# A tensor file declares the axis of each of its arrays in its own header; see `tensor_files`.
TENSOR_FILE_SUFFIX = ".safetensors"
SCORER_FILE = "weights.safetensors"
CHECKPOINT_FILE = "blind.safetensors"
PAIRS_FILE = "pairs.safetensors"
# The eligibility rules.
CATALOG_FILE = "offers.parquet"
WITHDRAWN_OFFERS_FILE = "withdrawn_offers.parquet"
EXCLUSIONS_FILE = "exclusions.parquet"
OPT_OUTS_FILE = "opt_outs.parquet"
REFUSALS_FILE = "refusals.parquet"

CUSTOMER_ID_COLUMNS_BY_FILE: dict[str, tuple[str, ...]] = {
    CUSTOMER_IDS_FILE: ("customer_id",),
    OFFER_IDS_FILE: (),
    EVENT_SAMPLE_FILE: ("customer_id",),
    CATALOG_FILE: (),
    WITHDRAWN_OFFERS_FILE: (),
    EXCLUSIONS_FILE: ("customer_id",),
    OPT_OUTS_FILE: ("customer_id",),
    REFUSALS_FILE: ("customer_id",),
    **{table.file_name: table.customer_id_columns for table in TABLES.values()},
}


class UndeclaredArtifactError(PipelineError):
    """A stored file or array does not declare whether it holds customer data, so erasure cannot cover it."""


def check_table_declared(path: Path) -> None:
    if path.name not in CUSTOMER_ID_COLUMNS_BY_FILE:
        raise UndeclaredArtifactError(
            f"Customers cannot be erased from {path}, because it is not a file that this release declares. If it is a "
            "manual copy, move it out of the store; the next command then completes any pending erasure."
        )


def get_customer_id_columns(path: Path) -> tuple[str, ...]:
    """Return the columns of the Parquet file at `path` that can hold a customer id."""
    check_table_declared(path)
    return CUSTOMER_ID_COLUMNS_BY_FILE[path.name]
