"""Which cluster to use, and who this pod is in it."""

import base64
import json
import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Pod(NamedTuple):
    namespace: str
    name: str
    uid: str


@dataclass
class Access:
    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    requests: int = 0  # Sent so far. It is kept here because clients come and go.

    @cached_property
    def in_pod(self) -> bool:
        """A kubeconfig that was asked for wins, since CI jobs run in pods of some other cluster."""
        asked = self.kubeconfig or self.context or os.environ.get("KUBECONFIG")
        return not asked and "KUBERNETES_SERVICE_HOST" in os.environ

    @cached_property
    def pod(self) -> Pod:
        namespace = (ACCOUNT / "namespace").read_text().strip()
        # The token names the pod it was issued to. The host name does not, under hostNetwork.
        with suppress(LookupError, ValueError):
            claims = (ACCOUNT / "token").read_text().split(".")[1]
            pod = json.loads(base64.urlsafe_b64decode(claims + "=="))["kubernetes.io"]["pod"]
            return Pod(namespace, pod["name"], pod["uid"])
        return Pod(namespace, socket.gethostname(), "")
