"""Calls a webhook as the API server would. Nothing here ever holds the service account's token."""

import asyncio
import posixpath
import ssl
from functools import lru_cache
from typing import Any

import aiohttp
from yarl import URL

from sidecar import (
    USER_AGENT,
    Address,
    Broken,
    Context,
    NotReady,
    UntrustedCertificate,
    dial_failure,
    one_of,
    read_up_to,
    tls_context,
)
from sidecar.base.not_ready import NotListening
from sidecar.checks.objects import ClientConfig
from sidecar.checks.webhooks.client_certificate import wants_client_certificate
from sidecar.checks.webhooks.destinations import destinations
from sidecar.checks.webhooks.reviews import ReviewFailed, judge_answer
from sidecar.checks.webhooks.same_subject import leaf_signed_by

# Bytes of an answer. The reviews that readygate sends are tiny.
MAX_ANSWER = 1 << 20
MAX_REDIRECTS = 10  # As in Go.
# How many TLS contexts and certificates are cached.
CACHED = 32

_HEADERS = {"User-Agent": USER_AGENT, "Accept": "application/json", "Accept-Encoding": "identity"}
# By caBundle and address: the served certificates that the bundle signed, although OpenSSL could not tell.
_signed_leaves: dict[tuple[bytes, Address], bytes] = {}


class PathNotFound(NotReady):
    """The server answered 404."""


class Call:
    """One call to one webhook. It makes a new connection, so that it sees the certificate that is served now."""

    def __init__(self, client: ClientConfig, review: dict[str, Any], timeout: float) -> None:
        self.own_service = ""  # The Service through which this pod serves the webhook, once that is known.
        self._client, self._review, self._timeout = client, review, timeout
        service = client.service
        url = (
            URL(f"https://{service.name}.{service.namespace}.svc:{service.port}").with_path(service.path)
            if service
            else URL(client.url)
        )
        self._url = url.with_path(posixpath.normpath(url.path))  # The API server drops a trailing slash.
        self._name = url.raw_host or ""

    async def run(self, context: Context, port: int | None) -> None:
        """Raises NotReady unless the webhook works."""
        addresses, service = [Address.of(self._name, self._url.port or 443)], self._client.service
        if service and port and context.pod:
            context.calls_operator()
        if service and not self._client.ca_bundle:  # No public CA signs a Service's name.
            raise NotReady(
                "NoCaBundle",
                "there is no caBundle yet",
                "check the tool that writes the caBundle, such as cert-manager",
                poll=False,
            )
        _trust(self._client.ca_bundle)  # A bad bundle shows even where there is nothing to dial.
        if service:
            addresses, is_own = await destinations(context, service, port)
            if is_own:
                self.own_service = service.name
                context.calls_operator()
        if addresses:
            context.allow_time(self._timeout)
            try:
                async with asyncio.timeout(self._timeout):
                    await one_of(self._ask_with_bundle(address) for address in addresses)
            except TimeoutError:
                cause = f"{addresses[0]} did not answer within {self._timeout:g}s"
                raise Broken("Timeout", cause, "the API server would time out too; read the webhook's log") from None

    async def _ask_with_bundle(self, address: Address) -> None:
        bundle = self._client.ca_bundle
        try:
            return await self._ask(address, _trust(_signed_leaves.get((bundle, address), bundle)))
        except UntrustedCertificate:
            if _signed_leaves.pop((bundle, address), None):  # The server has replaced that certificate.
                return await self._ask_with_bundle(address)
            if not (leaf := await leaf_signed_by(_trust(bundle), address, self._name)):
                raise
        if len(_signed_leaves) >= CACHED:
            _signed_leaves.clear()
        _signed_leaves[bundle, address] = leaf.encode()
        return await self._ask(address, _trust(leaf.encode()))

    async def _ask(self, address: Address, trust: ssl.SSLContext) -> None:
        try:
            status, body = await self._post(address, trust)
        except (aiohttp.ClientError, OSError) as error:
            failure = dial_failure(address, error)
            has_connected = not isinstance(error, aiohttp.ClientConnectorError)
            may_be_refused_by_tls = has_connected or isinstance(error, aiohttp.ClientConnectorSSLError)
            if may_be_refused_by_tls and await wants_client_certificate(trust, address, self._name):
                return
            # In TLS 1.2, OpenSSL uses this alert for a missing client certificate, and for other things too.
            if has_connected or "ALERT_HANDSHAKE_FAILURE" in str(getattr(error, "os_error", "")):
                raise ReviewFailed(failure.reason, failure.cause, failure.remedy) from None
            if self.own_service and not isinstance(failure, Broken):
                raise NotListening(failure.reason, failure.cause, NotListening.ADVICE) from None
            raise failure from None
        if status == 404:
            raise PathNotFound("BadStatus", f"{address} answered 404 at {self._url.path}", "check the webhook's path")
        if status == 400 and b"object" in body.lower():  # This is how kopf denies a review that has no object.
            return
        if not 200 <= status <= 206:
            raise ReviewFailed("BadStatus", f"{address} answered {status} at {self._url.path}")
        if len(body) > MAX_ANSWER:
            raise ReviewFailed("ResponseTooLarge", f"{address} sent more than {MAX_ANSWER >> 20} MiB")
        judge_answer(body, self._review, address)

    async def _post(self, address: Address, trust: ssl.SSLContext) -> tuple[int, bytearray]:
        url = self._url
        async with aiohttp.ClientSession(headers=_HEADERS, auto_decompress=False) as session:
            for _ in range(MAX_REDIRECTS):
                async with session.post(
                    url.with_host(address.host).with_port(address.port),
                    json=self._review,
                    headers={"Host": url.raw_authority},
                    ssl=trust,
                    server_hostname=self._name,
                    allow_redirects=False,
                ) as response:
                    if response.status not in (307, 308):  # Only these repeat a POST.
                        return response.status, await read_up_to(response, MAX_ANSWER)
                    url = url.join(URL(response.headers.get(aiohttp.hdrs.LOCATION, "")))
                if (url.scheme, url.raw_host, url.port) != ("https", self._name, self._url.port):
                    raise ReviewFailed("Redirected", f"{address} redirects to another server, which is not checked")
        raise ReviewFailed("Redirected", f"{address} redirects more than {MAX_REDIRECTS} times")


@lru_cache(maxsize=CACHED)
def _trust(bundle: bytes) -> ssl.SSLContext:
    try:
        return tls_context(ca_data=bundle.decode("ascii", "ignore") if bundle else None)
    except (ssl.SSLError, ValueError):
        remedy = "check the tool that writes the caBundle, such as cert-manager"
        raise NotReady("NoCaBundle", "the caBundle holds no certificate", remedy, poll=False) from None
