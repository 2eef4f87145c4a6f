"""The problems that keep one check pending only for a time: those that its probe reports, and any under `maxWait`."""

from sidecar.base.clock import LONG_AGO, NEVER, Clock
from sidecar.base.not_ready import Broken, Deferred, NotReady, Postponed
from sidecar.plugin.attempt import Delay
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.results import MAX_CAUSE, Result, State, result_of
from sidecar.plugin.shared import Shared

# The topic under which a `maxWait` that has passed is remembered for the next worker.
MAX_WAIT = "maxWait"


class Delays:
    def __init__(self, check: ConfiguredCheck, shared: Shared, clock: Clock) -> None:
        self.passes_at = NEVER  # When `maxWait` will have passed, if the check is waiting for that.
        self._check, self._shared, self._clock = check, shared, clock
        self._delayed_since = dict.fromkeys(shared.expired_delays.get(check.name, ()), LONG_AGO)
        self._pending_since = self._delayed_since.pop(MAX_WAIT, NEVER)

    def judge(self, delays: dict[str, Delay], error: NotReady | None) -> Result:
        """A delay keeps the check pending until it has lasted for its `max_wait`. Then it is a warning."""
        now, known = self._clock.now(), self._delayed_since
        # A probe that failed may not have come as far as a delay, so only a probe with no problem ends the delays.
        self._delayed_since = (known if error or delays else {}) | {topic: known.get(topic, now) for topic in delays}
        running = [d for topic, d in delays.items() if self._is_running(self._delayed_since[topic], d.max_wait)]
        if running and (not error or isinstance(error, Deferred)):
            problem, max_wait = running[0]
            return result_of(NotReady(problem.reason, _delaying(problem.cause, max_wait), problem.remedy))
        result = result_of(error, invert=self._check.invert)
        if error:
            return result
        self._shared.expired_delays[self._check.name] = list(delays)
        if result.state is State.READY and delays:
            problems = [delay.error for delay in delays.values()]
            causes = "; ".join(dict.fromkeys(problem.cause for problem in problems))
            return result_of(problems[0])._replace(state=State.READY, cause=causes[:MAX_CAUSE])
        return result

    def within_max_wait(self, result: Result, began: float) -> Result:
        max_wait, self.passes_at = self._check.max_wait, NEVER
        if result.state is State.READY:
            self._pending_since = NEVER
        if max_wait is None or result.state is not State.PENDING or issubclass(result.error_type, Postponed):
            return result
        self._pending_since = min(self._pending_since, began)
        if self._is_running(self._pending_since, max_wait):
            self.passes_at = self._pending_since + max_wait
            error_type = Broken if result.broken else NotReady  # Not even a failure that is final may end a wait.
            return result._replace(cause=_delaying(result.cause, max_wait), error_type=error_type)
        self._shared.expired_delays[self._check.name] = [MAX_WAIT]
        return Result(State.READY, result.reason, result.cause or "`maxWait` has passed", result.remedy)

    def _is_running(self, since: float, max_wait: float) -> bool:
        return not self._shared.has_waited and self._clock.now() < since + max_wait


def _delaying(cause: str, max_wait: float) -> str:
    return f"{cause} (this delays the gate for at most {max_wait:g}s)"
