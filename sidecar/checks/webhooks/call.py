"""Calls a webhook as the API server would. Nothing here ever holds the service account's token."""

import posixpath
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import uuid4

import aiohttp
import msgspec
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
from sidecar.checks.objects import ClientConfig, Object
from sidecar.checks.webhooks import route
from sidecar.checks.webhooks.same_subject import leaf_signed_by

# Bytes of an answer. The reviews that readygate sends are tiny.
MAX_ANSWER = 1 << 20
# How many TLS contexts and certificates are cached.
CACHED = 32
ADMISSION = ("admission.k8s.io", "AdmissionReview")
CONVERSION = ("apiextensions.k8s.io", "ConversionReview")

# By caBundle and address: the served certificates that the bundle signed, although OpenSSL could not tell.
_signed_leaves: dict[tuple[bytes, Address], bytes] = {}


class Review(NamedTuple):
    of: tuple[str, str]  # ADMISSION or CONVERSION
    versions: list[str]  # As the webhook declares them.
    request: dict[str, Any]


class _Result(Object):
    status: str | None = None
    message: str | None = None


class _Response(Object):
    uid: str | None = None
    result: _Result | None = None


class _Answer(Object):
    response: _Response
    api_version: str | None = None
    kind: str | None = None


class Caller(NamedTuple):
    context: Context
    port: int | None
    session: aiohttp.ClientSession

    async def call(self, title: str, client: ClientConfig, review: Review) -> None:
        """Raises NotReady unless the webhook works."""
        try:
            await self._call(client, review)
        except NotReady as refusal:
            refusal.cause = f"{title}: {refusal.cause}"
            raise

    async def _call(self, client: ClientConfig, review: Review) -> None:
        if service := client.service:
            if not client.ca_bundle:  # No public CA signs a Service's name.
                raise NotReady("NoCaBundle", "it has no caBundle yet", "look at whatever injects it", poll=False)
            url = URL(f"https://{service.name}.{service.namespace}.svc:{service.port}").with_path(service.path)
        else:
            url = URL(client.url)
        url = url.with_path(posixpath.normpath(url.path))  # The API server drops a trailing slash.
        name, port = url.raw_host or "", url.port or 443
        _trust(client.ca_bundle, name)  # A bad bundle shows even where there is nothing to dial.
        addresses = await route.destinations(self.context, service, self.port) if service else [Address.of(name, port)]
        if addresses:
            await one_of(self._ask_trusting(client.ca_bundle, url, address, review) for address in addresses)

    async def _ask_trusting(self, bundle: bytes, url: URL, address: Address, review: Review) -> None:
        name = url.raw_host or ""
        try:
            return await self._ask(url, address, _trust(_signed_leaves.get((bundle, address), bundle), name), review)
        except UntrustedCertificate:
            if _signed_leaves.pop((bundle, address), None):  # The server has replaced that certificate.
                return await self._ask_trusting(bundle, url, address, review)
            if not (leaf := await leaf_signed_by(_trust(bundle, name), address, name)):
                raise
        if len(_signed_leaves) >= CACHED:
            _signed_leaves.clear()
        _signed_leaves[bundle, address] = leaf.encode()
        return await self._ask(url, address, _trust(leaf.encode(), name), review)

    async def _ask(self, url: URL, address: Address, trust: ssl.SSLContext, review: Review) -> None:
        # The API server takes the first that it knows.
        version = next((version for version in review.versions if version in ("v1", "v1beta1")), None)
        if not version:
            raise Broken("NoReviewVersion", "it declares neither v1 nor v1beta1 reviews", poll=False)
        (group, kind), uid, peer = review.of, str(uuid4()), address
        sent = {"apiVersion": f"{group}/{version}", "kind": kind, "request": {"uid": uid, **review.request}}
        try:
            async with self.session.post(
                url.with_host(address.host).with_port(address.port),
                json=sent,
                headers={"Host": url.raw_authority},
                ssl=trust,
                server_hostname=url.raw_host,
                allow_redirects=False,
            ) as response:
                body = await read_up_to(response, MAX_ANSWER)
        except (aiohttp.ClientError, OSError) as error:
            raise dial_failure(peer, error) from None
        if 300 <= response.status < 400:
            raise Broken("Redirected", f"{peer} answered with a redirect", "serve reviews at the path itself")
        if not 200 <= response.status <= 206:
            raise NotReady("BadStatus", f"{peer} answered {response.status} at {url.path}")
        if len(body) > MAX_ANSWER:
            raise Broken("ResponseTooLarge", f"{peer} sent more than {MAX_ANSWER >> 20} MiB")
        _judge(body, sent, peer)


@asynccontextmanager
async def caller(context: Context, port: int | None) -> AsyncIterator[Caller]:
    """Connections last for one probe, so that each probe sees the certificate that is served now."""
    headers = {
        "User-Agent": USER_AGENT,
        "Accept": "application/json",
        "Accept-Encoding": "identity",
    }
    async with aiohttp.ClientSession(headers=headers, auto_decompress=False) as session:
        yield Caller(context, port, session)


@lru_cache(maxsize=CACHED)
def _trust(bundle: bytes, name: str | None) -> ssl.SSLContext:
    """One for each name, so that a connection verified for one name is never reused for another."""
    try:
        return tls_context(ca_data=bundle.decode("ascii", "ignore") if bundle else None)
    except (ssl.SSLError, ValueError):
        remedy = "look at whatever injects it"
        raise NotReady("NoCaBundle", "its caBundle holds no certificate", remedy, poll=False) from None


def _judge(body: bytearray, sent: dict[str, Any], peer: str) -> None:
    try:
        answer = msgspec.json.decode(body, type=_Answer)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise Broken("BadResponse", f"{peer} did not answer with a review: {error}") from None
    # The API server lets a v1beta1 answer leave out its type and uid.
    lenient = sent["apiVersion"].endswith("/v1beta1")
    if not lenient and (answer.api_version, answer.kind) != (sent["apiVersion"], sent["kind"]):
        raise Broken("BadResponse", f"{peer} did not answer with a {sent['apiVersion']} {sent['kind']}")
    if answer.response.uid != sent["request"]["uid"] and (answer.response.uid or not lenient):
        raise Broken("WrongUid", f"{peer} did not echo the review's uid")
    result = answer.response.result or _Result()
    if sent["kind"] == CONVERSION[1] and result.status != "Success":
        raise NotReady("ConversionFailed", f"{peer} answered {result.status or 'no result'}: {result.message}")
