"""The registry of export targets, and the location that an export's settings refer to."""

import os
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from ncf_pipeline.config.schema import ExportConfig
from ncf_pipeline.errors import UsageError
from ncf_pipeline.uris import expand_environment_variables, get_local_path, redact_uri


@dataclass(frozen=True)
class TargetType:
    """A kind of export target. `ncf_pipeline.export.targets.base` describes the interface.

    Attributes:
        scheme: The canonical scheme of its URIs.
        opener: Its `TargetOpener`, as `module:function`. The module is imported on first use.
        default_schema: The default of the `schema` setting, or None if the target has no schemas.
        default_port: The port of a URI without one.
    """

    scheme: str
    opener: str
    default_schema: str | None = None
    default_port: int | None = None


DIRECTORY_TARGET = TargetType("file", "ncf_pipeline.export.targets.directory:open_directory")
POSTGRES_TARGET = TargetType(
    "postgresql", "ncf_pipeline.export.targets.postgres.target:open_postgres", default_schema="ncf", default_port=5432
)
TARGET_TYPES_BY_SCHEME = {
    "file": DIRECTORY_TARGET,
    "s3": TargetType("s3", "ncf_pipeline.export.targets.s3:open_s3"),
    "postgresql": POSTGRES_TARGET,
    "postgres": POSTGRES_TARGET,
}

SCHEME_PATTERN = re.compile(r"(?P<scheme>[\w+.-]+)://")
# A mistyped URI or a libpq connection string. As a directory's name, it would disclose its password.
MALFORMED_URI_PATTERN = re.compile(r"^[\w+.-]+:|://|\x00|(^|[\s;])(password|dbname)\s*=", re.IGNORECASE)
REDACTED_URI_PATTERN = re.compile(
    r"\w+://(?:(?P<user>[^/?]*)@)?(?P<host>[^/?]*)/?(?P<path>[^?]*)\??(?P<query>.*)", re.DOTALL
)
# The query options that select a server or a database.
LOCATION_OPTIONS = ("dbname", "endpoint_override", "host", "hostaddr", "port", "service")


def get_target_type(export: ExportConfig) -> TargetType:
    """Return the type of the target of `export`.

    Raises:
        UsageError: Its URI references an unset variable, is malformed, or has an unknown scheme.
    """
    uri = expand_environment_variables(export.uri)
    requirement = f"uri must be a directory, or a URI with one of the schemes {', '.join(TARGET_TYPES_BY_SCHEME)}"
    if match := SCHEME_PATTERN.match(uri):
        if match["scheme"] not in TARGET_TYPES_BY_SCHEME:
            raise UsageError(f"{requirement}; got {match['scheme']}://.")
        return TARGET_TYPES_BY_SCHEME[match["scheme"]]
    if not uri.strip() or MALFORMED_URI_PATTERN.search(uri):
        raise UsageError(f"{requirement}, such as postgresql://user@host/database.")
    return DIRECTORY_TARGET


def get_target_schema(export: ExportConfig) -> str | None:
    return export.schema or get_target_type(export).default_schema


def get_target_location(export: ExportConfig) -> str:
    """Return the text that identifies the target of `export`. It has no credentials and no connection options."""
    target_type = get_target_type(export)
    uri = expand_environment_variables(export.uri)
    if target_type is DIRECTORY_TARGET:
        return os.path.realpath(get_local_path(uri))
    parts = REDACTED_URI_PATTERN.fullmatch(redact_uri(uri))
    assert parts
    host = parts["host"].lower().removesuffix(f":{target_type.default_port}")
    # PostgreSQL's default database is named after the user.
    path = unquote(parts["path"]).rstrip("/") or parts["user"] or ""
    location = f"{target_type.scheme}://{host}/{path}"
    options = [f"{name}={value}" for name, value in sorted(parse_qsl(parts["query"])) if name in LOCATION_OPTIONS]
    if options:
        location += "?" + "&".join(options)
    if schema := get_target_schema(export):
        location += f", schema {schema}"
    return location
