"""`readygate wait`."""

import asyncio
import signal
from argparse import Namespace
from functools import partial

from sidecar.base.duration import Duration
from sidecar.base.errors import UsageError
from sidecar.cli.oneshot import run_checks
from sidecar.cli.progress import Progress
from sidecar.engine.engine import Engine


def run(arguments: Namespace) -> int:
    try:
        timeout = Duration.parse(arguments.timeout)
    except ValueError as error:
        raise UsageError(f"--timeout: {error}") from None
    return run_checks(arguments, partial(_wait, timeout))


async def _wait(timeout: float, engine: Engine) -> int:
    progress = Progress(engine.gate)
    engine.observers.append(progress)
    asking = asyncio.create_task(engine.ask(timeout))
    # In a Job this is the container's first process, which ignores a signal that it has no handler for.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asking.cancel)
    await asyncio.wait([asking])
    if asking.cancelled():
        return 128 + signal.SIGTERM
    progress.finish(asking.result())
    return 0 if asking.result() else 124
