"""What goes to and comes from the API server. Importing this loads no network library."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec

from sidecar.kube.resources import Permission
from sidecar.plugin.results import Unknown

T = TypeVar("T")

MAX_BODY = 32 << 20
JSON = "application/json"


class Status(msgspec.Struct):
    message: str = ""
    code: int = 0


class Forbidden(Unknown):
    pass


class Throttled(Unknown):
    pass


class Unreachable(Unknown):
    """No connection could be made."""


class Response(NamedTuple):
    status: int
    body: bytes
    etag: str = ""

    @property
    def message(self) -> str:
        with suppress(msgspec.MsgspecError, ValueError):
            return msgspec.json.decode(self.body, type=Status).message
        return self.body[:200].decode(errors="replace")


class Request(NamedTuple):
    path: str
    query: dict[str, str] | None = None
    headers: dict[str, str] | None = None
    method: str = "GET"
    body: object = None
    server: str | None = None  # One API server, in place of the cluster's address.
    needs: Permission | None = None
    # Which errors are answers to the question, and not failures of the server.
    is_answer: Callable[[Response], bool] = lambda response: response.status == 404


def decode(data: bytes | msgspec.Raw, into: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=into)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise Unknown("ApiError", f"the API server's answer makes no sense: {error}") from None
