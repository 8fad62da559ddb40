"""Find, parse and validate `ncf.toml`, and resolve its relative paths."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ncf_pipeline.config.exports import check_export_locations, check_export_settings
from ncf_pipeline.config.schema import ExportConfig, PipelineConfig, TableSourceConfig, list_config_keys
from ncf_pipeline.errors import UsageError
from ncf_pipeline.model.config import AUTO_ARCHITECTURE
from ncf_pipeline.model.recommenders.registry import RECOMMENDERS

DEMO_CONFIG_PATH = (Path(__file__).parents[1] / "demo" / "ncf.toml").resolve()
SECRET_KEY_SUFFIXES = (".uri", ".webhook", ".ray_address")
PYTHON_BOOLEAN_PATTERN = re.compile(r"\b(True|False)\b")
# pydantic's error types, in the terms of a TOML file. Each template is filled from the error's context.
REQUIREMENTS_BY_ERROR_TYPE = {
    "missing": "is required",
    "greater_than": "must be greater than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than_equal": "must be at most {le}",
    "too_short": "must have at least {min_length} item(s)",
    "too_long": "must have at most {max_length} items",
    "string_too_short": "must have at least {min_length} character(s)",
    "tuple_type": "must be a list",
    "dict_type": "must be a table",
    "dataclass_type": "must be a table",
    "value_error": "{error}",
}


def find_config(explicit_path: str | Path | None = None) -> Path:
    """Return the first of `explicit_path`, `$NCF_CONFIG`, `./ncf.toml` and the demo's config that is set or exists."""
    default_path = Path("ncf.toml") if Path("ncf.toml").exists() else DEMO_CONFIG_PATH
    path = explicit_path or os.environ.get("NCF_CONFIG") or default_path
    return Path(os.path.expanduser(path)).resolve()


def load_config(path: Path) -> PipelineConfig:
    """Return the validated config in the file at `path`, with absolute paths.

    Raises:
        UsageError: The file is unreadable, or has an unknown key or an invalid value.
    """
    document = _parse_toml(path)
    document.setdefault("source", {})
    try:
        config = TypeAdapter(PipelineConfig).validate_python(document, extra="forbid")
    except ValidationError as error:
        raise UsageError(f"{path}: {_describe_errors(error)}") from None
    if misread_setting := next(_find_booleans_read_as_numbers(document, config), None):
        key, value = misread_setting
        raise UsageError(f"{path}: {key} must be a number, got {_format_booleans(str(value))}.")
    architectures = [AUTO_ARCHITECTURE, *RECOMMENDERS]
    if config.model.architecture not in architectures:
        raise UsageError(
            f"{path}: model.architecture must be one of {', '.join(architectures)}, got {config.model.architecture!r}."
        )
    resolved_config = _resolve_config_paths(config, path)
    try:
        check_export_settings(config.exports)
        check_export_locations(resolved_config)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return resolved_config


def resolve_uri(uri: str, base_directory: Path) -> str:
    """Make a relative path absolute. A URI, or a path that starts with a `${VARIABLE}`, is returned unchanged."""
    if "://" in uri or uri.startswith("${"):
        return uri
    return _resolve_path(uri, base_directory)


def _parse_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read the config {path} ({error.strerror}); `ncf init SOURCE` writes one.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None


def _find_booleans_read_as_numbers(raw_value: Any, value: Any, key: str = "") -> Iterator[tuple[str, bool]]:
    """Yield the key and value of each boolean in `raw_value` that is a number in `value`, its validated form."""
    if isinstance(raw_value, bool) and type(value) in (int, float):
        yield key, raw_value
    elif isinstance(raw_value, list):
        for raw_item, item in zip(raw_value, value, strict=True):
            yield from _find_booleans_read_as_numbers(raw_item, item, key)
    elif isinstance(raw_value, dict) and is_dataclass(value):
        for name, raw_item in raw_value.items():
            yield from _find_booleans_read_as_numbers(raw_item, getattr(value, name), f"{key}.{name}".lstrip("."))


def _format_booleans(text: str) -> str:
    """Return `text` with Python's boolean literals in TOML's spelling."""
    return PYTHON_BOOLEAN_PATTERN.sub(lambda match: match.group().lower(), text)


def _describe_errors(validation_error: ValidationError) -> str:
    """Describe the first error. An unknown key comes first, since it is often the cause of a missing one."""
    errors = validation_error.errors()
    for error in errors:
        if error["type"] == "unexpected_keyword_argument":
            *section_names, name = map(str, error["loc"])
            section = ".".join(section_names)
            key = ".".join([*section_names, name])
            return f"unknown key {key}; did you mean {_suggest_key(section, name)}?"
    return _describe_invalid_value(errors[0])


def _describe_invalid_value(error: Mapping[str, Any]) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str))
    if template := REQUIREMENTS_BY_ERROR_TYPE.get(error["type"]):
        requirement = template.format_map(error.get("ctx", {}))
    else:
        requirement = _format_booleans(error["msg"].replace("Input should", "must"))
    value = error["input"]
    # The only string that a secret setting rejects is a blank one.
    is_secret_setting = key.endswith(SECRET_KEY_SUFFIXES) and not isinstance(value, str)
    may_contain_secret = is_secret_setting or isinstance(value, dict) or "://" in repr(value)
    if may_contain_secret:
        return f"{key} {requirement}."
    displayed_value = repr(value) if isinstance(value, str) else _format_booleans(str(value))
    return f"{key} {requirement}, got {displayed_value}."


def _suggest_key(section: str, name: str) -> str:
    """Return the key called `name` in another section, or else the most similar key in `section`."""
    is_export_section = section.startswith("exports.")
    known_keys = list(list_config_keys(ExportConfig, f"{section}.") if is_export_section else list_config_keys())
    if misplaced_keys := [key for key in known_keys if key.endswith(f".{name}")]:
        return min(misplaced_keys, key=len)
    keys_by_name = {}
    for key in known_keys:
        key_section, _, key_name = key.rpartition(".")
        if key_section == section:
            keys_by_name[key_name] = key
    (closest_name,) = difflib.get_close_matches(name.lower(), keys_by_name, n=1, cutoff=0)
    return keys_by_name[closest_name]


def _resolve_path(path: str, base_directory: Path) -> str:
    return os.path.abspath(base_directory / os.path.expanduser(path))


def _resolve_section_uri[T: TableSourceConfig | ExportConfig](section: T, base_directory: Path) -> T:
    return replace(section, uri=resolve_uri(section.uri, base_directory))


def _resolve_config_paths(config: PipelineConfig, config_path: Path) -> PipelineConfig:
    config_directory = config_path.parent
    source = _resolve_section_uri(config.source, config_directory)
    if source.offers:
        source = replace(source, offers=_resolve_section_uri(source.offers, config_directory))
    if source.customers:
        source = replace(source, customers=_resolve_section_uri(source.customers, config_directory))
    if source.exclusions:
        source = replace(source, exclusions=_resolve_section_uri(source.exclusions, config_directory))
    # The demo's config is inside the installed package, which is never written to.
    store_parent = Path.cwd() if config_path == DEMO_CONFIG_PATH else config_directory
    store = replace(config.store, path=_resolve_path(config.store.path, store_parent))
    validation = config.validation
    if suite_path := validation.expectation_suite:
        validation = replace(validation, expectation_suite=_resolve_path(suite_path, config_directory))
    exports = {name: _resolve_section_uri(export, config_directory) for name, export in config.exports.items()}
    return replace(config, source=source, validation=validation, store=store, exports=exports)
