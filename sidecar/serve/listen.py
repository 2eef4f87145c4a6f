"""Binds the address that the sidecar answers at: a TCP port, or a Unix socket."""

import os
import socket
import stat
from contextlib import suppress

from sidecar.base.addresses import DEFAULT_PORT, UNIX, Address
from sidecar.base.errors import UsageError


def address() -> str:
    """An `Address`, or `unix:` and a path."""
    text = os.environ.get("READYGATE_LISTEN", "").strip() or f":{DEFAULT_PORT}"
    try:
        return text if text.startswith(f"{UNIX}/") else Address.parse(text)
    except ValueError as error:
        raise UsageError(f"READYGATE_LISTEN: {error}, or {UNIX}/PATH") from None


def bind(where: str) -> socket.socket:
    try:
        listener = _bind_port(where) if isinstance(where, Address) else _bind_path(where.removeprefix(UNIX))
    except OSError as error:
        raise UsageError(
            f"cannot listen on {where}: {error.strerror or error}; "
            "set READYGATE_LISTEN to a free port, and point the startupProbe at it"
        ) from None
    listener.setblocking(False)
    return listener


def connect(where: str, timeout: float) -> socket.socket:
    if isinstance(where, Address):
        return socket.create_connection(("localhost" if _is_everywhere(where) else where.host, where.port), timeout)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        connection.connect(where.removeprefix(UNIX))
    except OSError:
        connection.close()
        raise
    return connection


def _is_everywhere(where: Address) -> bool:
    return where.rpartition(":")[0] in ("", "[::]")


def _bind_port(where: Address) -> socket.socket:
    both = _is_everywhere(where) and socket.has_dualstack_ipv6()
    host = "" if _is_everywhere(where) else where.host
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    return socket.create_server((host, where.port), family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=both)


def _bind_path(path: str) -> socket.socket:
    # The file of a socket outlives its process, so a restarted container finds its own old file.
    with suppress(FileNotFoundError):
        try:
            connect(f"{UNIX}{path}", timeout=1).close()
        except ConnectionRefusedError:
            if stat.S_ISSOCK(os.stat(path).st_mode):
                os.unlink(path)
    return socket.create_server(path, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
