"""Connects the scheduler to the gate, and answers whoever asks whether the gate is open."""

from collections.abc import Callable, Sequence

from sidecar.base.clock import LONG_AGO, NEVER, Clock, Signal
from sidecar.base.tasks import Tasks
from sidecar.engine.gate import FRESH_FOR, Gate, GateState
from sidecar.engine.scheduler import Job, Scheduler
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.reads import Reads
from sidecar.plugin.results import Result, State
from sidecar.plugin.shared import Shared

# Seconds that a request waits for a closed gate to get missing results. It is within a probe's default timeout.
MISSING_RESULTS_WAIT = 0.9
# Anybody can send requests, and they cause probes. So two refreshes are this many seconds apart for each check and for
# each request to the API server, up to a maximum. A request that comes sooner waits.
REFRESH_GAP_PER_CHECK, REFRESH_GAP_PER_REQUEST, MAX_REFRESH_GAP = 0.005, 0.02, 2.0


class Engine:
    def __init__(
        self, clock: Clock, tasks: Tasks, new_reads: Callable[[], Reads], shared: Shared, *, was_open: bool = False
    ) -> None:
        """`was_open` is the last verdict of an earlier worker. It never opens the gate."""
        self.gate = Gate()
        self.on_check_change: list[Callable[[str, Result], None]] = []
        self.on_gate_change: list[Callable[[bool], None]] = []
        self.asked_at = clock.now()
        self.was_open = was_open  # Whether the gate was open when it was last known to be open or closed.
        self._clock, self._shared = clock, shared
        self._scheduler = Scheduler(clock, tasks, new_reads, shared)
        self._jobs: dict[str, Job] = {}
        self._gate_moved, self._operator_called = Signal(), Signal()
        self._next_refresh_at = LONG_AGO
        self._draining = False
        self._confirms = True

    def configure(self, checks: Sequence[ConfiguredCheck]) -> None:
        """Replaces the checks. Those that did not change keep their results."""
        old = self._jobs
        kept = {check.name for check in checks if check.name in old and old[check.name].check == check}
        for name in old.keys() - kept:
            self._scheduler.stop(old[name])
        self._jobs = {c.name: old[c.name] if c.name in kept else self._start(c) for c in checks}
        self._probe_again(self.gate.configure(self._jobs, kept, self._clock.now()))
        self._announce()

    async def ask(self, wait: float) -> bool:
        """Whether the gate is open by fresh results. A closed gate gets `wait` seconds to open."""
        gate = self.gate
        asked_at = now = self.asked_at = self._clock.now()
        while not gate.is_open_for(asked_at):
            if gate.state is GateState.OPEN and now >= self._next_refresh_at:
                self._space_out_refreshes()
                self._probe_again(gate.refresh(now))
                continue
            deadline = asked_at + max(wait, self._time_to_decide())
            if self._draining or now >= deadline:
                return False
            until = self._next_refresh_at if gate.state is GateState.OPEN else deadline
            await self._clock.wait(self._gate_moved.next(), until=until)
            now = self.asked_at = self._clock.now()
        return True

    async def recheck(self) -> None:
        """Returns when the checks that call the operator pass by fresh results. If there are none, all checks count.

        Any other check may have become false for good, and that must not keep a working operator out of its Service.
        """
        since = self._clock.now() - FRESH_FOR
        await self._first_results()
        while not self._draining:
            now = self.asked_at = self._clock.now()
            if not (jobs := [job for job in self._jobs.values() if job.result.calls_operator]):
                await self.ask(NEVER)
                return
            if all(job.began >= since and job.result.state is not State.PENDING for job in jobs):
                return
            old = [job for job in jobs if job.latest_began < since]
            if old and now >= self._next_refresh_at:
                self._space_out_refreshes()
                for job in old:
                    job.request(since)
            await self._clock.wait(self._operator_called.next(), until=self._next_refresh_at if old else NEVER)

    async def look_once(self) -> bool:
        """Whether every check passes at its first chance. No result is confirmed by a second probe."""
        self._confirms = False
        await self._first_results()
        return not self.gate.waiting()

    async def _first_results(self) -> None:
        """Returns when every check has had its chance to pass."""
        while self.gate.is_undecided and not self._draining:
            await self._clock.wait(self._gate_moved.next())

    def drain(self) -> None:
        """Answers the requests that are waiting, and lets no later request wait."""
        self._draining = True
        self._gate_moved.send()
        self._operator_called.send()

    def _space_out_refreshes(self) -> None:
        gap = sum(REFRESH_GAP_PER_CHECK + REFRESH_GAP_PER_REQUEST * job.requests for job in self._jobs.values())
        self._next_refresh_at = self._clock.now() + min(gap, MAX_REFRESH_GAP)

    def _start(self, check: ConfiguredCheck) -> Job:
        return self._scheduler.start(check, self._record, others_are_ready=lambda: self.gate.blocking <= {check.name})

    def _time_to_decide(self) -> float:
        """Seconds that even a request with no `wait` gives the probes that are running."""
        if self.was_open:  # Saying no would take a healthy pod out of its Service. Each probe has its own deadline.
            return NEVER
        return MISSING_RESULTS_WAIT if self.gate.is_undecided or self.gate.to_confirm else 0

    def _record(self, job: Job) -> None:
        gate, name = self.gate, job.check.name
        before, state, was_undecided = gate.results[name], gate.state, gate.is_undecided
        self._probe_again(gate.record(name, job.result, job.began, self._clock.now()))
        if job.result.calls_operator or before.calls_operator:
            self._operator_called.send()
        if job.changed or job.result.remedy != before.remedy:
            for callback in self.on_check_change:
                callback(name, job.result)
        if (state, was_undecided) != (gate.state, gate.is_undecided):
            self._announce()

    def _probe_again(self, names: set[str]) -> None:
        for name in names if self._confirms else ():
            self._jobs[name].request(self.gate.since)
        if not self.gate.blocking:
            for name in self.gate.deferred:
                job = self._jobs[name]
                if job.latest_began == job.began:  # Otherwise it is being probed already.
                    job.wake()

    def _announce(self) -> None:
        self._gate_moved.send()
        is_decided = self.gate.is_open or self.gate.state is GateState.CLOSED
        if is_decided and self.gate.is_open != self.was_open:
            self.was_open = self.gate.is_open
            self._shared.has_opened = self._shared.has_opened or self.was_open
            for callback in self.on_gate_change:
                callback(self.was_open)
