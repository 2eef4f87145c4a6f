"""`wait` on workloads and on a whole install, beside the kubectl commands that do the same."""

import msgspec

from sidecar.checks.dry_run.smallest_object import Schema, smallest_value
from tests.bench import inputs
from tests.bench.inputs import in_turn, install, settle, timed
from tests.bench.report import Samples, sooner, within
from tests.lab import objects, states, tools
from tests.lab.control_plane import ControlPlane
from tests.lab.sidecar import READYGATE, environment


def samples_of(api, definitions):
    for definition in definitions:
        version = definition["spec"]["versions"][0]
        body = smallest_value(msgspec.convert(version["schema"]["openAPIV3Schema"], Schema))
        sample = body | objects.instance(definition, version["name"])
        if api.dry_run(sample).status < 300:
            yield sample


def rolled_out_deployments(api, count):
    state = states.deployment(states.READY)
    workloads = [objects.workload(**state.spec) for _ in range(count)]
    for workload in workloads:
        api.apply(workload)
        api.set_status(workload, **state.status)
    return workloads


def beside_kubectl(plane, folder, rounds, arguments, steps):
    """Samples for one readygate command, and for the kubectl commands that do the same, one after the other."""
    env = environment(KUBECONFIG=plane.kubeconfig)
    kubectl = [tools.kubernetes("kubectl"), f"--cache-dir={folder}/.cache"]
    return in_turn(
        rounds,
        lambda: timed([READYGATE, *arguments], env=env),
        lambda: sum(timed([*kubectl, *step], env=env) for step in steps),
    )


def by_name(plane, folder, count):
    """Samples for readygate, and for kubectl."""
    names = [f"deploy/{objects.name_of(workload)}" for workload in rolled_out_deployments(plane.api, count)]
    ours, peer = beside_kubectl(plane, folder, 7, ["wait", *names], [["rollout", "status", *names]])
    return Samples("", ours), Samples("`kubectl rollout status`", peer)


def install_row(plane, folder, what, definitions):
    workloads = rolled_out_deployments(plane.api, 3)
    install(plane.api, definitions)
    samples = list(samples_of(plane.api, definitions))
    (folder := folder / objects.unique()).mkdir()
    for name, items in {"crds": definitions, "workloads": workloads, "samples": samples}.items():
        (folder / f"{name}.yaml").write_text(objects.documents(items))
    settle(plane.server)
    steps = [
        ["wait", "--for=condition=Established", "-f", folder / "crds.yaml"],
        ["rollout", "status", "-f", folder / "workloads.yaml"],
        ["apply", "--server-side", "--dry-run=server", "-f", folder / "samples.yaml"],
    ]
    ours, peer = beside_kubectl(plane, folder, 7, ["wait", "-f", folder], steps)
    title = f"`readygate wait -f`: {what}, 3 Deployments, {len(samples)} custom resources"
    return sooner(title, Samples("", ours), [Samples("kubectl's `wait`, `rollout status` and `apply`", peer)], 1)


def rows(_, folder):
    """On an API server of its own, so that its CRDs do not slow the other groups."""
    (folder := folder / "install").mkdir()
    with ControlPlane(folder) as plane:
        settle(plane.server)
        yield within("`readygate wait`, 1 Deployment", *by_name(plane, folder, 1), None)
        ours, peer = by_name(plane, folder, 50)
        yield sooner("`readygate wait`, 50 Deployments", ours, [peer], 1)
        yield install_row(plane, folder, "3 CRDs", inputs.small_crds(3, "whole"))
        yield install_row(plane, folder, "10 large CRDs", inputs.large_crds())
