"""Discovery: the documents in which kubectl and other clients look a kind up."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeVar

from sidecar.base.clock import LONG_AGO
from sidecar.base.not_ready import Broken, NotReady, Unknown
from sidecar.base.tasks import all_of
from sidecar.kube.catalog import Catalog, legacy_group_versions, legacy_plurals
from sidecar.kube.client import Client
from sidecar.kube.messages import JSON, Request, Response
from sidecar.kube.resources import Resource, spelled
from sidecar.kube.servers import MAX_AGE, Servers

T = TypeVar("T")

AGGREGATED = ",".join(f"{JSON};g=apidiscovery.k8s.io;v={v};as=APIGroupDiscoveryList" for v in ("v2", "v2beta1"))
# Seconds to wait for a newer document when an older one, or none, is enough.
OPTIONAL_TIMEOUT = 0.5
# Seconds to wait for a new kind. Discovery follows a CRD's Established condition within about 60 ms.
MAX_LAG = 0.3
# How many names get a "did you mean" hint. Looking for a similar name is slow.
MAX_HINTS = 20


@dataclass
class _Document:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    sent_at: float = LONG_AGO
    etag: str = ""
    value: Any = None
    failure: tuple[float, Unknown] | None = None  # When the last request failed, and why.


class Discovery:
    def __init__(self, client: Client, servers: Servers) -> None:
        self._client, self._servers = client, servers
        self._documents: defaultdict[tuple[str | None, str, str], _Document] = defaultdict(_Document)
        self._hints: dict[str, str] = {}

    async def resources(self) -> list[Resource]:
        """Every resource. While the API server cannot be asked, these are the ones that it served last."""
        core, groups = await self._core(), await self._catalog("/apis", max_age=math.inf)
        return core.resources + (await self._recent_groups() or groups).resources

    async def resolve(self, spelling: str) -> Resource:
        if found := next(spelled(spelling, (await self._core()).resources), None):
            return found
        asked_at = monotonic()
        catalog = await self._catalog("/apis", max_age=MAX_AGE)
        if not any(spelled(spelling, catalog.resources)):  # The kind may be newer than the cached document.
            catalog = await self._catalog("/apis", max_age=monotonic() - asked_at)
        if found := next(spelled(spelling, catalog.resources), None):
            return found
        if any(spelling.endswith(f".{group}") for group in catalog.stale_groups):
            raise Broken("KindNotServed", f"the server behind the APIService for {spelling} is not answering")
        raise NotReady(
            "KindNotServed",
            f"{spelling.rstrip('.')} is not in discovery",
            "install the CRD or APIService for this kind",
        )

    async def find(self, group: str, plural: str, version: str = "") -> Resource | None:
        catalog = await self._catalog("/apis" if group else "/api")
        named = (r for r in catalog.resources if r.group == group and plural in ("*", r.plural))
        return next((resource for resource in named if version in ("", resource.version)), None)

    async def require(self, resources: list[Resource]) -> None:
        """Raises NotReady unless every API server lists the resources, now or within a moment."""

        async def require_on(server: str | None) -> None:
            await all_of(self._require(resource, server) for resource in resources)

        began = monotonic()
        while True:
            try:
                await require_on(None)
                return await self._servers.ask_each(await self._servers.urls(), require_on)
            except NotReady as error:
                waited = monotonic() - began
                if isinstance(error, Unknown) or waited > MAX_LAG:
                    raise
            await asyncio.sleep(0.002 + waited / 8)  # Most kinds are there within a few milliseconds.

    async def similar(self, name: str) -> str:
        """The served `PLURAL.GROUP` that this name may be a misspelling of, if there is one."""
        if name in self._hints or len(self._hints) < MAX_HINTS:
            self._hints.setdefault(name, "")
            if catalog := await self._recent_groups():
                self._hints[name] = next(catalog.similar(name), "")
        return self._hints.get(name, "")

    async def _require(self, resource: Resource, server: str | None) -> None:
        """New clients read aggregated discovery, and old clients read legacy discovery."""
        if resource[:3] not in (await self._catalog("/apis" if resource.group else "/api", server)).served:
            raise _missing(resource, "aggregated", server)
        if resource.plural not in await self._read(resource.root, JSON, server, legacy_plurals) or (
            resource.group and resource[:2] not in await self._read("/apis", JSON, server, legacy_group_versions)
        ):
            raise _missing(resource, "legacy", server)

    async def _core(self) -> Catalog:
        return await self._catalog("/api", max_age=math.inf)  # The core group changes only with the server itself.

    async def _recent_groups(self) -> Catalog | None:
        with suppress(Unknown, TimeoutError):
            async with asyncio.timeout(OPTIONAL_TIMEOUT):
                return await self._catalog("/apis", max_age=MAX_AGE)
        return None

    async def _catalog(self, root: str, server: str | None = None, max_age: float = 0) -> Catalog:
        return await self._read(root, AGGREGATED, server, Catalog, max_age)

    async def _read(
        self, path: str, accept: str, server: str | None, parse: Callable[[Response], T], max_age: float = 0
    ) -> T:
        """Callers that ask together share one request, but never a request that was sent too long before."""
        asked_at, document = monotonic(), self._documents[server, path, accept]
        if document.sent_at <= asked_at - max_age:
            async with document.lock:
                if document.failure and document.failure[0] >= asked_at:
                    raise document.failure[1].copy()
                if document.sent_at <= asked_at - max_age:
                    await self._refresh(document, Request(path, headers={"Accept": accept}, server=server), parse)
        value: T = document.value
        return value

    async def _refresh(self, document: _Document, request: Request, parse: Callable[[Response], Any]) -> None:
        def keep(response: Response) -> None:
            if response.status != 304:
                document.value, document.etag = parse(response), response.etag

        sent_at = monotonic()
        headers = (request.headers or {}) | ({"If-None-Match": document.etag} if document.etag else {})
        try:
            await self._client.fetch(request._replace(headers=headers, is_answer=_is_document), keep)
        except Unknown as error:
            document.failure = monotonic(), error.copy()
            raise
        document.sent_at = sent_at


def _is_document(response: Response) -> bool:
    return response.status in (304, 404)


def _missing(resource: Resource, document: str, server: str | None) -> NotReady:
    cause = f"{resource.full_name}/{resource.version} is not in {document} discovery"
    return NotReady("NotInDiscovery", f"{cause} on {server}" if server else cause)
