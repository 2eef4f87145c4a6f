"""The process that runs the checks and answers requests. To rest, it exits."""

import asyncio
import gc
import signal
import time
from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from sidecar.base.clock import NEVER, Clock
from sidecar.base.errors import UsageError, describe
from sidecar.base.process import run_loop
from sidecar.base.tasks import CLOSE_GRACE, Tasks
from sidecar.base.version import __version__
from sidecar.config.loading import Config, merge
from sidecar.engine.engine import Engine
from sidecar.kube.access import Access
from sidecar.kube.cluster import Cluster
from sidecar.plugin.check import ConfiguredCheck
from sidecar.plugin.reads import Reads
from sidecar.plugin.results import MAX_CAUSE
from sidecar.plugin.shared import Shared
from sidecar.serve import listen, logs, stand_ins
from sidecar.serve.early_route.routes import EarlyRoutes
from sidecar.serve.endpoints import Endpoints
from sidecar.serve.events import Events
from sidecar.serve.handover import OPENED, REFUSED, RESTING, SAVED, Handover
from sidecar.serve.http import Server
from sidecar.serve.logs import log
from sidecar.serve.reload import Reloader
from sidecar.serve.reporter import Reporter
from sidecar.serve.saved import Saved

# Seconds between two looks at the configuration file, and at whether it is time to rest.
TICK = 0.5
# Seconds between two full garbage collections. Dead connections are large, but too few for Python to start one.
COLLECT_EVERY = 30


def work(handover: Handover, access: Access, config_path: str | None) -> int:
    async def main() -> int:
        tasks = Tasks()
        try:
            await tasks.supervise(Worker(handover, access, config_path, tasks).run())
        except UsageError as error:
            handover.send(REFUSED, str(error))
            return 2
        except Exception as error:
            log.error("worker failed", cause=describe(error))
            return 1
        finally:
            await tasks.close()
        return 0

    logs.configure(handover.settings)
    return run_loop(main())


