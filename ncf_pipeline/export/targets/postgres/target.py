"""The state of an export in PostgreSQL, and the transaction that makes a revision live."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace

from ncf_pipeline.config.export_targets import get_target_location, get_target_schema
from ncf_pipeline.config.schema import ExportConfig
from ncf_pipeline.database import quote_identifier, quote_literal
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.export.targets.base import ExportedTable, ExportTarget, RevisionUpdate, TargetState
from ncf_pipeline.export.targets.postgres.cleanup import clear_inactive_slots, drop_unexported_tables
from ncf_pipeline.export.targets.postgres.layout import STATE_TABLE, Slot, list_relation_names, list_reserved_names
from ncf_pipeline.export.targets.postgres.loading import create_missing_relations, load_slot
from ncf_pipeline.export.targets.postgres.session import Relation, SchemaSession
from ncf_pipeline.postgres import PostgresOperation, connect_postgres
from ncf_pipeline.store.schema import TABLES, TableSchema

EXPORT_OPERATION = PostgresOperation(
    verb="write to",
    privilege_fix="connect as a user who may create tables in the schema, and who owns the export's tables",
    causes_by_sqlstate={
        "22": "the server cannot store one of the values; use a database whose encoding is UTF8",
        "25006": "the server or the user is read-only; connect to the primary server",
    },
)


@dataclass(frozen=True)
class StateRow:
    """A row of the state table, with its columns in order."""

    table_name: str
    slot: str
    store_id: str
    revision: int
    erasure_id: str
    change_id: str
    row_count: int


class PostgresTarget:
    """The `ExportTarget` of the store `store_id` in the schema of `session`, which messages call `location`."""

    def __init__(self, session: SchemaSession, location: str, store_id: str) -> None:
        self._session = session
        self._location = location
        self._store_id = store_id
        self._state_rows: dict[str, StateRow] = {}

    def read_state(self) -> TargetState | None:
        relations = self._session.list_relations()
        self._check_ownership([STATE_TABLE], relations)
        if STATE_TABLE in relations:
            self._state_rows = {row["table_name"]: StateRow(**row) for row in self._session.fetch_rows("read_state")}
        if any(row.store_id != self._store_id for row in self._state_rows.values()):
            raise PipelineError(
                f"{self._location} holds another store's export; choose another schema, or release this one with "
                f"DELETE FROM {self._session.qualify_name(STATE_TABLE)}."
            )
        return self._build_state(relations) if self._state_rows else None

    def write_revision(self, update: RevisionUpdate) -> TargetState:
        relations = self._session.list_relations()
        for table in update.changed_tables:
            self._check_ownership(list_reserved_names(table), relations)
        self._create_state_table(relations)
        clear_inactive_slots(self._session, self._get_live_slots())
        for table in update.changed_tables:
            create_missing_relations(self._session, table, relations)
        loaded_rows = {table.name: self._load_table(table, update) for table in update.changed_tables}
        rows = self._state_rows | loaded_rows
        self._commit_state(
            {
                name: replace(rows[name], revision=update.revision, erasure_id=update.erasure_id)
                for name in update.change_ids
            }
        )
        return self._build_state(self._session.list_relations())

    def remove_old_data(self) -> None:
        clear_inactive_slots(self._session, self._get_live_slots())
        drop_unexported_tables(self._session, self._get_live_slots())

    def _get_live_slots(self) -> dict[str, Slot]:
        return {name: Slot(row.slot) for name, row in self._state_rows.items()}

    def _check_ownership(self, names: list[str], relations: Mapping[str, Relation]) -> None:
        for name in names:
            if name in relations and not relations[name].is_owned:
                raise PipelineError(
                    f"{self._location} already has an object named {name}, which no export created; rename it, or "
                    "choose another schema."
                )

    def _build_state(self, relations: Mapping[str, Relation]) -> TargetState:
        owned_names = {name for name, relation in relations.items() if relation.is_owned}
        tables = {}
        for name, row in self._state_rows.items():
            is_intact = name in TABLES and owned_names.issuperset(list_relation_names(TABLES[name]))
            tables[name] = ExportedTable(row.change_id, row.row_count) if is_intact else None
        latest_row = max(self._state_rows.values(), key=lambda row: row.revision)
        return TargetState(latest_row.revision, latest_row.erasure_id, tables)

    def _create_state_table(self, relations: Mapping[str, Relation]) -> None:
        # CREATE SCHEMA IF NOT EXISTS needs a privilege on the database even if the schema exists.
        if not self._session.fetch_value("detect_schema"):
            self._session.execute_sql(f"CREATE SCHEMA {quote_identifier(self._session.schema_name)}")
        if STATE_TABLE not in relations:
            self._session.execute_file("create_state_table")

    def _load_table(self, table: TableSchema, update: RevisionUpdate) -> StateRow:
        slot = Slot.B if self._get_live_slots().get(table.name) is Slot.A else Slot.A
        row_count = load_slot(self._session, table, slot, update.read_rows(table))
        change_id = update.change_ids[table.name]
        return StateRow(table.name, slot, self._store_id, update.revision, update.erasure_id, change_id, row_count)

    def _commit_state(self, state_rows: dict[str, StateRow]) -> None:
        value_lists = [", ".join(map(quote_literal, astuple(row))) for row in state_rows.values()]
        self._session.execute_file("replace_state", rows=", ".join(f"({values})" for values in value_lists))
        self._session.connection.commit()
        self._state_rows = state_rows


@contextmanager
def open_postgres(export: ExportConfig, store_id: str) -> Iterator[ExportTarget]:
    schema_name = get_target_schema(export)
    assert schema_name
    with connect_postgres(export.uri, EXPORT_OPERATION) as connection:
        session = SchemaSession(connection, schema_name)
        session.execute_file("configure_session")
        connection.commit()
        session.execute_file("lock_schema")
        yield PostgresTarget(session, get_target_location(export), store_id)
