"""The gate, the scheduler and the prober, on a clock that the test moves."""

import asyncio
import itertools
import random
from functools import partial
from typing import Any

import pytest

from sidecar import Broken, Check, ConfiguredCheck, Failed, NotReady, Result, State, Unknown
from sidecar.base.not_ready import Postponed
from sidecar.base.tasks import Tasks
from sidecar.checks.any import AnyCheck
from sidecar.engine.engine import Engine
from sidecar.engine.gate import FRESH_FOR, Gate, GateState
from sidecar.kube.access import Access
from sidecar.kube.cluster import Cluster
from sidecar.plugin.reads import Reads
from sidecar.plugin.shared import Shared
from tests.lab.clock import ManualClock

NO, ERROR, API_DOWN = NotReady("No", ""), Broken("Error", ""), Unknown("ApiUnreachable", "")


class Scripted(Check, frozen=True):
    script: Any

    async def probe(self, context):
        script = self.script
        script.began.append(script.clock.now())
        error = script.error  # What is true when the probe begins.
        if script.takes:
            await script.clock.sleep(script.takes)
        if error:
            raise error.copy()


class Script:
    def __init__(self, clock, name, error=None, takes=0, **settings):
        self.clock, self.error, self.takes, self.began = clock, error, takes, []
        self.check = ConfiguredCheck("scripted", Scripted(self), name=name, **settings)


class Bench:
    def __init__(self, shared=None, **options):
        self.shared = shared or Shared()
        self.clock, self.tasks, self.verdicts = ManualClock(), Tasks(), []
        self.engine = Engine(
            self.clock, self.tasks, partial(Reads, Cluster(Access(), self.clock, self.tasks)), self.shared, **options
        )
        self.engine.on_check_change.append(self.check_changed)
        self.engine.on_gate_change.append(self.gate_changed)
        self._names = map(str, itertools.count())

    def script(self, error=None, **options):
        return Script(self.clock, next(self._names), error, **options)

    async def run(self, *scripts, seconds=0.001):
        self.engine.configure([s.check if isinstance(s, Script) else s for s in scripts])
        await self.clock.advance(seconds)

    async def ask(self, wait=0):
        """The answer, and how many seconds it took."""
        began, asking = self.clock.now(), asyncio.create_task(self.engine.ask(wait))
        await self.clock.advance(0)
        while not asking.done():
            assert self.clock.now() < began + 100
            await self.clock.advance(0.01)
        return asking.result(), round(self.clock.now() - began, 1)

    def check_changed(self, name, result):
        pass

    def gate_changed(self, is_open):
        self.verdicts.append(is_open)


@pytest.fixture
async def bench():
    yield (made := Bench())
    await made.tasks.close()


def gaps(times):
    return [round(later - earlier, 3) for earlier, later in itertools.pairwise(times)]


async def test_a_server_that_takes_20_seconds_to_start_is_noticed_at_once(bench):
    script = bench.script(NO)
    await bench.run(script, seconds=20)
    script.error = None
    await bench.clock.advance(0.1)
    assert bench.verdicts == [True]


@pytest.mark.parametrize(("error", "seconds"), [(NO, 600), (ERROR, 600), (API_DOWN, 60)])
async def test_a_check_that_waits_for_long_is_probed_about_once_a_second(bench, error, seconds):
    script = bench.script(error)
    await bench.run(script, seconds=seconds)
    probes = len(script.began)
    await bench.clock.advance(60)
    assert 30 <= len(script.began) - probes <= 70


async def test_a_slow_probe_runs_for_only_a_small_share_of_the_time(bench):
    script = bench.script(NO, takes=0.1)
    await bench.run(script, seconds=10)
    assert 1 <= len(script.began) * script.takes <= 2.5


async def test_a_ready_check_is_left_alone_unless_it_has_an_interval(bench):
    plain, timed = bench.script(), bench.script(interval=10)
    await bench.run(plain, timed, bench.script(NO), seconds=35)
    assert await bench.ask(9) == (False, 9)
    assert (len(plain.began), gaps(timed.began)) == (1, [10] * 4)


async def test_the_other_checks_are_confirmed_when_the_last_becomes_ready(bench):
    early, late = bench.script(), bench.script(NO)
    await bench.run(early, late, seconds=5)
    early.error, late.error = NO, None
    await bench.clock.advance(5)
    assert bench.verdicts == []
    early.error = None
    await bench.clock.advance(1)
    assert bench.verdicts == [True]


async def test_looking_once_probes_each_check_once(bench):
    quick, slow = bench.script(), bench.script(takes=1)
    await bench.run(quick, slow)
    looking = asyncio.create_task(bench.engine.look_once())
    await bench.clock.advance(2)
    assert (looking.result(), len(quick.began), len(slow.began)) == (True, 1, 1)


