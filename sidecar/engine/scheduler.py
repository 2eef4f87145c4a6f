"""Decides when each check is probed. Nothing else starts a probe.

A check that is not ready is probed again and again. A ready check is probed only when an object that it read
changes, when a fresh result is requested, or at the `interval` that the user gave it.
"""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from sidecar.base.clock import LONG_AGO, NEVER, Clock, Signal
from sidecar.base.debug import debug
from sidecar.base.tasks import Tasks
from sidecar.engine.gate import FRESH_FOR
from sidecar.engine.prober import NewReads, Prober
from sidecar.plugin.attempt import Enough, OtherChecks
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.results import NOT_CHECKED, Result, State
from sidecar.plugin.shared import Shared

# Seconds between probes of a pending check. A server that starts is noticed after 25 ms on average.
LOCAL_PERIOD = 0.05
# The same for a check that asks the API server, which is shared with everybody else.
API_PERIOD = 0.1
# The period grows to this many seconds during a long wait.
LONGEST_PERIOD = 1.0
# Seconds of waiting after which the period is the longest. An error or an API request reaches it sooner.
LOCAL_SLOW_DOWN, COSTLY_SLOW_DOWN = 1000, 50
# The pause after a probe is at least this many times the probe's own duration, to limit the CPU that it takes.
PAUSE_PER_DURATION = 4
# Seconds between probes of a check that only a change can wake. These probes keep the hints in the log current.
SHORTEST_WATCHED_PERIOD, LONGEST_WATCHED_PERIOD = 5.0, 60.0


class Job:
    """The schedule of one check."""

    def __init__(
        self, check: ConfiguredCheck, on_result: "Callable[[Job], None]", others_are_ready: Callable[[], bool]
    ) -> None:
        self.check, self.on_result, self.others_are_ready = check, on_result, others_are_ready
        self.result = NOT_CHECKED
        self.began = LONG_AGO  # When the probe behind `result` began.
        self.latest_began = LONG_AGO  # When the latest probe began. That probe may still be running.
        self.changed = True  # Whether `result` has another state or reason than the result before it.
        self.is_due = False
        self.is_nested = False
        self.trust_streams = self.next_trusts_streams = True
        self.woken = Signal()
        self.members: dict[int, Job] = {}  # The checks that are nested in this check.
        self.member_answered = Signal()
        self.is_waiting_for_members = False

    def wake(self) -> None:
        self.is_due = True
        self.woken.send()


class Scheduler:
    def __init__(self, clock: Clock, tasks: Tasks, new_reads: NewReads, shared: Shared) -> None:
        self._clock, self._tasks, self._new_reads, self._shared = clock, tasks, new_reads, shared
        self._running: dict[Job, asyncio.Task[None]] = {}

    def start(
        self, check: ConfiguredCheck, on_result: Callable[[Job], None], others_are_ready: Callable[[], bool]
    ) -> Job:
        job = Job(check, on_result, others_are_ready)
        self._running[job] = self._tasks.start(self._run(job))
        return job

    def stop(self, job: Job) -> None:
        self._running.pop(job).cancel()
        for member in job.members.values():
            self.stop(member)

    def request(self, job: Job, since: float, *, trust_streams: bool = True) -> None:
        """Makes sure that the job gets a result from a probe that began at or after that time."""
        if job.latest_began < since:
            job.next_trusts_streams &= trust_streams
            job.wake()

    async def _run(self, job: Job) -> None:
        others = OtherChecks(job.others_are_ready, partial(self._run_nested, job), job.is_nested)
        prober, same_since = Prober(job.check, self._clock, self._new_reads, self._shared, others), self._clock.now()
        try:
            while True:
                began = job.latest_began = self._clock.now()
                job.trust_streams, job.next_trusts_streams, job.is_due = job.next_trusts_streams, True, False
                result = await prober.probe(job.wake, trust_streams=job.trust_streams)
                now = self._clock.now()
                job.changed = (result.state, result.reason) != (job.result.state, job.result.reason)
                job.result, job.began = result, began
                if job.changed:
                    same_since = now
                debug("probe", check=job.check.name, **result.fields(), seconds=round(now - began, 4))
                job.on_result(job)
                pause = job.check.interval or pause_after(result, now - began, now - same_since, prober.sent_requests)
                if not job.is_due:
                    await self._clock.wait(job.woken.next(), until=min(now + pause, prober.passes_at))
        finally:
            prober.close()

    async def _run_nested(self, parent: Job, checks: Sequence[ConfiguredCheck], enough: Enough) -> list[Result]:
        def member_answered(member: Job) -> None:
            parent.member_answered.send()
            if member.changed and not parent.is_waiting_for_members:
                parent.wake()

        for check in checks:
            if id(check) not in parent.members:
                parent.members[id(check)] = self.start(check, member_answered, others_are_ready=lambda: True)
                parent.members[id(check)].is_nested = True
        members, since = [parent.members[id(check)] for check in checks], parent.latest_began - FRESH_FOR
        for member in members:
            self.request(member, since, trust_streams=parent.trust_streams)
        parent.is_waiting_for_members = True
        try:
            while True:
                results = [member.result if member.began >= since else NOT_CHECKED for member in members]
                if NOT_CHECKED not in results or enough(results):
                    return results
                await self._clock.wait(parent.member_answered.next())
        finally:
            parent.is_waiting_for_members = False


def pause_after(result: Result, took: float, waited: float, sent_requests: bool) -> float:
    """Seconds until the next probe. `took` is the last probe's duration, and `waited` is the age of its result."""
    if result.state is State.READY:
        return NEVER
    if not result.poll:
        return min(max(SHORTEST_WATCHED_PERIOD, waited / 2), LONGEST_WATCHED_PERIOD)
    asks_api = sent_requests or result.state is State.UNKNOWN
    slow_down = COSTLY_SLOW_DOWN if asks_api or result.broken else LOCAL_SLOW_DOWN
    shortest = API_PERIOD if asks_api else LOCAL_PERIOD
    return min(max(shortest, PAUSE_PER_DURATION * took, LONGEST_PERIOD * waited / slow_down), LONGEST_PERIOD)
