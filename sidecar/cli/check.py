"""`readygate check`."""

import json
from argparse import Namespace
from functools import partial

from sidecar.cli.oneshot import run_checks
from sidecar.cli.progress import table
from sidecar.engine.engine import Engine
from sidecar.kube.access import Access


def run(arguments: Namespace) -> int:
    return run_checks(arguments, partial(_check, arguments.output))


async def _check(output: str, engine: Engine, access: Access) -> int:
    ready = await engine.look_once()
    results = engine.gate.results
    if output == "json":
        checks = [{"name": name, **result.fields()} for name, result in results.items()]
        print(json.dumps({"ready": ready, "checks": checks}, indent=2))
    else:
        print(table(results))
    return 0 if ready else 1
