"""What a plugin gets from `Context.get`, and what becomes of the checks that it nests."""

import asyncio
from functools import partial
from operator import itemgetter
from typing import Any

import pytest

from sidecar import Check, ConfiguredCheck, NotReady, Resource
from sidecar.base.clock import Clock
from sidecar.base.tasks import Tasks
from sidecar.engine.engine import Engine
from sidecar.kube.cluster import Cluster
from sidecar.plugin.reads import Reads
from sidecar.plugin.shared import Shared
from tests.lab import objects

CONFIG_MAPS = Resource("", "v1", "configmaps")


class Calls(Check, frozen=True):
    function: Any

    async def probe(self, context):
        await self.function(context)


@pytest.fixture
async def run(access):
    tasks = Tasks()
    cluster = Cluster(access, Clock(), tasks)

    def begin(function, **settings):
        engine = Engine(Clock(), tasks, partial(Reads, cluster), Shared())
        engine.configure([ConfiguredCheck("calls", Calls(function), name="calls", **settings)])
        return engine

    yield begin
    await tasks.close()
    await cluster.close()


@pytest.fixture
def flags(create):
    return create(objects.manifest("v1", "ConfigMap", objects.unique(), "default", data={"a": "1", "b": "2"}))


async def test_each_keep_gets_its_own_value(run, flags):
    seen = []

    async def probe(context):
        for key in "ab":
            keep = lambda item, key=key: item["data"][key]  # noqa: E731 - as a plugin would write it
            seen.append(await context.get(CONFIG_MAPS, objects.name_of(flags), namespace="default", keep=keep))

    assert await run(probe).ask(10)
    assert seen[:2] == ["1", "2"]


async def test_a_check_that_waits_for_something_else_does_not_pass_on_an_old_object(api, run, flags):
    seen, data = [], itemgetter("data")

    async def probe(context):
        seen.append(await context.get(CONFIG_MAPS, objects.name_of(flags), namespace="default", keep=data))
        if len(seen) == 3:
            api.delete(flags)  # This blocks the event loop, so no watch can report it first.
        if len(seen) < 3 or not seen[-1]:
            raise NotReady("Waiting", "")

    assert not await run(probe).ask(1)
    assert (seen[2], seen[-1]) == (flags["data"], None)


async def test_checks_that_are_built_in_each_probe_leave_no_task_behind(run):
    probes = []

    async def probe(context):
        async def member(context):
            raise NotReady("No", "")

        probes.append(len(asyncio.all_tasks()))
        await context.nested([ConfiguredCheck("calls", Calls(member), name="member")])
        raise NotReady("No", "")

    engine = run(probe, interval=0.01)
    while len(probes) < 50:
        await engine.ask(0.1)
    assert max(probes[25:]) <= max(probes[:10]) + 2


async def test_a_keep_that_is_new_in_each_probe_does_not_hide_a_change_of_another_object(api, create, run, flags):
    late = objects.manifest("v1", "ConfigMap", objects.unique(), "default")

    async def probe(context):
        await context.get(CONFIG_MAPS, objects.name_of(flags), namespace="default", keep=lambda item: item["data"])
        if not await context.get(CONFIG_MAPS, objects.name_of(late), namespace="default"):
            raise NotReady("Missing", "")

    engine = run(probe)
    assert not await engine.ask(1)
    create(late)
    assert await engine.ask(10)


async def test_a_second_get_does_not_vouch_for_the_value_that_the_first_gave(api, run, flags):
    seen = []

    async def probe(context):
        read = partial(context.get, CONFIG_MAPS, objects.name_of(flags), namespace="default")
        seen.append(first := await read())
        if len(seen) == 5:
            api.delete(flags)
            await asyncio.sleep(1)  # The watch reports that meanwhile.
            await read()
        if len(seen) < 5 or not first:
            raise NotReady("Waiting", "")

    assert not await run(probe).ask(3)
    assert (seen[4] is not None, seen[-1]) == (True, None)
