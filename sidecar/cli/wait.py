"""`readygate wait`."""

import asyncio
import signal
from argparse import Namespace
from functools import partial

from sidecar.base.duration import Duration
from sidecar.base.errors import UsageError
from sidecar.base.not_ready import Failed, NotReady, Rejected
from sidecar.cli.oneshot import run_checks
from sidecar.cli.progress import Progress
from sidecar.engine.engine import Engine
from sidecar.kube.access import Access
from sidecar.plugin.results import Result

Errors = tuple[type[NotReady], ...]


def run(arguments: Namespace) -> int:
    try:
        timeout = Duration.parse(arguments.timeout)
    except ValueError as error:
        raise UsageError(f"--timeout: {error}") from None
    return run_checks(arguments, partial(_wait, timeout, (Failed, Rejected) if arguments.fail_fast else (Failed,)))


async def _wait(timeout: float, final_errors: Errors, engine: Engine, access: Access) -> int:
    # As in kubectl, a timeout of zero looks once, however long that takes.
    asking = asyncio.create_task(engine.ask(timeout) if timeout else engine.look_once())
    progress, failures = Progress(engine.gate, access.login), {}

    def stop_at_failure(name: str, result: Result) -> None:
        if issubclass(result.error_type, final_errors):
            failures[name] = result
            asking.cancel()

    engine.on_check_change += [progress.check_changed, stop_at_failure]
    # In a Job this is the container's first process, which ignores a signal that it has no handler for.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asking.cancel)
    try:
        await asyncio.wait([asking])
    finally:
        engine.on_check_change.clear()
        progress.stop()
    if failures:
        progress.report_failure(failures)
        return 1
    if asking.cancelled():
        return 128 + signal.SIGTERM
    if not asking.result():
        progress.report_timeout()
        return 124
    progress.report_ready()
    return 0
