"""All the watches of one cluster, shared between checks and kept to a few connections."""

import asyncio
from collections import Counter

from sidecar.kube.client import Client
from sidecar.kube.watch import Reader, Target, Watch
from sidecar.plugin.results import Unknown

MAX_STREAMS = 12  # Each is a connection.
AWAITED_POLL, SETTLED_POLL = 0.25, 1.0
POLL_GAP = 0.02  # All polling together stays within 50 requests a second.


class Watches:
    """Past MAX_STREAMS names, one metadata-only watch on the collection, the index, tells each name when to
    fetch. Where RBAC forbids that, the streams go to the objects that a check still waits on, and the rest
    are polled.
    """

    def __init__(self, client: Client) -> None:
        self.client = client
        self.streams = asyncio.Semaphore(MAX_STREAMS)
        self.urgent = True
        self._watches: dict[Target, Watch] = {}
        self._indexes: dict[Target, Watch] = {}
        self._names: Counter[Target] = Counter()
        self._read_by: dict[Reader, set[Watch]] = {}
        self._waiting: set[Reader] = set()

    @property
    def crowded(self) -> bool:
        return len(self._watches) > MAX_STREAMS

    def watch(self, target: Target) -> Watch:
        if target not in self._watches:
            self._watches[target] = Watch(target, self)
            self._names[_collection(target)] += 1
        return self._watches[target]

    def subscribe(self, reader: Reader, watch: Watch) -> None:
        watch.readers.add(reader)
        self._read_by.setdefault(reader, set()).add(watch)

    def forget(self, reader: Reader) -> None:
        self._waiting.discard(reader)
        for watch in self._read_by.pop(reader, ()):
            watch.readers.discard(reader)
            if not watch.readers:
                watch.trouble = Unknown("WatchLost", "the watch was closed")
                watch.task.cancel()
                del self._watches[watch.target]
                self._names[_collection(watch.target)] -= 1

    def reconsider(self, reader: Reader) -> None:
        """Called after each result: a check that starts or stops waiting changes how its objects are followed."""
        if reader.waiting != (reader in self._waiting):
            self._waiting ^= {reader}
            if reader.waiting or self.crowded:
                for watch in self._read_by.get(reader, ()):
                    watch.nudge()

    def set_urgent(self, urgent: bool) -> None:
        self.urgent = urgent
        if urgent:
            for watch in self._all():
                watch.nudge()

    def poll_period(self, watch: Watch) -> float:
        return max(AWAITED_POLL if watch.awaited else SETTLED_POLL, POLL_GAP * len(self._watches))

    async def index_for(self, watch: Watch) -> Watch | None:
        collection = _collection(watch.target)
        if not watch.target.name or self._names[collection] <= MAX_STREAMS:
            return None
        if collection not in self._indexes:
            self._indexes[collection] = Watch(collection, self)
        index = self._indexes[collection]
        await index.tried.wait()
        return None if index.trouble else index

    def changed(self, watch: Watch, names: set[str] | None) -> None:
        """Passes an index's news on to the watches that follow it. No names means all."""
        index = watch.target
        if not index.metadata_only:
            return
        if watch.trouble and watch.trouble.reason == "Forbidden":
            watch.task.cancel()
        targets = (
            [target for target in self._watches if _collection(target) == index]
            if names is None
            else [index._replace(name=name, metadata_only=False) for name in names]
        )
        for target in targets:
            if target in self._watches:
                self._watches[target].nudge()

    async def close(self) -> None:
        tasks = [watch.task for watch in self._all()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _all(self) -> list[Watch]:
        return [*self._watches.values(), *self._indexes.values()]


def _collection(target: Target) -> Target:
    return target._replace(name="", selector="", metadata_only=True)
