"""What the worker answers at each path."""

import asyncio
from collections.abc import Callable, Container
from contextlib import suppress

from aiohttp import web

from sidecar.base.duration import Duration
from sidecar.engine.engine import Engine
from sidecar.plugin.results import Result, State
from sidecar.plugin.shared import Shared
from sidecar.serve import answers

# The longest that a request is held, in seconds.
MAX_WAIT = 60.0

_TEXT = {"Content-Type": answers.TEXT}


class Endpoints:
    def __init__(self, engine: Engine, shared: Shared, metrics: Callable[[], bytes]) -> None:
        self._engine, self._shared, self._metrics = engine, shared, metrics
        self._open_body: tuple[dict[str, Result] | None, bytes] = None, b""

    async def answer(self, request: web.BaseRequest) -> web.Response:
        if request.method not in ("GET", "HEAD"):
            return web.Response(status=405, text="use GET\n", headers={"Allow": "GET, HEAD"})
        if request.path == "/ready":
            return await self._ready(request)
        if request.path == "/recheck":
            return await self._recheck(request)
        if request.path == "/healthz":
            return web.Response(body=answers.HEALTHY, headers=_TEXT)
        if request.path == "/metrics":
            return web.Response(body=self._metrics(), headers={"Content-Type": answers.METRICS})
        return web.Response(status=404, text="try /ready, /recheck, /healthz or /metrics\n")

    async def _ready(self, request: web.BaseRequest) -> web.Response:
        wait, once = (_wait_in(request), request.query.get("once", "false")) if request.query_string else (0, "false")
        if wait is None:
            return web.Response(status=400, text="wait must be a number of seconds\n")
        if once not in ("true", "false"):
            return web.Response(status=400, text="once must be true or false\n")
        if once == "true" and self._shared.has_opened:
            return web.Response(body=answers.HAS_OPENED, headers=_TEXT)
        if await self._engine.ask(wait):
            return web.Response(body=self._body_when_open(), headers=_TEXT)
        return web.Response(status=503, body=self._state_of_each_check(self._engine.gate.to_confirm), headers=_TEXT)

    async def _recheck(self, request: web.BaseRequest) -> web.Response:
        """Always 200, and never later than `wait`. It may hold a restarted operator back, but must never stop it."""
        if not self._shared.has_opened:
            return web.Response(body=answers.HAS_NOT_OPENED, headers=_TEXT)
        with suppress(TimeoutError):
            async with asyncio.timeout(_wait_in(request) or 0):
                await self._engine.recheck()
        return web.Response(body=self._state_of_each_check(), headers=_TEXT)

    def _body_when_open(self) -> bytes:
        results = self._engine.gate.results
        if self._open_body[0] is not results:  # The gate makes a new mapping only when the checks change.
            text = "".join(f"[ready] {name}\n" for name in results) or "[ok] no readiness checks registered\n"
            self._open_body = results, text.encode()
        return self._open_body[1]

    def _state_of_each_check(self, unconfirmed: Container[str] = ()) -> bytes:
        return "".join(
            f"[{'ready' if result.state is State.READY and name not in unconfirmed else 'pending'}] {name}\n"
            for name, result in self._engine.gate.results.items()
        ).encode()


def _wait_in(request: web.BaseRequest) -> float | None:
    """None if the value is not a duration."""
    try:
        return min(Duration.parse(request.query.get("wait", "0")), MAX_WAIT)
    except ValueError:
        return None
