"""What `wait` and `check` share: one run of the checks that their arguments ask for."""

from argparse import Namespace
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from sidecar.base.clock import Clock
from sidecar.base.errors import UsageError
from sidecar.base.not_ready import NoCredentials
from sidecar.base.process import run_loop
from sidecar.base.tasks import Tasks
from sidecar.cli.inputs import checks_for
from sidecar.engine.engine import Engine
from sidecar.kube.access import Access
from sidecar.kube.cluster import Cluster
from sidecar.plugin.reads import Reads
from sidecar.plugin.results import Result


def run_checks(arguments: Namespace, command: Callable[[Engine, Access], Coroutine[Any, Any, int]]) -> int:
    """Starts the checks, and returns the exit code that the command makes of them."""
    checks, shared = checks_for(arguments)

    async def main() -> int:
        clock, tasks = Clock(), Tasks()
        cluster = Cluster(Access(arguments.kubeconfig, arguments.context, arguments.namespace), clock, tasks)
        engine = Engine(clock, tasks, partial(Reads, cluster), shared)
        engine.on_check_change.append(partial(_require_credentials, cluster.access))
        engine.configure(checks)
        try:
            return await tasks.supervise(command(engine, cluster.access))
        finally:
            await tasks.close()
            await cluster.close()

    return run_loop(main())


def _require_credentials(access: Access, name: str, result: Result) -> None:
    """A person wants to hear at once that there are no credentials. A renewal that fails is tried again."""
    if issubclass(result.error_type, NoCredentials) and not access.requests:
        raise UsageError(f"{result.cause}; {result.remedy}")
