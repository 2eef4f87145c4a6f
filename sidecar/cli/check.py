import json
from argparse import Namespace

from sidecar.base import process
from sidecar.cli import oneshot
from sidecar.cli.progress import table
from sidecar.engine.engine import Runner


def run(arguments: Namespace) -> int:
    return process.run_loop(_check(oneshot.runner_for(arguments), arguments.output))


async def _check(runner: Runner, output: str) -> int:
    async with oneshot.running(runner):
        await runner.first_round()
        results = dict(runner.gate.results)
        ready = not runner.gate.waiting()
    if output == "json":
        checks = [{"name": name, **result.fields()} for name, result in results.items()]
        print(json.dumps({"ready": ready, "checks": checks}, indent=2))
    else:
        print(table(results))
    return 0 if ready else 1