async def test_a_first_probe_that_takes_long_does_not_open_the_gate_on_old_results(bench):
    quick, slow = bench.script(), bench.script(takes=60, timeout=90)
    await bench.run(quick, slow)
    is_open, took = await bench.ask()
    assert (is_open, 0 < took < 1) == (False, True)  # A kubelet's probe has one second by default.
    quick.error = NO
    await bench.clock.advance(70)
    assert (bench.verdicts, len(slow.began)) == ([], 1)


async def test_a_request_does_not_take_a_probe_that_began_long_before_it(bench):
    script = bench.script(takes=3, interval=1)
    await bench.run(script, seconds=5)
    script.error = NO
    assert await bench.ask() == (False, 5)


async def test_a_flood_of_requests_causes_ten_probes_a_second(bench):
    script = bench.script()
    await bench.run(script)
    for _ in range(1000):
        assert await bench.ask() == (True, 0)
        await bench.clock.advance(0.001)
    assert 9 <= len(script.began) <= 11


async def test_a_flood_of_requests_for_many_checks_is_spaced_out(bench):
    scripts = [bench.script() for _ in range(200)]
    await bench.run(*scripts, seconds=1)
    assert await bench.ask() == (True, 0)
    await bench.clock.advance(0.2)
    scripts[7].error = NO
    assert await bench.ask() == (False, 0.8)


async def test_unknown_moves_the_gate_neither_way(bench):
    script = bench.script(API_DOWN)
    await bench.run(script, seconds=1)
    for error, is_open in [(API_DOWN, False), (None, True), (API_DOWN, True), (NO, False), (API_DOWN, False)]:
        script.error = error
        await bench.clock.advance(2)
        assert await bench.ask() == (is_open, 0)


async def test_after_a_rest_a_request_waits_for_slow_probes():
    bench = Bench(was_open=True)
    await bench.run(bench.script(takes=3))
    assert await bench.ask() == (True, 3)
    assert bench.verdicts == []
    await bench.tasks.close()


async def test_a_probe_is_given_up_at_its_deadline(bench):
    script = bench.script(takes=99, timeout=2, invert=True)
    await bench.run(script, seconds=1.9)
    assert bench.engine.gate.unanswered
    await bench.clock.advance(0.2)
    assert bench.engine.gate.results[script.check.name].reason == "Timeout"


async def test_a_removed_check_is_not_probed_again(bench):
    member = bench.script(NO)
    await bench.run(ConfiguredCheck("any", AnyCheck((member.check,))), seconds=1)
    await bench.run()
    probes = len(member.began)
    await bench.clock.advance(10)
    assert (len(member.began), bench.verdicts) == (probes, [True])


async def test_the_members_of_any_keep_their_own_pace(bench):
    hanging, slow, quick = bench.script(takes=999, timeout=999), bench.script(NO, interval=2), bench.script(NO)
    await bench.run(ConfiguredCheck("any", AnyCheck((hanging.check, slow.check, quick.check))), seconds=5)
    assert (gaps(slow.began), len(quick.began) > 50) == ([2, 2], True)
    quick.error = None
    await bench.clock.advance(0.1)
    assert bench.verdicts == [True]


@pytest.mark.parametrize(("first", "is_open"), [(None, True), (API_DOWN, False)])
async def test_any_stays_open_only_on_an_unknown_member_that_was_ready(bench, first, is_open):
    remote, local = bench.script(first), bench.script()
    await bench.run(ConfiguredCheck("any", AnyCheck((remote.check, local.check))), seconds=1)
    remote.error, local.error = API_DOWN, NO
    assert await bench.ask() == (is_open, 0)


async def test_an_error_in_an_observer_is_not_lost(bench):
    bench.engine.on_gate_change.append(lambda is_open: 1 / 0)
    await bench.run(bench.script())
    with pytest.raises(ZeroDivisionError):
        await bench.tasks.supervise(asyncio.Event().wait())


