"""One cluster, for as long as the gate is awake."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from sidecar.fields import join_address
from sidecar.kube.access import Access
from sidecar.kube.client import Client
from sidecar.kube.discovery import Discovery
from sidecar.kube.messages import Forbidden, Request, Response, Unreachable, decode
from sidecar.kube.objects import EndpointSlice
from sidecar.kube.watch import Reader, Target
from sidecar.kube.watches import Watches
from sidecar.network import all_of
from sidecar.resources import ENDPOINT_SLICES, Resource
from sidecar.verdicts import NotReady, Unknown

DISCOVERY_LAG = 0.3  # Discovery follows Established within about 60 ms.
SERVERS_AGE = 5.0  # How long the list of API servers, and who in it is out of reach, is believed.


class Cluster:
    def __init__(self, access: Access) -> None:
        self.access = access
        self.client = Client(access)
        self.watches = Watches(self.client)
        self.discovery = Discovery(self.client)
        self._servers: list[str] = []
        self._servers_expire = 0.0
        self._listing_servers = asyncio.Lock()

    async def read(
        self, reader: Reader, resource: Resource, namespace: str, name: str, selector: str, into: type
    ) -> list[Any]:
        namespace = (namespace or await self.client.namespace()) if resource.namespaced else ""
        watch = self.watches.watch(Target(Resource(*resource[:4]), namespace, name, selector))
        return [stored.decoded(into) for stored in await watch.read(reader)]

    async def on_each_server(self, ask: Callable[[str], Awaitable[None]]) -> None:
        """Where there are several API servers, asks each that is in reach, since each has its own caches."""

        async def ask_one(server: str) -> None:
            try:
                if server in self._servers:
                    await ask(server)
            except Unreachable:
                self._servers = [other for other in self._servers if other != server]
                self._servers_expire = monotonic() + SERVERS_AGE

        await all_of(ask_one(server) for server in await self._list_servers())

    async def await_discovery(self, resources: list[Resource]) -> None:
        """Raises NotReady unless every API server lists them, now or within a moment."""

        async def require(server: str | None) -> None:
            await all_of(self.discovery.require(resource, server) for resource in resources)

        started = monotonic()
        while True:
            try:
                await require(None)
                return await self.on_each_server(require)
            except NotReady as refusal:
                waited = monotonic() - started
                if isinstance(refusal, Unknown) or waited > DISCOVERY_LAG:
                    raise
            await asyncio.sleep(0.002 + waited / 8)

    async def close(self) -> None:
        await self.watches.close()
        await self.client.close()

    async def _list_servers(self) -> list[str]:
        async with self._listing_servers:
            if self.access.in_pod and monotonic() >= self._servers_expire:
                try:
                    request = Request(ENDPOINT_SLICES.path("default", "kubernetes"))
                    self._servers = await self.client.fetch(request, _several_servers)
                except Forbidden:
                    self._servers = []
                self._servers_expire = monotonic() + SERVERS_AGE
        return self._servers


def _several_servers(response: Response) -> list[str]:
    if response.status == 404:
        return []
    found = decode(response.body, EndpointSlice)
    ports = [port.port for port in found.ports or ()][:1]
    servers = [f"https://{join_address(e.addresses[0], p)}" for e in found.endpoints or () for p in ports]
    return servers if len(servers) > 1 else []
