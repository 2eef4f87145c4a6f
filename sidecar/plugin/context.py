"""What a probe is given, and how it is run once under its deadline."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar, overload

from sidecar.kube.resources import Resource
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.results import Broken, NotReady, Result, Unknown, describe, result_of

if TYPE_CHECKING:
    from sidecar.kube.cluster import Cluster
    from sidecar.kube.watch import Reader

T = TypeVar("T")

DISCOVERY_AGE = 5.0  # How long a spelling that was found is believed.


class Context:
    """A check's view of the cluster. Reading an object joins a shared watch, which wakes the check."""

    def __init__(self, entry: ConfiguredCheck, reader: "Reader", cluster: "Callable[[], Cluster]") -> None:
        self._entry, self._reader, self._cluster = entry, reader, cluster
        self._remembered: dict[str, tuple[Hashable, Any]] = {}
        self._nested: dict[int, Context] = {}
        self._probe: asyncio.Task[NotReady | None] | None = None
        self._waiting_for_api = 0

    @overload
    async def get(self, resource: Resource, name: str, *, namespace: str = "") -> dict[str, Any] | None: ...
    @overload
    async def get(self, resource: Resource, name: str, *, namespace: str = "", into: type[T]) -> T | None: ...
    async def get(self, resource: Resource, name: str, *, namespace: str = "", into: Any = dict) -> Any:
        """The object, or None if there is none. `into` is a msgspec type with the fields that are wanted."""
        return next(iter(await self._read(resource, namespace, name, "", into)), None)

    async def select(self, resource: Resource, selector: str, *, namespace: str = "", into: Any = dict) -> list[Any]:
        """The objects that match a label selector."""
        return await self._read(resource, namespace, "", selector, into)

    async def discover(self, spelling: str) -> Resource:
        """The resource that kubectl spells this way. Raises NotReady while it is not served."""
        with self.api() as cluster:
            with suppress(NotReady):
                return await cluster.discovery.resolve(spelling, max_age=DISCOVERY_AGE)
            return await cluster.discovery.resolve(spelling)

    async def remember(self, topic: str, version: Hashable, find: Callable[[], Awaitable[T]]) -> T:
        """Awaits `find()` and keeps what it returns until `version` changes or the gate rests."""
        if topic not in self._remembered or self._remembered[topic][0] != version:
            self._remembered.pop(topic, None)
            self._remembered[topic] = (version, await find())
        found: T = self._remembered[topic][1]
        return found

    async def in_thread(self, call: Callable[[], T]) -> T:
        """Runs a blocking call. While it is stuck the check is pending, and no other is started."""
        running = asyncio.get_running_loop().run_in_executor(None, call)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            await asyncio.wait([running])
            raise

    @contextmanager
    def api(self, *, polls: bool = True) -> "Iterator[Cluster]":
        """The cluster itself. A deadline that passes in here makes the check unknown, not pending."""
        self._reader.polls_api |= polls
        self._waiting_for_api += 1
        try:
            yield self._cluster()
        finally:
            self._waiting_for_api -= 1

    def nested(self, entry: ConfiguredCheck) -> "Context":
        """The context of a check that is part of this one."""
        if id(entry) not in self._nested:
            self._nested[id(entry)] = Context(entry, self._reader, self._cluster)
        return self._nested[id(entry)]

    async def judge(self) -> Result:
        """Runs the probe once. Whatever the probe does, this returns by the deadline."""
        return result_of(await self._probe_in_time(), invert=self._entry.invert)

    async def _probe_in_time(self) -> NotReady | None:
        timeout = self._entry.timeout
        # One that outlived its cancellation must end before the next starts, or they would pile up.
        if not self._probe or self._probe.done() or (await asyncio.wait([self._probe], timeout=timeout))[0]:
            probe = self._probe = asyncio.create_task(self._probe_safely())
            try:
                await asyncio.wait([probe], timeout=timeout)
                if probe.done():
                    return Broken("Error", "the probe was cancelled") if probe.cancelled() else probe.result()
            finally:
                probe.cancel()
        if self._waiting_for_api:
            return Unknown("ApiUnreachable", f"the API server did not answer within {timeout:g}s")
        return Broken("Timeout", f"no answer within {timeout:g}s", "if it is only slow, raise `timeout`")

    async def _probe_safely(self) -> NotReady | None:
        try:
            answer: object = await self._entry.check.probe(self)  # type: ignore[func-returns-value]
        except NotReady as refusal:
            if refusal.reason == "KindNotServed":  # When it is back, it has everything to prove again.
                self._remembered.clear()
            return refusal.with_traceback(None)
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            return Broken("Error", describe(error))
        # A probe that answers `return False` must not open the gate.
        return None if answer is None else Broken("Error", "a probe must return None or raise NotReady")

    async def _read(self, resource: Resource, namespace: str, name: str, selector: str, into: Any) -> list[Any]:
        with self.api(polls=False) as cluster:
            return await cluster.read(self._reader, resource, namespace, name, selector, into)
