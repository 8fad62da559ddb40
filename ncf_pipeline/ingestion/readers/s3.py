"""S3 access through PyArrow. DuckDB's own S3 support is an extension that it would have to download."""

import io
import re
from dataclasses import dataclass, field
from threading import get_ident
from typing import Any, Self
from urllib.parse import parse_qsl, quote, unquote

import pyarrow as pa
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import FileSystem

from ncf_pipeline.database import Connection
from ncf_pipeline.errors import UsageError

# A secret key may contain a slash or an @, and a path any character but "?", without percent-encoding.
URI_PATTERN = re.compile(
    r"s3://(?:(?P<access_key>[^:/?]*):(?P<secret_key>[^/]*|.*?)@)?(?P<path>[^?]*)\??(?P<query>.*)", re.DOTALL
)
BUCKET_PATTERN = re.compile(r"[\w.-]+", re.ASCII)
# A character that `escape_glob` has escaped.
ESCAPED_CHARACTER_PATTERN = re.compile(r"\[([*?\[])\]")


@dataclass(frozen=True)
class S3Uri:
    """The parts of `s3://[ACCESS_KEY:SECRET_KEY@]BUCKET/KEY[?QUERY]`. A part that is absent is empty.

    Attributes:
        path: `BUCKET/KEY`, percent-decoded and without a trailing slash.
        query: PyArrow's options, such as `endpoint_override`, `scheme` and `region`.
    """

    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    path: str
    query: str = field(repr=False)

    @classmethod
    def from_text(cls, uri: str) -> Self:
        match = URI_PATTERN.fullmatch(uri)
        assert match
        parts = match.groupdict(default="")
        path = unquote(parts["path"]).rstrip("/")
        return cls(unquote(parts["access_key"]), unquote(parts["secret_key"]), path, parts["query"])

    @property
    def endpoint_url(self) -> str | None:
        options = dict(parse_qsl(self.query))
        endpoint = options.get("endpoint_override")
        if not endpoint or "://" in endpoint:
            return endpoint
        return f"{options.get('scheme', 'https')}://{endpoint}"


class ThreadSafeFile(io.RawIOBase):
    """A read-only file with one offset for each thread, since DuckDB's threads read a Parquet file concurrently."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file = file
        self._offsets_by_thread: dict[int, int] = {}

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self.tell(), io.SEEK_END: self._file.size()}
        self._offsets_by_thread[get_ident()] = origins[whence] + offset
        return self.tell()

    def tell(self) -> int:
        return self._offsets_by_thread.get(get_ident(), 0)

    def read(self, size: int = -1) -> bytes:
        byte_count = self._file.size() if size < 0 else size
        data = self._file.read_at(byte_count, self.tell())
        self.seek(len(data), io.SEEK_CUR)
        return data


class DuckDBS3FileSystem(ArrowFSWrapper):
    """The file system that DuckDB uses for `s3://` paths."""

    protocol = "s3"

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.removeprefix("s3://")

    def glob(self, path: str, *_args: Any, **_kwargs: Any) -> list[str]:
        """Return the one file that `path` names. The inherited method would list it again, and suppress any error."""
        return [ESCAPED_CHARACTER_PATTERN.sub(r"\1", self._strip_protocol(path))]

    def isdir(self, _path: str) -> bool:
        return False

    def _open(self, path: str, *_args: Any, **_kwargs: Any) -> ThreadSafeFile:
        return ThreadSafeFile(self.fs.open_input_file(path))


def open_s3_filesystem(uri: S3Uri) -> FileSystem:
    """Return the file system of the bucket of `uri`, whose paths are `BUCKET/KEY`."""
    bucket, _, _ = uri.path.partition("/")
    if not BUCKET_PATTERN.fullmatch(bucket):
        raise UsageError("An S3 URI must start with the name of one bucket, as in s3://bucket/prefix.")
    credentials = f"{quote(uri.access_key, safe='')}:{quote(uri.secret_key, safe='')}@" if uri.access_key else ""
    try:
        filesystem, _ = FileSystem.from_uri(f"s3://{credentials}{bucket}?{uri.query}")
    except pa.ArrowInvalid:
        # PyArrow's message quotes the URI with its secrets.
        raise UsageError(
            f"The URI of the S3 bucket {bucket} has an invalid option; use endpoint_override, scheme or region."
        ) from None
    return filesystem


def open_bucket(uri: S3Uri, connection: Connection) -> FileSystem:
    """Return the file system of `uri`, and let `connection` read its files as `s3://PATH`."""
    filesystem = open_s3_filesystem(uri)
    # The previous source may have had other credentials or another endpoint.
    if connection.filesystem_is_registered("s3"):
        connection.unregister_filesystem("s3")
    connection.register_filesystem(DuckDBS3FileSystem(filesystem, skip_instance_cache=True))
    return filesystem
