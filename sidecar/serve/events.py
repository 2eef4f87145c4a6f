"""Events on this pod, so that `kubectl describe pod` tells what the gate waits for."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from sidecar.kube.access import Access
from sidecar.kube.messages import Forbidden, Request
from sidecar.kube.resources import EVENTS
from sidecar.plugin.results import Unknown

MAX_WAITING, MAX_OPENED = 4, 3  # In the life of the process.
MAX_MESSAGE = 1000


class Events:
    """Messages hold names and reasons only: more people can read Events than logs."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._left = {"ReadyGateWaiting": MAX_WAITING, "ReadyGateOpen": MAX_OPENED} if access.in_pod else {}
        self._last = ""
        self._tasks: set[asyncio.Task[None]] = set()

    def post(self, reason: str, message: str) -> None:
        if self._left.get(reason) and message != self._last:
            self._left[reason] -= 1
            self._last = message
            task = asyncio.create_task(self._send(reason, message[:MAX_MESSAGE]))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _send(self, reason: str, message: str) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        await asyncio.sleep(0.2)  # Held requests, and what follows from them, come first.
        with suppress(Unknown, OSError):
            pod = self._access.pod
            from sidecar.kube.client import Client

            event = {
                "metadata": {"generateName": f"{pod.name[:200]}.readygate-"},
                "involvedObject": {"apiVersion": "v1", "kind": "Pod", **pod._asdict()},
                "source": {"component": "readygate"},
                "type": "Normal",
                "reason": reason,
                "message": message,
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
            client = Client(self._access)  # Its own, since the gate may rest meanwhile.
            try:
                async with asyncio.timeout(5):
                    await client.fetch(Request(EVENTS.path(pod.namespace), method="POST", body=event), bool)
            except Forbidden:
                self._left.clear()
            finally:
                await client.close()
