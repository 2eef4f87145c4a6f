"""The watches that one reader has read, and whether they have changed since."""

import asyncio
from collections.abc import Callable, Hashable

from sidecar.kube.store import Shape
from sidecar.kube.target import Target
from sidecar.kube.watch import Watch, WatchState
from sidecar.kube.watches import SharedWatch, Watches


class Subscription:
    def __init__(self, watches: Watches, owner: Hashable) -> None:
        self._watches, self._owner = watches, owner
        self._held: list[SharedWatch] = []
        self._revisions: dict[Watch, int] = {}
        self._listener: Callable[[], None] | None = None
        self._waiting = False

    async def read(self, target: Target, shape: Shape) -> Watch:
        """The watch, once it has listed. If the reader gives up first, the list goes on until `close`."""
        shared = self._watches.acquire(target, shape, self._owner)
        self._held.append(shared)
        await shared.watch.wait_for_list()
        self._revisions.setdefault(shared.watch, shared.watch.revision)
        return shared.watch

    @property
    def changed(self) -> bool:
        return any(watch.revision != revision for watch, revision in self._revisions.items())

    async def refresh(self, since: float, *, trust_streams: bool) -> None:
        """Lists again what was last listed before that time. A watch that has failed retries at its own pace."""
        trusted = WatchState.STREAMING if trust_streams else None
        old = [w for w in self._revisions if w.listed_at < since and w.state is not trusted and not w.error]
        if old:
            await asyncio.gather(*(watch.wait_for_list(since) for watch in old))

    def listen(self, listener: Callable[[], None], *, waiting: bool) -> None:
        """Calls the listener on each change. `waiting` says that the reader needs to hear of changes quickly."""
        self._listener, self._waiting = listener, waiting
        for shared in self._held:
            shared.listeners.add(listener)
            self._watches.count_waiting(shared, waiting)
        if self.changed:
            listener()

    def stop_listening(self) -> None:
        if self._listener:
            for shared in self._held:
                shared.listeners.discard(self._listener)

    def close(self) -> None:
        for shared in self._held:
            self._watches.count_waiting(shared, -self._waiting)
            self._watches.release(shared)
        self._held = []
