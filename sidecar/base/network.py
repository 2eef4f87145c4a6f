"""What the checks that dial something have in common."""

import asyncio
import errno
import socket
import ssl
from collections.abc import Awaitable, Coroutine, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sidecar.plugin.results import Broken, NotReady, describe

if TYPE_CHECKING:
    import aiohttp

_CERTIFICATE_REASONS = {
    9: ("CertificateExpired", "check the clocks, or issue it again"),
    10: ("CertificateExpired", "renew the certificate"),
    62: ("WrongCertificateName", "issue it with that name among its subject alternative names"),
    64: ("WrongCertificateName", "issue it with that address among its subject alternative names"),
}
_UNTRUSTED = ("UntrustedCertificate", "make the CA bundle hold the CA that signed it")


def dial_failure(peer: str, error: BaseException) -> NotReady:
    """Only "nothing is there" is a definite no; a peer that could not be understood is an error."""
    # aiohttp wraps the error that tells.
    error = getattr(error, "certificate_error", None) or getattr(error, "os_error", None) or error
    if isinstance(error, ssl.SSLCertVerificationError):
        reason, remedy = _CERTIFICATE_REASONS.get(error.verify_code, _UNTRUSTED)
        return Broken(reason, f"{peer}: {error.verify_message}", remedy)
    if isinstance(error, ssl.SSLError):
        return Broken("TlsFailed", f"{peer}: {error.reason or error}", "check that this port speaks TLS")
    if isinstance(error, socket.gaierror):
        absent = error.errno in (socket.EAI_NONAME, getattr(socket, "EAI_NODATA", None))
        return (NotReady if absent else Broken)("NotResolved", f"{peer}: {error.strerror}")
    # For a name with several addresses, asyncio joins the errors into one text.
    if isinstance(error, ConnectionRefusedError) or f"[Errno {errno.ECONNREFUSED}]" in str(error):
        return NotReady("ConnectionRefused", f"nothing listens at {peer}")
    if isinstance(error, TimeoutError):
        return Broken("Timeout", f"{peer} did not answer in time")
    if hasattr(error, "request_info"):  # Its text would show the URL's query.
        return Broken("BadResponse", f"{peer} did not answer in HTTP")
    return Broken("ConnectionFailed", f"{peer}: {describe(error)}")


async def read_up_to(response: "aiohttp.ClientResponse", limit: int) -> bytes:
    """The body, cut off soon after the limit."""
    pieces, size = [], 0
    while size <= limit and (piece := await response.content.readany()):
        pieces.append(piece)
        size += len(piece)
    return b"".join(pieces)


async def all_of(probes: Iterable[Awaitable[None]]) -> None:
    """Runs them together, and raises the first failure in their order."""
    for outcome in await asyncio.gather(*probes, return_exceptions=True):
        if outcome:
            raise outcome


async def one_of(probes: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Runs them together until one returns. If none does, raises the first one's failure."""
    tasks = [asyncio.create_task(probe) for probe in probes]
    try:
        for finished in asyncio.as_completed(tasks):
            with suppress(NotReady):
                return await finished
        return await tasks[0]
    finally:
        for task in tasks:
            task.cancel()
