"""Finds a certificate's issuer by its signature, as Go does, where OpenSSL goes wrong by name.

OpenSSL takes a certificate that has its CA's subject to be self-signed, and Knative and Tekton issue such
certificates. Of two CAs with the same subject, OpenSSL tries only the first.
"""

import asyncio
import ssl
from contextlib import suppress
from datetime import UTC, datetime

from sidecar import Address


async def leaf_signed_by(trust: ssl.SSLContext, address: Address, name: str) -> str | None:
    """The certificate served there, as PEM, if a trusted CA signed it. The caller must check its name and dates."""
    peek = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    peek.check_hostname, peek.verify_mode = False, ssl.CERT_NONE  # Nothing is sent on this connection.
    with suppress(OSError):
        transport, _ = await asyncio.get_running_loop().create_connection(
            asyncio.Protocol, address.host, address.port, ssl=peek, server_hostname=name
        )
        leaf = transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        transport.abort()
        if leaf and any(_is_signed_by(leaf, authority) for authority in trust.get_ca_certs(binary_form=True)):
            return ssl.DER_cert_to_PEM_cert(leaf)
    return None


def _is_signed_by(leaf: bytes, authority: bytes) -> bool:
    from cryptography import x509
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

    try:
        issuer = x509.load_der_x509_certificate(authority)
        x509.load_der_x509_certificate(leaf).verify_directly_issued_by(issuer)
        usages = [extension.value for extension in issuer.extensions if isinstance(extension.value, x509.KeyUsage)]
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    is_current = issuer.not_valid_before_utc <= datetime.now(UTC) <= issuer.not_valid_after_utc
    return is_current and all(usage.key_cert_sign for usage in usages)
