"""`tcp`: something accepts a connection at this address."""

import asyncio

from sidecar import Address, Check, Context, dial_failure


class TcpCheck(Check, frozen=True):
    address: Address

    async def probe(self, context: Context) -> None:
        loop, address = asyncio.get_running_loop(), self.address
        try:
            transport, _ = await loop.create_connection(
                asyncio.Protocol, address.host, address.port, happy_eyeballs_delay=0.25
            )
        except OSError as error:
            raise dial_failure(address, error) from None
        transport.close()
