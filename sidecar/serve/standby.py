"""Stands at the port while no worker runs, and answers the few requests that need no check.

It only peeks at a request. Anything that it does not recognize is left unread, for a worker. So it needs
no HTTP parser, and the worker's limits and error messages apply to everything unusual.
"""

import re
import selectors
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from sidecar.serve import answers
from sidecar.serve.opened import OpenedMarker

# Seconds for a request to arrive, and for its answer to be taken. A slower request is passed to a worker.
TIMEOUT = 5.0
# Connections that are held here. Any more are passed to a worker, or wait in the kernel's queue.
MAX_CONNECTIONS = 100
# Bytes of a request that are looked at.
MAX_REQUEST = 4096

_REQUEST = re.compile(rb"(GET|HEAD) (\S+) HTTP/1\.[01]\r\n(?:[^\r\n]+\r\n)*\r\n")
_READY_ONCE = re.compile(rb"/ready\?(wait=[0-9]{1,9}&)?once=true(&wait=[0-9]{1,9})?")


class Standby:
    def __init__(self, listener: socket.socket, selector: selectors.BaseSelector, opened: OpenedMarker) -> None:
        """The data of each key in the selector is the function to call when that key is ready."""
        self.metrics: bytes | None = None
        self._listener, self._selector, self._opened = listener, selector, opened
        self._on_duty = False
        self._deadlines: dict[socket.socket, float] = {}  # Of each connection that is being read or written.
        self._unsent: dict[socket.socket, memoryview] = {}
        self._for_worker: list[socket.socket] = []

    @property
    def needs_worker(self) -> bool:
        return bool(self._for_worker) or self._is_full

    @property
    def next_deadline(self) -> float:
        return min(self._deadlines.values(), default=float("inf"))

    def begin(self) -> None:
        self._on_duty = True
        self._update_listening()

    def hand_over(self) -> list[socket.socket]:
        """Stops accepting, and returns the connections whose requests have not been answered."""
        for connection in self._deadlines.keys() - self._unsent.keys():
            self._leave_for_worker(connection)
        connections, self._for_worker, self._on_duty, self.metrics = self._for_worker, [], False, None
        self._update_listening()
        return connections

    def close_copies(self) -> None:
        """For a new worker, which has inherited the connections that the supervisor is still writing to."""
        for connection in self._unsent:
            connection.close()

    def expire(self) -> None:
        now = time.monotonic()
        for connection in [connection for connection, deadline in self._deadlines.items() if deadline <= now]:
            if connection in self._unsent:
                self._close(connection)
            else:
                self._leave_for_worker(connection)

    @property
    def _is_full(self) -> bool:
        return len(self._deadlines) + len(self._for_worker) >= MAX_CONNECTIONS

    def _update_listening(self) -> None:
        is_listening = self._listener in self._selector.get_map()
        if self._on_duty and not self._is_full:
            if not is_listening:
                self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        elif is_listening:
            self._selector.unregister(self._listener)

    def _accept(self) -> None:
        with suppress(OSError):
            connection = self._listener.accept()[0]
            connection.setblocking(False)
            self._wait_for(connection, selectors.EVENT_READ, self._peek)
            self._update_listening()

    def _peek(self, connection: socket.socket) -> None:
        try:
            data = connection.recv(MAX_REQUEST, socket.MSG_PEEK)
        except OSError:
            data = b""
        request = _REQUEST.fullmatch(data)
        if not data:
            self._close(connection)
        elif request and (answer := self._answer(request[2])):
            content_type, body = answer
            head = f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
            with suppress(OSError):
                connection.recv(len(data))  # Closing with unread data would reset the connection.
            response = f"{head}Connection: close\r\n\r\n".encode() + (body if request[1] == b"GET" else b"")
            self._unsent[connection] = memoryview(response)
            self._selector.unregister(connection)
            self._wait_for(connection, selectors.EVENT_WRITE, self._send)
        else:
            self._leave_for_worker(connection)

    def _answer(self, target: bytes) -> tuple[str, bytes] | None:
        path = target.partition(b"?")[0]
        if path == b"/healthz":
            return answers.TEXT, answers.HEALTHY
        if path == b"/metrics" and self.metrics is not None:
            return answers.METRICS, self.metrics
        if self._opened.is_set and _READY_ONCE.fullmatch(target):
            return answers.TEXT, answers.HAS_OPENED
        if path == b"/recheck" and not self._opened.is_set:
            return answers.TEXT, answers.HAS_NOT_OPENED
        return None

    def _send(self, connection: socket.socket) -> None:
        unsent = self._unsent[connection]
        with suppress(OSError):
            self._unsent[connection] = unsent[connection.send(unsent) :]
            if self._unsent[connection]:
                return
        self._close(connection)

    def _wait_for(self, connection: socket.socket, event: int, then: Callable[[socket.socket], None]) -> None:
        self._deadlines[connection] = time.monotonic() + TIMEOUT
        self._selector.register(connection, event, lambda: then(connection))

    def _leave_for_worker(self, connection: socket.socket) -> None:
        self._forget(connection)
        self._for_worker.append(connection)

    def _close(self, connection: socket.socket) -> None:
        self._forget(connection)
        connection.close()
        self._update_listening()

    def _forget(self, connection: socket.socket) -> None:
        self._selector.unregister(connection)
        del self._deadlines[connection]
        self._unsent.pop(connection, None)
