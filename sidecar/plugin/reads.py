"""How one check uses the cluster. `Context` writes this, and the engine reads it.

A check that passes does so on what it has just read. Only a check that goes on waiting uses an earlier read again.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sidecar.base.not_ready import NotReady, Unknown
from sidecar.kube.cluster import Cluster
from sidecar.kube.reader import Reader, Shape, Target

# Seconds that a probe may wait for the API server beyond its timeout. Its requests may be last in a long queue.
MAX_API_WAIT = 30.0


class _Read:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.is_current = False  # Whether no change has been noticed since it was read.
        self.error: NotReady | None = None  # In this probe.
        self.lock = asyncio.Lock()


class Reads:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.may_queue = True  # Whether the watch may wait for its turn. A change is not seen meanwhile.
        self._used: list[_Read] = []  # By this probe.
        self._earlier: list[_Read] = []
        self._watch: asyncio.Task[None] | None = None
        self._watched: list[_Read] = []
        self._calls_in_progress = 0
        self.begin()

    def begin(self) -> None:
        """For each probe."""
        self.requests = 0
        self.stale: NotReady | None = None  # Set if the probe was given objects that may be out of date, and why.
        self._earlier, self._used = self._used or self._earlier, []
        self._reused: list[_Read] = []
        self._api_seconds, self._waiting_since = 0.0, self.cluster.clock.now()
        self._login_seconds_before = self.cluster.access.login.seconds

    @property
    def is_waiting_for_api(self) -> bool:
        return self._calls_in_progress > 0

    @property
    def is_watched(self) -> bool:
        """Whether the watch covers exactly what this probe has read."""
        return self._watched == [read for read in self._used if read.is_current]

    @property
    def excused_seconds(self) -> float:
        """The time that this probe has waited for the API server, or for a login. It does not count as its own."""
        waiting = self.cluster.clock.now() - self._waiting_since if self.is_waiting_for_api else 0
        login_seconds = self.cluster.access.login.seconds - self._login_seconds_before
        return min(self._api_seconds + waiting, MAX_API_WAIT) + login_seconds

    @contextmanager
    def waiting_for_api(self, *, cached: bool = False) -> Iterator[None]:
        """A deadline that passes in here makes the check unknown, and not pending."""
        if not cached:
            self.requests += 1
        if not self.is_waiting_for_api:
            self._waiting_since = self.cluster.clock.now()
        self._calls_in_progress += 1
        try:
            yield
        finally:
            self._calls_in_progress -= 1
            if not self.is_waiting_for_api:
                self._api_seconds += self.cluster.clock.now() - self._waiting_since

    async def objects(self, target: Target, shape: Shape) -> list[Any]:
        read = self._find(target, shape)
        async with read.lock:
            # What this probe has reused must stay as it is, until `reused_are_current` has compared it.
            if not (read.is_current or read.error or read in self._reused):
                await self._read(read)
        if read.error and not (isinstance(read.error, Unknown) and read.reader.values is not None):
            raise read.error.copy()
        # While the API server is down, the probe gets the last objects, so it can still test what is local.
        self.stale = self.stale or read.error
        return list(read.reader.values or ())

    async def reused_are_current(self) -> bool:
        """Asks the API server about the objects that this probe took from an earlier probe."""
        for read in self._reused:
            try:
                with self.waiting_for_api():
                    if await read.reader.has_changed():
                        return False
            except NotReady:
                return False
        return True

    def watch(self, on_change: Callable[[], None], pause: Callable[[], float], *, at_once: bool) -> None:
        """Calls `on_change` once, when an object that this probe has read has changed."""
        if not self.is_watched:
            self._stop_watching()
            self._watched = [read for read in self._used if read.is_current]
            if self._watched:
                self._watch = self.cluster.tasks.start(self._wait(on_change, pause, at_once=at_once))

    def forget(self) -> None:
        """Stops watching. The next probe reads everything again."""
        self._stop_watching()
        for read in [*self._used, *self._earlier]:
            read.is_current = False

    def _find(self, target: Target, shape: Shape) -> _Read:
        for read in [*self._used, *self._earlier]:
            if (read.reader.target, read.reader.shape) == (target, shape):
                break
        else:
            read = _Read(Reader(self.cluster.client, target, shape))
        if read not in self._used:
            read.error = None
            self._used.append(read)
            if read.is_current:
                self._reused.append(read)
        return read

    async def _read(self, read: _Read) -> None:
        if self.stale and read.reader.values is not None:  # This request would most likely fail too, and take long.
            read.error = self.stale
            return
        try:
            with self.waiting_for_api():
                await read.reader.read()
            read.is_current = True
        except NotReady as error:
            read.error = error.copy()

    async def _wait(self, on_change: Callable[[], None], pause: Callable[[], float], *, at_once: bool) -> None:
        if not at_once:
            await self.cluster.clock.sleep(pause())
        readers = [read.reader for read in self._watched]
        await self.cluster.watches.wait_for_change(readers, pause, queues=self.may_queue)
        self._watch = None
        self.forget()
        on_change()

    def _stop_watching(self) -> None:
        if self._watch:
            self._watch.cancel()
        self._watch, self._watched = None, []
