"""What goes to and comes from the API server. Importing this module loads no network library."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec

from sidecar.base.not_ready import Broken, Unknown
from sidecar.kube.resources import Permission

T = TypeVar("T")

# Bytes in one answer. It is many times the largest object that etcd stores.
MAX_BODY = 32 << 20
JSON = "application/json"


class Status(msgspec.Struct):
    message: str = ""
    code: int = 0


class Throttled(Unknown):
    """The API server answered 429."""


class Unreachable(Unknown):
    """No connection could be made."""


class Dropped(Unknown):
    """The connection ended or fell silent before the answer was whole."""


class TooLarge(Broken):
    """An answer or a selection is past a limit. Asking again would only repeat the cost."""


class Response(NamedTuple):
    status: int
    body: bytearray
    etag: str = ""

    @property
    def message(self) -> str:
        """The text of an error."""
        with suppress(msgspec.MsgspecError, ValueError):
            return msgspec.json.decode(self.body, type=Status).message
        return self.body[:200].decode(errors="replace")

    def decode(self, into: type[T]) -> T:
        return decode(self.body, into)


class Request(NamedTuple):
    path: str
    query: dict[str, str] | None = None
    headers: dict[str, str] | None = None
    method: str = "GET"
    body: object = None
    server: str | None = None  # The URL of one API server, in place of the cluster's address.
    needs: Permission | None = None  # For the log, if the request is forbidden.
    # Which error responses answer the question. The others are failures of the server.
    is_answer: Callable[[Response], bool] = lambda response: response.status == 404
    max_body: int = MAX_BODY
    timeout: float | None = None  # For a write: seconds that its query allows the API server.
    is_urgent: bool = False  # For a write: it does not queue behind the dry runs.


def decode(data: bytes | bytearray | msgspec.Raw, into: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=into)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise Unknown("ApiError", f"the API server's answer is not the JSON that was expected: {error}") from None
