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
from sidecar.kube.servers import Servers

T = TypeVar("T")

AGGREGATED = ",".join(f"{JSON};g=apidiscovery.k8s.io;v={v};as=APIGroupDiscoveryList" for v in ("v2", "v2beta1"))
# Seconds to cache a discovery lookup.
MAX_AGE = 5.0
# Seconds for which one answer confirms all the checks that ask at about the same moment.
SHARED_FOR = 0.05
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

    async def has_exactly(self, resources: list[Resource]) -> bool:
        """Whether objects of this kind can be created in these versions, and in no others."""
        catalog = await self._catalog("/apis", max_age=SHARED_FOR)
        return catalog.creatable_versions.get(resources[0].full_name) == {resource.version for resource in resources}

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
        oldest = monotonic() - max_age
        document = self._documents[server, path, accept]

        def keep(response: Response) -> None:
            if response.status != 304:
                document.value, document.etag = parse(response), response.etag

        if document.sent_at <= oldest:
            async with document.lock:
                if document.sent_at <= oldest:
                    sent_at = monotonic()
                    headers = {"Accept": accept} | ({"If-None-Match": document.etag} if document.etag else {})
                    request = Request(path, None, headers, server=server, is_answer=lambda r: r.status in (304, 404))
                    await self._client.fetch(request, keep)
                    document.sent_at = sent_at
        value: T = document.value
        return value


def _missing(resource: Resource, document: str, server: str | None) -> NotReady:
    cause = f"{resource.full_name}/{resource.version} is not in {document} discovery"
    return NotReady("NotInDiscovery", f"{cause} on {server}" if server else cause)
