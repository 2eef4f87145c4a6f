"""One cluster. Its parts are made on first use, because many configurations need no cluster at all."""

from functools import cached_property
from typing import TYPE_CHECKING

from sidecar.base.clock import Clock
from sidecar.base.tasks import Tasks
from sidecar.kube.access import Access

if TYPE_CHECKING:
    from sidecar.kube.client import Client
    from sidecar.kube.discovery import Discovery
    from sidecar.kube.servers import Servers
    from sidecar.kube.watches import Watches


class Cluster:
    def __init__(self, access: Access, clock: Clock, tasks: Tasks) -> None:
        self.access, self.clock, self.tasks = access, clock, tasks

    @cached_property
    def client(self) -> "Client":
        from sidecar.kube.client import Client

        return Client(self.access)

    @cached_property
    def watches(self) -> "Watches":
        from sidecar.kube.watches import Watches

        return Watches(self.clock)

    @cached_property
    def servers(self) -> "Servers":
        from sidecar.kube.servers import Servers

        return Servers(self.client, self.tasks)

    @cached_property
    def discovery(self) -> "Discovery":
        from sidecar.kube.discovery import Discovery

        return Discovery(self.client, self.servers)

    async def close(self) -> None:
        if "client" in vars(self):
            await self.client.close()
