"""The life of the sidecar: awake while it is needed, at rest when not, and gone soon after SIGTERM."""

import asyncio
import itertools
import signal
import socket
from time import monotonic

from sidecar.base.process import release_memory
from sidecar.base.version import __version__
from sidecar.engine.engine import Runner
from sidecar.kube.access import Access
from sidecar.serve.events import Events
from sidecar.serve.http import Server
from sidecar.serve.logs import log
from sidecar.serve.reload import Reloader
from sidecar.serve.reporter import Reporter

TICK = 0.5
TIDY_EVERY = 60  # Ticks. Dead connections are large but few, too few to set off a full collection.


async def serve(bound: socket.socket, reloader: Reloader, access: Access, rest_after: float) -> int:
    runner = Runner(reloader.entries, access)
    reporter = Reporter(runner.gate, Events(access))
    runner.observers.append(reporter)

    def metrics() -> bytes:
        from sidecar.serve.metrics import render

        return render(runner, reporter, reloader)

    log.info("serving", version=__version__, port=bound.getsockname()[1], checks=len(reloader.entries))
    server = Server(runner, metrics)
    listener = await server.listen(bound)
    living = asyncio.create_task(_live(runner, reporter, reloader, rest_after))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, living.cancel)
    await asyncio.wait([living])
    if not living.cancelled():
        living.result()
    log.info("stopping")
    listener.close()
    runner.drain()
    await asyncio.sleep(0)  # Held requests answer before their connections are told to close.
    server.pre_shutdown()
    await asyncio.gather(server.shutdown(0.2), runner.stop())
    return 0


async def _live(runner: Runner, reporter: Reporter, reloader: Reloader, rest_after: float) -> None:
    for tick in itertools.count(1):
        if (entries := await reloader.poll()) is not None:
            runner.configure(entries)
        if not runner.running:
            runner.start()
        await asyncio.sleep(TICK)
        reporter.remind()
        if tick % TIDY_EVERY == 0:
            release_memory()
        if runner.gate.passable and monotonic() - runner.asked_at >= rest_after:
            log.info("resting")
            await runner.stop()
            release_memory()
            await runner.wanted.wait()
            log.info("waking")
