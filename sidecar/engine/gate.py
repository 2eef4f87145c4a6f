"""The gate's state machine. It has no I/O and no clock: it is told each result, and says which probes it needs.

    STARTING or CLOSED --every check is ready--> CONFIRMING --all confirmed--> OPEN <--> REFRESHING

A pending result leads from any state to CLOSED. So does an unknown result, unless the gate is open.
"""

from collections.abc import Collection, Iterable
from enum import Enum, auto

from sidecar.base.clock import LONG_AGO, NEVER
from sidecar.plugin.results import NOT_CHECKED, Result, State

# A result is fresh if its probe began at most this many seconds earlier. No container restarts that quickly.
FRESH_FOR = 0.1


class GateState(Enum):
    STARTING = auto()  # Some checks have no result yet, and the others are ready.
    CLOSED = auto()  # A check is not ready.
    CONFIRMING = auto()  # Every check was ready. Those with old results are being probed again.
    OPEN = auto()
    REFRESHING = auto()  # Still open. A request is waiting while the checks with old results are probed again.


class Gate:
    def __init__(self) -> None:
        self.state = GateState.STARTING
        self.results: dict[str, Result] = {}
        self.unanswered: set[str] = set()  # Checks that have no result yet.
        self.to_confirm: set[str] = set()  # Checks that need a result from a probe that began at or after `since`.
        self.since = LONG_AGO
        self.blocking: set[str] = set()  # Checks that are not ready, and have not reached a last step.
        self.deferred: set[str] = set()  # Checks whose last step is waiting for those.
        self._began: dict[str, float] = {}  # When the probe behind each result began.
        self._not_ready: set[str] = set()
        self._confirmed_at = LONG_AGO

    @property
    def is_open(self) -> bool:
        return self.state in (GateState.OPEN, GateState.REFRESHING)

    def is_open_for(self, asked_at: float) -> bool:
        """Whether the gate is open by results that were fresh for a request at that time."""
        return self.is_open and self._confirmed_at >= asked_at - FRESH_FOR

    @property
    def is_undecided(self) -> bool:
        """Whether a check has not yet had the chance to pass."""
        return bool(self.unanswered or (self.deferred and not self.blocking))

    def waiting(self) -> dict[str, Result]:
        """The checks that are not ready, without those that are only waiting for the others."""
        names = (self._not_ready - self.deferred) or self._not_ready
        return {name: result for name, result in self.results.items() if name in names}

    def configure(self, names: Iterable[str], keep: Collection[str], now: float) -> set[str]:
        """Sets the checks. Those in `keep` keep their results. Returns the checks to probe again."""
        self.results = {name: self.results[name] if name in keep else NOT_CHECKED for name in names}
        self._began = {name: self._began[name] if name in keep else LONG_AGO for name in self.results}
        self.unanswered, self._not_ready, self.blocking, self.deferred = set(), set(), set(), set()
        for name, result in self.results.items():
            self._classify(name, result)
        if self.is_open and not self.unanswered:
            return self._begin_round(GateState.REFRESHING, now) if self.to_confirm else set()
        if not self._not_ready:
            return self._begin_round(GateState.CONFIRMING, now)
        self._close(GateState.STARTING if self._not_ready == self.unanswered else GateState.CLOSED)
        return set()

    def record(self, name: str, result: Result, began: float, now: float) -> set[str]:
        """Takes the result of a probe. Returns the checks to probe again."""
        self.results[name], self._began[name] = result, began
        self._classify(name, result)
        if result.state is State.PENDING or (result.state is State.UNKNOWN and not self.is_open):
            self._close(GateState.CLOSED)
        elif self.state in (GateState.CONFIRMING, GateState.REFRESHING):
            if began >= self.since:
                self.to_confirm.discard(name)
                self._open_if_confirmed()
        elif not self.is_open and not self._not_ready:
            return self._begin_round(GateState.CONFIRMING, now, except_for=name)
        return set()

    def refresh(self, now: float) -> set[str]:
        """For a request that finds the gate open by old results. Returns the checks to probe again."""
        return self._begin_round(GateState.REFRESHING, now)

    def _classify(self, name: str, result: Result) -> None:
        is_ready = result.state is State.READY
        for names, belongs in (
            (self.unanswered, result is NOT_CHECKED),
            (self._not_ready, not is_ready),
            (self.blocking, not is_ready and not result.reached_last_step),
            (self.deferred, result.is_deferred),
        ):
            if belongs:
                names.add(name)
            else:
                names.discard(name)

    def _begin_round(self, state: GateState, now: float, except_for: str | None = None) -> set[str]:
        # After a check has failed, all checks must pass together: no result from before its success counts.
        self.since = now if self.state is GateState.CLOSED else now - FRESH_FOR
        self.state = state
        self.to_confirm = {name for name, began in self._began.items() if began < self.since and name != except_for}
        self._open_if_confirmed()
        return set(self.to_confirm)

    def _open_if_confirmed(self) -> None:
        if not self.to_confirm:
            self.state = GateState.OPEN
            self._confirmed_at = min(self._began.values(), default=NEVER)

    def _close(self, state: GateState) -> None:
        self.state, self.to_confirm = state, set()
