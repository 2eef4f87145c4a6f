"""Time. The engine and the watches are given a clock, so that tests can move time by hand."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any, Protocol

NEVER = math.inf
LONG_AGO = -math.inf


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    def now(self) -> float:
        return time.monotonic()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def sleep(self, seconds: float) -> None:
        await self.wait(until=self.now() + seconds)

    async def wait(self, *futures: asyncio.Future[Any], until: float = NEVER) -> None:
        """Returns when one of the futures is done, or at the time `until`. It cancels none of them."""
        if any(future.done() for future in futures):
            return
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def finish(_: object = None) -> None:
            if not waiter.done():
                waiter.set_result(None)

        timer = None if until == NEVER else self.call_later(until - self.now(), finish)
        for future in futures:
            future.add_done_callback(finish)
        try:
            await waiter
        finally:
            if timer:
                timer.cancel()
            for future in futures:
                future.remove_done_callback(finish)


class Signal:
    """Lets tasks wait for the next time that something happens."""

    def __init__(self) -> None:
        self._next: asyncio.Future[None] | None = None

    def next(self) -> asyncio.Future[None]:
        """A future for `Clock.wait`, which is done after the next `send`."""
        self._next = self._next or asyncio.get_running_loop().create_future()
        return self._next

    def send(self) -> None:
        if self._next:
            self._next.set_result(None)
            self._next = None