class Worker:
    def __init__(self, handover: Handover, access: Access, config_path: str | None, tasks: Tasks) -> None:
        self._handover, self._access, self._clock = handover, access, Clock()
        self._saved = msgspec.json.decode(handover.saved, type=Saved) if handover.saved else Saved(self._clock.now())
        access.requests = self._saved.api_requests
        self._tasks, cluster = tasks, Cluster(access, self._clock, tasks)
        self._shared = shared = Shared(
            is_sidecar=True,
            has_opened=handover.has_opened,
            is_replacement=self._saved.is_replacement,
            expired_delays=self._saved.expired_delays,
        )
        self._routes = EarlyRoutes(cluster, shared, self._clock, tasks)
        self._new_engine = partial(Engine, self._clock, tasks, partial(Reads, cluster))
        self._engine = self._new_engine(shared, was_open=self._saved.was_open)
        self._checks: Sequence[ConfiguredCheck] = ()
        self._events = Events(access, tasks, self._saved.events_sent)
        self._reporter = Reporter(self._engine.gate, self._events, self._saved)
        self._engine.on_check_change.append(self._reporter.check_changed)
        self._engine.on_gate_change += [self._tell_supervisor, self._reporter.gate_changed]
        self._reloader = Reloader(config_path, self._saved)
        self._server = Server(handover.listener, Endpoints(self._engine, shared, self._metrics).answer, tasks)
        self._stop: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._saved_for: object = None

    async def run(self) -> None:
        loop, handover = asyncio.get_running_loop(), self._handover
        loop.add_signal_handler(signal.SIGTERM, self._request_stop)
        loop.add_reader(handover.channel, self._request_stop)
        will_open = handover.has_opened or handover.settings.open_after != NEVER
        config = await self._reloader.load(must_stay_up=will_open)
        if handover.saved:
            log.info("waking")
        else:
            log.info("serving", version=__version__, address=listen.address(), checks=len(config.checks))
        self._configure(config)
        self._server.start(handover.connections)
        await self._serve()
        self._server.stop_accepting()
        if self._stop.done():
            await self._shut_down()
        else:
            log.info("resting")
            self._save()
            handover.send(RESTING, self._metrics(resting=True).decode())

    def _tell_supervisor(self, is_open: bool) -> None:
        if is_open:
            self._handover.send(OPENED)

    async def _serve(self) -> None:
        """Returns when it is time to rest or to stop."""
        clock, engine, saved = self._clock, self._engine, self._saved
        collected_at = clock.now()
        while True:
            news = (saved.was_open, saved.seen_config, saved.forced_open, self._shared.is_replacement)
            if news != self._saved_for:  # In case this worker dies.
                self._saved_for = news
                self._save()
            if clock.now() >= self._force_open_at() and not await engine.ask(0):  # That waits for the first results.
                self._force_open()
            await clock.wait(self._stop, until=min(clock.now() + TICK, self._force_open_at()))
            if self._stop.done():
                return
            if (config := await self._reloader.poll()) is not None:
                self._configure(config)
            self._reporter.remind()
            if clock.now() - collected_at > COLLECT_EVERY:
                collected_at = clock.now()
                gc.collect()
            may_rest = engine.gate.is_open and clock.now() - engine.asked_at >= self._handover.settings.rest_after
            # Closing a connection could lose a request that is on its way. So clients are asked to leave,
            # and the worker exits only at a moment when there are none.
            self._server.keep_alive = not may_rest
            if may_rest and self._routes.are_done and not (self._server.has_clients or self._events.in_progress):
                return

    def _force_open_at(self) -> float:
        saved = self._saved
        is_open_already = saved.forced_open or saved.time_to_open is not None
        return NEVER if is_open_already else saved.started_at + self._handover.settings.open_after

    def _force_open(self) -> None:
        gate = self._engine.gate
        failing = [name if name in gate.unanswered else f"{name} ({r.reason})" for name, r in gate.waiting().items()]
        cause = f"the gate was opened without waiting for {', '.join(failing) or 'its checks'}"
        self._saved.forced_open = cause[:MAX_CAUSE]
        self._tasks.start(self._look_last_time(self._checks))
        self._configure(Config(checks=()))

    async def _look_last_time(self, checks: Sequence[ConfiguredCheck]) -> None:
        """The gate does not wait for this, but the log must say which checks fail."""
        engine = self._new_engine(Shared(is_sidecar=True, deployment=self._shared.deployment))
        engine.configure(checks)
        await engine.look_once()
        self._reporter.report_ignored(engine.gate.waiting())
        engine.configure([])

    def _configure(self, config: Config) -> None:
        self._checks, self._shared.deployment = config.checks, config.deployment or self._shared.deployment
        if self._saved.forced_open:
            config = stand_ins.forced_open(self._saved.forced_open)
        checks = merge(config.checks, self._routes.configure(config))
        known = self._saved.checks
        self._saved.checks = {check.name: known[check.name] for check in checks if check.name in known}
        self._engine.configure(checks)

    def _request_stop(self) -> None:
        asyncio.get_running_loop().remove_reader(self._handover.channel)
        if not self._stop.done():
            self._stop.set_result(None)

    async def _shut_down(self) -> None:
        log.info("stopping")
        self._handover.listener.close()
        self._engine.drain()
        self._server.pre_shutdown()
        await asyncio.gather(self._server.shutdown(CLOSE_GRACE), self._routes.give_up())

    def _save(self) -> None:
        cpu_seconds = self._saved.cpu_seconds + time.process_time()
        self._saved.is_replacement = self._shared.is_replacement
        saved = replace(self._saved, api_requests=self._access.requests, cpu_seconds=cpu_seconds)
        self._handover.send(SAVED, msgspec.json.encode(saved).decode())

    def _metrics(self, *, resting: bool = False) -> bytes:
        from sidecar.serve.metrics import Metrics

        return Metrics(self._engine.gate, self._saved, self._access.requests, self._handover.deaths, resting).render()
