"""The worker's HTTP server."""

import asyncio
import resource
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from aiohttp import web

from sidecar.base.debug import debug
from sidecar.base.tasks import Tasks

# Open connections. One more closes the oldest, so that the kubelet always gets in.
MAX_CONNECTIONS = 1200
# Bytes and headers in one request. With MAX_CONNECTIONS, these keep all clients together within 45 MiB.
MAX_REQUEST, MAX_HEADERS = 6 << 10, 40
# Seconds for a request to arrive whole, and for an idle connection to stay open.
IDLE_TIMEOUT = 10.0
# File descriptors that are left for the checks.
SPARE_DESCRIPTORS = 200
# Connections that are accepted in one turn of the event loop. They are counted a few turns later.
ACCEPT_BATCH = SPARE_DESCRIPTORS // 8


class Server(web.Server):
    """Accepts connections itself, so that it always knows whether a client would be lost if the worker exited."""

    def __init__(
        self, listener: socket.socket, answer: Callable[[web.BaseRequest], Awaitable[web.Response]], tasks: Tasks
    ) -> None:
        super().__init__(self._handle, handler_cancellation=True)
        self.keep_alive = True
        self.open_connections: dict[_Connection, None] = {}  # The oldest comes first.
        self.capacity = _claim_descriptors()
        self._listener, self._answer, self._tasks = listener, answer, tasks
        self._being_adopted = 0

    @property
    def has_clients(self) -> bool:
        return bool(self._being_adopted or self.open_connections)

    def __call__(self) -> web.RequestHandler:
        loop = asyncio.get_running_loop()
        return _Connection(
            self, loop=loop, access_log=None, keepalive_timeout=IDLE_TIMEOUT, lingering_time=0, max_headers=MAX_HEADERS
        )

    def start(self, already_accepted: list[socket.socket]) -> None:
        for connection in already_accepted:
            self._adopt(connection)
        asyncio.get_running_loop().add_reader(self._listener, self._accept)

    def stop_accepting(self) -> None:
        """The supervisor keeps the port open, so later connections wait in the kernel's queue."""
        asyncio.get_running_loop().remove_reader(self._listener)

    def _accept(self) -> None:
        with suppress(OSError):
            for _ in range(ACCEPT_BATCH):
                self._adopt(self._listener.accept()[0])

    def _adopt(self, connection: socket.socket) -> None:
        async def connect() -> None:
            try:
                await asyncio.get_running_loop().connect_accepted_socket(self, connection)
            except OSError:
                connection.close()
            finally:
                self._being_adopted -= 1

        self._being_adopted += 1
        self._tasks.start(connect())

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        assert isinstance(request.protocol, _Connection)
        request.protocol.request_arrived()
        response = await self._answer(request)
        debug("request", method=request.method, path=request.raw_path, status=response.status)
        if not self.keep_alive:
            response.force_close()
        return response


class _Connection(web.RequestHandler):
    """Adds the limits that keep many clients from blocking the probe or filling memory."""

    def __init__(self, server: Server, **settings: Any) -> None:
        super().__init__(server, **settings)
        self._server = server
        self._unanswered_bytes = 0
        self._first_request = asyncio.get_running_loop().call_later(IDLE_TIMEOUT, self._abort)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        connections = self._server.open_connections
        connections[self] = None
        if len(connections) > self._server.capacity:
            next(iter(connections))._abort()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._server.open_connections.pop(self, None)
        self._first_request.cancel()
        super().connection_lost(exc)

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
