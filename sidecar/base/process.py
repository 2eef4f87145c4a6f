"""Starts and ends the process quickly."""

import gc
import os
import sys
from collections.abc import Coroutine

TYPE_CHECKING = False  # The supervisor uses this module, and `typing` would add a tenth to its memory.
if TYPE_CHECKING:
    from typing import Any, NoReturn

# Bytes that asyncio keeps for each TLS connection. Its default is four times as much, even for an idle watch.
TLS_BUFFER = 64 << 10


def run_loop(main: "Coroutine[Any, Any, int]") -> int:
    """Unlike `asyncio.run`, this does not wait for a probe that ignores cancellation."""
    import asyncio.sslproto

    asyncio.sslproto.SSLProtocol.max_size = TLS_BUFFER
    gc.freeze()  # Modules never become garbage. The command line turned collection off while they loaded.
    gc.enable()
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    task = loop.create_task(main)
    try:
        return loop.run_until_complete(task)
    except KeyboardInterrupt:
        task.cancel()  # So that the commands of `exec` checks are killed.
        loop.run_until_complete(asyncio.wait([task]))
        raise


def exit_now(code: int) -> "NoReturn":
    """Skips Python's cleanup, which is slow, and which waits for a thread that is stuck in a DNS lookup."""
    sys.stderr.flush()
    os._exit(code)
