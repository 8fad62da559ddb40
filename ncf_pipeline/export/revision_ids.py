"""Revision ids. Unlike a revision's number, an id is not reused by a store that was restored from a backup."""

from ncf_pipeline.store.registry import VersionRegistry
from ncf_pipeline.store.revisions import RevisionCause, RevisionRecord
from ncf_pipeline.store.schema import TableSchema

NO_REVISION_ID = ""


def get_current_revision_id(registry: VersionRegistry) -> str:
    return _format_revision_id(next(reversed(registry.revisions), None))


def get_change_id(registry: VersionRegistry, table: TableSchema) -> str:
    """Return the id of the latest revision that changed `table`."""
    return _format_revision_id(registry.find_last_change(table))


def get_erasure_id(registry: VersionRegistry) -> str:
    """Return the id of the latest erasure, or `NO_REVISION_ID` if there has been none."""
    return _find_latest_id(registry, {RevisionCause.ERASURE})


def get_removal_id(registry: VersionRegistry) -> str:
    """Return the id of the latest revision whose purpose was to remove rows: an erasure, or new eligibility."""
    return _find_latest_id(registry, {RevisionCause.ERASURE, RevisionCause.ELIGIBILITY})


def get_revision_time(revision_id: str) -> str:
    """Return the revision's ISO 8601 time in UTC, which sorts. That of `NO_REVISION_ID` sorts first."""
    _, _, created_at = revision_id.partition("@")
    return created_at


def _find_latest_id(registry: VersionRegistry, causes: set[RevisionCause]) -> str:
    records = (record for record in reversed(registry.revisions) if record.cause in causes)
    return _format_revision_id(next(records, None))


def _format_revision_id(record: RevisionRecord | None) -> str:
    return f"{record.number}@{record.created_at}" if record else NO_REVISION_ID
