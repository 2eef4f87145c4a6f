"""Spaces out the requests to one API server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from sidecar.base.not_ready import Forbidden, Unknown

# Requests at one time. A dry run can hang on a webhook, so writes have their own slots, and urgent ones too.
# The number of watches is limited in watches.py.
SLOTS = {"reads": 4, "writes": 4, "urgent": 4, "watches": 100}
# Seconds between any two retries, however many callers there are.
RETRY_GAP = 0.25
# The longest Retry-After that is followed, in seconds.
MAX_HOLD_OFF = 30.0


class Pacer:
    """Requests that failed last time take turns. While the server itself is failing, all requests take turns."""

    def __init__(self) -> None:
        self._slots = {lane: asyncio.Semaphore(count) for lane, count in SLOTS.items()}
        self._queue = asyncio.Lock()
        self._failed: set[str] = set()
        self._server_failing = False
        self._next_retry = 0.0

    def hold_off(self, seconds: float) -> None:
        self._next_retry = max(self._next_retry, monotonic() + min(seconds, MAX_HOLD_OFF))

    @asynccontextmanager
    async def turn(self, key: str, lane: str) -> AsyncIterator[None]:
        # A retry waits without a slot, so that a missing permission does not slow the other requests.
        paced = key in self._failed and await self._wait(key)
        async with self._slots[lane]:
            if self._server_failing and not paced:
                await self._wait(key)
            try:
                yield
            except Unknown as failure:
                self._failed.add(key)
                if not isinstance(failure, Forbidden):
                    self._server_failing = True
                    self.hold_off(0 if paced else RETRY_GAP)
                raise
            self._server_failing = False
            if key in self._failed:  # Whatever fixed this request has likely fixed the others too.
                self._failed.clear()

    async def _wait(self, key: str) -> bool:
        async with self._queue:
            if not self._server_failing and key not in self._failed:
                return False
            while (remaining := self._next_retry - monotonic()) > 0:
                await asyncio.sleep(remaining)
            self.hold_off(RETRY_GAP)
            return True
