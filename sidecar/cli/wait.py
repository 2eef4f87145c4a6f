import asyncio
import signal
import sys
from argparse import Namespace

from sidecar.base import process
from sidecar.base.errors import UsageError
from sidecar.cli import oneshot
from sidecar.cli.progress import Progress
from sidecar.engine.engine import Runner
from sidecar.plugin.fields import Duration


def run(arguments: Namespace) -> int:
    try:
        timeout = Duration.parse(arguments.timeout)
    except ValueError as error:
        raise UsageError(f"--timeout: {error}") from None
    return process.run_loop(_wait(oneshot.runner_for(arguments), timeout))


async def _wait(runner: Runner, timeout: float) -> int:
    progress = Progress(runner.gate)
    runner.observers.append(progress)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, sys.exit, 143)  # In a Job we are process 1.
    async with oneshot.running(runner):
        is_open = await runner.ask(timeout)
    progress.finish(is_open)
    return 0 if is_open else 124
