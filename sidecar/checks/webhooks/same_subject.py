"""Finds a certificate's issuer by signature, as Go does, where OpenSSL goes wrong by name.

OpenSSL takes a certificate with its CA's own subject (Knative and Tekton issue those) to be self-signed, and
of two CAs with one subject it tries only the first. The ssl module cannot check a signature alone, so this
calls the OpenSSL that it has loaded.
"""

import _ssl
import asyncio
import ctypes
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


async def vouched_leaf(host: str, port: int, name: str, trust: ssl.SSLContext) -> str | None:
    """The certificate served there, if one of the trusted CAs signed it. Its name and dates are not judged."""
    peek = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    peek.check_hostname, peek.verify_mode = False, ssl.CERT_NONE  # Nothing is sent on this connection.
    with suppress(OSError, AttributeError):  # The latter, where Python's OpenSSL is linked in statically.
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_connection(asyncio.Protocol, host, port, ssl=peek, server_hostname=name)
        leaf = transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        transport.abort()
        if leaf and any(_signed(leaf, authority) for authority in trust.get_ca_certs(binary_form=True)):
            return ssl.DER_cert_to_PEM_cert(leaf)
    return None


def _signed(leaf: bytes, authority: bytes) -> bool:
    with _parsed(leaf) as issued, _parsed(authority) as issuer:
        return bool(
            issued
            and issuer
            and _call("X509_check_issued", issuer, issued) == 0
            and _call("X509_cmp_current_time", _pointer("X509_get0_notAfter", issuer)) > 0
            and _call("X509_verify", issued, _pointer("X509_get0_pubkey", issuer)) == 1
        )


@contextmanager
def _parsed(der: bytes) -> Iterator[ctypes.c_void_p]:
    certificate = _pointer("d2i_X509", None, ctypes.byref(ctypes.c_char_p(der)), ctypes.c_long(len(der)))
    try:
        yield certificate
    finally:
        _call("X509_free", certificate)
        _call("ERR_clear_error")


def _call(function: str, *arguments: object, returns: Any = ctypes.c_int) -> Any:
    call = ctypes.CDLL(getattr(_ssl, "__file__", None))[function]
    call.restype = returns
    return call(*arguments)


def _pointer(function: str, *arguments: object) -> ctypes.c_void_p:
    return ctypes.c_void_p(_call(function, *arguments, returns=ctypes.c_void_p))
