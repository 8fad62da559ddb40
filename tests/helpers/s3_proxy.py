"""A loopback proxy in front of the tests' S3 server, which fails selected requests."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.helpers.environment import LOOPBACK_HOST

ERROR_CODES_BY_STATUS = {HTTPStatus.FORBIDDEN: "AccessDenied", HTTPStatus.SERVICE_UNAVAILABLE: "ServiceUnavailable"}
SHUTDOWN_POLL_SECONDS = 0.01


class FailingProxy(ThreadingHTTPServer):
    """Forwards reads to the S3 server at `upstream_port`.

    Attributes:
        requests: The method and target of each request so far.
        should_fail: Returns whether to answer a request with `failure_status`.
    """

    def __init__(self, server_port: int) -> None:
        super().__init__((LOOPBACK_HOST, 0), ProxyHandler)
        self.upstream_port = server_port
        self.requests: list[str] = []
        self.should_fail: Callable[[str], bool] = lambda _request: False
        self.failure_status = HTTPStatus.FORBIDDEN


class ProxyHandler(BaseHTTPRequestHandler):
    server: FailingProxy

    def do_GET(self) -> None:
        request = f"{self.command} {self.path}"
        self.server.requests.append(request)
        if self.server.should_fail(request):
            status = self.server.failure_status
            body = f"<Error><Code>{ERROR_CODES_BY_STATUS[status]}</Code></Error>".encode()
            self._write_response(status, [("Content-Length", str(len(body)))], body)
            return
        with closing(HTTPConnection(LOOPBACK_HOST, self.server.upstream_port)) as connection:
            connection.request(self.command, self.path, headers=dict(self.headers))
            response = connection.getresponse()
            headers = [(name, value) for name, value in response.getheaders() if name != "Transfer-Encoding"]
            self._write_response(response.status, headers, response.read())

    do_HEAD = do_GET

    def log_message(self, *_arguments: object) -> None:
        """Keep the access log out of the command's stderr."""

    def _write_response(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.send_response_only(status)
        for name, value in [*headers, ("Connection", "close")]:
            self.send_header(name, value)
        # After one failure, a client abandons its other requests.
        with suppress(ConnectionError):
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)


@contextmanager
def start_failing_proxy(server_port: int) -> Iterator[FailingProxy]:
    with FailingProxy(server_port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(SHUTDOWN_POLL_SECONDS,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
