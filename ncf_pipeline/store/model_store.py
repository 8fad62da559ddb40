"""The store's directory. It has one writer at a time, and one commit point: the rename of the registry's file."""

import os
import secrets
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.store.filesystem import fsync_path, move_atomically, remove_path, write_json
from ncf_pipeline.store.locks import get_file_lock, is_lock_held
from ncf_pipeline.store.migrations import REGISTRY_MIGRATIONS, STORE_FORMAT, migrate_document
from ncf_pipeline.store.registry import VersionRegistry
from ncf_pipeline.store.revisions import RevisionCause
from ncf_pipeline.store.serialization import JsonObject, parse_record, read_document, serialize_record
from ncf_pipeline.store.temporary_directories import TemporaryDirectories
from ncf_pipeline.store.version import ArtifactDirectory, VersionArtifacts

# Marks a version's directory until a registry that lists it has been committed.
UNCOMMITTED_MARKER = ".uncommitted"
SALT_BYTES = 16


class ModelStore:
    """The store at `path`, which need not exist yet. Changes require `acquire_write_lock`."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        self.registry_path = self.path / "ledger.json"
        self.warehouse_path = self.path / "warehouse.duckdb"
        self.versions_directory = self.path / "versions"
        self.served_directory = self.path / "served"
        self.rules_directory = self.path / "rules"
        self.staging_directory = self.path / "staging"
        self.reports_directory = self.path / "reports"
        self.alerts_directory = self.path / "alerts"
        self.temporary_directories = TemporaryDirectories(self.path)
        self._lock_path = self.path / "lock"

    def load_registry(self) -> VersionRegistry:
        if not self.registry_path.exists() and not self._has_committed_version():
            return VersionRegistry.create_empty()
        return read_document(self.registry_path, self._parse_registry)

    def get_version(self, name: str | None = None) -> VersionArtifacts:
        """Return the registered version `name`, or by default the champion."""
        registry = self.load_registry()
        record = registry.get_version(name) if name else registry.champion
        if not record:
            raise PipelineError(f"{self.path} has no champion yet; `ncf run` builds one.")
        return self.open_version(record.version)

    def open_version(self, name: str) -> VersionArtifacts:
        """Return the directory of version `name`, without checking that it is registered."""
        return VersionArtifacts(self.versions_directory / name)

    def open_all_versions(self, registry: VersionRegistry) -> dict[str, ArtifactDirectory]:
        return {record.version: self.open_version(record.version) for record in registry.versions}

    def open_refreshed_lists(self, registry: VersionRegistry) -> ArtifactDirectory | None:
        """Return the champion's lists under newer eligibility rules, if `registry` has any."""
        return (
            ArtifactDirectory(self.served_directory / registry.served_directory) if registry.served_directory else None
        )

    def get_report_path(self, version: str) -> Path:
        return self.reports_directory / f"{version}.html"

    def check_initialized(self) -> None:
        if not self.registry_path.exists() and not self.load_registry().versions:
            raise PipelineError(f"Nothing has been published in {self.path} yet; use `ncf run`.")

    @property
    def is_locked(self) -> bool:
        return self._lock_path.exists() and is_lock_held(self._lock_path)

    @contextmanager
    def acquire_write_lock(self) -> Iterator[None]:
        """Wait for any other writer, and then complete or undo whatever a killed one left."""
        self.path.mkdir(parents=True, exist_ok=True)
        with get_file_lock(self._lock_path):
            self._recover_store()
            yield

    def recover_if_needed(self) -> None:
        """Recover the store for a reader. It never waits, because a current writer has already recovered it."""
        registry = self.load_registry()
        has_pending_warehouse = registry.warehouse_build and (self.path / registry.warehouse_build).exists()
        needs_recovery = has_pending_warehouse or self._is_warehouse_stale(registry) or registry.is_erasure_pending
        if needs_recovery and os.access(self.path, os.W_OK) and not self.is_locked:
            with self.acquire_write_lock():
                pass

    def add_version(self, directory: Path, name: str) -> None:
        """Move a complete version's `directory` into the store. It has no effect until a registry lists `name`."""
        self.versions_directory.mkdir(exist_ok=True)
        target = self.versions_directory / name
        if target.exists():
            raise PipelineError(f"{target} exists, but {self.registry_path.name} does not list it; move it away.")
        (directory / UNCOMMITTED_MARKER).touch()
        move_atomically(directory, target)

    def commit_revision(self, registry: VersionRegistry, cause: RevisionCause) -> None:
        """Make the changes in `registry` live, as the next revision."""
        registry.add_revision(cause)
        self._commit_registry(registry)

    def erase_customers(self, customer_ids: list[str]) -> int:
        """Erase `customer_ids` from the store and from later runs, and return how many of them it held.

        Once their hashes are in the registry, any later command completes an interrupted erasure.
        """
        from ncf_pipeline.store.erasure import hash_customer_id

        with self.acquire_write_lock():
            registry = self.load_registry()
            registry.erasure_salt = registry.erasure_salt or secrets.token_hex(SALT_BYTES)
            hashes = {hash_customer_id(registry.erasure_salt, customer_id) for customer_id in customer_ids}
            registry.erased_customer_hashes = sorted(hashes.union(registry.erased_customer_hashes))
            registry.counters_at_erasure = dict(registry.version_counters)
            registry.is_erasure_pending = True
            registry.recently_pruned = []
            self._write_registry(registry)
            self.temporary_directories.clean_stale_directories()
            self._remove_orphaned_files(registry)
            return self._complete_erasure(registry)

    def _commit_registry(self, registry: VersionRegistry) -> None:
        """Build a warehouse from `registry`, and make both current."""
        from ncf_pipeline.store.warehouse import build_warehouse  # Imported lazily: readers do not need PyArrow.

        registry.warehouse_build = f"warehouse.{uuid.uuid4().hex[:8]}.draft"
        registry.store_path = str(self.path)
        build_path = self.path / registry.warehouse_build
        versions = self.open_all_versions(registry)
        try:
            with self.temporary_directories.create_directory() as temporary_directory:
                build_warehouse(
                    build_path, registry, versions, self.open_refreshed_lists(registry), temporary_directory
                )
            fsync_path(build_path)
        except BaseException:
            for path in self.path.glob(f"{build_path.name}*"):
                remove_path(path)
            raise
        self._write_registry(registry)
        move_atomically(build_path, self.warehouse_path)
        self._remove_orphaned_files(registry)

    def _has_committed_version(self) -> bool:
        return any(not (directory / UNCOMMITTED_MARKER).exists() for directory in self.versions_directory.glob("*"))

    def _parse_registry(self, document: JsonObject) -> VersionRegistry:
        return parse_record(VersionRegistry, migrate_document(document, REGISTRY_MIGRATIONS, self.registry_path))

    def _write_registry(self, registry: VersionRegistry) -> None:
        write_json(self.registry_path, {"format": STORE_FORMAT, **serialize_record(registry)})

    def _is_warehouse_stale(self, registry: VersionRegistry) -> bool:
        """Return whether a committed warehouse has since been deleted, or the store has been moved."""
        if not registry.warehouse_build:
            return False
        return registry.store_path != str(self.path) or not self.warehouse_path.exists()

    def _recover_store(self) -> None:
        registry = self.load_registry()
        for build_path in self.path.glob("warehouse.*.draft*"):
            if build_path.name == registry.warehouse_build:
                move_atomically(build_path, self.warehouse_path)
            else:
                remove_path(build_path)
        self._remove_orphaned_files(registry)
        if registry.is_erasure_pending:
            self._complete_erasure(registry)
        elif self._is_warehouse_stale(registry):
            self._commit_registry(registry)

    def _remove_orphaned_files(self, registry: VersionRegistry) -> None:
        names = {record.version for record in registry.versions}
        for directory in self.versions_directory.glob("*"):
            marker_path = directory / UNCOMMITTED_MARKER
            is_expired = registry.was_ever_registered(directory.name) and directory.name not in registry.recently_pruned
            if directory.name in names:
                marker_path.unlink(missing_ok=True)
            elif marker_path.exists() or is_expired:
                remove_path(directory)
        for directory in self.served_directory.glob("*"):
            if directory.name != registry.served_directory:
                remove_path(directory)
        for report_path in self.reports_directory.glob("*.html"):
            if report_path.stem not in names:
                remove_path(report_path)

    def _complete_erasure(self, registry: VersionRegistry) -> int:
        from ncf_pipeline.store.erasure import erase_customers

        remove_path(self.staging_directory)
        directories = list(self.open_all_versions(registry).values())
        directories += map(ArtifactDirectory, self.served_directory.glob("*"))
        with self.temporary_directories.create_directory() as temporary_directory:
            found_count = erase_customers(registry, directories, self.rules_directory, temporary_directory)
        registry.is_erasure_pending = False
        self.commit_revision(registry, RevisionCause.ERASURE)
        return found_count
