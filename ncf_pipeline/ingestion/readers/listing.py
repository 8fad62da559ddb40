"""List the files that a path, a glob or an S3 URI refers to. A listing is complete, or it raises its cause.

fsspec is not used for this, because its `find`, `isdir` and `isfile` suppress errors.
"""

import fnmatch
import glob
import os
import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath

from pyarrow.fs import FileSelector, FileSystem, FileType, LocalFileSystem

from ncf_pipeline.ingestion.readers.base import ReadContext
from ncf_pipeline.ingestion.readers.s3 import S3Uri, open_bucket
from ncf_pipeline.uris import expand_environment_variables

MATCH_ALL = "**"
DELTA_LOG_DIRECTORY = "_delta_log"
HUDI_DIRECTORY = ".hoodie"
ICEBERG_METADATA_SUFFIX = ".metadata.json"
# Hidden files and directories, markers such as _SUCCESS, Office lock files, documentation and checksums.
IGNORED_FILE_PATTERN = re.compile(r"(^|/)([._]|~\$|readme|lost\+found)[^=/]*(/|$)|\.(md|crc|toml|tmp)$", re.IGNORECASE)


@dataclass(frozen=True)
class SourceListing:
    """The files at a source's URI.

    Attributes:
        filesystem: The local or S3 file system that holds them.
        directory: The path in `filesystem` that `names` are relative to.
        names: The sorted paths of the files. They may include ignored ones, and ones that `glob_pattern` excludes.
        glob_pattern: The glob within `directory`, or None if the URI names a single file.
        s3_uri: The parsed URI, or None for a local path.
    """

    filesystem: FileSystem
    directory: str
    names: list[str]
    glob_pattern: str | None
    s3_uri: S3Uri | None

    @property
    def is_directory(self) -> bool:
        return self.glob_pattern == MATCH_ALL

    def get_path(self, name: str) -> str:
        return os.path.join(self.directory, name)


def list_source(context: ReadContext) -> SourceListing:
    """Return the listing of `context.source.uri`. It has no names if nothing exists there."""
    uri = expand_environment_variables(context.source.uri)
    if uri.startswith("s3://"):
        s3_uri = S3Uri.from_text(uri)
        filesystem = open_bucket(s3_uri, context.connection)
        path = s3_uri.path
    else:
        s3_uri = None
        filesystem = LocalFileSystem()
        path = os.path.abspath(os.path.expanduser(uri.removeprefix("file://")))

    # An existing path is literal, even with brackets.
    directory = path
    file_type = filesystem.get_file_info(directory).type
    if file_type == FileType.File:
        return SourceListing(filesystem, os.path.dirname(path), [os.path.basename(path)], None, s3_uri)
    while glob.has_magic(directory) and file_type != FileType.Directory:
        directory = os.path.dirname(directory)
        file_type = filesystem.get_file_info(directory).type
    glob_pattern = path.removeprefix(directory).lstrip("/") or MATCH_ALL

    if file_type != FileType.Directory:
        names = []
    elif s3_uri:
        entries = filesystem.get_file_info(FileSelector(directory, recursive=True))
        names = [entry.path.removeprefix(f"{directory}/") for entry in entries if entry.is_file]
        names = [name for name in names if _is_in_relevant_directory(name, glob_pattern)]
    else:
        names = _list_local_files(Path(directory), glob_pattern)
    return SourceListing(filesystem, directory, sorted(names), glob_pattern, s3_uri)


def _list_local_files(root: Path, glob_pattern: str) -> list[str]:
    """Follow symbolic links, and list a broken one as a file, so that reading it fails. PyArrow would omit it."""
    names = []
    pending_directories = [root]
    while pending_directories:
        directory = pending_directories.pop()
        with os.scandir(directory) as entries:
            for entry in entries:
                path = Path(entry.path)
                name = str(path.relative_to(root))
                if not entry.is_dir():
                    names.append(name)
                    continue
                is_cycle = directory.resolve().is_relative_to(path.resolve())
                if not is_cycle and _is_relevant_directory(name, glob_pattern):
                    pending_directories.append(path)
    return names


def _is_in_relevant_directory(name: str, glob_pattern: str) -> bool:
    """Return whether `_list_local_files` would reach the file `name`."""
    *directories, _root = PurePosixPath(name).parents
    return all(_is_relevant_directory(str(directory), glob_pattern) for directory in directories)


def _is_relevant_directory(name: str, glob_pattern: str) -> bool:
    """Return whether the directory `name` may hold data files, or shows that its parent is a table."""
    if os.path.basename(name) in (DELTA_LOG_DIRECTORY, HUDI_DIRECTORY):
        return True
    segment_patterns = takewhile(lambda pattern: MATCH_ALL not in pattern, glob_pattern.split("/"))
    matches_glob = all(map(fnmatch.fnmatchcase, name.split("/"), segment_patterns, strict=False))
    return matches_glob and not IGNORED_FILE_PATTERN.search(f"{name}/")
