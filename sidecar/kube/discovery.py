"""Discovery: the documents in which kubectl and other clients look a kind up."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Literal, TypeVar

import msgspec

from sidecar.kube.client import Client
from sidecar.kube.messages import JSON, Request, Response, decode
from sidecar.kube.resources import Resource, spelled
from sidecar.plugin.results import Broken, NotReady, Unknown

T = TypeVar("T")

AGGREGATED = ",".join(f"{JSON};g=apidiscovery.k8s.io;v={v};as=APIGroupDiscoveryList" for v in ("v2", "v2beta1"))
HINT_AGE, HINT_TIMEOUT = 4.0, 0.5
MAX_HINTS = 20  # Looking for a similar name is slow, and this many hints are plenty.


class _Named(msgspec.Struct):
    name: str = ""


class _Kind(msgspec.Struct):
    kind: str = ""


class _Subresource(msgspec.Struct):
    subresource: str


class _Listed(msgspec.Struct, rename="camel"):
    resource: str
    scope: str = ""
    response_kind: _Kind | None = None
    singular_resource: str = ""
    short_names: tuple[str, ...] = ()
    subresources: tuple[_Subresource, ...] = ()


class _Version(msgspec.Struct):
    version: str
    resources: tuple[_Listed, ...] = ()
    freshness: str = "Current"


class _Group(msgspec.Struct):
    metadata: _Named = msgspec.field(default_factory=_Named)
    name: str = ""
    versions: tuple[_Version, ...] = ()


class _Aggregated(msgspec.Struct):
    kind: Literal["APIGroupDiscoveryList"]
    items: list[_Group] | None = None


class _LegacyGroups(msgspec.Struct):
    groups: list[_Group]


class _LegacyResources(msgspec.Struct):
    resources: list[_Named] | None


class Catalog:
    """One aggregated document: its resources, most preferred first."""

    def __init__(self, response: Response) -> None:
        self.resources: list[Resource] = []
        self.stale: set[str] = set()  # Groups whose own server is not answering.
        for group in decode(response.body, _Aggregated).items or ():
            for version in group.versions:
                if version.freshness == "Current":
                    self.resources += (_resource(group, version, listed) for listed in version.resources)
                else:
                    self.stale.add(group.metadata.name)
        self.served = {resource[:3] for resource in self.resources}


def _resource(group: _Group, version: _Version, listed: _Listed) -> Resource:
    return Resource(
        group.metadata.name,
        version.version,
        listed.resource,
        listed.scope == "Namespaced",
        listed.response_kind.kind if listed.response_kind else "",
        (listed.singular_resource, *listed.short_names),
        any(sub.subresource == "status" for sub in listed.subresources),
    )


@dataclass
class _Document:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    sent_at: float = float("-inf")
    etag: str = ""
    value: Any = None


class Discovery:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._documents: dict[tuple[str | None, str, str], _Document] = {}
        self._hints: dict[str, str] = {}

    async def resources(self, *, max_age: float = 0) -> list[Resource]:
        core, groups = [await self._catalog(root, None, max_age) for root in ("/api", "/apis")]
        return core.resources + groups.resources

    async def find(self, group: str, plural: str, version: str = "") -> Resource | None:
        catalog = await self._catalog("/apis" if group else "/api", None, 0)
        named = (r for r in catalog.resources if (r.group, r.plural) == (group, plural))
        return next((resource for resource in named if version in ("", resource.version)), None)

    async def resolve(self, spelling: str, *, max_age: float = 0) -> Resource:
        for root in ("/api", "/apis"):
            # The core group changes only with the server itself.
            catalog = await self._catalog(root, None, float("inf") if root == "/api" else max_age)
            if found := next(spelled(spelling, catalog.resources), None):
                return found
        if any(spelling.endswith(f".{group}") for group in catalog.stale):
            raise Broken("KindNotServed", f"the server behind the APIService for {spelling} is not answering")
        raise NotReady("KindNotServed", f"{spelling.rstrip('.')} is not in discovery", "install what provides it")

    async def require(self, resource: Resource, server: str | None = None) -> None:
        """Raises NotReady unless both new and old clients would find the resource."""
        await self.require_aggregated(resource, server)
        if resource.plural not in await self._read(resource.root, JSON, server, _legacy_resources) or (
            resource.group and resource[:2] not in await self._read("/apis", JSON, server, _legacy_groups)
        ):
            raise _missing(resource, "legacy", server)

    async def require_aggregated(self, resource: Resource, server: str | None = None, max_age: float = 0) -> None:
        if resource[:3] not in (await self._catalog("/apis" if resource.group else "/api", server, max_age)).served:
            raise _missing(resource, "aggregated", server)

    async def similar(self, name: str) -> str:
        """The served `PLURAL.GROUP` that the name may be a slip for, if any."""
        if name in self._hints or len(self._hints) < MAX_HINTS:
            self._hints.setdefault(name, "")
            # A hint must never hold up a verdict.
            with suppress(Unknown, TimeoutError):
                async with asyncio.timeout(HINT_TIMEOUT):
                    catalog = await self._catalog("/apis", None, HINT_AGE)
                self._hints[name] = next(_similar(name, catalog.resources), "")
        return self._hints.get(name, "")

    async def _catalog(self, root: str, server: str | None, max_age: float) -> Catalog:
        return await self._read(root, AGGREGATED, server, Catalog, max_age)

    async def _read(
        self, path: str, accept: str, server: str | None, parse: Callable[[Response], T], max_age: float = 0
    ) -> T:
        """Checks that ask together share one request, but never one that was sent before they asked."""
        oldest = monotonic() - max_age
        document = self._documents.get((server, path, accept))
        document = document or self._documents.setdefault((server, path, accept), _Document())

        def keep(response: Response) -> None:
            if response.status != 304:
                document.value, document.etag = parse(response), response.etag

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


def _legacy_resources(response: Response) -> set[str]:
    listed = None if response.status == 404 else decode(response.body, _LegacyResources).resources
    return {resource.name for resource in listed or ()}


def _legacy_groups(response: Response) -> set[tuple[str, str]]:
    return {(g.name, v.version) for g in decode(response.body, _LegacyGroups).groups for v in g.versions}


def _similar(name: str, resources: list[Resource]) -> Iterator[str]:
    from difflib import get_close_matches

    plural, _, group = name.partition(".")
    if any(resource.full_name == name for resource in resources):
        return
    yield from (resource.full_name for resource in spelled(name, resources))
    plurals = {resource.plural for resource in resources if resource.group == group}
    yield from (f"{close}.{group}" for close in get_close_matches(plural, plurals, 1, 0.8))
    groups = {resource.group: resource.full_name for resource in spelled(plural, resources)}
    yield from (groups[close] for close in get_close_matches(group, groups, 1))
