"""A loopback server that receives `schedule.webhook`."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.helpers.environment import LOOPBACK_HOST

WEBHOOK_SECRET = "t0ken"


@dataclass
class Webhook:
    """Answers with each of `error_statuses` in turn, and then accepts every request into `payloads`."""

    url: str = ""
    error_statuses: list[int] = field(default_factory=list)
    payloads: list[dict] = field(default_factory=list)

    def list_notifications(self) -> list[tuple[str, str | None]]:
        return [(payload["event"], payload["version"]) for payload in self.payloads]


@contextmanager
def start_webhook() -> Iterator[Webhook]:
    webhook = Webhook()

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if webhook.error_statuses:
                self.send_response(webhook.error_statuses.pop(0))
                self.send_header("Location", "/login")
            else:
                webhook.payloads.append(json.loads(body))
                self.send_response(HTTPStatus.NO_CONTENT)
            self.end_headers()

        def do_GET(self):
            self.send_response(HTTPStatus.OK)
            self.end_headers()

        def log_message(self, *_arguments):
            pass

    with HTTPServer((LOOPBACK_HOST, 0), WebhookHandler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        webhook.url = f"http://{LOOPBACK_HOST}:{server.server_port}/{WEBHOOK_SECRET}"
        yield webhook
        server.shutdown()
