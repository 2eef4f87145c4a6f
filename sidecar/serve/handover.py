"""What the supervisor gives to a worker, and how the worker reports back."""

import json
import socket
from contextlib import suppress

from sidecar.serve.settings import Settings

# The messages from the worker. Each is one line of JSON that holds one of these names and a text.
OPENED = "opened"  # The gate has opened.
SAVED = "saved"  # What the next worker must know. The supervisor keeps this text without reading it.
RESTING = "resting"  # The worker is about to exit. The text is the last /metrics.
REFUSED = "refused"  # The configuration is bad, and the sidecar must exit. The text says why.


class Handover:
    def __init__(
        self,
        settings: Settings,
        listener: socket.socket,
        connections: list[socket.socket],
        channel: socket.socket,
        *,
        saved: str,
        has_opened: bool,
        deaths: int,
    ) -> None:
        self.settings = settings
        self.listener = listener
        self.connections = connections  # The supervisor has accepted these, but has not taken their requests.
        self.channel = channel  # It becomes readable only when the supervisor is gone.
        self.saved = saved
        self.has_opened = has_opened
        self.deaths = deaths  # How many workers have died so far.

    def send(self, name: str, text: str = "") -> None:
        with suppress(ConnectionError):
            self.channel.sendall(json.dumps([name, text]).encode() + b"\n")
