"""Requests to the API server: each has a deadline, and a failing server gets only a few a second."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from time import monotonic
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakSet

import aiohttp

from sidecar.base.debug import debug
from sidecar.base.errors import describe
from sidecar.base.network import USER_AGENT, read_up_to
from sidecar.base.not_ready import Forbidden, NotReady, ServerError, Unknown
from sidecar.kube.access import Access
from sidecar.kube.connection import Connection, connect
from sidecar.kube.messages import JSON, Dropped, Request, Response, Throttled, TooLarge, Unreachable
from sidecar.kube.pacer import Pacer

if TYPE_CHECKING:
    from sidecar.kube.credentials import Credentials

T = TypeVar("T")

# Seconds of silence after which a connection is most likely dead.
SILENCE = 3.0
# Seconds to wait on the second try. If a new connection is silent too, the server may only be slow.
SLOW_ANSWER = 20.0
# Seconds to connect to one of several API servers. A server that a network policy hides costs this much.
ONE_SERVER_CONNECT_TIMEOUT = 1.0


class Client:
    def __init__(self, access: Access) -> None:
        self.access = access
        self._connection: Connection | None = None
        self._credentials = None if access.in_pod else _kubeconfig_credentials(access)
        self._outdated = False
        self._connecting = asyncio.Lock()
        self._pacers: dict[str | None, Pacer] = {}
        self._responses: WeakSet[aiohttp.ClientResponse] = WeakSet()

    async def namespace(self) -> str:
        connection = self._connection or await self._connect()
        return self.access.namespace or connection.namespace

    async def fetch(self, request: Request, parse: Callable[[Response], T]) -> T:
        """An answer that `parse` cannot read counts as a failure of the server, and slows the next requests."""
        if request.method == "GET":
            async with self._pacer(request).turn(_key(request), "reads"):
                return parse(await self._read(request))
        async with self._pacer(request).turn(_key(request), "urgent" if request.is_urgent else "writes"):
            return parse(await self._write(request))

    async def wait_for_event(self, request: Request, seconds: float) -> bool:
        """Whether a watch delivers anything before the server ends it, which it must do after that time."""
        async with AsyncExitStack() as stack:
            async with self._pacer(request).turn(_key(request), "watches"):
                response = await stack.enter_async_context(self._open(request, seconds + SILENCE))
                if response.status != 200:
                    await self._answer(request, response)
                    return False
            return bool(await response.content.readany())

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()
        if self._credentials:
            await self._credentials.close()

    async def _read(self, request: Request) -> Response:
        """A connection can die with no error. That must not pass for an API server that is down."""
        with suppress(Dropped):
            async with self._open(request, SILENCE) as response:
                return await self._answer(request, response)
        async with self._open(request, SLOW_ANSWER) as response:
            return await self._answer(request, response)

    async def _write(self, request: Request) -> Response:
        started = monotonic()
        try:
            async with self._open(request, request.timeout + SILENCE if request.timeout else None) as response:
                return await self._answer(request, response)
        except Dropped:
            # If its timeout passes just as it begins to answer, the API server hangs up and sends no 504.
            if request.timeout and request.timeout <= monotonic() - started < request.timeout + SILENCE:
                return Response(504, bytearray(b"Timeout: the API server gave up on the request"))
            raise

    async def _answer(self, request: Request, response: aiohttp.ClientResponse) -> Response:
        body = await read_up_to(response, request.max_body)
        if len(body) > request.max_body:
            cause = f"the answer to {request.path} is larger than the limit of {request.max_body >> 20} MiB"
            raise TooLarge("TooLarge", cause, poll=False)
        answer = Response(response.status, body, response.headers.get("ETag", ""))
        if response.status >= 300 and not request.is_answer(answer):
            raise self._failure(request, response, answer)
        return answer

    def _pacer(self, request: Request) -> Pacer:
        if request.server not in self._pacers:
            self._pacers[request.server] = Pacer()
        return self._pacers[request.server]

    async def _connect(self) -> Connection:
        async with self._connecting:
            has_expired = self._credentials and self._credentials.has_expired_certificate
            if not self._connection or self._outdated or has_expired:
                old, self._connection = self._connection, await connect(self.access, self._credentials)
                self._outdated = False
                # Wake the readers of the old connection. With close() they would share one error, which
                # would keep all their tracebacks in memory.
                for response in list(self._responses):
                    response.content.set_exception(aiohttp.ClientConnectionError("the connection was replaced"))
                if old:
                    await old.close()
            return self._connection

    @asynccontextmanager
    async def _open(self, request: Request, silence: float | None) -> AsyncIterator[aiohttp.ClientResponse]:
        connection = await self._connect()
        headers = {"Accept": JSON, "User-Agent": USER_AGENT} | (request.headers or {})
        connect_timeout = ONE_SERVER_CONNECT_TIMEOUT if request.server else SILENCE
        self.access.requests += 1
        with self._network_errors(request, connection):
            timeout = aiohttp.ClientTimeout(None, None, silence, connect_timeout, ceil_threshold=float("inf"))
            async with await connection.send(request, headers, timeout) as response:
                self._responses.add(response)
                debug("API request", method=request.method, url=str(response.url), status=response.status)
                yield response

    @contextmanager
    def _network_errors(self, request: Request, connection: Connection) -> Iterator[None]:
        remedy = "check that the API server is up, and that no network policy or mesh proxy blocks it"
        try:
            yield
        except NotReady:
            raise
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            if isinstance(error, aiohttp.ClientSSLError) and not request.server:
                self._outdated = True  # The CA may have been rotated.
            raise Unreachable("ApiUnreachable", describe(error), remedy) from None
        except TimeoutError:
            # When one connection stops with no error, the idle connections beside it are likely dead too.
            if connection is self._connection:
                self._outdated = True
            raise Dropped("ApiUnreachable", "the API server did not answer in time", remedy) from None
        except Exception as error:  # Also a token file that vanished, and a session closed under a request.
            # The text of a response error would show the proxy's URL, password included.
            cause = f"HTTP {error.status}" if isinstance(error, aiohttp.ClientResponseError) else describe(error)
            raise Dropped("ApiUnreachable", cause, remedy) from None

    def _failure(self, request: Request, response: aiohttp.ClientResponse, answer: Response) -> Unknown:
        cause = f"the API server answered {answer.status}: {answer.message}"
        if (delay := response.headers.get("Retry-After", "")).isdecimal():
            self._pacer(request).hold_off(float(delay))
        if answer.status == 401:
            self._outdated = True  # The token may have been rotated.
            if self._credentials:
                self._credentials.was_refused()
            return Unknown("Unauthorized", cause, "renew the credentials; readygate reads them again by itself")
        if answer.status in (403, 405):  # Some aggregated APIs cannot be watched.
            return Forbidden("Forbidden", answer.message, request.needs.remedy() if request.needs else "")
        return Throttled("Throttled", cause) if answer.status == 429 else ServerError("ApiError", cause)


def _kubeconfig_credentials(access: Access) -> "Credentials":
    from sidecar.kube.credentials import Credentials  # A sidecar does not need to load this.

    return Credentials(access)


def _key(request: Request) -> str:
    query = request.query or {}
    selection = [query.get(key, "") for key in ("fieldSelector", "labelSelector", "watch")]
    return " ".join([request.server or "", request.path, *selection])
