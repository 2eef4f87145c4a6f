"""The HTTP view of the gate."""

import asyncio
import resource
import socket
from collections.abc import Callable
from typing import Any

from aiohttp import web

from sidecar.base.process import release_memory
from sidecar.engine.engine import Runner
from sidecar.plugin.fields import Duration
from sidecar.serve.listen import BACKLOG

MAX_WAIT = 60.0
MAX_CONNECTIONS = 1200  # One more closes the oldest, so that the kubelet always gets in.
MAX_REQUEST, MAX_HEADERS = 6 << 10, 40  # With the connections, these keep the worst crowd within 45 MiB.
CROWD = 100
IDLE_TIMEOUT = 10.0  # For a request to arrive whole.
SPARE_DESCRIPTORS = 200  # For the checks.

_TEXT = {"Content-Type": "text/plain; charset=utf-8"}
_METRICS = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}


class Server(web.Server):
    def __init__(self, runner: Runner, metrics: Callable[[], bytes]) -> None:
        super().__init__(self._answer, handler_cancellation=True)
        self._runner, self._metrics = runner, metrics
        self.open_connections: dict[_Connection, None] = {}  # Oldest first.
        self.crowded = False
        self.capacity = _claim_descriptors()

    def __call__(self) -> web.RequestHandler:
        loop = asyncio.get_running_loop()
        return _Connection(
            self, loop=loop, access_log=None, keepalive_timeout=IDLE_TIMEOUT, lingering_time=0, max_headers=MAX_HEADERS
        )

    async def listen(self, bound: socket.socket) -> asyncio.Server:
        # asyncio accepts as many at once as its backlog, and they count only afterwards.
        server = await asyncio.get_running_loop().create_server(self, sock=bound, backlog=SPARE_DESCRIPTORS // 8)
        bound.listen(BACKLOG)
        return server

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        assert isinstance(request.protocol, _Connection)
        request.protocol.request_arrived()
        if request.method not in ("GET", "HEAD"):
            return web.Response(status=405, text="use GET\n", headers={"Allow": "GET, HEAD"})
        if request.path == "/ready":
            try:
                wait = Duration.parse(request.query.get("wait", "0")) if request.query_string else 0
            except ValueError:
                return web.Response(status=400, text="wait must be a number of seconds\n")
            is_open = await self._runner.ask(min(wait, MAX_WAIT))
            return web.Response(status=200 if is_open else 503, body=self._runner.gate.text(), headers=_TEXT)
        if request.path == "/healthz":
            return web.Response(text="ok\n")
        if request.path == "/metrics":
            return web.Response(body=self._metrics(), headers=_METRICS)
        return web.Response(status=404, text="try /ready, /healthz or /metrics\n")


class _Connection(web.RequestHandler):
    """Adds the limits that keep a crowd of clients from starving the probe or filling memory."""

    def __init__(self, server: Server, **settings: Any) -> None:
        super().__init__(server, **settings)
        self._server = server
        self._unanswered_bytes = 0
        self._first_request = asyncio.get_running_loop().call_later(IDLE_TIMEOUT, self._abort)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        connections = self._server.open_connections
        connections[self] = None
        self._server.crowded |= len(connections) > CROWD
        if len(connections) > self._server.capacity:
            next(iter(connections))._abort()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._server.open_connections.pop(self, None)
        self._first_request.cancel()
        super().connection_lost(exc)
        if self._server.crowded and len(self._server.open_connections) < CROWD // 10:
            self._server.crowded = False
            asyncio.get_running_loop().call_later(0.5, release_memory)

    def data_received(self, data: bytes) -> None:
        self._unanswered_bytes += len(data)
        if self._unanswered_bytes > MAX_REQUEST:
            self._abort()
        else:
            super().data_received(data)

    def request_arrived(self) -> None:
        self._unanswered_bytes = 0
        self._first_request.cancel()

    def _abort(self) -> None:
        self._server.open_connections.pop(self, None)
        if self.transport:
            self.transport.abort()


def _claim_descriptors() -> int:
    """Raises the limit on open files as far as is needed and allowed, and returns how many clients fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS + SPARE_DESCRIPTORS
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(allowed - SPARE_DESCRIPTORS, allowed // 4)
