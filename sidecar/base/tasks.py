"""Running several things at once."""

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from sidecar.base.not_ready import Failed, NotReady, Rejected

T = TypeVar("T")

# Seconds that cancelled tasks get to clean up. It is short because SIGTERM must end the sidecar within a second.
CLOSE_GRACE = 0.2


class Tasks:
    """Background tasks, none of which can fail unnoticed: the first failure is raised by `supervise`."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()
        self._failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    async def supervise(self, main: Coroutine[Any, Any, T]) -> T:
        """Runs `main`. If a background task fails first, cancels `main` and raises that task's error."""
        task = asyncio.create_task(main)
        either: list[asyncio.Future[Any]] = [task, self._failure]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
        if self._failure.done():
            raise self._failure.result()
        return task.result()

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=CLOSE_GRACE)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._failure.done():
            self._failure.set_result(error)


async def all_of(probes: Iterable[Awaitable[None]]) -> None:
    """Runs the probes together. If any fail, raises the first failure that can end a wait, or else the first."""
    if errors := [outcome for outcome in await asyncio.gather(*probes, return_exceptions=True) if outcome]:
        raise next((error for error in errors if isinstance(error, Failed | Rejected)), errors[0])


async def one_of(probes: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Runs the probes together until one returns. If none does, raises the first probe's failure."""
    tasks = [asyncio.create_task(probe) for probe in probes]
    try:
        for finished in asyncio.as_completed(tasks):
            with suppress(NotReady):
                return await finished
        return await tasks[0]
    finally:
        for task in tasks:
            task.cancel()
