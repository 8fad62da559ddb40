"""The webhook that is notified of a failure or a rejected version. An undelivered alert waits in the store."""

import json
import logging
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.store.filesystem import write_json
from ncf_pipeline.store.locks import get_file_lock
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.uris import expand_environment_variables

# All attempts together must take less than the minute that Dagster gives a sensor's tick.
WEBHOOK_TIMEOUT_SECONDS = 10
RETRY_DELAYS_SECONDS = (1, 3)
PENDING_ALERT_RETENTION = timedelta(days=7)
TRANSIENT_CLIENT_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)

logger = logging.getLogger(__name__)


class AlertEvent(StrEnum):
    FAILED = "failed"
    REJECTED = "rejected"


@dataclass(frozen=True)
class DeliveryFailure:
    cause: str  # never contains the URL, which is a secret
    is_transient: bool


class RedirectRefusingHandler(urllib.request.HTTPRedirectHandler):
    """urllib follows a redirect with a GET that has no body, and would report the lost alert as delivered."""

    def redirect_request(self, *_arguments: object) -> None:  # type: ignore[override]
        return None


def send_alert(
    config: PipelineConfig, event: AlertEvent, partition_key: str | None, reason: str, version: str | None = None
) -> None:
    """POST to `schedule.webhook`, if it is set. If that fails, log a warning and keep the alert for a later attempt."""
    if not config.schedule.webhook:
        return
    outcome = "was rejected" if event is AlertEvent.REJECTED else "failed"
    payload = {
        "text": f"ncf_pipeline: {version or partition_key or 'a command'} {outcome} in {config.store.path}: {reason}",
        "event": event,
        "partition": partition_key,
        "version": version,
        "reason": reason,
        "store": config.store.path,
    }
    failure = _post_with_retries(config.schedule.webhook, json.dumps(payload).encode())
    if not failure:
        return
    logger.warning("The request to schedule.webhook failed (%s). The alert will be sent again.", failure.cause)
    directory = ModelStore(config.store.path).alerts_directory
    # The failure that the alert is about, which may be a full disk, is the one to report.
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        write_json(directory / f"{time.time_ns()}.json", payload)


def send_pending_alerts(config: PipelineConfig) -> str | None:
    """Send the undelivered alerts, oldest first. If any remains, return the message to report."""
    directory = ModelStore(config.store.path).alerts_directory
    if not config.schedule.webhook or not directory.exists():
        return None
    try:
        with get_file_lock(directory / "lock").acquire(blocking=False):
            failure = _post_pending_files(config.schedule.webhook, sorted(directory.glob("*.json")))
    except TimeoutError:  # Another process is sending them.
        return None
    return f"The alerts in {directory} could not be sent to schedule.webhook ({failure.cause})." if failure else None


def _post_pending_files(webhook: str, paths: list[Path]) -> DeliveryFailure | None:
    """Delete each file once it is sent or has expired. Stop at a transient failure, and return the last failure."""
    expiry_time = time.time() - PENDING_ALERT_RETENTION.total_seconds()
    last_failure = None
    for path in paths:
        is_expired = path.stat().st_mtime < expiry_time
        failure = None if is_expired else _post_body(webhook, path.read_bytes())
        if not failure:
            path.unlink()
        elif failure.is_transient:
            return failure
        last_failure = failure or last_failure
    return last_failure


def _post_with_retries(webhook: str, body: bytes) -> DeliveryFailure | None:
    failure = _post_body(webhook, body)
    for delay_seconds in RETRY_DELAYS_SECONDS:
        if not failure or not failure.is_transient:
            break
        time.sleep(delay_seconds)
        failure = _post_body(webhook, body)
    return failure


def _post_body(webhook: str, body: bytes) -> DeliveryFailure | None:
    try:
        url = expand_environment_variables(webhook)
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        urllib.request.build_opener(RedirectRefusingHandler).open(request, timeout=WEBHOOK_TIMEOUT_SECONDS).close()
    except HTTPError as error:
        error.close()
        is_transient = error.code in TRANSIENT_CLIENT_STATUSES or error.code >= HTTPStatus.INTERNAL_SERVER_ERROR
        return DeliveryFailure(f"HTTP status {error.code}", is_transient)
    except PipelineError as error:
        return DeliveryFailure(str(error).rstrip("."), is_transient=False)
    except ValueError:
        return DeliveryFailure("it is not a valid URL", is_transient=False)
    except (OSError, HTTPException) as error:
        return DeliveryFailure(type(error).__name__, is_transient=True)
    return None
