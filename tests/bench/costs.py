"""What the sidecar and the commands cost."""

import json
import selectors
import socket
import subprocess
import sys
import time
from functools import partial

import yaml

from tests.bench import inputs
from tests.bench.inputs import in_turn, install, peak_memory, pod_for, settle, since, timed
from tests.bench.report import Samples, at_most, sooner, within
from tests.lab import objects, tools
from tests.lab.injecting import many_installs, many_servers
from tests.lab.local import kill, spawn
from tests.lab.sidecar import READYGATE, ROOT, Sidecar, environment, memory_of, write_checks

IMPORT_ONLY = "import aiohttp.web; print(open('/proc/self/schedstat').read(), open('/proc/self/status').read())"


def start_to_open(plane, folder, pod, names, linger=0):
    """Milliseconds, CPU milliseconds, peak MiB and connections."""
    started = time.perf_counter()
    with Sidecar(folder, pod=pod, READYGATE_CRDS=",".join(names)) as sidecar:
        sidecar.opens(60)
        took, cpu = since(started), sidecar.cpu() * 1000
        time.sleep(linger)
        return took, cpu, sidecar.memory("VmHWM"), sidecar.connections_to(plane.port)


def import_only():
    text = subprocess.run([sys.executable, "-c", IMPORT_ONLY], capture_output=True, text=True).stdout
    return int(text.split()[0]) / 1e6, int(text.split("VmHWM:")[1].split()[0]) / 1024


def flood(sidecar, seconds, connections=16):
    request = b"GET /ready HTTP/1.1\r\nHost: x\r\n\r\n"
    with selectors.DefaultSelector() as selector:
        clients = [socket.create_connection(("127.0.0.1", sidecar.port)) for _ in range(connections)]
        for client in clients:
            selector.register(client, selectors.EVENT_READ)
            client.sendall(request)
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            for key, _ in selector.select():
                assert key.fileobj.recv(65536).startswith(b"HTTP/1.1 200")
                key.fileobj.sendall(request)
        for client in clients:
            client.close()


def sidecar_rows(plane, folder, large):
    pod = pod_for(plane, folder, *large)
    ours, floor = in_turn(11, lambda: start_to_open(plane, folder, pod, large, linger=0.5), import_only)
    for what, unit, own, other, limit in (("CPU from start to open", "ms", 1, 0, 2), ("Peak RSS", "MiB", 2, 1, 1.4)):
        peer = Samples("`import aiohttp.web`", [sample[other] for sample in floor], unit)
        yield within(f"{what}, 10 large CRDs", Samples("", [sample[own] for sample in ours], unit), peer, limit)

    with Sidecar(folder, pod=pod, READYGATE_CRDS=",".join(large)) as sidecar:
        sidecar.opens()
        time.sleep(1)
        before, started = sidecar.metric("readygate_api_requests_total"), time.perf_counter()
        flood(sidecar, seconds=10)
        rate = (sidecar.metric("readygate_api_requests_total") - before) / (time.perf_counter() - started)
        yield at_most("A flood of `/ready`, 10 CRDs: API requests", Samples("", [rate], "/s"), 50)

        sidecar.rests(60)
        time.sleep(1)
        requests, cpu = sidecar.metric("readygate_api_requests_total"), sidecar.cpu()
        for _ in range(30):  # As the readinessProbe does.
            assert sidecar.get("/ready?once=true")[0] == 200
            time.sleep(1)
        yield at_most(
            "At rest, with a probe every second: CPU",
            Samples("", [(sidecar.cpu() - cpu) / 30 * 100], "% of a core"),
            0.05,
        )
        activity = sidecar.connections_to(plane.port) + sidecar.metric("readygate_api_requests_total") - requests
        yield at_most("At rest: API requests and connections", Samples("", [activity], "of either"), 0)


def rest_rows(plane, folder, inputs_by_name):
    def kubectl_wait():
        crd = f"crd/{next(iter(inputs_by_name.values()))[0]}"
        command = [tools.kubernetes("kubectl"), f"--cache-dir={plane.folder}/cache", "wait", "--for=delete", crd]
        process = spawn(command, env=environment(KUBECONFIG=plane.kubeconfig))
        time.sleep(2)
        private = memory_of(process.pid, "RssAnon")
        kill(process)
        return private

    def wake(sidecar):
        sidecar.rests()
        started = time.perf_counter()
        assert sidecar.status() == 200
        return since(started)

    at_rest = []
    for what, names in inputs_by_name.items():
        variables = {"READYGATE_CRDS": ",".join(names), "READYGATE_REST_AFTER": "0s"}
        with Sidecar(folder, pod=pod_for(plane, folder, *names), **variables) as sidecar:
            ours, floor = in_turn(
                11, partial(wake, sidecar), partial(timed, [sys.executable, "-c", "import aiohttp.web"])
            )
            peer = Samples("`import aiohttp.web`", floor)
            yield within(f"A request that wakes it, {what}", Samples("", ours), peer, 2.5)
            sidecar.rests()
            at_rest.append(sidecar.memory("RssAnon"))
    peer = Samples("a waiting `kubectl wait`", [kubectl_wait() for _ in range(3)], "MiB")
    yield within("At rest: private memory", Samples("", at_rest, "MiB"), peer, 0.33)


def wait_row(plane, what, names, judge, times):
    env = environment(KUBECONFIG=plane.kubeconfig)
    kubectl = [tools.kubernetes("kubectl"), f"--cache-dir={plane.folder}/cache", "wait", "--for=condition=Established"]
    ours, peer = in_turn(
        7,
        lambda: timed([READYGATE, "wait", *names], env=env),
        lambda: timed([*kubectl, *(f"crd/{name}" for name in names)], env=env),
    )
    peer = Samples("`kubectl wait`", peer)
    return judge(f"`readygate wait`, {what}", Samples("", ours), [peer] if judge is sooner else peer, times)