@pytest.mark.parametrize("seed", range(20))
def test_the_gate_opens_only_on_fresh_ready_results_and_never_stays_closed_on_them(seed):
    rng, gate, now, openings = random.Random(seed), Gate(), 0.0, 0
    latest = dict.fromkeys("abc")  # Each check's last state, and when that probe began.
    gate.configure(latest, (), now)
    for _ in range(2000):
        now += rng.choice([0, 0.01, 1])
        was_open, was_confirming, move = gate.is_open, gate.state is GateState.CONFIRMING, rng.random()
        if move < 0.03:
            names = rng.sample("abcde", rng.randint(1, 4))
            kept = [name for name in names if name in latest and rng.random() < 0.8]
            latest = {name: latest[name] if name in kept else None for name in names}
            gate.configure(names, kept, now)
        elif move < 0.1 and gate.state is GateState.OPEN:
            gate.refresh(now)
        else:
            name, state = rng.choice(list(latest)), rng.choices(list(State), [12, 1, 1])[0]
            latest[name] = (state, max(now - rng.choice([0, 0, 0, 2]), latest[name][1] if latest[name] else 0))
            gate.record(name, Result(state, "Any"), latest[name][1], now)
            assert state is not State.UNKNOWN or gate.is_open == was_open
        states = {found and found[0] for found in latest.values()}
        if gate.is_open and not was_open:
            openings += 1
            assert states == {State.READY}
            since = gate.since if was_confirming else now - FRESH_FOR
            assert sum(began < since for _, began in latest.values()) <= 1  # The check that became ready last.
        assert not gate.is_open or not states & {State.PENDING, None}
        assert gate.is_open or gate.to_confirm or states != {State.READY}
        assert not gate.is_open_for(now) or all(began >= now - FRESH_FOR for _, began in latest.values())
    assert openings > 10


class LastStep(Check, frozen=True):
    script: Any

    async def probe(self, context):
        context.require_other_checks()
        await Scripted(self.script).probe(context)


class Weak(Check, frozen=True):
    script: Any

    async def probe(self, context):
        if self.script.error:
            context.delay(self.script.error, 10, topic=self.script.error.reason)


async def test_last_steps_wait_for_the_other_checks_but_not_for_each_other(bench):
    other, first, second = bench.script(NO), bench.script(NO), bench.script()
    steps = [ConfiguredCheck("last", LastStep(script), name=f"last {n}") for n, script in enumerate([first, second])]
    await bench.run(*steps, other, seconds=30)
    assert (first.began, second.began, list(bench.engine.gate.waiting())) == ([], [], [other.check.name])
    other.error = None
    await bench.clock.advance(0.2)
    assert (len(first.began) > 1, len(second.began), bench.verdicts) == (True, 1, [])
    first.error = None
    assert (await bench.ask(1))[0]


async def test_weak_evidence_delays_the_gate_and_then_is_a_warning(bench):
    script = bench.script(NotReady("Weak", "it may be nothing"))
    await bench.run(ConfiguredCheck("weak", Weak(script), name="weak"))
    assert await bench.ask(9) == (False, 9)
    assert (await bench.ask(9))[0]
    assert (bench.engine.gate.results["weak"].is_warning, round(bench.clock.now())) == (True, 10)


async def test_two_weak_failures_that_take_turns_do_not_delay_the_gate_for_ever(bench):
    script = bench.script(NO)
    await bench.run(ConfiguredCheck("weak", Weak(script), name="weak"))
    for second in range(13):
        script.error = [NO, ERROR][second % 2]
        await bench.clock.advance(1)
    assert bench.verdicts == [True]


async def test_a_delay_that_has_passed_is_not_repeated_by_the_next_worker(bench):
    check = ConfiguredCheck("weak", Weak(bench.script(NO)), name="weak")
    await bench.run(check, seconds=11)
    after_rest = Bench(bench.shared, was_open=True)
    await after_rest.run(check)
    assert await after_rest.ask() == (True, 0)
    await after_rest.tasks.close()


@pytest.mark.parametrize("error", [NO, ERROR, Failed("Failed", "for good", poll=False)])
async def test_a_check_passes_with_a_warning_when_it_has_been_pending_for_its_max_wait(bench, error):
    script = bench.script(error, max_wait=7, interval=60)
    await bench.run(script)
    assert not issubclass(bench.engine.gate.results["0"].error_type, Failed)
    assert await bench.ask(30) == (True, 7)
    assert bench.engine.gate.results["0"].is_warning

    next_worker = Bench(bench.shared)
    await next_worker.run(script.check)
    assert await next_worker.ask() == (True, 0)
    await next_worker.tasks.close()


@pytest.mark.parametrize("error", [API_DOWN, Postponed("RouteWaiting", "")])
async def test_max_wait_does_not_run_before_the_check_can_begin(bench, error):
    script = bench.script(error, max_wait=7, interval=0.01)
    await bench.run(script)
    assert await bench.ask(20) == (False, 20)
    script.error = NO
    assert await bench.ask(20) == (True, 7)


async def test_max_wait_begins_again_after_the_check_has_passed(bench):
    script = bench.script(NO, max_wait=7, interval=0.01)
    await bench.run(script, seconds=5)
    script.error = None
    await bench.clock.advance(1)
    script.error = NO
    await bench.clock.advance(0.02)
    assert await bench.ask(20) == (True, 7)
