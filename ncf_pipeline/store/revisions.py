"""Revisions: the numbered states of the live tables. Exports and Dagster's assets follow them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from ncf_pipeline.store.schema import TableSchema, TableScope


class RevisionCause(StrEnum):
    PUBLISHED = "published"
    PROMOTE = "promote"
    ROLLBACK = "rollback"
    ELIGIBILITY = "eligibility"  # The champion's lists were refreshed.
    ERASURE = "erasure"
    VERSION_ADDED = "version_added"  # It is rejected or a challenger, so the champion's tables did not change.


@dataclass(frozen=True)
class RevisionRecord:
    """One change to the live tables. Its keys are also the columns of `revisions`."""

    number: Annotated[int, Field(alias="revision")]
    cause: Annotated[RevisionCause, Field(alias="cause")]
    champion: Annotated[str | None, Field(alias="version")]
    created_at: Annotated[str, Field(alias="created_at")]

    def changes_table(self, table: TableSchema) -> bool:
        """Return whether `table` may differ from the previous revision's."""
        match table.scope:
            case TableScope.CHAMPION:
                return self.cause not in (RevisionCause.VERSION_ADDED, RevisionCause.ELIGIBILITY)
            case TableScope.RECOMMENDATIONS:
                return self.cause is not RevisionCause.VERSION_ADDED
        return True
