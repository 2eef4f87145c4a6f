"""Reads one object or one selection, a page at a time, so that memory does not grow with the number of objects."""

from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from sidecar.base.not_ready import Forbidden, NotReady
from sidecar.kube.messages import JSON, MAX_BODY, Request, Response, TooLarge, decode
from sidecar.kube.resources import READ, Resource

if TYPE_CHECKING:
    from sidecar.kube.client import Client

# The API server limits a page by its number of objects. A page that is too large is asked for again with fewer.
MAX_PAGE_OBJECTS, MAX_PAGE_BYTES = 500, 4 << 20
# Objects in one selection. Their names and verdicts then take about 15 MiB.
MAX_OBJECTS = 50_000

_NARROW_IT = "use a narrower selector, or a name"


class Target(NamedTuple):
    """One object by name, or the objects that match a label selector."""

    resource: Resource
    namespace: str = ""
    name: str = ""
    selector: str = ""


class Shape(NamedTuple):
    """How an object is reduced when it arrives: it is decoded `into` a type, and then passed to `keep`."""

    into: Any = dict
    keep: Callable[[Any], Any] | None = None


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_version: str = ""  # Some aggregated APIs give none.
    next_page: str = msgspec.field(default="", name="continue")


class _Header(msgspec.Struct):
    metadata: _Metadata


class _Page(_Header):
    items: list[msgspec.Raw] | None


class Reader:
    def __init__(self, client: "Client", target: Target, shape: Shape) -> None:
        self.target, self.shape = target, shape
        self.values: list[Any] | None = None  # What the last read gave.
        self.may_watch = True
        self._client = client
        self._versions: dict[str, str] = {}  # The resourceVersion of each of those objects, by its name.
        self._list_version = ""
        self._may_list = True  # If the account may not list, a named object is read with `get`.
        self._page_objects = MAX_PAGE_OBJECTS

    async def read(self) -> None:
        """Objects that have not changed are neither sent again nor decoded again."""
        if self.values and not await self.has_changed():
            return
        versions, values, size = {}, [], 0
        async for item in self._items(metadata_only=False):
            metadata, value = decode(item, _Header).metadata, decode(item, self.shape.into)
            versions[metadata.name] = metadata.resource_version
            values.append(self.shape.keep(value) if self.shape.keep else value)
            size += 0 if self.shape.keep else len(item)
            if len(values) > MAX_OBJECTS:
                raise TooLarge(
                    "TooLarge", f"more objects match than the limit of {MAX_OBJECTS:,}", _NARROW_IT, poll=False
                )
            if size > MAX_BODY:
                cause = f"the objects that match are larger than the limit of {MAX_BODY >> 20} MiB"
                raise TooLarge("TooLarge", cause, f"{_NARROW_IT}; a plugin can also pass `keep`", poll=False)
        self._versions, self.values = versions, values

    async def has_changed(self) -> bool:
        """Asks only for metadata. An object with no version always counts as changed."""
        count = 0
        async for item in self._items(metadata_only=True):
            metadata, count = decode(item, _Header).metadata, count + 1
            if not metadata.resource_version or self._versions.get(metadata.name) != metadata.resource_version:
                return True
        return count != len(self._versions)

    async def wait_for_event(self, seconds: int) -> bool:
        """Whether anything happens after the last list, within that time. What has happened is not looked at."""
        if not (self.may_watch and self._list_version):
            return False
        query = {"watch": "1", "resourceVersion": self._list_version, "timeoutSeconds": str(seconds)}
        try:
            return await self._client.wait_for_event(self._list_request(query, metadata_only=True), seconds)
        except NotReady as error:
            self.may_watch = not isinstance(error, Forbidden)
            return False

    async def _items(self, *, metadata_only: bool) -> AsyncIterator[msgspec.Raw]:
        next_page = ""
        while True:
            page = await self._page(next_page, metadata_only=metadata_only)
            self._list_version, next_page = page.metadata.resource_version, page.metadata.next_page
            for item in page.items or ():
                yield item
            if not next_page:
                return

    async def _page(self, next_page: str, *, metadata_only: bool) -> _Page:
        if self._may_list:
            try:
                return await self._list(next_page, metadata_only=metadata_only)
            except Forbidden:
                if not self.target.name:
                    raise
        self._may_list = True  # If this is forbidden too, either permission may be granted next.
        request = self._request(self.target.name, {}, "PartialObjectMetadata" if metadata_only else "")
        page = await self._client.fetch(request, _as_page)
        self._may_list = False
        return page

    async def _list(self, next_page: str, *, metadata_only: bool) -> _Page:
        while True:
            limit = 1 if self.target.name else self._page_objects
            query = {} if self.target.name else {"limit": str(limit)}
            if next_page:
                query["continue"] = next_page
            # Some aggregated APIs ignore the limit, and send all objects in one page.
            max_body = MAX_BODY if limit == 1 else MAX_PAGE_BYTES
            request = self._list_request(query, metadata_only=metadata_only)._replace(max_body=max_body)
            try:
                return await self._client.fetch(request, self._parse_page)
            except TooLarge:
                if limit == 1:
                    raise
                self._page_objects = max(limit // 8, 1)

    def _parse_page(self, response: Response) -> _Page:
        if response.status == 404:
            raise NotReady("KindNotServed", f"the API server does not serve {self.target.resource.full_name}")
        if 4 * len(response.body) < MAX_PAGE_BYTES:
            self._page_objects = min(2 * self._page_objects, MAX_PAGE_OBJECTS)
        return response.decode(_Page)

    def _list_request(self, query: dict[str, str], *, metadata_only: bool) -> Request:
        """RBAC by name allows a list or a watch if a field selector gives that name."""
        _, _, name, selector = self.target
        chosen = {"fieldSelector": f"metadata.name={name}"} if name else {"labelSelector": selector}
        kind = "PartialObjectMetadata" if "watch" in query else "PartialObjectMetadataList"
        return self._request("", chosen | query, kind if metadata_only else "")

    def _request(self, name: str, query: dict[str, str], as_kind: str) -> Request:
        resource, namespace = self.target.resource, self.target.namespace
        needs = resource.permission(READ if self.target.name else ("list", "watch"), self.target.name, namespace)
        headers = {"Accept": f"{JSON};as={as_kind};g=meta.k8s.io;v=v1,{JSON}"} if as_kind else None
        return Request(resource.path(namespace, name), query, headers, needs=needs)


def _as_page(response: Response) -> _Page:
    return _Page(_Metadata(), [] if response.status == 404 else [response.decode(msgspec.Raw)])
