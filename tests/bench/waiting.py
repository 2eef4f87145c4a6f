"""What a gate costs while it stays closed, and how soon it then opens."""

import time
from contextlib import ExitStack
from typing import NamedTuple

from tests.bench.inputs import install, pod_for, settle, since, small_crds
from tests.bench.report import Samples, at_most
from tests.lab import objects
from tests.lab.api import CRDS
from tests.lab.control_plane import ControlPlane
from tests.lab.local import eventually
from tests.lab.proxy import Proxy
from tests.lab.sidecar import Sidecar

COUNTS = (1, 12, 50, 500)
WARM_UP, WINDOW = 30, 30  # Seconds.
REQUESTS = "readygate_api_requests_total"


class Waiting(NamedTuple):
    sidecar: Sidecar
    proxy: Proxy
    shared: list  # The CRDs that it waits for together with other sidecars.
    last: dict  # The CRD that only it waits for.


def start(stack, plane, folder, shared, by_name):
    last = objects.crd()
    names = [objects.name_of(definition) for definition in (*shared, last)]
    pod, proxy = pod_for(plane, folder, *(names if by_name else [])), Proxy(plane.port)
    stack.callback(proxy.refuse)
    pod.env["KUBERNETES_SERVICE_PORT"] = str(proxy.port)
    sidecar = stack.enter_context(Sidecar(folder, pod=pod, READYGATE_CRDS=",".join(names)))
    sidecar.logs(check=f"crd/{names[-1]}")
    return Waiting(sidecar, proxy, shared, last)


def rates(gates):
    """For each gate: requests a second, and kB a second."""

    def totals():
        return [(gate.sidecar.metric(REQUESTS), gate.proxy.bytes_passed / 1000) for gate in gates]

    time.sleep(WARM_UP)
    before, held = totals(), [gate.sidecar.hold(WINDOW) for gate in gates]
    assert {request.result() for request in held} == {503}
    return [[(b - a) / WINDOW for a, b in zip(*pair, strict=True)] for pair in zip(before, totals(), strict=True)]


def time_to_open(api, gate, present):
    """Creates the missing CRDs without a pause. The clock runs from when the API server serves the last."""
    held = gate.sidecar.hold(60)
    for definition in (*gate.shared, gate.last):
        if objects.name_of(definition) not in present:
            api.call("POST", CRDS, definition)
            present.add(objects.name_of(definition))
    eventually(lambda: api.exists(f"/apis/{gate.last['spec']['group']}/v1"), 60, 0.005)
    started = time.perf_counter()
    assert held.result() == 200
    return since(started)


def rows(_, folder):
    """On an API server of its own, because it leaves many CRDs behind."""
    (folder := folder / "waiting").mkdir()
    measured, delays, shared = [], {}, small_crds(max(COUNTS) - 1, "waiting")
    with ControlPlane(folder) as plane:
        for missing in ("all", "one"):
            # The sidecars for one count would slow each other down, so each gets CRDs of its own to begin with.
            with ExitStack() as stack:
                gates = {}
                for count in COUNTS:
                    for by_name in (True, False):
                        own = shared if count == max(COUNTS) else small_crds(count - 1, objects.unique())
                        if missing == "one" and own and own is not shared:
                            install(plane.api, own)
                        gates[count, by_name] = start(stack, plane, folder, own, by_name)
                measured += rates(list(gates.values()))
                present = {objects.name_of(d) for g in gates.values() for d in g.shared if missing == "one"}
                for (count, _by_name), gate in gates.items():
                    settle(plane.server)
                    delays.setdefault(count == max(COUNTS), []).append(time_to_open(plane.api, gate, present))
    requests, traffic = zip(*measured, strict=True)
    yield at_most("Gate closed, 1 to 500 CRDs: API requests", Samples("", requests, "/s"), 2)
    yield at_most("Gate closed, 1 to 500 CRDs: traffic", Samples("", traffic, "kB/s"), 100)
    yield at_most("Then the last of 1 to 50 CRDs to open", Samples("", delays[False]), 150)
    yield at_most("Then the last of 500 CRDs to open", Samples("", delays[True]), 2000)
