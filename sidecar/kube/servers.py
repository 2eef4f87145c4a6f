"""The API servers behind the `kubernetes` Service. Each has its own caches, so one can lag behind another."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

import msgspec

from sidecar.base.addresses import Address
from sidecar.base.not_ready import Forbidden, NotReady
from sidecar.base.tasks import Tasks, all_of
from sidecar.kube.client import Client
from sidecar.kube.messages import Request, Response, Unreachable
from sidecar.kube.resources import ENDPOINT_SLICES

# Seconds to cache the list of servers, and the kinds that they serve.
MAX_AGE = 5.0


class _Port(msgspec.Struct):
    port: int


class _Endpoint(msgspec.Struct):
    addresses: list[str]


class _Slice(msgspec.Struct):
    endpoints: list[_Endpoint] | None = None
    ports: list[_Port] | None = None


class Servers:
    def __init__(self, client: Client, tasks: Tasks) -> None:
        self._client, self._tasks = client, tasks
        self._search: asyncio.Task[None] | None = None
        self._found: list[str] | NotReady = []
        self._expires = 0.0

    async def urls(self) -> list[str]:
        """The servers that this pod can reach, if the cluster has several. Otherwise the list is empty."""
        if not self._client.access.in_pod:
            return []
        # All callers share one search, which goes on even if a caller gives up.
        if not self._search or (self._search.done() and monotonic() >= self._expires):
            self._search = self._tasks.start(self._find())
        await asyncio.shield(self._search)
        if isinstance(self._found, NotReady):
            raise self._found.copy()
        return self._found

    async def ask_each(self, urls: list[str], ask: Callable[[str], Awaitable[None]]) -> None:
        try:
            await all_of(ask(url) for url in urls)
        except Unreachable:
            self._expires = 0
            raise

    async def _find(self) -> None:
        try:
            listed = await self._client.fetch(Request(ENDPOINT_SLICES.path("default", "kubernetes")), _several)
        except Forbidden:
            listed = []
        except NotReady as error:
            self._found = error.copy()
            return
        reachable = await asyncio.gather(*map(self._is_reachable, listed))
        self._found = [url for url, reached in zip(listed, reachable, strict=True) if reached]
        self._expires = monotonic() + MAX_AGE

    async def _is_reachable(self, url: str) -> bool:
        try:
            await self._client.fetch(Request("/version", server=url, is_answer=lambda _: True), bool)
        except NotReady as error:
            return not isinstance(error, Unreachable)
        return True


def _several(response: Response) -> list[str]:
    if response.status == 404:
        return []
    found = response.decode(_Slice)
    ports = [port.port for port in found.ports or ()][:1]
    urls = [f"https://{Address.of(e.addresses[0], port)}" for e in found.endpoints or () for port in ports]
    return urls if len(urls) > 1 else []
