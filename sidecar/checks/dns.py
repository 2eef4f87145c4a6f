"""`dns`: this name resolves."""

import socket

from sidecar import Check, Context, check_host, dial_failure


class DnsCheck(Check, frozen=True):
    host: str

    def __post_init__(self) -> None:
        check_host(self.host)

    async def probe(self, context: Context) -> None:
        try:
            await context.in_thread(lambda: socket.getaddrinfo(self.host, None))
        except OSError as error:
            raise dial_failure(self.host, error) from None
