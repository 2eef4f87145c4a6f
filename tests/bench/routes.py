"""The `route` kind, `maxWait`, `deployment`, and the dry runs of `wait -f`."""

import time
from contextlib import ExitStack

from tests.bench import inputs
from tests.bench.inputs import at_a_random_moment, in_turn, install, settle, since
from tests.bench.report import Samples, at_most, more_by, sooner, within
from tests.bench.whole_install import beside_kubectl
from tests.lab import objects
from tests.lab.control_plane import ControlPlane
from tests.lab.pod import Pod
from tests.lab.sidecar import Sidecar
from tests.lab.webhook import Webhook


def route_to_open(plane, folder, count):
    """From the first endpoint of the last Service until `/ready` answers, and until a real apply is accepted."""
    api, pod = plane.api, Pod(plane, folder / objects.unique())
    names = [f"hooks{number}" for number in range(count)]
    with ExitStack() as stack:
        webhook = Webhook(f"{names[-1]}.{pod.namespace}.svc").start()
        stack.callback(webhook.stop)
        hook = objects.hook(webhook.by_service(), definition := objects.crd())
        for item in (definition, objects.configuration(hook), *(objects.route_test(n, pod.namespace) for n in names)):
            stack.callback(api.delete, api.apply(item))
        slices = [objects.endpoint_slice(n, pod.namespace, webhook.port, [pod.endpoint(ready=True)]) for n in names]
        for item in (*(objects.service(n, pod.namespace, "operator", webhook.port) for n in names), *slices[:-1]):
            api.apply(item)
        pod.grant_everything()
        pod.set_status(operator=True)
        with Sidecar(folder, {"earlyRoute": names, "checks": [{"route": name} for name in names]}, pod=pod) as sidecar:
            sidecar.says("NoRoute")
            held = sidecar.hold()
            at_a_random_moment(after=2)
            api.apply(slices[-1])
            started = time.perf_counter()
            while api.dry_run(objects.instance(definition, namespace=pod.namespace)).status >= 300:
                pass
            floor = since(started)
            assert held.result() == 200
            return since(started), floor


def lateness_of_max_wait(folder, count):
    """The time beyond a `maxWait` of one second, from the first probe until the gate opens."""
    checks = [{"name": f"c{number}", "file": "/absent", "maxWait": "1s"} for number in range(count)]
    with Sidecar(folder, checks) as sidecar:
        sidecar.opens()
        return (sidecar.log(event="gate open")[0]["waited"] - 1) * 1000


def start_to_open(folder, pod, config):
    started = time.perf_counter()
    with Sidecar(folder, config, pod=pod) as sidecar:
        sidecar.opens()
        return since(started)


def wait_row(plane, folder, count):
    api, pod, definitions = plane.api, Pod(plane, folder / objects.unique()), inputs.small_crds(count, f"n{count}")
    with ExitStack() as stack:
        webhook = Webhook(f"hooks.{pod.namespace}.svc").start()
        stack.callback(webhook.stop)
        api.apply(objects.service("hooks", pod.namespace))
        api.apply(objects.endpoint_slice("hooks", pod.namespace, webhook.port, [pod.endpoint(ready=True)]))
        install(api, definitions)
        hooks = api.apply(objects.configuration(*(objects.hook(webhook.by_service(), crd) for crd in definitions)))
        stack.callback(api.delete, hooks)
        (files := folder / "install.yaml").write_text(objects.documents([*definitions, hooks]))
        (samples := folder / "samples.yaml").write_text(objects.documents(map(objects.instance, definitions)))
        settle(plane.server)
        steps = [
            ["wait", "--for=condition=Established", "crd", *map(objects.name_of, definitions)],
            ["apply", "--server-side", "--dry-run=server", "-f", samples],
        ]
        ours, peer = beside_kubectl(plane, folder, 5, ["wait", "-f", files], steps)
    what = f"`readygate wait -f`: {count} CRDs, each with a webhook"
    return sooner(what, Samples("", ours), [Samples("kubectl's `wait` and `apply`", peer)], 1)


def rows(_, folder):
    (folder := folder / "routes").mkdir()
    with ControlPlane(folder) as plane:
        settle(plane.server)
        for count, what in {1: "A route", 10: "The last of 10 routes"}.items():
            ours, floor = zip(*(route_to_open(plane, folder, count) for _ in range(9)), strict=True)
            yield more_by(f"{what} laid to `/ready` answered", Samples("", ours), Samples("a tight loop", floor), 250)
        for count, what in {1: "1 check", 500: "500 checks"}.items():
            late = [lateness_of_max_wait(folder, count) for _ in range(5)]
            yield at_most(f"`maxWait` passed to open, {what}", Samples("", late), None)
        for count in (2, 50):
            yield wait_row(plane, folder, count)

        pod = Pod(plane, folder / objects.unique())
        pod.grant_everything()
        plane.api.apply(objects.workload(name="operator", namespace=pod.namespace))
        checks = {"checks": [{"crd": name} for name in install(plane.api, inputs.small_crds(10, "replaced"))]}
        named, plain = in_turn(
            9,
            lambda: start_to_open(folder, pod, checks | {"deployment": "operator"}),
            lambda: start_to_open(folder, pod, checks),
        )
        yield within("Start to open with `deployment`, 10 CRDs", Samples("", named), Samples("without", plain), None)
