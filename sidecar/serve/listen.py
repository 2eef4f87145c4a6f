"""Binds the HTTP port."""

import os
import socket

from sidecar.base.addresses import DEFAULT_PORT, Address
from sidecar.base.errors import UsageError

# Connections that the kernel queues, as it does while a worker is starting.
BACKLOG = 1024


def address() -> Address:
    try:
        return Address.parse(os.environ.get("READYGATE_LISTEN", "").strip() or f":{DEFAULT_PORT}")
    except ValueError as error:
        raise UsageError(f"READYGATE_LISTEN: {error}") from None


def bind(where: Address) -> socket.socket:
    everywhere = where.rpartition(":")[0] in ("", "[::]")
    both = everywhere and socket.has_dualstack_ipv6()
    host = "" if everywhere else where.host
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, where.port), family=family, backlog=BACKLOG, dualstack_ipv6=both)
    except OSError as error:
        raise UsageError(
            f"cannot listen on {where}: {error.strerror}; "
            "set READYGATE_LISTEN to a free port, and point the startupProbe at it"
        ) from None
    listener.setblocking(False)
    return listener
