"""Tells people what the gate does: in the log, in Events, and in the numbers behind /metrics."""

from collections import Counter
from time import monotonic

from sidecar.engine.gate import Gate
from sidecar.plugin.results import NOT_CHECKED, Result, State
from sidecar.serve.events import Events
from sidecar.serve.logs import log

FIRST_REMINDER, LAST_REMINDER = 2.0, 60.0  # The gap between reminders doubles from one to the other.
MAX_LISTED = 10


class Reporter:
    def __init__(self, gate: Gate, events: Events) -> None:
        self.transitions: Counter[tuple[str, State]] = Counter()
        self.time_to_ready: dict[str, float] = {}
        self.time_to_open: float | None = None
        self._gate, self._events = gate, events
        self._started = monotonic()
        self._closed_at = self._gap = self._remind_at = 0.0
        self._begin_waiting()

    def check_changed(self, name: str, before: Result, result: Result) -> None:
        if before is NOT_CHECKED or before.state is not result.state:
            self.transitions[name, result.state] += 1
        if result.state is State.READY:
            self.time_to_ready.setdefault(name, monotonic() - self._started)
        write = log.warning if result.broken or result.state is State.UNKNOWN else log.info
        write(f"check {result.state}", **_fields(name, result))

    def gate_changed(self, is_open: bool) -> None:
        if not is_open:
            self._begin_waiting()
            log.info("gate closed")
            return
        if self.time_to_open is None:
            self.time_to_open = monotonic() - self._started
        waited = monotonic() - self._closed_at
        log.info("gate open", waited=round(waited, 3))
        self._events.post("ReadyGateOpen", f"All checks are ready, after {waited:.1f}s")

    def remind(self) -> None:
        """While the gate stays closed, says now and then what it waits for."""
        waiting = self._gate.waiting()
        if self._gate.open or not waiting or monotonic() < self._remind_at:
            return
        self._gap = min(2 * self._gap, LAST_REMINDER)
        self._remind_at = monotonic() + self._gap
        listed = list(waiting.items())[:MAX_LISTED]
        waited = round(monotonic() - self._closed_at)
        log.info("still waiting", waited=waited, count=len(waiting), checks=[_fields(*pair) for pair in listed])
        more = f" and {len(waiting) - MAX_LISTED} more" if len(waiting) > MAX_LISTED else ""
        summary = ", ".join(f"{name} ({result.reason})" for name, result in listed)
        self._events.post("ReadyGateWaiting", f"Waiting for {summary}{more}")

    def _begin_waiting(self) -> None:
        self._closed_at, self._gap = monotonic(), FIRST_REMINDER
        self._remind_at = self._closed_at + self._gap


def _fields(name: str, result: Result) -> dict[str, str]:
    return {"check": name} | {key: text for key, text in result.fields().items() if text}
