"""`any`: one of these checks is ready."""

import asyncio
from collections.abc import Iterator

from sidecar import Broken, Check, Context, Install, NotReady, Permission, Unknown
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.results import Result, State

RETRY = 0.1


class AnyCheck(Check, frozen=True):
    checks: tuple[ConfiguredCheck, ...]

    def __post_init__(self) -> None:
        if not self.checks:
            raise ValueError("it has no checks, so it could never be ready; add one")

    def label(self) -> str:
        return ",".join(entry.name for entry in self.checks)[:200]

    def default_timeout(self) -> float:
        return 1 + max(entry.timeout for entry in self.checks)

    def permissions(self, install: Install) -> Iterator[Permission]:
        for entry in self.checks:
            yield from entry.check.permissions(install)

    async def probe(self, context: Context) -> None:
        results: dict[int, Result] = {}

        async def pursue(index: int, entry: ConfiguredCheck) -> None:
            # One that hangs must not keep the others from being asked again.
            while True:
                results[index] = await context.nested(entry).judge()
                if results[index].state is State.READY or len(results) == len(self.checks):
                    return
                await asyncio.sleep(entry.interval or RETRY)

        tasks = [asyncio.create_task(pursue(index, entry)) for index, entry in enumerate(self.checks)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        passing = await context.remember("passing", None, _nobody)
        if ready := {index for index, result in results.items() if result.state is State.READY}:
            passing[:] = ready
            return
        unknown = {index for index, result in results.items() if result.state is State.UNKNOWN}
        # Unknown would keep the gate open, which only the check that opened it may do.
        lost = bool(passing) and unknown.isdisjoint(passing)
        passing[:] = unknown.intersection(passing)
        broken = unknown or any(result.broken for result in results.values())
        raise (Unknown if unknown and not lost else Broken if broken else NotReady)(
            "NoneReady",
            "; ".join(f"{e.name}: {results[i].reason}: {results[i].cause}" for i, e in enumerate(self.checks)),
            "; ".join(results[i].remedy for i in sorted(results) if results[i].remedy),
            poll=any(result.poll for result in results.values()),
        )


async def _nobody() -> list[int]:
    return []
