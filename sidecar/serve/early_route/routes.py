"""The early routes of one worker."""

import asyncio
from typing import TYPE_CHECKING

from sidecar.base.clock import Clock
from sidecar.base.not_ready import NotReady
from sidecar.base.tasks import Tasks
from sidecar.config.loading import Config
from sidecar.kube.cluster import Cluster
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.shared import Route, Shared
from sidecar.serve.logs import log

if TYPE_CHECKING:
    from sidecar.serve.early_route.route import EarlyRoute


class EarlyRoutes:
    def __init__(self, cluster: Cluster, shared: Shared, clock: Clock, tasks: Tasks) -> None:
        self._cluster, self._shared, self._clock, self._tasks = cluster, shared, clock, tasks
        self._running: dict[str, tuple[EarlyRoute, asyncio.Task[None]]] = {}

    @property
    def are_done(self) -> bool:
        return all(task.done() for _, task in self._running.values())

    def configure(self, config: Config) -> list[ConfiguredCheck]:
        """Returns the checks that stand for these routes."""
        for name in self._shared.routes.keys() - set(config.early_route):
            del self._shared.routes[name]
            if name in self._running:
                self._tasks.start(self._give_up(*self._running.pop(name)))
        if not config.early_route:
            return []
        if not self._cluster.access.in_pod:
            cause = "the sidecar does not run in a pod of the cluster that it checks"
            log.warning("earlyRoute is ignored", cause=cause)
            self._shared.routes |= dict.fromkeys(config.early_route, Route(obstacle=NotReady("NoEarlyRoute", cause)))
            return []
        # These load the Kubernetes client.
        from sidecar.checks.route import route_checks_in
        from sidecar.serve.early_route.check import EarlyRouteCheck
        from sidecar.serve.early_route.route import EarlyRoute

        tests = list(route_checks_in(config.checks))
        for name in config.early_route:
            if name not in self._running:
                route = EarlyRoute(name, self._cluster, self._shared, self._clock)
                self._running[name] = route, self._tasks.start(route.run())
            self._shared.routes[name].checked_ports = {test.port for test in tests if test.service == name}
        return [ConfiguredCheck("earlyRoute", EarlyRouteCheck(name)) for name in self._running]

    async def give_up(self) -> None:
        await asyncio.gather(*(self._give_up(route, task) for route, task in self._running.values()))

    async def _give_up(self, route: "EarlyRoute", task: asyncio.Task[None]) -> None:
        task.cancel()
        await route.give_up()
