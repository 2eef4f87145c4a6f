"""Events on this pod, so that `kubectl describe pod` tells what the gate is waiting for."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from sidecar.base.not_ready import Forbidden, NotReady
from sidecar.base.tasks import Tasks
from sidecar.kube.access import Access
from sidecar.kube.messages import Request
from sidecar.kube.resources import EVENTS
from sidecar.plugin.results import MAX_CAUSE

WAITING, OPEN, WARNING = "ReadyGateWaiting", "ReadyGateOpen", "ReadyGateWarning"
# How many Events of each reason may be sent in the life of the sidecar.
LIMITS = {WAITING: 4, OPEN: 3, WARNING: 3}
# Seconds for the request. An Event that cannot be sent is dropped.
TIMEOUT = 5


class Events:
    """Messages hold names and reasons only, because more people can read Events than logs."""

    def __init__(self, access: Access, tasks: Tasks, sent: dict[str, int]) -> None:
        self.in_progress = 0
        self._access, self._tasks, self._sent = access, tasks, sent
        self._last_message = ""

    def post(self, reason: str, message: str) -> None:
        sent = self._sent.get(reason, 0)
        if self._access.in_pod and sent < LIMITS[reason] and message != self._last_message:
            self._sent[reason], self._last_message = sent + 1, message
            self.in_progress += 1
            self._tasks.start(self._send(reason, message[:MAX_CAUSE])).add_done_callback(self._ended)

    def _ended(self, _: object) -> None:
        self.in_progress -= 1

    async def _send(self, reason: str, message: str) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        with suppress(NotReady, OSError):
            pod = self._access.pod
            from sidecar.kube.client import Client

            event = {
                "metadata": {"generateName": f"{pod.name[:200]}.readygate-"},
                "involvedObject": {"apiVersion": "v1", "kind": "Pod", **vars(pod)},
                "source": {"component": "readygate"},
                "type": "Warning" if reason == WARNING else "Normal",
                "reason": reason,
                "message": message,
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
            client = Client(self._access)  # With the checks' client, a failed Event would slow the checks down.
            try:
                async with asyncio.timeout(TIMEOUT):
                    await client.fetch(Request(EVENTS.path(pod.namespace), method="POST", body=event), bool)
            except Forbidden:
                self._sent.update(LIMITS)
            finally:
                await client.close()
