"""Runs the checks, feeds the gate, and answers whoever asks whether it is open."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Protocol

from sidecar.engine.gate import Gate
from sidecar.engine.scheduler import Driver
from sidecar.kube.access import Access
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.results import Result, State

if TYPE_CHECKING:
    from sidecar.kube.cluster import Cluster

FIRST_RESULTS = 0.9  # How long a closed gate waits for missing results: within a probe's default timeout.
STOP_GRACE = 0.3


class Observer(Protocol):
    def check_changed(self, name: str, before: Result, result: Result) -> None: ...
    def gate_changed(self, is_open: bool) -> None: ...


class Runner:
    def __init__(self, entries: Sequence[ConfiguredCheck], access: Access) -> None:
        self.gate = Gate()
        self.observers: list[Observer] = []
        self.access = access
        self.running = False
        self.asked_at = monotonic()
        self.wanted = asyncio.Event()  # Set by a request that finds it at rest.
        self._entries: dict[str, ConfiguredCheck] = {}
        self._drivers: dict[str, Driver] = {}
        self._cluster: Cluster | None = None
        self._waiters: set[asyncio.Future[None]] = set()
        self._confirmable_at = 0.0
        self._announced = False
        self._draining = False
        self._patience = 0.0
        self.configure(entries)
        self.gate.expire()

    def cluster(self) -> "Cluster":
        """Made on first use: with no check that needs a cluster, none is needed."""
        if not self._cluster:
            from sidecar.kube.cluster import Cluster

            self._cluster = Cluster(self.access)
            self._cluster.watches.set_urgent(not self.gate.open)
        return self._cluster

    def configure(self, entries: Sequence[ConfiguredCheck]) -> None:
        """Replaces the checks. Those that did not change keep their state."""
        kept = {entry.name for entry in entries if self._entries.get(entry.name) == entry}
        for name in self._drivers.keys() - kept:
            driver = self._drivers.pop(name)
            driver.stop()
            if self._cluster:
                self._cluster.watches.forget(driver)
        self._entries = {entry.name: entry for entry in entries}
        self._patience = FIRST_RESULTS + max((entry.timeout for entry in entries), default=0)
        self.gate.configure(self._entries, keep=kept)
        if self.running:
            self.start()

    def start(self) -> None:
        self.running = True
        self.wanted.clear()
        for name, entry in self._entries.items():
            if name not in self._drivers:
                self._drivers[name] = Driver(entry, self.cluster, self._record)
        self._publish()

    async def stop(self) -> None:
        """Ends all work and closes every connection. The next request sets `wanted`."""
        self.running = False
        drivers, cluster, self._drivers, self._cluster = self._drivers, self._cluster, {}, None
        if drivers:
            await asyncio.wait([driver.stop() for driver in drivers.values()], timeout=STOP_GRACE)
        if cluster:
            await cluster.close()

    def drain(self) -> None:
        """Answers held requests now, and holds no more."""
        self._draining = True
        self._release_waiters()

    async def ask(self, wait: float) -> bool:
        """Whether the gate is open by fresh results, waiting that long for it to be."""
        gate = self.gate
        now = self.asked_at = monotonic()
        fresh_by = now + (self._patience if self._announced else FIRST_RESULTS)
        if not self.running:
            if not self.wanted.is_set():
                gate.expire()
                self.wanted.set()
        elif gate.open and now >= self._confirmable_at:
            self._confirm()
        while not (gate.passable and self.running) and not self._draining:
            unsettled = gate.doubted or not self.running
            remaining = max(now + wait, fresh_by if unsettled else 0) - monotonic()
            if remaining <= 0:
                break
            await self._next_change(remaining)
            self.asked_at = monotonic()
        return gate.passable

    async def first_round(self) -> None:
        while self.gate.doubted:
            await self._next_change(self._patience)

    async def _next_change(self, timeout: float) -> None:
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters.add(waiter)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await waiter
        finally:
            self._waiters.discard(waiter)

    def _confirm(self) -> None:
        """Has the ready checks whose results have aged look again."""
        now = monotonic()
        for name, driver in self._drivers.items():
            if driver.confirmable_at <= now:
                self.gate.doubt(name)
                driver.confirm()
        self._confirmable_at = min((driver.confirmable_at for driver in self._drivers.values()), default=now)

    def _record(self, driver: Driver, result: Result) -> None:
        name, gate = driver.entry.name, self.gate
        before, unsettled = gate.results[name], bool(gate.doubted)
        if result.state is State.READY and gate.waits_only_for(name):
            self._confirm()  # The others must still be true at the moment that the gate opens.
        self._confirmable_at = min(self._confirmable_at, driver.confirmable_at)
        gate.record(name, result)
        if (before.state, before.reason, before.remedy) != (result.state, result.reason, result.remedy):
            for observer in self.observers:
                observer.check_changed(name, before, result)
        if self._cluster:
            self._cluster.watches.reconsider(driver)
        if unsettled or gate.open != self._announced:
            self._publish()

    def _publish(self) -> None:
        gate = self.gate
        if gate.doubted:  # Waking closes the gate until the results are in, which is not news.
            return
        self._release_waiters()
        if gate.open != self._announced:
            self._announced = gate.open
            if self._cluster:
                self._cluster.watches.set_urgent(not gate.open)
            for observer in self.observers:
                observer.gate_changed(gate.open)

    def _release_waiters(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
