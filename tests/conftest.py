import asyncio
from contextlib import ExitStack
from functools import partial

import pytest
import yaml

from sidecar.base.clock import Clock
from sidecar.base.tasks import Tasks
from sidecar.config import loading
from sidecar.engine.engine import Engine
from sidecar.kube.access import Access
from sidecar.kube.cluster import Cluster
from sidecar.plugin.reads import Reads
from sidecar.plugin.shared import Shared
from tests.lab.sidecar import Sidecar


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def start(stack, tmp_path):
    """Starts `readygate serve`, which is stopped after the test."""
    return lambda checks=None, **options: stack.enter_context(Sidecar(tmp_path, checks, **options))


@pytest.fixture
def access():
    return Access(kubeconfig="/nonexistent")


class Running:
    def __init__(self, engine):
        self.engine = engine

    async def becomes(self, reason):
        """Waits until the first check gives this reason, and returns its result."""
        results = self.engine.gate.results
        for _ in range(2000):
            if (result := next(iter(results.values()))).reason == reason:
                assert await self.engine.ask(0) == (reason == "Ready")
                return result
            await asyncio.sleep(0.01)
        raise AssertionError(f"expected {reason}, got {results}")


@pytest.fixture
async def checking(access):
    """Runs checks in this process, where a test is about a kind and not about the sidecar."""
    tasks, clusters = Tasks(), []

    def begin(*checks):
        clusters.append(Cluster(access, Clock(), tasks))
        engine = Engine(Clock(), tasks, partial(Reads, clusters[-1]), Shared())
        engine.configure(
            loading.parse(yaml.safe_dump({"checks": [{"interval": "30ms"} | c for c in checks]}), "test").checks
        )
        return Running(engine)

    yield begin
    await tasks.supervise(asyncio.sleep(0))  # Raises if a task has died.
    await tasks.close()
    for cluster in clusters:
        await cluster.close()
