"""What the checks that dial something have in common."""

import errno
import socket
import ssl
from typing import TYPE_CHECKING

from sidecar.base.errors import describe
from sidecar.base.not_ready import Broken, NotReady, UntrustedCertificate
from sidecar.base.version import __version__

if TYPE_CHECKING:
    import aiohttp

USER_AGENT = f"readygate/{__version__}"

# By OpenSSL's verification code.
_CERTIFICATE_REASONS = {
    9: ("CertificateExpired", "check the clocks, or issue the certificate again"),
    10: ("CertificateExpired", "renew the certificate"),
    62: ("WrongCertificateName", "add that name to the certificate's subject alternative names"),
    64: ("WrongCertificateName", "add that address to the certificate's subject alternative names"),
}


def dial_failure(peer: str, error: BaseException) -> NotReady:
    """What a network error means. Only "nothing is there" is a definite no; anything else is `Broken`."""
    # aiohttp wraps the original error.
    error = getattr(error, "certificate_error", None) or getattr(error, "os_error", None) or error
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = f"{peer}: {error.verify_message}"
        if error.verify_code not in _CERTIFICATE_REASONS:
            return UntrustedCertificate(
                "UntrustedCertificate", cause, "add the CA that signed the certificate to the CA bundle"
            )
        reason, remedy = _CERTIFICATE_REASONS[error.verify_code]
        return Broken(reason, cause, remedy)
    if isinstance(error, ssl.SSLError):
        return Broken("TlsFailed", f"{peer}: {error.reason or error}", "check that the server uses TLS on this port")
    if isinstance(error, socket.gaierror):
        absent = error.errno in (socket.EAI_NONAME, getattr(socket, "EAI_NODATA", None))
        error_type = NotReady if absent else Broken
        return error_type("NotResolved", f"{peer}: {error.strerror}")
    # For a name with several addresses, asyncio joins the errors into one text.
    if isinstance(error, ConnectionRefusedError) or f"[Errno {errno.ECONNREFUSED}]" in str(error):
        return NotReady("ConnectionRefused", f"nothing listens at {peer}")
    if isinstance(error, TimeoutError):
        return Broken("Timeout", f"{peer} did not answer in time")
    if hasattr(error, "request_info"):  # Its text would show the URL's query.
        return Broken("BadResponse", f"{peer} did not answer in HTTP")
    return Broken("ConnectionFailed", f"{peer}: {describe(error)}")


async def read_up_to(response: "aiohttp.ClientResponse", limit: int) -> bytearray:
    """The body. If the body is longer than the limit, reading stops soon after the limit."""
    body = bytearray()
    while len(body) <= limit and (piece := await response.content.readany()):
        body += piece
    return body
