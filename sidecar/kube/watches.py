"""All the watches of one cluster, kept to a few connections and a few requests.

A watch is *awaited* while a reader is waiting for it to change. Awaited watches get the streams first.
Those that get no stream are polled in turn. Any other watch is listed again only when a reader asks.
"""

import asyncio
import heapq
import random
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from sidecar.base.clock import LONG_AGO, Clock, Signal
from sidecar.base.tasks import Tasks
from sidecar.kube.client import Client
from sidecar.kube.store import Shape
from sidecar.kube.target import Target
from sidecar.kube.watch import Watch, WatchState

# Each stream takes a connection, because the client speaks HTTP/1.1.
MAX_STREAMS = 12
# A stream that stops with no error is noticed only at its timeout, so awaited streams are short. The timeout
# grows with their number, which keeps their renewals to one request every two seconds in all.
SHORTEST_TIMEOUT, TIMEOUT_PER_AWAITED_STREAM = 3, 2
# The timeout of the other streams, in seconds. It is random so that they do not all end together.
LONG_TIMEOUT = (30, 60)
# Seconds between two decisions on which watches stream, so that a burst of changes needs only one decision.
SHARING_GAP = 0.01
# Seconds between two polls. Polling is fast while objects are changing, as in an install, and then slows down.
SHORTEST_POLL_GAP, LONGEST_POLL_GAP = 0.02, 1.25
SECONDS_TO_SLOW_DOWN = 25.0
# Objects in one poll. There is more than one only while polls keep finding changes.
MAX_POLL_BATCH = 64
# Seconds between two polls of the same object.
SHORTEST_POLL_PERIOD = 0.25


@dataclass(eq=False)
class SharedWatch:
    key: Hashable
    watch: Watch
    task: asyncio.Task[None]
    readers: int = 0
    listeners: set[Callable[[], None]] = field(default_factory=set)
    waiting_readers: int = 0
    has_short_stream: bool = False
    # Streams go to awaited watches in a random order. In a fixed order, the objects that have streams
    # could be the last to be created, and all the others would be found only then.
    rank: float = field(default_factory=random.random)

    @property
    def awaited(self) -> bool:
        return self.waiting_readers > 0 or self.watch.error is not None


class Watches:
    def __init__(self, client: Client, clock: Clock, tasks: Tasks) -> None:
        self._client, self._clock, self._tasks = client, clock, tasks
        self._shared: dict[Hashable, SharedWatch] = {}
        self._changed_at = clock.now()
        self._needs_changed, self._streams_shared = Signal(), Signal()
        tasks.start(self._share_streams())
        tasks.start(self._poll())

    def acquire(self, target: Target, shape: Shape, owner: Hashable) -> SharedWatch:
        """Readers share a watch. If the shape has a `keep` function, only readers with the same owner do."""
        key = (target, shape.into, owner if shape.keep else None)
        if key not in self._shared:
            watch = Watch(self._client, target, shape, self._clock, lambda: self._notify(key))
            self._shared[key] = SharedWatch(key, watch, self._tasks.start(watch.run()))
            self._needs_changed.send()
        shared = self._shared[key]
        shared.readers += 1
        return shared

    def release(self, shared: SharedWatch) -> None:
        shared.readers -= 1
        if not shared.readers:
            shared.task.cancel()
            del self._shared[shared.key]
            self._needs_changed.send()

    def count_waiting(self, shared: SharedWatch, change: int) -> None:
        was_awaited = shared.awaited
        shared.waiting_readers += change
        if shared.awaited != was_awaited:
            self._needs_changed.send()

    def _notify(self, key: Hashable) -> None:
        if shared := self._shared.get(key):
            if shared.awaited:
                self._changed_at = self._clock.now()
            for listener in shared.listeners:
                listener()
            if shared.watch.state is not WatchState.STREAMING or shared.has_short_stream != shared.awaited:
                self._needs_changed.send()

    async def _share_streams(self) -> None:
        while True:
            ordered = sorted((shared for shared in self._shared.values() if shared.watch.can_stream), key=_priority)
            chosen = set(ordered[:MAX_STREAMS])
            short = max(SHORTEST_TIMEOUT, TIMEOUT_PER_AWAITED_STREAM * sum(shared.awaited for shared in chosen))
            for shared in self._shared.values():
                if shared not in chosen:
                    shared.watch.stream_for(0)
                elif shared.awaited:
                    shared.watch.stream_for(short, restart=not shared.has_short_stream)
                elif shared.has_short_stream or not shared.watch.stream_seconds:
                    shared.watch.stream_for(random.randint(*LONG_TIMEOUT), restart=True)
                shared.has_short_stream = shared in chosen and shared.awaited
            self._streams_shared.send()
            began = self._clock.now()
            await self._clock.wait(self._needs_changed.next())
            await self._clock.wait(until=began + SHARING_GAP)

    async def _poll(self) -> None:
        polled_at, batch_size = LONG_AGO, 1
        while True:
            now = self._clock.now()
            polled = [s.watch for s in self._shared.values() if s.awaited and not s.watch.stream_seconds]
            if not polled:
                await self._clock.wait(self._streams_shared.next())
                continue
            quiet = min((now - self._changed_at) / SECONDS_TO_SLOW_DOWN, 1)
            gap = max(SHORTEST_POLL_GAP, LONGEST_POLL_GAP * quiet**2)
            due = [watch for watch in heapq.nsmallest(batch_size, polled, _next_poll_at) if _next_poll_at(watch) <= now]
            if due and now >= polled_at + gap:
                polled_at = now
                # When objects are created faster than they are polled, the batches grow to catch up.
                batch_size = min(1 + 2 * await self._count_changes(due, now), MAX_POLL_BATCH)
            await self._clock.wait(until=now + min(gap, SHORTEST_POLL_PERIOD))

    async def _count_changes(self, watches: list[Watch], now: float) -> int:
        revisions = {watch: watch.revision for watch in watches}
        lists = [asyncio.create_task(watch.wait_for_list(now)) for watch in watches]
        try:
            for listed in lists:  # A watch that is closed meanwhile never lists, so there is a deadline.
                await self._clock.wait(listed, until=now + LONGEST_POLL_GAP)
        finally:
            for listed in lists:
                listed.cancel()
        return sum(watch.revision != before and not watch.error for watch, before in revisions.items())


def _priority(shared: SharedWatch) -> tuple[bool, bool, bool, float]:
    """The lowest comes first. A selection comes before a name, because listing it again costs more."""
    watch = shared.watch
    return not shared.awaited, bool(watch.target.name), not watch.stream_seconds, shared.rank


def _next_poll_at(watch: Watch) -> float:
    return max(watch.listed_at + SHORTEST_POLL_PERIOD, watch.next_list_at)
