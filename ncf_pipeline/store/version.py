"""Read access to a directory with a manifest. A file's checksum is verified before its path is returned."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ncf_pipeline.store.artifacts import MANIFEST_FILE
from ncf_pipeline.store.filesystem import hash_file
from ncf_pipeline.store.manifest import Manifest
from ncf_pipeline.store.migrations import MANIFEST_MIGRATIONS, migrate_document
from ncf_pipeline.store.serialization import CorruptStoreError, JsonObject, parse_record, read_document


@dataclass(frozen=True)
class FileMetadata:
    size_bytes: Annotated[int, Field(alias="bytes")]
    sha256: Annotated[str, Field(alias="sha256")]


class ArtifactDirectory:
    """A directory whose manifest lists its files: a version, or a champion's refreshed lists."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        self.manifest_path = path / MANIFEST_FILE
        self._verified_names: set[str] = set()

    def read_manifest_document(self) -> JsonObject:
        """Return the manifest as JSON, in the current format."""
        return read_document(self.manifest_path, self._migrate_manifest)

    @cached_property
    def files(self) -> dict[str, FileMetadata]:
        return read_document(self.manifest_path, self._parse_files)

    def has_file(self, name: str) -> bool:
        return name in self.files

    def get_verified_path(self, name: str) -> Path:
        path = self.path / name
        if name in self._verified_names:
            return path
        fix = "restore it from a backup, or use another version"
        if not path.is_file():
            raise CorruptStoreError(f"{path} is missing; {fix}.")
        if hash_file(path) != self.files[name].sha256:
            raise CorruptStoreError(f"{path} does not match its checksum; {fix}.")
        self._verified_names.add(name)
        return path

    def verify_files(self) -> None:
        for name in self.files:
            self.get_verified_path(name)

    def _migrate_manifest(self, document: JsonObject) -> JsonObject:
        return migrate_document(document, MANIFEST_MIGRATIONS, self.manifest_path)

    def _parse_files(self, document: JsonObject) -> dict[str, FileMetadata]:
        files = self._migrate_manifest(document)["files"]
        return {name: parse_record(FileMetadata, metadata) for name, metadata in files.items()}


class VersionArtifacts(ArtifactDirectory):
    """One directory under `versions/`."""

    @cached_property
    def manifest(self) -> Manifest:
        return read_document(
            self.manifest_path, lambda document: Manifest.from_document(self._migrate_manifest(document))
        )

    def verify_version(self) -> None:
        """Raise `CorruptStoreError` unless every file matches its checksum, and the manifest can be parsed."""
        self.verify_files()
        _ = self.manifest
