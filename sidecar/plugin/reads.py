"""The record of how one probe used the cluster. `Context` writes it, and the engine reads it."""

from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from sidecar.base.not_ready import NotReady, Unknown
from sidecar.kube.cluster import Cluster
from sidecar.kube.store import Shape
from sidecar.kube.target import Target

if TYPE_CHECKING:
    from sidecar.kube.subscription import Subscription


class Reads:
    def __init__(self, cluster: Cluster, owner: Hashable) -> None:
        self.cluster = cluster
        self.sent_requests = False  # Whether probing again would cost API requests.
        self.stale: NotReady | None = None  # Set if the probe was given objects that may be out of date, and why.
        self.is_unchanged: Callable[[], Awaitable[bool]] | None = None  # A cheaper test than listing again.
        self._owner = owner
        self._login_seconds_before = cluster.access.login.seconds
        self._calls_in_progress = 0
        self._subscription: Subscription | None = None

    @property
    def is_waiting_for_api(self) -> bool:
        return self._calls_in_progress > 0

    @property
    def login_seconds(self) -> float:
        """The time that logins have taken since the probe began. It does not count towards the deadline."""
        return self.cluster.access.login.seconds - self._login_seconds_before

    @contextmanager
    def waiting_for_api(self, *, cached: bool = False) -> Iterator[None]:
        """A deadline that passes in here makes the check unknown, and not pending."""
        self.sent_requests |= not cached
        self._calls_in_progress += 1
        try:
            yield
        finally:
            self._calls_in_progress -= 1

    async def objects(self, target: Target, shape: Shape) -> list[Any]:
        if not self._subscription:
            from sidecar.kube.subscription import Subscription

            self._subscription = Subscription(self.cluster.watches, self._owner)
        with self.waiting_for_api(cached=True):
            watch = await self._subscription.read(target, shape)
        if watch.error and not (watch.store and isinstance(watch.error, Unknown)):
            raise watch.error.copy()
        # While the API server is down, the probe gets the last objects, so it can still test what is local.
        self.stale = self.stale or watch.error
        return watch.store.values() if watch.store else []

    async def have_changed(self, since: float, *, trust_streams: bool) -> bool:
        """Whether an object changed after it was read. Those that were listed before `since` are listed again."""
        if not self._subscription:
            return False
        if self._subscription.outdated(since, trust_streams=trust_streams):
            is_unchanged = False
            with suppress(NotReady):
                is_unchanged = bool(self.is_unchanged and await self.is_unchanged())
            if not is_unchanged:
                await self._subscription.refresh(since, trust_streams=trust_streams)
        return self._subscription.changed

    def listen(self, listener: Callable[[], None], *, waiting: bool) -> None:
        if self._subscription:
            self._subscription.listen(listener, waiting=waiting)

    def stop_listening(self) -> None:
        if self._subscription:
            self._subscription.stop_listening()

    def close(self) -> None:
        if self._subscription:
            self._subscription.close()
