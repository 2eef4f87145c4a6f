"""Tells people what the gate does: in the log, in Events, and in the numbers behind /metrics."""

from time import monotonic

from sidecar.base.not_ready import NotListening
from sidecar.engine.gate import Gate
from sidecar.plugin.results import Result, State
from sidecar.serve.events import OPEN, WAITING, WARNING, Events
from sidecar.serve.logs import log
from sidecar.serve.saved import CheckHistory, Saved

# Seconds between two reminders that the gate is still closed. The gap doubles from the first to the second.
FIRST_REMINDER, LAST_REMINDER = 2.0, 60.0
# Seconds after which a closed gate seems stuck. It is the time of the fourth reminder, which still gets an Event.
STUCK_AFTER = 30
# Checks that a reminder names.
MAX_LISTED = 10


class Reporter:
    def __init__(self, gate: Gate, events: Events, saved: Saved) -> None:
        self._gate, self._events, self._saved = gate, events, saved
        self._closed_at = self._gap = self._remind_at = 0.0
        self._begin_waiting()

    def check_changed(self, name: str, result: Result) -> None:
        history = self._saved.checks.setdefault(name, CheckHistory())
        summary = f"{result.reason} {result.remedy}"
        if (history.state, history.summary) == (result.state, summary):  # An earlier worker has logged this.
            return
        if history.state is not result.state:
            history.transitions[result.state] = history.transitions.get(result.state, 0) + 1
        history.state, history.summary = result.state, summary
        if result.state is State.READY and history.time_to_ready is None:
            history.time_to_ready = monotonic() - self._saved.started_at
        write = log.warning if result.is_warning or self._is_unusual_error(result) else log.info
        write(f"check {result.state}", **_fields(name, result))
        if result.is_warning:
            self._events.post(
                WARNING, f"Continuing although {name} has a problem ({result.reason}); see the sidecar's log"
            )

    def gate_changed(self, is_open: bool) -> None:
        self._saved.was_open = is_open
        if not is_open:
            self._begin_waiting()
            log.info("gate closed")
            return
        if self._saved.time_to_open is None:
            self._saved.time_to_open = monotonic() - self._saved.started_at
        waited = monotonic() - self._closed_at
        log.info("gate open", waited=round(waited, 3))
        if not self._saved.forced_open:
            self._events.post(OPEN, f"All checks are ready, after {waited:.1f}s")

    def remind(self) -> None:
        """While the gate stays closed, says now and then what it is waiting for."""
        if self._gate.is_open or monotonic() < self._remind_at or not (waiting := self._gate.waiting()):
            return
        self._gap = min(2 * self._gap, LAST_REMINDER)
        self._remind_at = monotonic() + self._gap
        listed = list(waiting.items())[:MAX_LISTED]
        waited = round(monotonic() - self._closed_at)
        is_stuck = waited >= STUCK_AFTER
        write = log.warning if is_stuck else log.info
        write("still waiting", waited=waited, count=len(waiting), checks=[_fields(*pair) for pair in listed])
        more = f" and {len(waiting) - MAX_LISTED} more" if len(waiting) > MAX_LISTED else ""
        summary = ", ".join(f"{name} ({result.reason})" for name, result in listed)
        is_silent = any(issubclass(result.error_type, NotListening) for result in waiting.values())
        advice = f"The webhook does not listen; {NotListening.ADVICE}. " if is_stuck and is_silent else ""
        self._events.post(WAITING, f"{advice}Waiting for {summary}{more}")

    def report_ignored(self, results: dict[str, Result]) -> None:
        """For the checks that READYGATE_OPEN_AFTER has overruled."""
        for name, result in results.items():
            log.warning("check ignored", **_fields(name, result))

    def _is_unusual_error(self, result: Result) -> bool:
        """Webhooks and the way to the API server often fail while a pod starts. If that lasts, a reminder warns."""
        is_unknown = result.state is State.UNKNOWN
        is_starting = self._saved.time_to_open is None
        is_usual = is_starting and (is_unknown or result.calls_operator or result.reached_last_step)
        return (result.broken or is_unknown) and not is_usual

    def _begin_waiting(self) -> None:
        self._closed_at, self._gap = monotonic(), FIRST_REMINDER
        self._remind_at = self._closed_at + self._gap


def _fields(name: str, result: Result) -> dict[str, str]:
    return {"check": name} | {key: text for key, text in result.fields().items() if text}
