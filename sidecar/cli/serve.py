"""`readygate serve`. What is imported here stays in the supervisor's memory, so the worker imports the rest."""

import os
import signal
from contextlib import suppress

from sidecar.base.errors import UsageError
from sidecar.serve import listen
from sidecar.serve.handover import Handover
from sidecar.serve.opened import OpenedMarker
from sidecar.serve.settings import Settings
from sidecar.serve.supervisor import Supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

# The kubelet creates this file, and `kubectl describe pod` shows what a container wrote to it.
TERMINATION_LOG = "/dev/termination-log"


def run(arguments: "Namespace") -> int:
    return serve(arguments.config, arguments.kubeconfig, arguments.context)


def serve(config: str | None = None, kubeconfig: str | None = None, context: str | None = None) -> int:
    def work(handover: Handover) -> int:
        from sidecar.kube.access import Access
        from sidecar.serve import worker

        return worker.work(handover, Access(kubeconfig, context), config)

    # The first process of a container ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    try:
        address = listen.address()
        opened = OpenedMarker(address)
        return Supervisor(listen.bind(address), _settings(opened), opened, work).run()
    except UsageError as error:
        with suppress(OSError):
            os.write(os.open(TERMINATION_LOG, os.O_WRONLY), f"readygate: {error}".encode(errors="replace"))
        raise


def _settings(opened: OpenedMarker) -> Settings:
    try:
        return Settings()
    except UsageError as error:
        if not opened.is_set:
            raise
        # A variable from a ConfigMap can go bad before a restart. An exit would take a working pod away.
        os.write(2, f"readygate: {error}; using the default settings\n".encode(errors="replace"))
        return Settings({})
