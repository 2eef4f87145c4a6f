"""Remembers that the gate has opened in this pod, also across a restart of the sidecar's container."""

import os
from contextlib import suppress

from sidecar.kube.pod import in_a_pod, own_pod

# This folder lives as long as the pod, and is writable with a read-only root. An emptyDir volume would do
# the same, but it would make `kubectl drain` refuse the pod.
FOLDER = "/dev/shm"


class OpenedMarker:
    def __init__(self, listen_address: str) -> None:
        self._path = ""
        # Under hostIPC the folder is the node's, and a pod's name can be used again. So the file is named by the
        # pod's UID. Without a UID there is no file: forgetting is safe, and trusting another pod's file is not.
        with suppress(OSError):
            if in_a_pod() and (uid := own_pod().uid):
                self._path = f"{FOLDER}/readygate-opened-{uid}-{listen_address.replace('/', '-')}"
        self.is_set = os.path.exists(self._path)

    def set(self) -> None:
        if self._path and not self.is_set:
            with suppress(OSError):
                os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600))
        self.is_set = True
