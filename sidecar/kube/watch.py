"""Keeps one object, or one selection, up to date. `watches.py` tells each watch when to list and to stream."""

import asyncio
import random
from collections.abc import Callable
from enum import Enum, auto

from sidecar.base.clock import LONG_AGO, NEVER, Clock, Signal, Timer
from sidecar.base.not_ready import Forbidden, NotReady, Unknown
from sidecar.kube.client import Client
from sidecar.kube.lister import Lister
from sidecar.kube.messages import Throttled, TooLarge
from sidecar.kube.store import Shape, Store
from sidecar.kube.target import Target

# Seconds before a failed watch lists again. The pause doubles up to the maximum, which bounds the time to recover.
FIRST_BACKOFF, MAX_BACKOFF = 0.1, 2.0
# Bytes a second that one watch may use for repeated lists, so that a large list is repeated rarely.
LIST_BANDWIDTH = 1_000_000
# Seconds before a selection that was past a limit is tried again. Somebody may have deleted objects by then.
TOO_LARGE_PAUSE = 600.0
# Seconds between a list and the start of its stream. Often the reader is done by then, and needs no stream.
STREAM_DELAY = 0.1
# Seconds that a stream gets to deliver the events that were missed while the API server was throttling it.
CATCH_UP = 0.1
# The API server ends a stream at its timeout. A stream that is open this many seconds later is dead.
DEAD_AFTER = 1.5
# A stream that ends sooner than this, with no event, was cut. Starting it again at once would be a busy loop.
SHORTEST_STREAM = 1.0


class WatchState(Enum):
    NEW = auto()  # Nothing is known yet.
    LISTED = auto()  # The objects are as they were at `listed_at`.
    STREAMING = auto()  # Changes arrive as they happen.
    THROTTLED = auto()  # The API server has refused the stream for now. It will continue from the same version.
    FAILED = auto()  # The objects may be out of date, and `error` says why.


