"""`http`: this URL answers as expected."""

import re
from typing import Annotated

import aiohttp
import msgspec
from yarl import URL

from sidecar import USER_AGENT, Broken, Check, Context, NotReady, Tls, check_host, dial_failure, read_up_to
from sidecar.checks.headers import Headers, check_headers, read_headers

MAX_BODY = 1 << 20  # `body` is looked for in this much.
MAX_REDIRECTS = 10
_TOKEN = r"[-!#$%&'*+.^_`|~0-9A-Za-z]+"


class HttpCheck(Check, frozen=True):
    url: str
    method: str = "GET"
    status: tuple[Annotated[int, msgspec.Meta(ge=100, le=599)], ...] = ()
    body: str = ""
    headers: Headers = {}
    tls: Tls | None = None

    def __post_init__(self) -> None:
        try:  # No message repeats the URL, which may hold a password.
            url = URL(self.url)
            check_host(url.raw_host or "")
            valid = url.scheme in ("http", "https") and url.port
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("`url` is not valid; write it like http://127.0.0.1:8080/ready")
        if self.tls and url.scheme != "https":
            raise ValueError("`tls` needs an https URL")
        if not re.fullmatch(_TOKEN, self.method):
            raise ValueError(f"{self.method!r} is not an HTTP method")
        if url.user and "authorization" in map(str.lower, self.headers):
            raise ValueError("give either a user in `url` or an Authorization header")
        try:
            re.compile(self.body)
        except (re.error, OverflowError) as error:
            raise ValueError(f"{self.body!r} is not a regular expression: {error}") from None
        check_headers(self.headers, _TOKEN)

    def label(self) -> str:
        return _public(URL(self.url))

    async def probe(self, context: Context) -> None:
        status, body = await self._fetch()
        if status not in (self.status or range(200, 400)):
            raise NotReady("BadStatus", f"{self.label()} answered {status}")
        if not re.search(self.body, body.decode(errors="replace")):
            raise NotReady("BodyMismatch", f"the answer of {self.label()} does not match `body`")

    async def _fetch(self) -> tuple[int, bytes | bytearray]:
        url, tls = URL(self.url), self.tls or Tls()
        headers = {"User-Agent": USER_AGENT} | read_headers(self.headers)
        async with aiohttp.ClientSession(headers=headers) as session:
            for _ in range(MAX_REDIRECTS):
                secure = url.scheme == "https"
                try:
                    async with session.request(
                        self.method,
                        url,
                        ssl=tls.context() if secure else True,
                        server_hostname=(secure and tls.server_name) or None,
                        allow_redirects=False,
                    ) as response:
                        location = response.headers.get("Location") if 300 <= response.status < 400 else None
                        if not location or response.status in self.status:
                            return response.status, await read_up_to(response, MAX_BODY) if self.body else b""
                except (aiohttp.ClientError, OSError) as error:
                    raise dial_failure(_public(url), error) from None
                url = _redirect(url, location)
        raise Broken("Redirected", f"{self.label()} redirects more than {MAX_REDIRECTS} times")


def _redirect(url: URL, location: str) -> URL:
    """Where to go next. Headers may hold tokens, so they go to no other server, and never from TLS to none."""
    target = url.join(URL(location))
    upgrade = (url.scheme, target.scheme, target.host) == ("http", "https", url.host)
    if not upgrade and (target.scheme, target.host, target.port) != (url.scheme, url.host, url.port):
        remedy = "check that URL itself, or list the redirect's code in `status`"
        raise Broken("Redirected", f"{_public(url)} redirects to another server, {_public(target)}", remedy)
    return target.with_user(url.user).with_password(url.password) if url.user else target


def _public(url: URL) -> str:
    return str(url.with_user(None).with_query(None).with_fragment(None))
