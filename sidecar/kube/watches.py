"""Waits until something that was read has changed. A watch keeps nothing: it only says when to read again."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress

from sidecar.base.clock import Clock
from sidecar.base.not_ready import NotReady
from sidecar.kube.reader import Reader

# Checks that have watches at one time. The others queue. That does not delay the gate, which needs them all.
MAX_WATCHING = 8
# A watch can die with no error, so it is short. It lasts this long for each watch that is open, so that any number of
# watches costs the same: two requests in this many seconds.
SECONDS_PER_WATCH = 3


class Watches:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._turns = asyncio.Semaphore(MAX_WATCHING)
        self._open = 0

    async def wait_for_change(self, readers: Sequence[Reader], pause: Callable[[], float], *, queues: bool) -> None:
        """Also returns if the objects cannot be read. If they cannot be watched, they are read after each pause."""
        # A Job may be removed soon after it has finished, so its watch cannot wait for a turn.
        queues = queues and all(reader.target.resource.full_name != "jobs.batch" for reader in readers)
        with suppress(NotReady):
            while True:
                async with self._turns if queues else nullcontext():
                    for reader in readers:
                        if await reader.has_changed():
                            return
                    next_read_at = self._clock.now() + pause()
                    if await self._wait_for_event(readers):
                        return
                    await self._clock.wait(until=next_read_at)

    async def _wait_for_event(self, readers: Sequence[Reader]) -> bool:
        """Ends with the first of the watches."""
        self._open += len(readers)
        seconds = SECONDS_PER_WATCH * self._open
        watches = [asyncio.create_task(reader.wait_for_event(seconds)) for reader in readers]
        try:
            ended, _ = await asyncio.wait(watches, return_when=asyncio.FIRST_COMPLETED)
            return any(watch.result() for watch in ended)
        finally:
            self._open -= len(readers)
            for watch in watches:
                watch.cancel()
