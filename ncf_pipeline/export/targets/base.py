"""The interface of an export target.

To add a target, write a module in this package with a `TargetOpener`, and add it to `TARGET_TYPES_BY_SCHEME` in
`config/export_targets.py`. `tests/integration/export/test_target_contract.py` is the suite that it must pass.

The opener translates its libraries' errors, including those raised inside its `with` block, to `PipelineError`.
A message contains neither a cell value nor a secret.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from ncf_pipeline.config.schema import ExportConfig
from ncf_pipeline.store.schema import TableSchema

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class ExportedTable:
    """A table in a target.

    Attributes:
        change_id: The id of the last revision that changed it; see `export.revision_ids`.
        row_count: The number of its rows.
    """

    change_id: str
    row_count: int


@dataclass(frozen=True)
class TargetState:
    """The live revision of a target.

    Attributes:
        revision: Its number.
        erasure_id: The `RevisionUpdate.erasure_id` that it was written with.
        tables: Its tables by name. The value is None if a part of the table has been deleted from the target.
    """

    revision: int
    erasure_id: str
    tables: dict[str, ExportedTable | None]

    @property
    def is_intact(self) -> bool:
        return all(self.tables.values())


@dataclass(frozen=True)
class RevisionUpdate:
    """The revision to make live in a target.

    Attributes:
        revision: Its number.
        champion: Its champion's name.
        erasure_id: The id of the store's latest erasure.
        removal_id: The id of the store's latest erasure or change of eligibility.
        change_ids: The `ExportedTable.change_id` of every table that the target must have, by name.
        changed_tables: Those of the tables that must be written. The target already has the others.
        read_rows: Returns a table's rows, with its declared schema.
    """

    revision: int
    champion: str | None
    erasure_id: str
    removal_id: str
    change_ids: dict[str, str]
    changed_tables: list[TableSchema]
    read_rows: Callable[[TableSchema], Iterator[pa.RecordBatch]]


class ExportTarget(Protocol):
    """An open target. Its methods are called once each, in this order, and `write_revision` only if it is needed."""

    def read_state(self) -> TargetState | None:
        """Return the live revision, or None if there is none.

        Raises:
            PipelineError: The target belongs to another store.
        """

    def write_revision(self, update: RevisionUpdate) -> TargetState:
        """Make `update` live atomically, and return the new state. After a failure or a kill, the old state is live.

        Raises:
            PipelineError: It would have to change a table or a file that no export created.
        """

    def remove_old_data(self) -> None:
        """Remove what a killed export left, and superseded rows. None from before the latest removal may remain."""


# Opens the target of an export for the store with the given id.
type TargetOpener = Callable[[ExportConfig, str], AbstractContextManager[ExportTarget]]
