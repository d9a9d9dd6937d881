"""Serves a fixed set of routes on loopback, to whoever has the token. No route names a file."""

import hmac
import io
import re
import secrets
import shutil
import signal
import socketserver
import sys
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, BinaryIO
from urllib.parse import parse_qsl

from tracewick import _core
from tracewick.report.web.session import Answer, Query

ADDRESS = "127.0.0.1"
# Any other host name is refused, even if it resolves to loopback. Any port is accepted, since SSH
# forwarding may change it.
OWN_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Server(socketserver.ThreadingTCPServer):
    """We avoid `HTTPServer`, which looks its own name up and so stalls on a host without DNS."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, port: int, routes: Mapping[str, Callable[[Query], Answer]]) -> None:
        super().__init__((ADDRESS, port), _Handler)
        self.routes = routes
        self.token = secrets.token_urlsafe(24)
        self.port: int = self.server_address[1]
        self.url = f"http://{ADDRESS}:{self.port}/?token={self.token}"

    def serve(self) -> None:
        # The handlers' threads inherit this. A closed tab must not end the process.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE, signal.SIGINT})
        self.serve_forever()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 300

    def do_GET(self) -> None:
        path, _, rest = self.path.partition("?")
        query = dict(parse_qsl(rest))
        hosts = self.headers.get_all("Host", [])
        if len(hosts) != 1 or not OWN_HOST.fullmatch(hosts[0]):
            return self._refuse(HTTPStatus.FORBIDDEN, "Open this page as 127.0.0.1 or localhost.")
        if not hmac.compare_digest(query.get("token", "").encode(), self.server.token.encode()):
            return self._refuse(
                HTTPStatus.FORBIDDEN, "Open the whole address that `tracewick view` printed."
            )
        if path not in self.server.routes:
            return self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
        try:
            answer = self.server.routes[path](query)
        except (LookupError, ValueError, TypeError):
            return self._refuse(HTTPStatus.BAD_REQUEST, "The request does not fit this trace.")
        except (_core.FileError, OSError) as error:
            return self._refuse(HTTPStatus.CONFLICT, str(error))
        return self._send(HTTPStatus.OK, *answer)

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(status, "text/plain; charset=utf-8", reason.encode(errors="replace"))

    def _send(self, status: HTTPStatus, content_type: str, body: bytes | BinaryIO) -> None:
        with io.BytesIO(body) if isinstance(body, bytes) else body as stream:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(stream.seek(0, io.SEEK_END)))
            for name, value in HEADERS.items():
                self.send_header(name, value)
            self.end_headers()
            stream.seek(0)
            shutil.copyfileobj(stream, self.wfile, 1 << 20)

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, since every line would hold the token."""
