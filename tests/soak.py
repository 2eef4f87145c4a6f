"""`make soak`: ten minutes of CRD churn, faults and probes. Memory, descriptors and tasks must stay flat."""

import itertools
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.lab import objects
from tests.lab.control_plane import ControlPlane
from tests.lab.faults import FAULTS, Scene
from tests.lab.local import eventually
from tests.lab.pod import Pod
from tests.lab.proxy import Proxy
from tests.lab.sidecar import AS_POD, Sidecar
from tests.lab.webhook import Webhook

# The real command, whose worker also writes its number of tasks to a file on SIGUSR1.
COUNTING_TASKS = (
    "import asyncio, pathlib, signal;"
    "signal.signal(signal.SIGUSR1, lambda *_: pathlib.Path('tasks').write_text(str(len(asyncio.all_tasks()))));"
) + AS_POD
ALLOWED_GROWTH = {"MiB": 3, "descriptors": 4, "tasks": 4}


def measure(sidecar, folder):
    (tasks := folder / "tasks").write_text("")
    os.kill(sidecar.worker(), signal.SIGUSR1)
    return {
        "MiB": sidecar.memory(),
        "descriptors": len(sidecar.descriptors()),
        "tasks": int(eventually(tasks.read_text)),
    }


def one_round(sidecar, scene, definition, fault):
    api = scene.plane.api
    api.delete(definition)
    sidecar.closes()
    held = [sidecar.hold(1) for _ in range(5)]
    begin, end = FAULTS[fault]
    begin(scene)
    assert [request.result() for request in held] == [503] * 5, f"a false 200 under the fault {fault}"
    end(scene)
    api.apply(definition)
    sidecar.opens(30)
    for _ in range(200):
        assert sidecar.status() == 200
    sidecar.get("/metrics")


def main(seconds=600):
    with tempfile.TemporaryDirectory() as name, ControlPlane(name) as plane:
        folder, webhook = Path(name), Webhook().start()
        pod, proxy = Pod(plane, folder / "account"), Proxy(plane.port, plane.certificate, plane.ca)
        pod.env["KUBERNETES_SERVICE_PORT"] = str(proxy.port)
        scene = Scene(plane, pod, proxy, [objects.rule("*", "*", "*")])
        scene.grant()
        definitions = [objects.converted_crd(webhook.by_url()) for _ in range(3)] + [objects.crd() for _ in range(12)]
        hooks = objects.configuration(objects.hook(webhook.by_url(), definitions[0]))
        for item in (*definitions, hooks):
            plane.api.apply(item)
        checks = [{"crd": objects.name_of(definition)} for definition in definitions]
        checks += [{"admission": objects.name_of(hooks)}, {"resource": f"sa/{pod.account}"}, {"exec": ["true"]}]
        checks += [
            {"apply": {"object": objects.instance(definitions[0], "v2")}},
            {"grpc": f"127.0.0.1:{plane.etcd_port}"},
        ]
        program, rng, samples = [sys.executable, "-c", COUNTING_TASKS, pod.folder], random.Random(0), []
        with Sidecar(folder, checks, pod=pod, program=program) as sidecar:
            sidecar.opens()
            deadline, faults = time.monotonic() + float(seconds), itertools.cycle(FAULTS)
            while time.monotonic() < deadline:
                one_round(sidecar, scene, rng.choice(definitions), fault := next(faults))
                samples.append(measure(sidecar, folder))
                print(f"{fault:14} {samples[-1]}", flush=True)
            assert not sidecar.log(logger="asyncio") + sidecar.log(level="error"), sidecar.text
    quarter, flat = max(len(samples) // 4, 1), True
    for what, allowed in ALLOWED_GROWTH.items():  # The first quarter is warm-up.
        early, late = (
            median(sample[what] for sample in part) for part in (samples[quarter:][:quarter], samples[-quarter:])
        )
        print(f"{what}: {early:.1f} in the second quarter, {late:.1f} in the last, of {len(samples)} rounds")
        flat &= late - early <= allowed
    sys.exit(0 if flat else "not flat")


main(*sys.argv[1:])
