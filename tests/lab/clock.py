"""A clock that moves only when a test moves it."""

import asyncio
import heapq
import itertools

from sidecar.base.clock import Clock


class ManualClock(Clock):
    def __init__(self):
        self._now, self._timers, self._order = 0.0, [], itertools.count()

    def now(self):
        return self._now

    def call_later(self, seconds, callback):
        timer = _Timer(callback)
        heapq.heappush(self._timers, (self._now + max(seconds, 0) + 1e-9, next(self._order), timer))
        return timer

    async def advance(self, seconds):
        """Fires each timer at its time, and lets the tasks run until they all wait again."""
        end = self._now + seconds
        await settle()
        while self._timers and self._timers[0][0] <= end:
            self._now, _, timer = heapq.heappop(self._timers)
            if timer.callback:
                timer.callback()
                await settle()
        self._now = end


class _Timer:
    def __init__(self, callback):
        self.callback = callback

    def cancel(self):
        self.callback = None


async def settle():
    await asyncio.sleep(0)
    while asyncio.get_running_loop()._ready:
        await asyncio.sleep(0)
