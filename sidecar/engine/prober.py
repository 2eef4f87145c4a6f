"""Runs the probe of one check under its deadline, and turns whatever happens into a result."""

import asyncio
from collections.abc import Callable, Hashable

from sidecar.base.clock import LONG_AGO, NEVER, Clock
from sidecar.base.errors import describe
from sidecar.base.not_ready import Broken, Deferred, NotReady, Postponed, Unknown
from sidecar.engine.gate import FRESH_FOR
from sidecar.plugin.attempt import Attempt, Memory, OtherChecks
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.context import Context
from sidecar.plugin.reads import Reads
from sidecar.plugin.results import MAX_CAUSE, NOT_CHECKED, Result, State, result_of
from sidecar.plugin.shared import Shared

NewReads = Callable[[Hashable], Reads]

# A probe is repeated if an object changed while it ran. An object that never stops changing must not block it.
MAX_ATTEMPTS = 3
# The topic under which a `maxWait` that has passed is remembered for the next worker.
MAX_WAIT = "maxWait"


class Prober:
    def __init__(
        self, check: ConfiguredCheck, clock: Clock, new_reads: NewReads, shared: Shared, others: OtherChecks
    ) -> None:
        self.result = NOT_CHECKED
        self._check, self._clock, self._new_reads = check, clock, new_reads
        self._shared, self._others = shared, others
        self._memory: Memory = {}
        self._delayed_since = dict.fromkeys(shared.expired_delays.get(check.name, ()), LONG_AGO)
        self._pending_since = self._delayed_since.pop(MAX_WAIT, NEVER)
        # The older attempts are kept until the probe ends, so that their watches keep running.
        self._attempts: list[Attempt] = []
        self._task: asyncio.Task[Result] | None = None
        self._unconfirmed: Result | None = None

    @property
    def sent_requests(self) -> bool:
        return any(attempt.reads.sent_requests for attempt in self._attempts)

    @property
    def passes_at(self) -> float:
        """When the check will have been pending for its `maxWait`, if that is still to come."""
        if self._check.max_wait is None or not _counts_as_waiting(self.result):
            return NEVER
        return self._pending_since + self._check.max_wait

    async def probe(self, on_change: Callable[[], None], *, trust_streams: bool) -> Result:
        """Returns by the deadline, whatever the probe does. Afterwards a change to what it read calls `on_change`."""
        for attempt in self._attempts:
            attempt.reads.stop_listening()
        # A stream can stop with no error. That may keep a check ready, but it must never make a check ready.
        began = self._clock.now()
        result = await self._probe_in_time(trust_streams and self.result.state is State.READY)
        result = self._within_max_wait(result, began)
        *older, last = self._attempts
        was_ready = self.result.state is State.READY or self.result.was_ready
        self.result = result._replace(
            was_ready=was_ready and result.state is State.UNKNOWN,
            reached_last_step=last.reached_last_step,
            calls_operator=last.calls_operator or self.result.calls_operator,  # A probe may fail before its call.
        )
        self._attempts = [last]
        last.reads.listen(on_change, waiting=result.state is not State.READY and not result.is_deferred)
        for attempt in older:
            attempt.reads.close()
        return self.result

    def close(self) -> None:
        for attempt in self._attempts:
            attempt.reads.stop_listening()
            attempt.reads.close()

    def _within_max_wait(self, result: Result, began: float) -> Result:
        if result.state is State.READY:
            self._pending_since = NEVER
        if self._check.max_wait is None or not _counts_as_waiting(result):
            return result
        self._pending_since = min(self._pending_since, began)
        if self._is_running(self._pending_since, self._check.max_wait):
            error_type = Broken if result.broken else NotReady  # Not even a failure that is final may end a wait.
            return result._replace(cause=_delaying(result.cause, self._check.max_wait), error_type=error_type)
        self._shared.expired_delays[self._check.name] = [MAX_WAIT]
        return Result(State.READY, result.reason, result.cause or "`maxWait` has passed", result.remedy)

    def _is_running(self, since: float, max_wait: float) -> bool:
        return not self._shared.has_waited and self._clock.now() < since + max_wait

    def _begin_attempt(self) -> None:
        self._attempts.append(
            Attempt(self._new_reads(self), self._memory, self._shared, self._others, self._check.invert)
        )

    async def _probe_in_time(self, trust_streams: bool) -> Result:
        # A probe that has ignored its cancellation must end before the next begins, or they would pile up.
        if self._task:
            await self._clock.wait(self._task, until=self._clock.now() + self._check.timeout)
        self._begin_attempt()
        self._unconfirmed = None
        if not self._task or self._task.done():
            task = self._task = asyncio.create_task(self._probe_until_unchanged(trust_streams))
            began, reads = self._clock.now(), self._attempts[-1].reads
            try:
                while not task.done() and self._clock.now() < (until := began + reads.login_seconds + self._timeout()):
                    await self._clock.wait(task, until=until)
            finally:
                task.cancel()
            if task.done():
                return result_of(Broken("Error", "the probe was cancelled")) if task.cancelled() else task.result()
        within = f"within {self._timeout():g}s"
        silent_api = Unknown("ApiUnreachable", f"the API server did not answer {within}")
        if self._unconfirmed:
            return _on_stale_objects(self._unconfirmed, silent_api)
        if self._attempts[-1].reads.is_waiting_for_api:
            return result_of(silent_api)
        return result_of(Broken("Timeout", f"no answer {within}", "if the check is only slow, increase `timeout`"))

    def _timeout(self) -> float:
        return self._check.timeout + (0 if self._check.has_own_timeout else self._attempts[-1].extra_time)

    async def _probe_until_unchanged(self, trust_streams: bool) -> Result:
        since = self._clock.now() - FRESH_FOR
        for number in range(MAX_ATTEMPTS):
            if number:
                self._begin_attempt()
            attempt = self._attempts[-1]
            result = self._judge(attempt, await self._call(attempt))
            if attempt.reads.stale:
                result = _on_stale_objects(result, attempt.reads.stale)
            # A check that goes on waiting is woken by any change, so its objects need no second look.
            if State.READY not in (result.state, self.result.state):
                break
            self._unconfirmed = result
            changed = await attempt.reads.have_changed(since, trust_streams=trust_streams)
            self._unconfirmed = None
            if not changed:
                break
        return result

    async def _call(self, attempt: Attempt) -> NotReady | None:
        try:
            answer: object = await self._check.check.probe(Context(attempt))  # type: ignore[func-returns-value]
        except NotReady as error:
            return error.with_traceback(None)
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            return Broken("Error", describe(error))
        # A probe that answers `return False` must not open the gate.
        return None if answer is None else Broken("Error", "a probe must return None or raise NotReady")

    def _judge(self, attempt: Attempt, error: NotReady | None) -> Result:
        """A delay keeps the check pending until it has lasted for its `max_wait`. Then it is a warning."""
        now, known = self._clock.now(), self._delayed_since
        # A probe that failed may not have come as far as a delay, so only a probe with no problem ends the delays.
        self._delayed_since = (known if error or attempt.delays else {}) | {
            topic: known.get(topic, now) for topic in attempt.delays
        }
        delays = attempt.delays.items()
        running = [delay for topic, delay in delays if self._is_running(self._delayed_since[topic], delay.max_wait)]
        if running and (not error or isinstance(error, Deferred)):
            weak, max_wait = running[0]
            return result_of(NotReady(weak.reason, _delaying(weak.cause, max_wait), weak.remedy))
        if not error:
            self._shared.expired_delays[self._check.name] = list(attempt.delays)
        result = result_of(error, invert=self._check.invert)
        if result.state is State.READY and not error and attempt.delays:
            problems = [delay.error for delay in attempt.delays.values()]
            causes = "; ".join(dict.fromkeys(problem.cause for problem in problems))
            return result_of(problems[0])._replace(state=State.READY, cause=causes[:MAX_CAUSE])
        return result


def _counts_as_waiting(result: Result) -> bool:
    return result.state is State.PENDING and not issubclass(result.error_type, Postponed)


def _delaying(cause: str, max_wait: float) -> str:
    return f"{cause} (this delays the gate for at most {max_wait:g}s)"


def _on_stale_objects(result: Result, error: NotReady) -> Result:
    """A failure that the probe saw for itself, such as a closed port, still counts. Anything else is unknown."""
    return result if result.state is State.PENDING and result.poll else result_of(error)
