"""Spaces out the requests to one API server."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from sidecar.base.not_ready import Forbidden, Unknown
from sidecar.kube.messages import Unreachable

# Requests of one lane at one time. A dry run can hang on a webhook, so reads and writes do not share a lane.
SLOTS = 4
# Seconds between any two retries, however many callers there are.
RETRY_GAP = 0.25
# The longest Retry-After that is followed, in seconds.
MAX_HOLD_OFF = 30.0


class Pacer:
    """Requests that failed last time take turns. While the server itself is failing, all requests take turns."""

    def __init__(self) -> None:
        self._slots = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(SLOTS))
        self._queue = asyncio.Lock()
        self._failed: set[str] = set()
        self._server_failing = False
        self._next_retry = 0.0
        self._unreachable: tuple[float, Unreachable] | None = None  # When the last connection failed, and why.

    def hold_off(self, seconds: float) -> None:
        self._next_retry = max(self._next_retry, monotonic() + min(seconds, MAX_HOLD_OFF))

    @asynccontextmanager
    async def turn(self, key: str, lane: str) -> AsyncIterator[None]:
        # A retry waits without a slot, so that a missing permission does not slow the other requests.
        asked_at = monotonic()
        paced = key in self._failed and await self._wait(key, asked_at)
        async with self._slots[lane]:
            if self._server_failing and not paced:
                await self._wait(key, asked_at)
            self._raise_if_unreachable(asked_at)
            try:
                yield
            except Unknown as failure:
                self._failed.add(key)
                if isinstance(failure, Unreachable):
                    self._unreachable = monotonic(), failure.copy()
                if not isinstance(failure, Forbidden):
                    self._server_failing = True
                    self.hold_off(0 if paced else RETRY_GAP)
                raise
            self._server_failing = False
            if key in self._failed:  # Whatever fixed this request has likely fixed the others too.
                self._failed.clear()

    async def _wait(self, key: str, asked_at: float) -> bool:
        async with self._queue:
            if not self._server_failing and key not in self._failed:
                return False
            self._raise_if_unreachable(asked_at)
            while (remaining := self._next_retry - monotonic()) > 0:
                await asyncio.sleep(remaining)
            self._raise_if_unreachable(asked_at)
            self.hold_off(RETRY_GAP)
            return True

    def _raise_if_unreachable(self, since: float) -> None:
        """A connection that has failed while a request was waiting for its turn speaks for that request too."""
        if self._server_failing and self._unreachable and self._unreachable[0] >= since:
            raise self._unreachable[1].copy()
