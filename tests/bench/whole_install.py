"""`wait -f` on a whole install, beside the three kubectl commands that do the same."""

import msgspec

from sidecar.checks.dry_run.smallest_object import Schema, smallest_value
from sidecar.inject.rewrite import block_text
from tests.bench import inputs
from tests.bench.inputs import in_turn, install, settle, timed
from tests.bench.report import Samples, sooner
from tests.lab import objects, states, tools
from tests.lab.sidecar import READYGATE, environment


def samples_of(api, definitions):
    for definition in definitions:
        version = definition["spec"]["versions"][0]
        body = smallest_value(msgspec.convert(version["schema"]["openAPIV3Schema"], Schema))
        sample = body | objects.instance(definition, version["name"])
        if api.dry_run(sample).status < 300:
            yield sample


def row(plane, folder, what, definitions, times):
    rolled_out = states.deployment(states.READY)
    workloads = [objects.workload(**rolled_out.spec) for _ in range(3)]
    for workload in workloads:
        plane.api.apply(workload)
        plane.api.set_status(workload, **rolled_out.status)
    install(plane.api, definitions)
    samples = list(samples_of(plane.api, definitions))
    (folder := folder / objects.unique()).mkdir()
    for name, items in {"crds": definitions, "workloads": workloads, "samples": samples}.items():
        (folder / f"{name}.yaml").write_text("---\n".join(map(block_text, items)))
    settle(plane.server)
    env, kubectl = (
        environment(KUBECONFIG=plane.kubeconfig),
        [tools.kubernetes("kubectl"), f"--cache-dir={folder}/.cache"],
    )
    steps = [
        ["wait", "--for=condition=Established", "-f", folder / "crds.yaml"],
        ["rollout", "status", "-f", folder / "workloads.yaml"],
        ["apply", "--server-side", "--dry-run=server", "-f", folder / "samples.yaml"],
    ]
    ours, peer = in_turn(
        7,
        lambda: timed([READYGATE, "wait", "-f", folder], env=env),
        lambda: sum(timed([*kubectl, *step], env=env) for step in steps),
    )
    title = f"`readygate wait -f`: {what}, 3 Deployments, {len(samples)} custom resources"
    return sooner(title, Samples("", ours), [Samples("kubectl's `wait`, `rollout status` and `apply`", peer)], times)


def rows(plane, folder):
    yield row(plane, folder, "3 CRDs", inputs.small_crds(3, "whole"), 1)
    yield row(plane, folder, "10 large CRDs", inputs.large_crds(), 1)
