"""The early routes of one worker."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from sidecar.base.clock import Clock
from sidecar.base.tasks import Tasks
from sidecar.kube.cluster import Cluster
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.shared import Shared
from sidecar.serve.early_route.check import EarlyRouteCheck
from sidecar.serve.logs import log

if TYPE_CHECKING:
    from sidecar.serve.early_route.route import EarlyRoute

# Seconds to remove the field, so that SIGTERM still ends the sidecar within a second.
GIVE_UP_TIMEOUT = 0.5


class EarlyRoutes:
    def __init__(self, cluster: Cluster, shared: Shared, clock: Clock, tasks: Tasks) -> None:
        self._cluster, self._shared, self._clock, self._tasks = cluster, shared, clock, tasks
        self._running: dict[str, tuple[EarlyRoute, asyncio.Task[None]]] = {}

    @property
    def are_done(self) -> bool:
        return all(task.done() for _, task in self._running.values())

    def configure(self, services: Sequence[str]) -> list[ConfiguredCheck]:
        """Returns the checks that stand for these routes."""
        if services and not self._cluster.access.in_pod:
            log.warning(
                "earlyRoute is ignored", cause="the sidecar does not run in a pod of the cluster that it checks"
            )
            services = ()
        for name in self._running.keys() - set(services):
            self._tasks.start(self._give_up(*self._running.pop(name)))
            del self._shared.routes[name]
        for name in services:
            if name not in self._running:
                from sidecar.serve.early_route.route import EarlyRoute  # It loads the Kubernetes client.

                route = EarlyRoute(name, self._cluster, self._shared, self._clock)
                self._running[name] = route, self._tasks.start(route.run())
        return [ConfiguredCheck("earlyRoute", EarlyRouteCheck(route)) for route, _ in self._running.values()]

    async def give_up(self) -> None:
        await asyncio.gather(*(self._give_up(route, task) for route, task in self._running.values()))

    async def _give_up(self, route: "EarlyRoute", task: asyncio.Task[None]) -> None:
        task.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(route.give_up(), GIVE_UP_TIMEOUT)
