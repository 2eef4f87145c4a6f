"""The API servers behind the `kubernetes` Service, each of which has its own caches."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

from sidecar.base.network import all_of
from sidecar.checks.objects import EndpointSlice
from sidecar.kube.client import Client
from sidecar.kube.messages import Forbidden, Request, Response, Unreachable, decode
from sidecar.kube.resources import ENDPOINT_SLICES
from sidecar.plugin.fields import join_address
from sidecar.plugin.results import Unknown

BELIEVED_FOR = 5.0


class Servers:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._survey: asyncio.Task[list[str] | Unknown] | None = None
        self._expires = 0.0

    async def ask_each(self, ask: Callable[[str], Awaitable[None]]) -> None:
        """Asks each that is in reach, where there are several."""
        if not self._client.access.in_pod:
            return
        # One survey serves all checks, and outlives any one's deadline.
        if not self._survey or (self._survey.done() and monotonic() >= self._expires):
            self._survey = asyncio.create_task(self._find())
        servers = await asyncio.shield(self._survey)
        if isinstance(servers, Unknown):
            raise servers.copy()
        try:
            await all_of(ask(server) for server in servers)
        except Unreachable:
            self._expires = 0
            raise

    def close(self) -> None:
        if self._survey:
            self._survey.cancel()

    async def _find(self) -> list[str] | Unknown:
        try:
            listed = await self._client.fetch(Request(ENDPOINT_SLICES.path("default", "kubernetes")), _several)
        except Forbidden:
            listed = []
        except Unknown as trouble:
            return trouble
        in_reach = await asyncio.gather(*map(self._is_in_reach, listed))
        self._expires = monotonic() + BELIEVED_FOR
        return [server for server, reached in zip(listed, in_reach, strict=True) if reached]

    async def _is_in_reach(self, server: str) -> bool:
        try:
            await self._client.fetch(Request("/version", server=server, is_answer=lambda _: True), bool)
        except Unknown as trouble:
            return not isinstance(trouble, Unreachable)
        return True


def _several(response: Response) -> list[str]:
    if response.status == 404:
        return []
    found = decode(response.body, EndpointSlice)
    ports = [port.port for port in found.ports or ()][:1]
    servers = [f"https://{join_address(e.addresses[0], port)}" for e in found.endpoints or () for port in ports]
    return servers if len(servers) > 1 else []