class Watch:
    def __init__(
        self, client: Client, target: Target, shape: Shape, clock: Clock, on_change: Callable[[], None]
    ) -> None:
        self.target = target
        self.state = WatchState.NEW
        self.store: Store | None = None
        self.error: NotReady | None = None
        self.revision = 0  # Goes up whenever the objects or the error change.
        self.listed_at = LONG_AGO  # When the last list began, whether or not it worked.
        self.heard_at = LONG_AGO  # When the last list or event showed that the API server was there.
        self.next_list_at = LONG_AGO  # A list that no reader is waiting for must not begin sooner.
        self.can_stream = True
        self.stream_seconds = 0  # The timeout of each stream. Zero means that it must not stream.
        self._client, self._shape, self._clock, self._on_change = client, shape, clock, on_change
        self._lister = Lister(client, target)
        self._list_wanted_since = LONG_AGO
        self._backoff = FIRST_BACKOFF
        self._instructed, self._listed = Signal(), Signal()

    def stream_for(self, seconds: int, *, restart: bool = False) -> None:
        """Starts streaming, or stops if `seconds` is 0. Without `restart`, a new timeout is for the next stream."""
        switched = bool(seconds) != bool(self.stream_seconds)
        self.stream_seconds = seconds
        if switched or restart:
            self._instructed.send()

    def request_list(self, since: float) -> None:
        """Makes sure that a list begins at or after that time."""
        if since > max(self.listed_at, self._list_wanted_since):
            self._list_wanted_since = since
            self._instructed.send()

    async def wait_for_list(self, since: float = LONG_AGO) -> None:
        self.request_list(since)
        while self.state is WatchState.NEW or self.listed_at < since:
            await self._clock.wait(self._listed.next())

    async def run(self) -> None:
        while True:
            try:
                await self._step()
            except NotReady as error:
                self._fail(error)
            self._listed.send()

    async def _step(self) -> None:
        if self.state is WatchState.NEW or self._list_wanted_since > self.listed_at:
            await self._list()
        elif not (self.stream_seconds and self.can_stream):
            await self._stop_streaming()
        elif self.state is WatchState.FAILED:
            if not await self._pause(self.next_list_at):
                await self._list()
        elif self.state is WatchState.LISTED and self._clock.now() - self.listed_at > SHORTEST_STREAM:
            await self._list()  # The API server may no longer have the events since that old list.
        else:
            await self._stream_until_instructed()

    async def _pause(self, until: float) -> bool:
        """Returns whether a new instruction ended the pause."""
        instructed = self._instructed.next()
        await self._clock.wait(instructed, until=until)
        return instructed.done()

    async def _stop_streaming(self) -> None:
        if self.state is WatchState.STREAMING:
            self.state = WatchState.LISTED
        await self._pause(NEVER)

    async def _list(self) -> None:
        began, could_stream, bytes_before = self._clock.now(), self.can_stream, self._lister.bytes_read
        if self.state is WatchState.FAILED:  # The permissions may have changed.
            self._lister.may_list = self.can_stream = True
        elif self.state is WatchState.STREAMING:
            self.state = WatchState.LISTED
        self.next_list_at = NEVER
        try:
            changed = await self._update_store()
        finally:
            self.listed_at = began
            self.next_list_at = self._clock.now() + (self._lister.bytes_read - bytes_before) / LIST_BANDWIDTH
        self.heard_at = self._clock.now()
        self.can_stream &= bool(self.store and self.store.version)
        self.state = WatchState.STREAMING if self.stream_seconds and self.can_stream else WatchState.LISTED
        if changed or self.error or could_stream != self.can_stream:
            self._publish(None)
        self._listed.send()
        if self.state is WatchState.STREAMING and self._list_wanted_since <= began:
            await self._pause(self._clock.now() + STREAM_DELAY)

    async def _update_store(self) -> bool:
        """Returns whether an object changed. Objects that are already known are first compared by metadata."""
        known = self.store.versions() if self.store else None
        if self.store and known:
            latest = await self._lister.fetch(None)
            if latest.versions() == known:
                self.store.version = latest.version
                return False
        self.store = await self._lister.fetch(self._shape)
        return self.store.versions() != known

    async def _stream_until_instructed(self) -> None:
        if self.state is WatchState.LISTED:
            self.state = WatchState.STREAMING
        stream = asyncio.create_task(self._stream())
        try:
            await self._clock.wait(stream, self._instructed.next())
        finally:
            stream.cancel()
            await asyncio.wait([stream])
        try:
            if not stream.cancelled():
                stream.result()
        except Forbidden:  # The account may still be allowed to list.
            self.state, self.can_stream = WatchState.LISTED, False
            self.request_list(self._clock.now())
            self._on_change()
        except Throttled as error:  # The client waits for as long as Retry-After says.
            self.state = WatchState.THROTTLED
            self._publish(error)

    async def _stream(self) -> None:
        assert self.store
        store, version, began = self.store, self.store.version, self._clock.now()
        query = {"watch": "1", "allowWatchBookmarks": "true", "resourceVersion": version}
        request = self.target.list_request(query | {"timeoutSeconds": str(self.stream_seconds)})
        catching_up: Timer | None = None

        def opened() -> None:
            nonlocal catching_up
            if self.state is WatchState.THROTTLED:
                catching_up = self._clock.call_later(CATCH_UP, self._caught_up)

        def consume(piece: bytes) -> None:
            self.heard_at = self._clock.now()
            if store.feed(piece):
                self.revision += 1
                self._on_change()

        try:
            await self._client.stream(request, self.stream_seconds + DEAD_AFTER, consume, opened)
        finally:
            ended_whole = store.end_stream()
            if catching_up:
                catching_up.cancel()
        if not ended_whole or (self._clock.now() - began < SHORTEST_STREAM and store.version == version):
            raise Unknown("WatchLost", "the connection of a watch was closed unexpectedly")

    def _caught_up(self) -> None:
        self.state = WatchState.STREAMING
        self._publish(None)

    def _fail(self, error: NotReady) -> None:
        now = self._clock.now()
        worked_for_a_while = self.state is WatchState.STREAMING and now - self.listed_at > MAX_BACKOFF
        self._backoff = FIRST_BACKOFF if worked_for_a_while else min(2 * self._backoff, MAX_BACKOFF)
        pause = self._backoff * random.uniform(0.5, 1)
        if isinstance(error, TooLarge):
            pause, self.store = TOO_LARGE_PAUSE, None
        self.next_list_at = max(self.next_list_at, now + pause)
        self.state, self.can_stream = WatchState.FAILED, True
        self._publish(error)

    def _publish(self, error: NotReady | None) -> None:
        before, self.error = self.error, error and error.copy()
        if not (before and error and (type(before), before.cause) == (type(error), error.cause)):
            self.revision += 1
            self._on_change()
