import asyncio
from contextlib import ExitStack

import pytest
import yaml

from sidecar.config import loading as config
from sidecar.engine.engine import Runner
from sidecar.kube.access import Access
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
    def __init__(self, runner):
        self.runner = runner

    async def becomes(self, reason):
        """Waits until the first check gives this reason, and returns its result."""
        results = self.runner.gate.results
        for _ in range(2000):
            if (result := next(iter(results.values()))).reason == reason:
                assert await self.runner.ask(0) == (reason == "Ready")
                return result
            await asyncio.sleep(0.01)
        raise AssertionError(f"expected {reason}, got {results}")


@pytest.fixture
async def checking(access):
    """Runs checks in this process, where a test is about a kind and not about the sidecar."""
    runners = []

    def begin(*checks):
        entries = config.parse(yaml.safe_dump({"checks": [{"interval": "30ms"} | check for check in checks]}), "test")
        runners.append(Runner(entries, access))
        runners[-1].start()
        return Running(runners[-1])

    yield begin
    for runner in runners:
        await runner.stop()
