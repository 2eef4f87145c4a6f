"""Which cluster to use."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from time import monotonic

from sidecar.kube.pod import Pod, in_a_pod, own_pod


class LoginTimer:
    """Measures the time that credential plugins take. A person may be typing a password in that time."""

    def __init__(self) -> None:
        self.before_start: Callable[[], None] = lambda: None
        self._starts: list[float] = []
        self._finished = 0.0

    @property
    def is_running(self) -> bool:
        return bool(self._starts)

    @property
    def seconds(self) -> float:
        return self._finished + sum(monotonic() - start for start in self._starts)

    @contextmanager
    def running(self) -> Iterator[None]:
        self.before_start()
        self._starts.append(start := monotonic())
        try:
            yield
        finally:
            self._starts.remove(start)
            self._finished += monotonic() - start


@dataclass
class Access:
    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    requests: int = 0  # How many all clients have sent so far.
    login: LoginTimer = field(default_factory=LoginTimer)

    def kubeconfig_candidates(self) -> list[str]:
        if self.kubeconfig:
            return [os.path.expanduser(self.kubeconfig)]
        listed = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
        return [os.path.expanduser(path) for path in listed if path]

    def kubeconfig_files(self) -> list[str]:
        return [path for path in self.kubeconfig_candidates() if os.path.exists(path)]

    @cached_property
    def in_pod(self) -> bool:
        """Whether to use the pod's own cluster. A kubeconfig wins, because CI jobs run in pods of another cluster."""
        if not in_a_pod() or self.kubeconfig or self.context:
            return False
        if not (files := self.kubeconfig_files()):
            return True
        from sidecar.kube import kubeconfig

        try:
            kubeconfig.select(files, None)
        except ValueError as error:
            return isinstance(error, kubeconfig.NoServer)
        return False

    @cached_property
    def pod(self) -> Pod:
        return own_pod()
