"""The reader of JSON Lines, JSON arrays and concatenated JSON objects. Every value is read as text."""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any

from ncf_pipeline.database import escape_glob, execute_sql_file, load_sql
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.ingestion.readers.base import (
    MAX_ROW_BYTES,
    FragmentQuery,
    ReadContext,
    SourceFragment,
    TimeFilter,
    alias_columns,
    format_appended_columns,
)
from ncf_pipeline.ingestion.readers.fields import MAX_PATH_DEPTH, Field, get_column_types, select_scalar_fields
from ncf_pipeline.ingestion.readers.files import SourceFile
from ncf_pipeline.ingestion.readers.text import read_first_lines, transcode_to_utf8

TAIL_BYTES = 4096


class JsonLayout(StrEnum):
    """The values of the `format` option of DuckDB's `read_json_objects`."""

    ARRAY = "array"
    MULTILINE_OBJECTS = "unstructured"
    LINES = "newline_delimited"


def scan_json(context: ReadContext, files: list[SourceFile]) -> Iterator[SourceFragment]:
    """Yield one fragment for each layout among `files`. An empty file or array has no rows, and is skipped."""
    files_by_layout: dict[JsonLayout, dict[str, str]] = defaultdict(dict)
    for file in files:
        path = transcode_to_utf8(context, file)
        layout = _detect_layout(path)
        if layout is None:
            continue
        last_bytes = read_last_bytes(path)
        # DuckDB would read the complete elements of a truncated array without an error.
        if layout == JsonLayout.ARRAY and not last_bytes.endswith(b"]"):
            raise PipelineError(f"{file.name} is truncated: its JSON array is not closed; export it again.")
        if last_bytes != b"[]":
            files_by_layout[layout][str(path)] = file.name
    for layout, file_names_by_path in files_by_layout.items():
        yield _build_fragment(context, layout, file_names_by_path)


def read_last_bytes(path: Path) -> bytes:
    """Return the last `TAIL_BYTES` of the file at `path`, without whitespace."""
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - TAIL_BYTES))
        return b"".join(stream.read().split())


def _detect_layout(path: Path) -> JsonLayout | None:
    """Return the layout that the first non-blank line indicates, or None if there is no such line."""
    stripped_lines = map(str.strip, read_first_lines(path))
    first_line = next(filter(None, stripped_lines), None)
    if first_line is None:
        return None
    if first_line.startswith("["):
        return JsonLayout.ARRAY
    if first_line == "{":
        return JsonLayout.MULTILINE_OBJECTS
    return JsonLayout.LINES


def _to_json_pointer(path: tuple[str, ...]) -> str:
    """Return the RFC 6901 pointer to the keys in `path`."""
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)


def _build_fragment(context: ReadContext, layout: JsonLayout, file_names_by_path: dict[str, str]) -> SourceFragment:
    source_name = next(iter(file_names_by_path.values()))
    parameters: dict[str, Any] = {
        "paths": list(map(escape_glob, file_names_by_path)),
        "layout": layout.value,
        "max_row_bytes": MAX_ROW_BYTES,
        # A malformed line of JSON Lines is one invalid row. In the other layouts, it fails the read.
        "ignore_errors": layout == JsonLayout.LINES,
    }
    path_rows = execute_sql_file(
        context.connection, "ingestion/list_json_paths", max_depth=MAX_PATH_DEPTH, **parameters
    ).fetchall()
    if not path_rows:
        raise PipelineError(f"{source_name} contains no JSON objects; it needs one for each row.")
    fields = [Field(tuple(path), None if is_container else "VARCHAR") for path, is_container in path_rows]
    fields_by_name = select_scalar_fields(fields, context.table_spec, source_name)

    def build_query(columns: list[str], _time_filter: TimeFilter | None) -> FragmentQuery:
        select_items = alias_columns(f"field_values[{index + 1}]" for index in range(len(columns)))
        sql = load_sql("ingestion/read_json").format(columns=format_appended_columns(select_items))
        # The query needs at least one pointer, even if every requested column is a Hive partition.
        pointers = [_to_json_pointer(fields_by_name[name].path) for name in columns] or ["/"]
        return FragmentQuery(sql, parameters | {"pointers": pointers})

    return SourceFragment(
        source_name=source_name,
        column_types=get_column_types(fields_by_name),
        build_query=build_query,
        file_names_by_path=file_names_by_path,
        has_global_row_numbers=len(file_names_by_path) > 1,
    )
