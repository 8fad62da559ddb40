"""The tables that an `[exports.NAME]` section selects, and the checks of those sections."""

import re
from collections.abc import Mapping
from pathlib import Path

from ncf_pipeline.config.export_targets import DIRECTORY_TARGET, get_target_location, get_target_type
from ncf_pipeline.config.schema import ExportConfig, PipelineConfig
from ncf_pipeline.errors import UsageError
from ncf_pipeline.store.schema import REJECTED_ROWS, REVISIONS, TABLES, TableSchema
from ncf_pipeline.uris import has_unset_variable

EXPORT_NAME_PATTERN = re.compile(r"\w+", re.ASCII)
FILE_SUFFIXES = (".csv", ".db", ".duckdb", ".json", ".parquet", ".sqlite", ".xlsx")


def list_export_tables(export: ExportConfig) -> list[TableSchema]:
    """Return the tables of `export`, in the order of their declarations. They always include `revisions`."""
    if export.tables is None:
        return [table for table in TABLES.values() if table is not REJECTED_ROWS]
    return [table for table in TABLES.values() if table.name in export.tables or table is REVISIONS]


def check_export_settings(exports: Mapping[str, ExportConfig]) -> None:
    """Raise `UsageError` for an invalid name, table, scheme or schema.

    A URI with an unset variable is not checked, since a command that does not export must work without it.
    """
    for name, export in exports.items():
        if not EXPORT_NAME_PATTERN.fullmatch(name):
            raise UsageError(f"the NAME in [exports.NAME] must have only letters, digits and _, got {name!r}.")
        for table_name in export.tables or ():
            if table_name not in TABLES:
                raise UsageError(f"exports.{name}.tables must be among {', '.join(TABLES)}; got {table_name!r}.")
        if not has_unset_variable(export.uri):
            _check_target_type(name, export)


def check_export_locations(config: PipelineConfig) -> None:
    """Raise `UsageError` if two exports share a target, or if one is inside the store or a source."""
    names_by_location: dict[str, str] = {}
    for name, export in config.exports.items():
        if has_unset_variable(export.uri):
            continue
        location = get_target_location(export)
        if other_name := names_by_location.get(location):
            raise UsageError(f"exports.{other_name} and exports.{name} both write to {location}; change one of them.")
        names_by_location[location] = name
        if get_target_type(export) is DIRECTORY_TARGET:
            _check_directory(name, Path(location), config)


def _check_target_type(name: str, export: ExportConfig) -> None:
    try:
        target_type = get_target_type(export)
    except UsageError as error:
        raise UsageError(f"exports.{name}.{error}") from None
    if export.schema and not target_type.default_schema:
        raise UsageError(f"exports.{name}.schema applies only to a database, and its uri is not one; remove it.")


def _check_directory(name: str, directory: Path, config: PipelineConfig) -> None:
    if directory.suffix.lower() in FILE_SUFFIXES:
        raise UsageError(
            f"exports.{name}.uri must be a directory for Parquet files, got the file name {directory.name}."
        )
    if any(part.startswith("$") for part in directory.parts):
        raise UsageError(f"exports.{name}.uri must reference a variable as ${{NAME}}, got {directory}.")
    paths_by_key = {
        "store.path": config.store.path,
        "source.uri": config.source.uri,
        "source.offers": config.source.offers and config.source.offers.uri,
        "source.customers": config.source.customers and config.source.customers.uri,
        "source.exclusions": config.source.exclusions and config.source.exclusions.uri,
    }
    for key, path in paths_by_key.items():
        if path and directory.is_relative_to(Path(path).resolve()):
            raise UsageError(f"exports.{name}.uri must be outside {key}, got {directory}.")
