"""Delete erased customers from every stored file. It needs only their hashes, and can resume after any interruption."""

import hashlib
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ncf_pipeline.database import Connection, connect_duckdb, escape_glob, execute_sql_file, quote_identifier
from ncf_pipeline.ids import normalize_id
from ncf_pipeline.store.artifacts import CUSTOMER_IDS_FILE, MANIFEST_FILE, TENSOR_FILE_SUFFIX, get_customer_id_columns
from ncf_pipeline.store.filesystem import get_temporary_path, move_atomically, remove_path
from ncf_pipeline.store.manifest_writer import write_manifest
from ncf_pipeline.store.parquet import read_column
from ncf_pipeline.store.registry import VersionRegistry
from ncf_pipeline.store.schema import OFFER_AUDIENCES
from ncf_pipeline.store.tensor_files import load_tensor_file, save_tensor_file
from ncf_pipeline.store.version import ArtifactDirectory

# The subdirectory in which a version's replacement files are written.
PENDING_DIRECTORY = ".next"


def hash_customer_id(salt: str, customer_id: str) -> str:
    """Return the hash under which an erased customer is recorded. The SQL that matches ids computes the same."""
    return hashlib.sha256((salt + normalize_id(customer_id)).encode()).hexdigest()


def erase_customers(
    registry: VersionRegistry, directories: list[ArtifactDirectory], rules_directory: Path, temporary_directory: Path
) -> int:
    """Delete the customers in `registry.erased_customer_hashes`, and return the number that were found.

    Args:
        registry: The source of the hashes and their salt.
        directories: Every version, and every directory of refreshed lists.
        rules_directory: The store's eligibility rules.
        temporary_directory: A directory on the store's file system.

    Raises:
        UndeclaredArtifactError: A file or array does not declare whether it holds customer data.
    """
    with connect_duckdb(temporary_directory) as connection:
        _register_hashes(connection, registry)
        for directory in directories:
            _erase_from_directory(connection, directory, registry.erasure_salt)
        for temporary_path in rules_directory.glob(".*"):
            remove_path(temporary_path)
        for path in rules_directory.glob("*.parquet"):
            replacement_path = temporary_directory / path.name
            if _rewrite_table(connection, path, replacement_path, registry.erasure_salt):
                move_atomically(replacement_path, path)
        (found_count,) = connection.execute("SELECT count(*) FROM found_ids").fetchall()[0]
    return found_count


def erase_from_new_table(registry: VersionRegistry, path: Path) -> None:
    """Delete the rows of erased customers from the declared Parquet file at `path`, which is not yet in the store."""
    if not registry.erased_customer_hashes:
        return
    replacement_path = get_temporary_path(path)
    with connect_duckdb(path.parent) as connection:
        _register_hashes(connection, registry)
        if _rewrite_table(connection, path, replacement_path, registry.erasure_salt):
            move_atomically(replacement_path, path)


def is_customer_erased(registry: VersionRegistry, customer_id: str) -> bool:
    return hash_customer_id(registry.erasure_salt, customer_id) in registry.erased_customer_hashes


def _register_hashes(connection: Connection, registry: VersionRegistry) -> None:
    connection.register("erased_hashes", pa.table({"hash": pa.array(registry.erased_customer_hashes, pa.string())}))
    connection.execute("CREATE TABLE found_ids (id VARCHAR PRIMARY KEY)")


def _erase_from_directory(connection: Connection, directory: ArtifactDirectory, salt: str) -> None:
    """Write the replacement files and then their manifest, and move them in with the manifest last."""
    pending_directory = directory.path / PENDING_DIRECTORY
    is_already_written = (pending_directory / MANIFEST_FILE).exists()
    if not is_already_written:
        remove_path(pending_directory)
        pending_directory.mkdir()
        _write_replacement_files(connection, directory, pending_directory, salt)
        write_manifest(pending_directory, directory.read_manifest_document())
    for path in sorted(pending_directory.glob("[!.]*"), key=lambda path: path.name == MANIFEST_FILE):
        move_atomically(path, directory.path / path.name)
    remove_path(pending_directory)


def _write_replacement_files(
    connection: Connection, directory: ArtifactDirectory, output_directory: Path, salt: str
) -> None:
    tensor_file_names = [name for name in directory.files if name.endswith(TENSOR_FILE_SUFFIX)]
    for name in directory.files:
        if name not in tensor_file_names:
            _rewrite_table(connection, directory.get_verified_path(name), output_directory / name, salt)
    if not (output_directory / CUSTOMER_IDS_FILE).exists():
        return
    original_ids = read_column(directory.path / CUSTOMER_IDS_FILE, "customer_id")
    retained_ids = read_column(output_directory / CUSTOMER_IDS_FILE, "customer_id")
    is_retained = pc.is_in(original_ids, retained_ids).to_numpy(zero_copy_only=False)
    for name in tensor_file_names:
        tensor_file = load_tensor_file(directory.get_verified_path(name))
        save_tensor_file(output_directory / name, tensor_file.drop_customer_rows(is_retained))


def _rewrite_table(connection: Connection, source: Path, target: Path, salt: str) -> bool:
    """If `source` contains an erased customer, write it to `target` without them. Return whether it did."""
    id_columns = get_customer_id_columns(source)
    if not id_columns:
        return False
    template_parameters = {"id_columns": ", ".join(map(quote_identifier, id_columns))}
    parameters = {"source": escape_glob(source), "target": str(target), "salt": salt}
    (match_count,) = execute_sql_file(
        connection, "erasure/find_customers", template_parameters, **parameters
    ).fetchall()[0]
    if not match_count:
        return False
    sql_name = "erasure/delete_audience_rows" if source.name == OFFER_AUDIENCES.file_name else "erasure/delete_rows"
    execute_sql_file(connection, sql_name, template_parameters, **parameters)
    return True
