"""Tells whether a server refuses us only because it wants a client certificate, which the API server has."""

import asyncio
import ssl
from contextlib import suppress

from sidecar import Address

# A server sends these alerts only after it has shown its own certificate.
_ALERTS = ("TLSV13_ALERT_CERTIFICATE_REQUIRED", "SSLV3_ALERT_BAD_CERTIFICATE")
# Seconds to wait for the alert. In TLS 1.3 it follows the handshake at once.
ALERT_TIMEOUT = 0.2


async def wants_client_certificate(trust: ssl.SSLContext, address: Address, name: str) -> bool:
    """Nothing is sent after the handshake, because a write could turn the alert into a reset."""
    with suppress(OSError):
        try:
            reader, writer = await asyncio.open_connection(address.host, address.port, ssl=trust, server_hostname=name)
            try:
                await asyncio.wait_for(reader.read(1), ALERT_TIMEOUT)
            finally:
                writer.transport.abort()
        except ssl.SSLError as error:
            return error.reason in _ALERTS
    return False
