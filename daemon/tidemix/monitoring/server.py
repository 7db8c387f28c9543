"""The daemon's read-only HTTP endpoints. Each request has a thread, so none holds up a probe."""

import errno
import logging
import re
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any, NamedTuple

from prometheus_client import generate_latest

from tidemix.monitoring import health, metrics
from tidemix.monitoring.logs import printable
from tidemix.monitoring.published import Cached, LivePage, Weights
from tidemix.monitoring.settings import HttpSettings
from tidemix.runtime.status import Status
from tidemix.transport.port import Backend
from tidemix_protocol.errors import TidemixError

log = logging.getLogger(__name__)

_TEXT = "text/plain; charset=utf-8"
_LOCAL_HOST = re.compile(r"(localhost|[\d.]+|\[::1\])(:\d+)?", re.IGNORECASE)
# How long a silent client keeps its thread.
_CLIENT_SECONDS = 10
# The longest that stopping waits for the server, against how often an idle one wakes.
_POLL_SECONDS = 0.2


class _Route(NamedTuple):
    content_type: str
    body: Callable[[], bytes]
    """Raises TidemixError, with the cause, for a 503."""


@contextmanager
def serve(settings: HttpSettings, statuses: Sequence[Status], backend: Backend) -> Iterator[str]:
    """Answer requests in the background. Yields the URL."""
    registry = metrics.registry(statuses)
    routes = {
        "/": _Route("text/html; charset=utf-8", Cached(LivePage(backend))),
        "/weights": _Route("application/json", Weights(statuses, backend)),
        "/metrics": _Route(f"{_TEXT}; version=0.0.4", lambda: generate_latest(registry)),
        "/livez": _Route(_TEXT, lambda: _verdict(health.hung(statuses, time.time()))),
        "/readyz": _Route(_TEXT, lambda: _verdict(health.unready(statuses, time.time()))),
    }
    with _listen(settings, routes) as server:
        Thread(target=server.serve_forever, args=[_POLL_SECONDS], name="http", daemon=True).start()
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{server.server_address[1]}"
        log.info("Listening on %s", url)
        try:
            yield url
        finally:
            server.shutdown()


def _verdict(problems: list[str]) -> bytes:
    if problems:
        raise TidemixError(" ".join(problems))
    return b"ok\n"


def _listen(settings: HttpSettings, routes: Mapping[str, _Route]) -> "_Server":
    try:
        return _Server(settings, routes)
    except (OSError, UnicodeError) as error:
        busy = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        if busy and "port" not in settings.model_fields_set:
            log.info("Port %d is taken, so this worker uses a free one.", settings.port)
            return _listen(settings.model_copy(update={"port": 0}), routes)
        raise TidemixError(
            f"Cannot listen on {settings.host} port {settings.port}: {error}. "
            "Set http.host to an address of this machine, and http.port to a free port or 0."
        ) from None


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, settings: HttpSettings, routes: Mapping[str, _Route]) -> None:
        self.routes = routes
        self.address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        super().__init__((settings.host, settings.port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("The connection from %s broke.", client_address[0], exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = _CLIENT_SECONDS

    def do_GET(self) -> None:
        status, content_type, body = self._answer(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)

    def _answer(self, path: str) -> tuple[HTTPStatus, str, bytes]:
        route = self.server.routes.get(path)
        if route is None:
            return _refusal(HTTPStatus.NOT_FOUND, f"Try {', '.join(self.server.routes)}.")
        if path == "/" and self._under_a_foreign_name():
            return _refusal(HTTPStatus.FORBIDDEN, "Ask for the page as localhost or 127.0.0.1.")
        try:
            return HTTPStatus.OK, route.content_type, route.body()
        except TidemixError as error:
            return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except Exception:
            log.exception("Cannot answer %s.", path)
            return _refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "The log has the cause.")

    def _under_a_foreign_name(self) -> bool:
        """The page quotes documents, which a web site could read by pointing its name here."""
        loopback = ip_address(self.server.socket.getsockname()[0]).is_loopback
        return loopback and not _LOCAL_HOST.fullmatch(self.headers.get("Host", "localhost"))


def _refusal(status: HTTPStatus, cause: str) -> tuple[HTTPStatus, str, bytes]:
    return status, _TEXT, f"{printable(cause)}\n".encode()
