"""Runs the probe of one check under its deadline, and turns whatever happens into a result."""

import asyncio
from collections.abc import Callable, Hashable

from sidecar.base.clock import Clock
from sidecar.base.errors import describe
from sidecar.base.not_ready import Broken, NotReady, Unknown
from sidecar.engine.gate import FRESH_FOR
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.context import Context, Memory, RunNested
from sidecar.plugin.reads import Reads
from sidecar.plugin.results import NOT_CHECKED, Result, State, result_of

NewReads = Callable[[Hashable], Reads]

# A probe is repeated if an object changed while it ran. An object that never stops changing must not block it.
MAX_ATTEMPTS = 3


class Prober:
    def __init__(self, check: ConfiguredCheck, clock: Clock, new_reads: NewReads, run_nested: RunNested) -> None:
        self.result = NOT_CHECKED
        self._check, self._clock, self._new_reads, self._run_nested = check, clock, new_reads, run_nested
        self._memory: Memory = {}
        # The older records stay open until the probe ends, so that their watches keep running.
        self._reads: list[Reads] = []
        self._task: asyncio.Task[Result] | None = None
        self._unconfirmed: Result | None = None

    @property
    def sent_requests(self) -> bool:
        return any(reads.sent_requests for reads in self._reads)

    async def probe(self, on_change: Callable[[], None], *, trust_streams: bool) -> Result:
        """Returns by the deadline, whatever the probe does. Afterwards a change to what it read calls `on_change`."""
        for reads in self._reads:
            reads.stop_listening()
        # A stream can die in silence. That may keep a check ready, but it must never make a check ready.
        result = await self._probe_in_time(trust_streams and self.result.state is State.READY)
        if result.state is State.UNKNOWN:
            result = result._replace(was_ready=self.result.state is State.READY or self.result.was_ready)
        self.result = result
        older, self._reads = self._reads[:-1], self._reads[-1:]
        self._reads[-1].listen(on_change, waiting=result.state is not State.READY)
        for reads in older:
            reads.close()
        return result

    def close(self) -> None:
        for reads in self._reads:
            reads.stop_listening()
            reads.close()

    async def _probe_in_time(self, trust_streams: bool) -> Result:
        timeout = self._check.timeout
        # A probe that has ignored its cancellation must end before the next begins, or they would pile up.
        if self._task:
            await self._clock.wait(self._task, until=self._clock.now() + timeout)
        self._reads.append(self._new_reads(self))
        self._unconfirmed = None
        if not self._task or self._task.done():
            task = self._task = asyncio.create_task(self._probe_until_unchanged(trust_streams))
            try:
                await self._clock.wait(task, until=self._clock.now() + timeout)
            finally:
                task.cancel()
            if task.done():
                return result_of(Broken("Error", "the probe was cancelled")) if task.cancelled() else task.result()
        silent_api = Unknown("ApiUnreachable", f"the API server did not answer within {timeout:g}s")
        if self._unconfirmed:
            return _on_stale_objects(self._unconfirmed, silent_api)
        if self._reads[-1].is_waiting_for_api:
            return result_of(silent_api)
        return result_of(Broken("Timeout", f"no answer within {timeout:g}s", "if it is only slow, raise `timeout`"))

    async def _probe_until_unchanged(self, trust_streams: bool) -> Result:
        since = self._clock.now() - FRESH_FOR
        for attempt in range(MAX_ATTEMPTS):
            if attempt:
                self._reads.append(self._new_reads(self))
            reads = self._reads[-1]
            result = result_of(await self._call(reads), invert=self._check.invert)
            if reads.stale:
                result = _on_stale_objects(result, reads.stale)
            # A check that goes on waiting is woken by any change, so its objects need no second look.
            if State.READY not in (result.state, self.result.state):
                break
            self._unconfirmed = result
            changed = await reads.have_changed(since, trust_streams=trust_streams)
            self._unconfirmed = None
            if not changed:
                break
        return result

    async def _call(self, reads: Reads) -> NotReady | None:
        context = Context(reads, self._memory, self._run_nested)
        try:
            answer: object = await self._check.check.probe(context)  # type: ignore[func-returns-value]
        except NotReady as error:
            return error.with_traceback(None)
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            return Broken("Error", describe(error))
        # A probe that answers `return False` must not open the gate.
        return None if answer is None else Broken("Error", "a probe must return None or raise NotReady")


def _on_stale_objects(result: Result, error: NotReady) -> Result:
    """A failure that the probe saw for itself, such as a closed port, still counts. Anything else is unknown."""
    return result if result.state is State.PENDING and result.poll else result_of(error)
