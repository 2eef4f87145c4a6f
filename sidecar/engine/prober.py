"""Runs the probe of one check under its deadline, and turns whatever happens into a result."""

import asyncio

from sidecar.base.clock import Clock
from sidecar.base.errors import describe
from sidecar.base.not_ready import Broken, NotReady, Unknown
from sidecar.engine.delays import Delays
from sidecar.plugin.attempt import Attempt, Surroundings
from sidecar.plugin.context import Context
from sidecar.plugin.results import NOT_CHECKED, Result, State, result_of


class Prober:
    def __init__(self, surroundings: Surroundings, clock: Clock) -> None:
        self.delays = Delays(surroundings.check, surroundings.shared, clock)
        self._surroundings, self._clock = surroundings, clock
        self._check, self._reads = surroundings.check, surroundings.reads
        self._result = NOT_CHECKED
        self._attempt = Attempt()
        self._task: asyncio.Task[Result] | None = None

    async def probe(self) -> Result:
        """Returns by the deadline, whatever the probe does."""
        began, last = self._clock.now(), self._result
        result = self.delays.within_max_wait(await self._probe_in_time(), began)
        self._result = result._replace(
            was_ready=result.state is State.UNKNOWN and (last.state is State.READY or last.was_ready),
            reached_last_step=self._attempt.reached_last_step,
            calls_operator=self._attempt.calls_operator or last.calls_operator,  # A probe may fail before its call.
        )
        return self._result

    async def _probe_in_time(self) -> Result:
        # A probe that has ignored its cancellation must end before the next begins, or they would pile up.
        if self._task:
            await self._clock.wait(self._task, until=self._clock.now() + self._check.timeout)
        if not self._task or self._task.done():
            self._reads.begin()
            self._attempt = Attempt()
            task = self._task = asyncio.create_task(self._probe_on_fresh_reads())
            try:
                await self._wait_until_deadline(task)
            finally:
                task.cancel()
            if task.done():
                return result_of(Broken("Error", "the probe was cancelled")) if task.cancelled() else task.result()
        if self._reads.is_waiting_for_api:
            return result_of(Unknown("ApiUnreachable", "the API server did not answer in time"))
        cause = f"no answer within {self._timeout():g}s"
        return result_of(Broken("Timeout", cause, "if the check is only slow, increase `timeout`"))

    async def _wait_until_deadline(self, task: asyncio.Task[Result]) -> None:
        began = self._clock.now()
        while not task.done():
            deadline = began + self._timeout() + self._reads.excused_seconds
            if self._clock.now() >= deadline:
                return
            await self._clock.wait(task, until=deadline)

    def _timeout(self) -> float:
        return self._check.timeout + (0 if self._check.has_own_timeout else self._attempt.extra_time)

    async def _probe_on_fresh_reads(self) -> Result:
        result = await self._probe_once()
        must_be_sure = result.state is State.READY or not self._reads.is_watched
        if must_be_sure and not await self._reads.reused_are_current():
            self._reads.forget()
            self._reads.begin()
            result = await self._probe_once()
        return result

    async def _probe_once(self) -> Result:
        attempt = self._attempt = Attempt()
        result = self.delays.judge(attempt.delays, await self._call(attempt))
        # If the objects may be out of date, only a failure that the probe saw itself counts, such as a closed port.
        has_own_evidence = result.state is State.PENDING and result.poll
        return result_of(self._reads.stale) if self._reads.stale and not has_own_evidence else result

    async def _call(self, attempt: Attempt) -> NotReady | None:
        context = Context(self._surroundings, attempt)
        try:
            answer: object = await self._check.check.probe(context)  # type: ignore[func-returns-value]
        except NotReady as error:
            return error.with_traceback(None)
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            return Broken("Error", describe(error))
        # A probe that answers `return False` must not open the gate.
        return None if answer is None else Broken("Error", "a probe must return None or raise NotReady")
