"""Decides when each check is probed. Nothing else starts a probe.

A check that is not ready is probed again and again, and when an object that it has read changes. A ready check is
probed only when a fresh result is requested, or at the `interval` that the user gave it.
"""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from sidecar.base.clock import LONG_AGO, NEVER, Clock, Signal
from sidecar.base.debug import debug
from sidecar.base.tasks import Tasks
from sidecar.engine.prober import Prober
from sidecar.plugin.attempt import Enough, Surroundings
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.reads import Reads
from sidecar.plugin.results import NOT_CHECKED, Result, State
from sidecar.plugin.shared import Shared

# Seconds between probes of a pending check. A server that starts is noticed after 25 ms on average.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.05, 1.0
# Between those, the pause is this share of the time that the check has waited so far.
SHARE_OF_WAIT = 0.002
# It is also at least this many times the probe's own duration, to limit the CPU that the check takes.
PAUSE_PER_DURATION = 4
# Seconds between probes of a check that only a change can help. These probes keep the hints in the log current.
WATCHED_PAUSE = 5.0


class Job:
    """The schedule of one check."""

    def __init__(self, check: ConfiguredCheck, on_result: "Callable[[Job], None]", now: float) -> None:
        self.check, self.on_result = check, on_result
        self.result = NOT_CHECKED
        self.began = LONG_AGO  # When the probe behind `result` began.
        self.took, self.requests = 0.0, 0  # What that probe cost.
        self.changed = True  # Whether `result` has another state or reason than the result before it.
        self.same_since = now
        self.latest_began = LONG_AGO  # When the latest probe began. That probe may still be running.
        self.is_due = False
        self.woken = Signal()
        self.members: dict[ConfiguredCheck, Job] = {}  # The checks that are nested in this check.
        self.asked_members: set[ConfiguredCheck] = set()  # Those that the latest probe has asked for.
        self.member_answered = Signal()
        self.is_waiting_for_members = False

    def wake(self) -> None:
        self.is_due = True
        self.woken.send()

    def request(self, since: float) -> None:
        """Makes sure that the job gets a result from a probe that began at or after that time."""
        if self.latest_began < since:
            self.wake()


class Scheduler:
    def __init__(self, clock: Clock, tasks: Tasks, new_reads: Callable[[], Reads], shared: Shared) -> None:
        self._clock, self._tasks, self._new_reads, self._shared = clock, tasks, new_reads, shared
        self._running: dict[Job, asyncio.Task[None]] = {}

    def start(
        self, check: ConfiguredCheck, on_result: Callable[[Job], None], others_are_ready: Callable[[], bool] | None
    ) -> Job:
        """A nested check has no `others_are_ready`."""
        job = Job(check, on_result, self._clock.now())
        surroundings = Surroundings(
            check,
            self._new_reads(),
            self._shared,
            others_are_ready or (lambda: True),
            partial(self._run_nested, job),
            is_nested=not others_are_ready,
        )
        surroundings.reads.may_queue = not surroundings.is_nested  # The gate may not need the checks before it.
        self._running[job] = self._tasks.start(self._run(job, surroundings))
        return job

    def stop(self, job: Job) -> None:
        self._running.pop(job).cancel()
        for member in job.members.values():
            self.stop(member)

    async def _run(self, job: Job, surroundings: Surroundings) -> None:
        prober = Prober(surroundings, self._clock)
        try:
            while True:
                await self._probe(job, prober, surroundings.reads)
                self._watch(job, surroundings)
                job.on_result(job)
                if not job.is_due:
                    until = min(self._clock.now() + self._pause_after(job), prober.delays.passes_at)
                    await self._clock.wait(job.woken.next(), until=until)
        finally:
            surroundings.reads.forget()
            self._shared.webhooks.pop(surroundings, None)

    async def _probe(self, job: Job, prober: Prober, reads: Reads) -> None:
        began = job.latest_began = self._clock.now()
        job.is_due, job.asked_members = False, set()
        if job.check.interval:  # The user expects a new read, even if the watch is waiting for its turn.
            reads.forget()
        result = await prober.probe()
        job.changed = (result.state, result.reason) != (job.result.state, job.result.reason)
        job.result, job.began, job.took, job.requests = result, began, self._clock.now() - began, reads.requests
        if job.changed:
            job.same_since = self._clock.now()
        for check in job.members.keys() - job.asked_members:
            self.stop(job.members.pop(check))
        debug("probe", check=job.check.name, **result.fields(), seconds=round(job.took, 4))

    def _watch(self, job: Job, surroundings: Surroundings) -> None:
        if job.result.state is State.READY or job.result.is_deferred:
            surroundings.reads.forget()
            return
        # After a change that did not help, the watch pauses.
        surroundings.reads.watch(job.wake, partial(self._pause, job, asks_api=True), at_once=job.changed)

    def _pause_after(self, job: Job) -> float:
        if job.check.interval:
            return job.check.interval
        if job.result.state is State.READY or job.result.is_deferred:  # The engine wakes a deferred check.
            return NEVER
        if not job.result.poll:
            return max(WATCHED_PAUSE, (self._clock.now() - job.same_since) / 2)
        return self._pause(job, asks_api=bool(job.requests) or job.result.state is State.UNKNOWN)

    def _pause(self, job: Job, *, asks_api: bool) -> float:
        shortest, share = SHORTEST_PAUSE, SHARE_OF_WAIT
        if asks_api:  # The API server is shared with everybody else, so it is asked less often.
            shortest, share = 2 * shortest, 10 * share
        waited = self._clock.now() - job.same_since
        return min(max(shortest, PAUSE_PER_DURATION * job.took, share * waited), LONGEST_PAUSE)

    async def _run_nested(self, parent: Job, checks: Sequence[ConfiguredCheck], enough: Enough) -> list[Result]:
        def member_answered(member: Job) -> None:
            parent.member_answered.send()
            if member.changed and not parent.is_waiting_for_members:
                parent.wake()

        parent.asked_members.update(checks)
        for check in checks:
            if check not in parent.members:
                parent.members[check] = self.start(check, member_answered, None)
        members, since = [parent.members[check] for check in checks], parent.latest_began
        for member in members:
            member.request(since)
        parent.is_waiting_for_members = True
        try:
            while True:
                results = [member.result if member.began >= since else NOT_CHECKED for member in members]
                if NOT_CHECKED not in results or enough(results):
                    return results
                await self._clock.wait(parent.member_answered.next())
        finally:
            parent.is_waiting_for_members = False
