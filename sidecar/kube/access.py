"""Which cluster to use."""

import os
from dataclasses import dataclass
from functools import cached_property

from sidecar.kube.pod import Pod, in_a_pod, own_pod


@dataclass
class Access:
    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    requests: int = 0  # How many all clients have sent so far.

    @cached_property
    def in_pod(self) -> bool:
        """Whether to use the pod's own cluster. A kubeconfig wins, because CI jobs run in pods of another cluster."""
        return in_a_pod() and not (self.kubeconfig or self.context or os.environ.get("KUBECONFIG"))

    @cached_property
    def pod(self) -> Pod:
        return own_pod()