def cluster_rows(plane, folder):
    small = install(plane.api, inputs.small_crds(50, "first"))
    settle(plane.server)
    yield wait_row(plane, "1 CRD", small[:1], within, 2)
    yield wait_row(plane, "50 CRDs", small, sooner, 12)
    large = install(plane.api, inputs.large_crds())
    settle(plane.server)
    yield wait_row(plane, "10 large CRDs", large, sooner, 3)
    yield from sidecar_rows(plane, folder, large)
    yield from rest_rows(plane, folder, {"1 CRD": small[:1], "10 large CRDs": large})

    many = small + install(plane.api, inputs.small_crds(450, "more"))
    settle(plane.server)
    for rbac, pod in {"all CRDs": pod_for(plane, folder), "by name": pod_for(plane, folder, *many)}.items():
        few, lots = in_turn(5, *(partial(start_to_open, plane, folder, pod, names, 3) for names in (small, many)))
        took, _, memory, connections = zip(*lots, strict=True)
        what = f"500 CRDs, RBAC for {rbac}" if rbac == "all CRDs" else f"500 CRDs, RBAC {rbac}"
        yield within(f"{what}: start to open", Samples("", took), Samples("50 CRDs", [sample[0] for sample in few]), 10)
        yield at_most(f"{what}: peak RSS", Samples("", memory, "MiB"), 80)
        yield at_most(f"{what}: connections", Samples("", connections, "open"), 20)


def offline_rows(plane, folder):
    def write(name, items):
        (path := folder / name).mkdir()
        (path / "all.yaml").write_text(objects.documents([*items, objects.workload(namespace="ops")]))
        (path / "kustomization.yaml").write_text(yaml.safe_dump({"resources": ["all.yaml"]}))
        return path

    def inject_row(what, path, peer_name="`kustomize build`"):
        kustomize = tools.environment("helm4") / "bin/kustomize"
        ours, peer = in_turn(
            5, lambda: timed([READYGATE, "inject", "--image=x", path]), lambda: timed([kustomize, "build", path])
        )
        return sooner(f"`inject` on {what}", Samples("", ours), [Samples(peer_name, peer)], 2)

    yield inject_row(
        "5 MB of CRDs", write("crds", [*inputs.large_crds(), inputs.generated_crd("pads.bench.test", 900_000)])
    )
    services = [objects.service(f"s{n}", "ops") for n in range(1500)]
    yield inject_row("1,500 small objects", write("objects", [objects.crd(), *services]))

    for count in (10, 100):
        path = write(f"servers{count}", many_servers(count))
        timed([READYGATE, "inject", "--image=x", path, "--kustomize", path / ".gate"])
        (path / "kustomization.yaml").write_text(yaml.safe_dump({"resources": ["all.yaml"], "components": [".gate"]}))
        yield inject_row(f"{count} workloads", path, "`kustomize build` with the same change")
    inject = [READYGATE, "inject", "--image=x"]
    for what, make in {"workloads": many_servers, "workloads with their roles and a quota": many_installs}.items():
        few, many = in_turn(5, *(partial(timed, [*inject, write(objects.unique(), make(n))]) for n in (100, 1000)))
        yield within(f"`inject` on 1,000 {what}", Samples("", many), Samples("100 workloads", few), 10)

    for name, what in {"crds": "large CRDs", "servers100": "100 workloads"}.items():
        source = folder / name
        (gated := folder / "gated.yaml").write_bytes(subprocess.run([*inject, source], capture_output=True).stdout)
        commands = {
            "--remove": [READYGATE, "inject", "--remove", gated],
            "--kustomize": [*inject, source, "--kustomize", folder / "component"],
            "--skip": [*inject, source, "--skip", "crd/[pw]*"],
        }
        plain, *others = in_turn(5, *(partial(timed, command) for command in ([*inject, source], *commands.values())))
        for option, samples in zip(commands, others, strict=True):
            yield within(f"`inject {option}`, {what}", Samples("", samples), Samples("`inject`", plain), None)

    def inject_memory(count):
        services = [objects.service(f"s{n}", "ops") for n in range(count)]
        items = [objects.crd(), objects.workload(namespace="ops"), *services]
        (path := folder / "list.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        return path.stat().st_size / 1e6, peak_memory([READYGATE, "inject", "--image=x", path])

    (half_size, half), (size, whole) = inject_memory(65_000), inject_memory(130_000)
    yield at_most(f"`inject` on a JSON List of {size:.0f} MB: peak RSS", Samples("", [whole], "MiB"), 277)
    yield within("The same", Samples("", [whole], "MiB"), Samples(f"{half_size:.0f} MB", [half], "MiB"), 2)

    few = write_checks(folder / "few.yaml", [{"file": "/"}, {"dns": "localhost"}])
    lots = write_checks(folder / "lots.yaml", [{"name": f"c{n}", "file": "/"} for n in range(2000)])
    for what, arguments in {
        "`--version`": ["--version"],
        "`schema`": ["schema"],
        "`inject`, one small file": ["inject", "--image=x", ROOT / "tests/fixtures/operator.yaml"],
        "`wait`, 2,000 checks": ["wait", "--config", lots],
        "`validate`, 2 checks": ["validate", few],
        "`validate`, 2,000 checks": ["validate", lots],
        "`check`, 2 checks": ["check", "--config", few],
        "`check`, 2,000 checks": ["check", "--config", lots],
    }.items():
        ours, floor = in_turn(7, partial(timed, [READYGATE, *arguments]), partial(timed, [sys.executable, "-c", ""]))
        yield within(what, Samples("", ours), Samples("an empty Python", floor), None)
