"""The watches that one reader has read, and whether they have changed since."""

from collections.abc import Callable, Hashable

from sidecar.kube.store import Shape
from sidecar.kube.target import Target
from sidecar.kube.watch import Watch, WatchState
from sidecar.kube.watches import SharedWatch, Watches

# Seconds after its list or its last event for which a stream is always trusted to be alive.
RECENTLY = 1.0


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

    def outdated(self, since: float, *, trust_streams: bool) -> list[Watch]:
        """The watches that may have missed a change before that time. One that has failed retries by itself."""

        def is_current(watch: Watch) -> bool:
            if watch.state is WatchState.STREAMING:
                return trust_streams or watch.heard_at >= since - RECENTLY
            return watch.listed_at >= since or watch.error is not None

        return [watch for watch in self._revisions if not is_current(watch)]

    async def refresh(self, since: float, *, trust_streams: bool) -> None:
        outdated = self.outdated(since, trust_streams=trust_streams)
        for watch in outdated:
            watch.request_list(since)
        for watch in outdated:
            await watch.wait_for_list(since)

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
