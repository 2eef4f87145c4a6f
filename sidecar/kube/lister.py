"""Lists a target one page at a time, so that memory does not grow with the number of objects."""

from functools import partial

import msgspec

from sidecar.base.not_ready import Forbidden, NotReady
from sidecar.kube.client import Client
from sidecar.kube.messages import MAX_BODY, Request, Response, TooLarge
from sidecar.kube.store import Header, Shape, Store
from sidecar.kube.target import Target

# The API server limits a page by its number of objects, and not by its size. So the first page is short,
# and each later page is sized from the page before it.
FIRST_PAGE_OBJECTS = 16
MAX_PAGE_OBJECTS = 500  # As in kubectl.
PAGE_BYTES = 1 << 20
# A page that grows past this size is dropped, and is asked for again with fewer objects.
MAX_PAGE_BYTES = 4 << 20


class _Page(Header):
    items: list[msgspec.Raw] | None


class Lister:
    def __init__(self, client: Client, target: Target) -> None:
        self.may_list = True  # If the account may not list, a named object is read with `get`.
        self.bytes_read = 0
        self._client, self._target = client, target

    async def fetch(self, shape: Shape | None) -> Store:
        """The objects as they are now. If `shape` is None, the API server is asked only for their metadata."""
        if self.may_list:
            try:
                return await self._list(shape)
            except Forbidden:
                if not self._target.name:
                    raise
                self.may_list = False
        store = Store(shape)
        await self._client.fetch(self._target.get_request(metadata_only=not shape), partial(self._take_object, store))
        return store

    async def _list(self, shape: Shape | None) -> Store:
        store, limit, next_page = Store(shape), 1 if self._target.name else FIRST_PAGE_OBJECTS, ""
        while True:
            request = self._page_request(limit, next_page, metadata_only=not shape)
            try:
                page, size = await self._client.fetch(request, self._parse_page)
            except TooLarge:
                self.bytes_read += request.max_body
                if limit == 1:
                    raise
                limit = max(limit // 4, 1)
                continue
            items = page.items or []
            for item in items:
                store.put(item)
            store.version, next_page = page.metadata.resource_version, page.metadata.next_page
            if not next_page:
                return store
            limit = min(max(len(items) * PAGE_BYTES // size, 1), MAX_PAGE_OBJECTS)

    def _page_request(self, limit: int, next_page: str, *, metadata_only: bool) -> Request:
        query = {} if self._target.name else {"limit": str(limit)}
        query |= {"continue": next_page} if next_page else {}
        request = self._target.list_request(query, metadata_only=metadata_only)
        # Some aggregated APIs ignore the limit, and send all objects in one page.
        return request._replace(max_body=MAX_BODY if limit == 1 else MAX_PAGE_BYTES)

    def _parse_page(self, response: Response) -> tuple[_Page, int]:
        if response.status == 404:
            raise NotReady("KindNotServed", f"the API server does not serve {self._target.resource.full_name}")
        self.bytes_read += len(response.body)
        return response.decode(_Page), len(response.body)

    def _take_object(self, store: Store, response: Response) -> None:
        self.bytes_read += len(response.body)
        if response.status != 404:
            store.put(response.body)
