"""Empty the slots that are not live, and drop the tables that an export no longer has. Each change is committed."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ncf_pipeline.export.targets.postgres.layout import Slot, get_slot_indexes, get_slot_name
from ncf_pipeline.export.targets.postgres.session import Relation, SchemaSession
from ncf_pipeline.postgres import LOCK_NOT_AVAILABLE
from ncf_pipeline.store.schema import TABLES, TableSchema

# The time for which all slots together wait for readers to finish, before their rows are deleted instead.
READER_TIMEOUT_SECONDS = 2.0
# A request for an exclusive lock blocks new readers, for at most this long. It is below the default deadlock_timeout.
EXCLUSIVE_LOCK_TIMEOUT_MILLISECONDS = 50
RETRY_DELAY_SECONDS = 0.1
DEPENDENT_OBJECTS_STILL_EXIST = "2BP01"

logger = logging.getLogger(__name__)


class RelationInUseError(Exception):
    """Another session has a lock on a relation, or another object depends on it."""


def clear_inactive_slots(session: SchemaSession, live_slots: Mapping[str, Slot]) -> None:
    """Remove the rows of every slot that is not among `live_slots`, which are by table name.

    TRUNCATE is fast and frees the space, but needs an exclusive lock, and empties the slot for older snapshots too.
    So while a reader has a lock or such a snapshot, the rows are removed with DELETE, which has neither effect.
    """
    relations = session.list_relations()
    deadline = time.monotonic() + READER_TIMEOUT_SECONDS
    for table in TABLES.values():
        for slot in Slot:
            if slot is not live_slots.get(table.name):
                _clear_slot(session, table, slot, relations, deadline)
    session.connection.commit()


def drop_unexported_tables(session: SchemaSession, live_slots: Mapping[str, Slot]) -> None:
    """Drop the view and the slots of each table that has no live slot. Those that are in use stay, empty."""
    owned_names = {name for name, relation in session.list_relations().items() if relation.is_owned}
    for table in TABLES.values():
        if table.name in live_slots:
            continue
        object_types_by_name = {table.name: "VIEW"} | {get_slot_name(table, slot): "TABLE" for slot in Slot}
        try:
            for name, object_type in object_types_by_name.items():
                if name in owned_names:
                    with _run_exclusive_transaction(session):
                        session.execute_sql(f"DROP {object_type} {session.qualify_name(name)}")
        except RelationInUseError:
            view = session.qualify_name(table.name)
            logger.warning("%s is no longer exported. A query or a view uses it, so it stays, without rows.", view)
    session.connection.commit()


def _clear_slot(
    session: SchemaSession, table: TableSchema, slot: Slot, relations: Mapping[str, Relation], deadline: float
) -> None:
    slot_name = get_slot_name(table, slot)
    if slot_name not in relations or not relations[slot_name].is_owned:
        return
    index_names = [name for name in get_slot_indexes(table, slot) if name in relations and relations[name].is_owned]
    if not relations[slot_name].has_pages and not index_names:
        return
    qualified_name = session.qualify_name(slot_name)
    while not _try_truncate_slot(session, qualified_name, index_names):
        if time.monotonic() > deadline:
            session.execute_file("clear_slot", slot=qualified_name, removal="DELETE FROM")
            session.connection.commit()
            return
        time.sleep(RETRY_DELAY_SECONDS)


def _try_truncate_slot(session: SchemaSession, qualified_name: str, index_names: list[str]) -> bool:
    """Return whether the slot was truncated. Its indexes are dropped, since building them after a load is faster."""
    has_older_snapshot = session.fetch_value("detect_older_snapshot")
    session.connection.commit()  # pg_stat_activity is constant within a transaction.
    if has_older_snapshot:
        return False
    try:
        with _run_exclusive_transaction(session):
            session.execute_file("clear_slot", slot=qualified_name, removal="TRUNCATE ONLY")
            for index_name in index_names:
                session.execute_sql(f"DROP INDEX {session.qualify_name(index_name)}")
    except RelationInUseError:
        return False
    return True


@contextmanager
def _run_exclusive_transaction(session: SchemaSession) -> Iterator[None]:
    """Commit a block that locks one relation exclusively. With no other lock held, it cannot deadlock a reader."""
    from adbc_driver_manager import Error

    session.connection.commit()
    try:
        session.execute_sql(f"SET LOCAL lock_timeout = {EXCLUSIVE_LOCK_TIMEOUT_MILLISECONDS}")
        yield
    except Error as error:
        if error.sqlstate not in (LOCK_NOT_AVAILABLE, DEPENDENT_OBJECTS_STILL_EXIST):
            raise
        session.connection.rollback()
        raise RelationInUseError from None
    session.connection.commit()
