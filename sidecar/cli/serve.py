import os
import signal
from argparse import Namespace

from sidecar.serve import listen


def run(arguments: Namespace) -> int:
    # A container's first process ignores signals that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    # Before the slow imports, so that the kubelet's first probe is queued and not refused.
    bound = listen.bind()

    from sidecar.base import process
    from sidecar.kube.access import Access
    from sidecar.serve import logs, settings
    from sidecar.serve import worker as service
    from sidecar.serve.reload import Reloader

    chosen = settings.load()
    logs.configure(chosen)
    access = Access(arguments.kubeconfig, arguments.context)
    return process.run_loop(service.serve(bound, Reloader(arguments.config), access, chosen.rest_after))
