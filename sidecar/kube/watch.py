"""Keeps one object, or one selection, up to date: list, then watch; or poll where watching is not possible."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from sidecar.kube.messages import JSON, Forbidden, Request, Response, Throttled
from sidecar.kube.resources import READ, Resource
from sidecar.kube.store import Store, Stored, parse_list, parse_object
from sidecar.plugin.results import NotReady, Unknown, describe

if TYPE_CHECKING:
    from sidecar.kube.watches import Watches

FIRST_BACKOFF, MAX_BACKOFF = 0.1, 2.0
LONG_WATCH = (30, 60)  # Seconds, at random so that watches do not all end together.
SHORT_WATCH = 3  # While the gate is closed, a dead connection must show quickly.
SILENCE = 1.5  # How long after its timeout a watch that has not ended counts as dead.
SETTLE = 0.1  # For a stream to catch up; and `wait` is often done before it would need one.


class Reader(Protocol):
    waiting: bool
    polls_api: bool

    def wake(self) -> None: ...


class Target(NamedTuple):
    resource: Resource
    namespace: str = ""
    name: str = ""
    selector: str = ""
    into: type = dict
    metadata_only: bool = False

    @property
    def kept(self) -> type | None:
        return None if self.metadata_only else self.into

    def request(self, *, as_list: bool, query: dict[str, str] | None = None) -> Request:
        needs = self.resource.permission(READ if self.name else READ[1:], self.name, self.namespace)
        shape = "PartialObjectMetadata" + ("List" if as_list and not query else "")
        headers = {"Accept": f"{JSON};as={shape};g=meta.k8s.io;v=v1,{JSON}"} if self.metadata_only else None
        if not as_list:
            return Request(self.resource.path(self.namespace, self.name), None, headers, needs=needs)
        chosen = {"fieldSelector": f"metadata.name={self.name}"} if self.name else {}
        chosen |= {"labelSelector": self.selector} if self.selector else {}
        return Request(self.resource.path(self.namespace), chosen | (query or {}), headers, needs=needs)


class Watch:
    def __init__(self, target: Target, watches: "Watches") -> None:
        self.target, self.store = target, Store(target.kept)
        self.readers: set[Reader] = set()
        self.trouble: NotReady | None = None  # Why the store cannot be trusted.
        self.tried = asyncio.Event()
        self._watches, self._client = watches, watches.client
        self._may_list = self._may_watch = True
        self._pause: asyncio.Timeout | None = None
        self.task = asyncio.create_task(self._run())

    @property
    def awaited(self) -> bool:
        return any(reader.waiting for reader in self.readers)

    async def read(self, reader: Reader) -> list[Any]:
        await self.tried.wait()
        self._watches.subscribe(reader, self)
        if self.trouble:
            raise self.trouble.copy()
        return [stored.value for stored in self.store.objects.values()]

    def nudge(self) -> None:
        """Ends the current stream or pause, so that the way to follow is chosen again."""
        if self._pause and not self._pause.expired():
            self._pause.reschedule(0)

    @asynccontextmanager
    async def _until_nudged(self, limit: float | None = None) -> AsyncIterator[None]:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(limit) as self._pause:
                    yield
        finally:
            self._pause = None

    async def _sleep(self, limit: float | None) -> None:
        async with self._until_nudged(limit):
            await asyncio.Future()

    def _publish(self, trouble: NotReady | None, changed: set[str] | None = None) -> None:
        repeated = trouble and self.trouble and trouble.reason == self.trouble.reason
        self.trouble = trouble
        self.tried.set()
        if not repeated:
            for reader in self.readers:
                reader.wake()
            self._watches.changed(self, changed)

    async def _run(self) -> None:
        backoff = FIRST_BACKOFF
        while True:
            started = monotonic()
            try:
                await self._list()
                await self._follow()
            except NotReady as trouble:
                self._publish(trouble.copy())
            except Exception as error:  # A watch that died unnoticed would serve old objects for ever.
                self._publish(Unknown("ApiError", describe(error)))
            lasted = monotonic() - started
            backoff = FIRST_BACKOFF if lasted > MAX_BACKOFF else min(2 * backoff, MAX_BACKOFF)
            await asyncio.sleep(backoff * random.uniform(0.5, 1))

    async def _list(self) -> None:
        self._may_list = self._may_watch = True
        try:
            found = await self._fetch(self.target)
        except Forbidden:
            if not self.target.name:
                raise
            self._may_list = self._may_watch = False
            found = await self._fetch(self.target)
        self.store.replace(*found)
        self._may_watch &= bool(self.store.version)
        self._publish(None)

    async def _fetch(self, target: Target) -> tuple[str, list[Stored]]:
        def parse(response: Response) -> tuple[str, list[Stored]]:
            if not self._may_list:
                return "", [] if response.status == 404 else [parse_object(response.body, target.kept)]
            if response.status == 404:
                raise NotReady("KindNotServed", f"{target.resource.full_name} is not served")
            return parse_list(response.body, target.kept)

        return await self._client.fetch(target.request(as_list=self._may_list), parse)

    async def _follow(self) -> None:
        watches = self._watches
        if not self.awaited:
            await self._sleep(SETTLE)
        while True:
            if index := await watches.index_for(self):
                await self._follow_index(index)
            elif not await self._stream_if_allowed():
                await self._poll()

    async def _follow_index(self, index: "Watch") -> None:
        name, seen = self.target.name, self.store.version_of(self.target.name)
        while not index.trouble:
            latest = index.store.version_of(name)
            if latest == seen:
                await self._sleep(None)
            elif (seen := latest) != self.store.version_of(name):
                await self._refetch()

    async def _poll(self) -> None:
        _, objects = await self._fetch(self.target._replace(metadata_only=True))
        if self.trouble or not self.store.matches(objects):
            await self._refetch()

    async def _refetch(self) -> None:
        self.store.replace(*await self._fetch(self.target))
        self._publish(None)

    async def _stream_if_allowed(self) -> bool:
        """Streams once, or else waits until it is time to poll and returns False."""
        watches, streaming = self._watches, False
        async with self._until_nudged(watches.poll_period(self)):
            if not self._may_watch or (watches.crowded and not self.awaited and not self.target.metadata_only):
                await asyncio.Future()
            streaming = await watches.streams.acquire()
        if not streaming:
            return False
        try:
            async with self._until_nudged():
                await self._stream()
        except Forbidden:
            self._may_watch = False
        except Throttled as trouble:  # The version is still good; the client waits out Retry-After.
            self._publish(trouble.copy())
        finally:
            watches.streams.release()
        return True

    async def _stream(self) -> None:
        seconds = SHORT_WATCH if self._watches.urgent else random.randint(*LONG_WATCH)
        version, loop = self.store.version, asyncio.get_running_loop()
        query = {"watch": "1", "allowWatchBookmarks": "true", "resourceVersion": version}
        request = self.target.request(as_list=True, query=query | {"timeoutSeconds": str(seconds)})
        caught_up: asyncio.TimerHandle | None = None

        def opened() -> None:
            nonlocal caught_up
            if self.trouble:
                caught_up = loop.call_later(SETTLE, self._publish, None)

        def consume(piece: bytes) -> None:
            if changed := self.store.feed(piece):
                self._publish(self.trouble, changed)

        started = monotonic()
        try:
            await self._client.stream(request, seconds + SILENCE, consume, opened)
        finally:
            whole = self.store.end_stream()
            if caught_up:
                caught_up.cancel()
        if not whole or (monotonic() - started < 1 and self.store.version == version):
            raise Unknown("WatchLost", "the watch was cut short")
