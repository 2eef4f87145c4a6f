"""What a probe is given."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar, overload

from sidecar.base.not_ready import Deferred, NotReady
from sidecar.kube.messages import Request, Response
from sidecar.kube.pod import Pod
from sidecar.kube.reader import Shape, Target
from sidecar.kube.resources import Resource
from sidecar.plugin.attempt import Attempt, Delay, Enough, Surroundings
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.results import Result
from sidecar.plugin.shared import Route

T = TypeVar("T")
Kept = TypeVar("Kept")

# Seconds after which a write is slow. Then the API server is asked something else, to see who is slow.
SLOW_WRITE = 1.0


class Context:
    """A probe's view of the world. While a check waits, a change of an object that it has read wakes it."""

    def __init__(self, surroundings: Surroundings, attempt: Attempt) -> None:
        self._surroundings, self._attempt = surroundings, attempt
        self._reads, self._memory, self._shared = surroundings.reads, surroundings.memory, surroundings.shared
        self._cluster = surroundings.reads.cluster

    @overload
    async def get(self, resource: Resource, name: str, *, namespace: str = "") -> dict[str, Any] | None: ...
    @overload
    async def get(self, resource: Resource, name: str, *, namespace: str = "", into: type[T]) -> T | None: ...
    @overload
    async def get(
        self, resource: Resource, name: str, *, namespace: str = "", into: Any = dict, keep: Callable[[Any], Kept]
    ) -> Kept | None: ...
    async def get(
        self, resource: Resource, name: str, *, namespace: str = "", into: Any = dict, keep: Any = None
    ) -> Any:
        """The object, or None if there is none.

        `into` is a msgspec type with the fields that are wanted. Only what `keep` returns stays in memory, and it is
        returned in place of the object. If `keep` is the same function as in the last probe, and the object has not
        changed, its last result is used.
        """
        return next(iter(await self._read(Target(resource, namespace, name), into, keep)), None)

    async def select(
        self,
        resource: Resource,
        selector: str,
        *,
        namespace: str = "",
        into: Any = dict,
        keep: Callable[[Any], Any] | None = None,
    ) -> list[Any]:
        """The objects that match a label selector. `into` and `keep` are as for `get`."""
        return await self._read(Target(resource, namespace, "", selector), into, keep)

    async def discover(self, spelling: str) -> Resource:
        """The resource that kubectl spells this way. Raises NotReady while there is none."""
        with self._reads.waiting_for_api():
            return await self._cluster.discovery.resolve(spelling)

    async def find_resource(self, group: str, plural: str, version: str = "") -> Resource | None:
        """The resource with exactly this name, if discovery lists it now. The plural `*` means any."""
        with self._reads.waiting_for_api():
            return await self._cluster.discovery.find(group, plural, version)

    async def resources(self) -> list[Resource]:
        """Every resource that was served a few seconds ago, or when the API server last answered."""
        with self._reads.waiting_for_api(cached=True):
            return await self._cluster.discovery.resources()

    async def require_discovery(self, resources: list[Resource]) -> None:
        """Raises NotReady unless old and new clients would find these resources on every API server."""
        with self._reads.waiting_for_api():
            await self._cluster.discovery.require(resources)

    async def similar_resource(self, name: str) -> str:
        """The served `PLURAL.GROUP` that this name may be a misspelling of, or an empty string."""
        with self._reads.waiting_for_api(cached=True):
            return await self._cluster.discovery.similar(name)

    async def request(self, request: Request, parse: Callable[[Response], T]) -> T:
        """Sends one request to the API server, and returns what `parse` makes of the answer."""
        with self._reads.waiting_for_api():
            if request.method == "GET":
                return await self._cluster.client.fetch(request, parse)
        return await self._write(request, parse)

    async def on_each_api_server(self, ask: Callable[[str], Awaitable[None]]) -> None:
        """If this pod can reach several API servers, calls `ask` with the URL of each, for `Request.server`."""
        with self._reads.waiting_for_api():
            urls = await self._cluster.servers.urls()
        await self._cluster.servers.ask_each(urls, ask)

    async def namespace(self) -> str:
        """The namespace for objects that name none: the pod's, or the one from `-n` or the kubeconfig."""
        with self._reads.waiting_for_api(cached=True):
            return await self._cluster.client.namespace()

    @property
    def pod(self) -> Pod | None:
        """The pod that readygate runs in. It is None outside the cluster that is being checked."""
        return self._cluster.access.pod if self._cluster.access.in_pod else None

    async def remember(self, topic: str, version: Hashable, find: Callable[[], Awaitable[T]]) -> T:
        """Awaits `find()`, and keeps what it returns until `version` changes."""
        if topic in self._memory and self._memory[topic][0] == version:
            remembered: T = self._memory[topic][1]
            return remembered
        self._memory.pop(topic, None)
        found = await find()
        if not self._reads.stale:
            self._memory[topic] = (version, found)
        return found

    async def nested(self, checks: Sequence[ConfiguredCheck], *, enough: Enough = lambda _: False) -> list[Result]:
        """Fresh results of checks that are part of this check. A change in one of them wakes this check.

        It returns when all have answered, or sooner if `enough` accepts the results so far.
        """
        results = await self._surroundings.run_nested(checks, enough)
        if any(result.calls_operator for result in results):
            self.calls_operator()
        return results

    def delay(self, error: NotReady, max_wait: float, *, topic: str = "") -> None:
        """Reports weak evidence. The probe goes on, and the check is pending even if the probe then passes.

        When the same topic has been reported for `max_wait` seconds, it becomes a warning in the log.
        """
        self._attempt.delays[topic] = Delay(error.with_traceback(None), max_wait)

    def allow_time(self, seconds: float) -> None:
        """Adds to this probe's deadline, unless the user has set `timeout`. The largest request counts."""
        self._attempt.extra_time = max(self._attempt.extra_time, seconds)

    def require_other_checks(self) -> None:
        """Makes the rest of this probe a last step. Raises NotReady until the other checks are ready."""
        self._attempt.reached_last_step = True
        if not self._surroundings.others_are_ready():
            raise Deferred(
                "WaitingForOtherChecks", "the last step of this check runs when the other checks are ready", poll=False
            )

    def calls_operator(self) -> None:
        """Says that this probe calls the operator in this pod. After its restart, `/recheck` waits for such checks."""
        self._attempt.calls_operator = True

    def shared(self, topic: str) -> dict[str, Any]:
        """A mapping that all the checks of this gate share."""
        return self._shared.topics[topic]

    @property
    def is_inverted(self) -> bool:
        """Whether the check has `invert`."""
        return self._surroundings.check.invert

    @property
    def has_opened(self) -> bool:
        """Whether the gate has ever opened in this pod."""
        return self._shared.has_opened

    @property
    def routes(self) -> Mapping[str, Route]:
        """For each Service in `earlyRoute`, where its calls go now."""
        return self._shared.routes

    async def in_thread(self, call: Callable[[], T]) -> T:
        """Runs a blocking call. While the call is stuck the check is pending, and no other call is started."""
        running = asyncio.get_running_loop().run_in_executor(None, call)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            await asyncio.wait([running])
            raise

    async def _read(self, target: Target, into: Any, keep: Callable[[Any], Any] | None) -> list[Any]:
        resource = target.resource
        namespace = (target.namespace or await self.namespace()) if resource.namespaced else ""
        target = target._replace(resource=Resource(*resource[:4]), namespace=namespace)
        return await self._reads.objects(target, Shape(into, keep))

    async def _write(self, request: Request, parse: Callable[[Response], T]) -> T:
        """A write waits for webhooks. A webhook that hangs must make the check pending, and not unknown."""
        writing = asyncio.create_task(self._cluster.client.fetch(request, parse))
        writing.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            with self._reads.waiting_for_api():
                await asyncio.wait([writing], timeout=SLOW_WRITE)
                if not writing.done():
                    await self._cluster.client.fetch(Request("/version", server=request.server), bool)
            return await writing
        finally:
            writing.cancel()


def surroundings_of(context: Context) -> Surroundings:
    """For the built-in kinds that test webhooks. It is not part of the plugin API."""
    return context._surroundings
