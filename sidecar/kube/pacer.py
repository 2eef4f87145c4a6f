"""Spaces out the requests to one API server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from sidecar.plugin.results import Unknown

# Dry runs can hang on a webhook, so they have slots of their own. Watches are limited elsewhere.
SLOTS = {"reads": 4, "writes": 4, "watches": 100}
RETRY_GAP = 0.25  # Between any two retries, however many checks there are.
MAX_HOLD_OFF = 30.0


class Pacer:
    """Requests that failed last time take turns, and so do all while the server itself is failing."""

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
        # A retry waits without a slot, so that a missing permission does not slow the other checks.
        paced = key in self._failed and await self._wait(key)
        async with self._slots[lane]:
            if self._server_failing and not paced:
                await self._wait(key)
            try:
                yield
            except Unknown as failure:
                self._failed.add(key)
                if failure.reason != "Forbidden":
                    self._server_failing = True
                    self.hold_off(0 if paced else RETRY_GAP)
                raise
            self._server_failing = False
            if key in self._failed:  # What mended this has likely mended the others.
                self._failed.clear()

    async def _wait(self, key: str) -> bool:
        async with self._queue:
            if not self._server_failing and key not in self._failed:
                return False
            while (remaining := self._next_retry - monotonic()) > 0:
                await asyncio.sleep(remaining)
            self.hold_off(RETRY_GAP)
            return True
