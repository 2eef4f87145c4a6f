"""Makes the process start and end quickly, and stay small."""

import gc
import os
import sys
import threading
from collections.abc import Coroutine
from typing import Any

EXIT_GRACE = 0.3


def run_loop(main: Coroutine[Any, Any, int]) -> int:
    """Runs the event loop, once the slow imports are done."""
    import asyncio

    async def guarded() -> int:
        gc.freeze()  # Modules are never garbage; `cli` turned collection off while they loaded.
        gc.enable()
        code = await main
        # A probe that ignores cancellation, or a thread stuck in a lookup, must not keep us here.
        sys.stdout.flush()
        timer = threading.Timer(EXIT_GRACE, os._exit, [code])
        timer.daemon = True
        timer.start()
        gc.freeze()
        return code

    return asyncio.run(guarded())


def release_memory() -> None:
    """Hands freed memory back to the system, which glibc does not do by itself. See also the Dockerfile."""
    import ctypes

    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
