"""URIs that may contain credentials: expanded from the environment for use, and redacted for display."""

import os
import re
from urllib.parse import unquote

from ncf_pipeline.errors import UsageError

VARIABLE_PATTERN = re.compile(r"\$\{(\w+)\}")
# The password extends to the last @, and the user name may contain one, because both are often pasted without
# percent-encoding. The lookahead excludes "host:port/path?name=a@b", which has no password.
CREDENTIALS_PATTERN = re.compile(r"(?<=://)(?![^:/@]*:\d+/[^@?]*\?[^@]*=)(?P<user>[^:/]*):(?P<secret>.*)@", re.DOTALL)
SECRET_PARAMETER_PATTERN = re.compile(
    r"(?<=[?&])[\w-]*(?:password|secret|token|key|signature|credential)[\w-]*=(?P<secret>[^&]*)&?", re.IGNORECASE
)


def expand_environment_variables(uri: str) -> str:
    """Replace each `${NAME}` in `uri` with the value of that environment variable."""
    for name in VARIABLE_PATTERN.findall(uri):
        if name not in os.environ:
            raise UsageError(f"The config references the environment variable {name}, which is not set.")
    return VARIABLE_PATTERN.sub(lambda match: os.environ[match[1]], uri)


def has_unset_variable(uri: str) -> bool:
    return any(name not in os.environ for name in VARIABLE_PATTERN.findall(uri))


def get_local_path(uri: str) -> str:
    """Return the absolute path of an expanded `uri` that is a path or has the scheme `file`."""
    return os.path.abspath(os.path.expanduser(uri.removeprefix("file://")))


def redact_uri(uri: str) -> str:
    """Return `uri` without its password, access keys and secret query parameters."""
    if "://" not in uri:
        return uri
    # Both patterns are matched against the original, because a password can look like a query and the reverse.
    secret_spans = [match.span() for match in SECRET_PARAMETER_PATTERN.finditer(uri)]
    if credentials := CREDENTIALS_PATTERN.search(uri):
        # In an S3 URI, the user name is the access key id.
        is_s3 = uri.startswith("s3:")
        secret_spans.append(credentials.span() if is_s3 else (credentials.end("user"), credentials.end("secret")))
    secret_positions = {position for start, end in secret_spans for position in range(start, end)}
    redacted_uri = "".join(character for position, character in enumerate(uri) if position not in secret_positions)
    return redacted_uri.rstrip("?&")


def redact_secrets(message: str, uri: str) -> str:
    """Return a driver's `message` on one line, with every secret of `uri` masked.

    A driver that misparses the URI quotes fragments of a secret, so those are masked too.
    """
    expanded_uri = expand_environment_variables(uri)
    patterns = (SECRET_PARAMETER_PATTERN, CREDENTIALS_PATTERN)
    secrets = [match["secret"] for pattern in patterns for match in pattern.finditer(expanded_uri)]
    fragments = set()
    for secret in secrets:
        fragments.update([secret, unquote(secret), *re.split(r"[@:/?#&]", secret)])
    fragments.discard("")
    for fragment in sorted(fragments, key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(fragment)}(?!\w)", "***", message)
    return " ".join(message.split())
