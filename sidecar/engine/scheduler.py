"""Probes one check again and again, as often as its state calls for."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.context import Context
from sidecar.plugin.results import NOT_CHECKED, Result, State

if TYPE_CHECKING:
    from sidecar.kube.cluster import Cluster

PENDING_PERIOD = 0.05  # A server that starts is noticed after 25 ms on average.
PENDING_API_PERIOD = 0.1  # The API server is shared, so it is asked less often.
SLOW_PERIOD = 1.0  # For a ready check, and the most that a pending one backs off to.
WATCHED_PERIOD = 5.0  # Its watch wakes it sooner.
FRESH_FOR = 0.1  # Less than any container takes to restart.
MAX_DISCARDS = 3  # An object that changes without pause must not starve its check.


class Driver:
    def __init__(
        self, entry: ConfiguredCheck, cluster: "Callable[[], Cluster]", report: "Callable[[Driver, Result], None]"
    ) -> None:
        self.entry = entry
        self.waiting = False
        self.polls_api = False
        self.confirmable_at = float("inf")  # From when a request may ask for a newer result.
        self._report = report
        self._context = Context(entry, self, cluster)
        self._woken = asyncio.Event()
        self._probing = False
        self._due = 0.0
        self._task = asyncio.create_task(self._run())

    def wake(self) -> None:
        self._woken.set()

    def confirm(self) -> None:
        """Brings the next probe forward."""
        self.confirmable_at = float("inf")
        if not self._probing:
            self.wake()

    def stop(self) -> "asyncio.Task[None]":
        self._task.cancel()
        return self._task

    async def _run(self) -> None:
        last, since = NOT_CHECKED, monotonic()
        while True:
            started = monotonic()
            result = await self._judge()
            now = monotonic()
            if (result.state, result.reason) != (last.state, last.reason):
                since = now
            self._schedule(result, took=now - started, lasted=now - since)
            self.waiting, last = result.state is not State.READY, result
            self._report(self, result)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._due - now):
                    await self._woken.wait()

    async def _judge(self) -> Result:
        self._probing = True
        for _ in range(MAX_DISCARDS):
            self._woken.clear()
            self.polls_api = False
            result = await self._context.judge()
            # A yes is void if an object that it rests on changed meanwhile.
            if result.state is not State.READY or not self._woken.is_set():
                break
        self._probing = False
        return result

    def _schedule(self, result: Result, *, took: float, lasted: float) -> None:
        now = monotonic()
        if result.state is State.READY:
            # A probe that a request brought forward replaces the next one, so requests add no work.
            period = self.entry.interval or SLOW_PERIOD
            self._due = min(max(self._due, now) if not self.waiting else now, now + 2 * period) + period
            self.confirmable_at = max(now + FRESH_FOR + 2 * took, self._due - 2 * period)
            return
        self.confirmable_at = float("inf")
        asks_api = self.polls_api or result.state is State.UNKNOWN
        # Costly probes slow it down, and so do long waits: sooner for the API server, and soonest for errors.
        aged = lasted / (50 if result.broken else 200 if asks_api else 1000)
        backoff = min(SLOW_PERIOD, max(PENDING_API_PERIOD if asks_api else PENDING_PERIOD, 4 * took, aged))
        self._due = now + (self.entry.interval or (backoff if result.poll else WATCHED_PERIOD))
