"""Errors that are reported without a traceback.

A message names the setting or file, the value found and the fix. It never contains a customer id.
"""

# Libraries raise their own exception types for ENOSPC, EFBIG and EDQUOT, so these are matched by message.
DISK_FULL_MESSAGES = ("No space left", "disk is full", "File too large", "quota exceeded")


class PipelineError(Exception):
    """A failure that a retry does not fix."""

    exit_code = 1


class UsageError(PipelineError):
    """An invalid argument or config."""

    exit_code = 2


class TransientError(PipelineError):
    """A failure that a retry may fix, such as an unreachable database. Unattended runs retry only these."""


def describe_error(error: Exception) -> str:
    """Return the message of a `PipelineError`. Any other may quote a customer id, so only its type is returned."""
    return str(error) if isinstance(error, PipelineError) else type(error).__name__


def translate_disk_full_error(error: BaseException, location: object) -> PipelineError | None:
    """Return a `PipelineError` that names `location` if a library's `error` reports a full disk, or else None."""
    if isinstance(error, PipelineError) or not any(message in str(error) for message in DISK_FULL_MESSAGES):
        return None
    return PipelineError(f"The disk that holds {location} is full, so nothing was changed; free space and run again.")
