"""One cluster, for as long as the gate is awake."""

import asyncio
from time import monotonic
from typing import Any

from sidecar.base.network import all_of
from sidecar.kube.access import Access
from sidecar.kube.client import Client
from sidecar.kube.discovery import Discovery
from sidecar.kube.resources import Resource
from sidecar.kube.servers import Servers
from sidecar.kube.watch import Reader, Target
from sidecar.kube.watches import Watches
from sidecar.plugin.results import NotReady, Unknown

CONFIRMED_FOR = 0.05
DISCOVERY_LAG = 0.3  # Discovery follows Established within about 60 ms.


class Cluster:
    def __init__(self, access: Access) -> None:
        self.access = access
        self.client = Client(access)
        self.watches = Watches(self.client)
        self.discovery = Discovery(self.client)
        self.servers = Servers(self.client)

    async def read(
        self, reader: Reader, resource: Resource, namespace: str, name: str, selector: str, into: type
    ) -> list[Any]:
        namespace = (namespace or await self.client.namespace()) if resource.namespaced else ""
        watch = self.watches.watch(Target(Resource(*resource[:4]), namespace, name, selector, into))
        return await watch.read(reader)

    async def await_discovery(self, resources: list[Resource]) -> None:
        """Raises NotReady unless every API server lists them, now or within a moment."""

        async def require(server: str | None) -> None:
            await all_of(self.discovery.require(resource, server) for resource in resources)

        started = monotonic()
        while True:
            try:
                await require(None)
                return await self.servers.ask_each(require)
            except NotReady as refusal:
                waited = monotonic() - started
                if isinstance(refusal, Unknown) or waited > DISCOVERY_LAG:
                    raise
            await asyncio.sleep(0.002 + waited / 8)

    async def confirm_served(self, resource: Resource) -> None:
        """A closed gate must not open on a watch that has died in silence, so discovery gives a second opinion."""
        if self.watches.urgent:
            await self.discovery.require_aggregated(resource, max_age=CONFIRMED_FOR)

    async def close(self) -> None:
        self.servers.close()
        await self.watches.close()
        await self.client.close()
