"""Complete a directory of artifacts by writing its manifest, with the checksum of each file."""

from pathlib import Path

from ncf_pipeline.store.artifacts import MANIFEST_FILE, TENSOR_FILE_SUFFIX, check_table_declared
from ncf_pipeline.store.filesystem import fsync_path, hash_file, write_json
from ncf_pipeline.store.migrations import STORE_FORMAT
from ncf_pipeline.store.serialization import JsonObject, serialize_record
from ncf_pipeline.store.tensor_files import check_tensor_declarations
from ncf_pipeline.store.version import FileMetadata


def write_manifest(directory: Path, document: JsonObject) -> None:
    """Flush the files in `directory`, and write `document` there with their metadata added to its "files".

    Raises:
        UndeclaredArtifactError: Erasure could not cover one of the files.
    """
    files = dict(document.get("files", {}))
    for path in sorted(directory.glob("[!.]*")):
        if path.name == MANIFEST_FILE:
            continue
        if path.suffix == TENSOR_FILE_SUFFIX:
            check_tensor_declarations(path)
        else:
            check_table_declared(path)
        fsync_path(path)
        files[path.name] = serialize_record(FileMetadata(path.stat().st_size, hash_file(path)))
    write_json(directory / MANIFEST_FILE, {"format": STORE_FORMAT, **document, "files": files})
