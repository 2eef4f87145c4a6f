"""How long after the truth the gate opens."""

import random
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from tests.bench.inputs import at_a_random_moment, in_turn, install, since
from tests.bench.report import Row, Samples, at_most, more_by, sooner
from tests.lab import objects
from tests.lab.api import AGGREGATED, CRDS
from tests.lab.faults import FAULTS, Scene
from tests.lab.local import eventually, free_port, is_listening
from tests.lab.pod import Pod
from tests.lab.proxy import Proxy
from tests.lab.sidecar import Sidecar
from tests.lab.webhook import Webhook


def until_open(plane, folder, check, make_true):
    """From when `make_true` returns until the held request does."""
    with Sidecar(folder, [check], KUBECONFIG=plane.kubeconfig) as sidecar:
        held = sidecar.hold()
        sidecar.logs(state="pending")
        at_a_random_moment(after=0.3)
        make_true()
        started = time.perf_counter()
        assert held.result() == 200
        return since(started)


def crd_rows(plane, folder):
    api = plane.api

    def gate():
        definition = objects.crd()
        took = until_open(
            plane, folder, {"crd": objects.name_of(definition)}, lambda: api.call("POST", CRDS, definition)
        )
        api.delete(definition)
        return took

    def floor():
        at_a_random_moment(after=0.3)
        api.call("POST", CRDS, definition := objects.crd())
        started, group = time.perf_counter(), definition["spec"]["group"]
        while not api.exists(f"/apis/{group}/v1"):
            pass
        while b'"widgets"' not in api.request("GET", "/apis", accept=AGGREGATED).data:
            pass
        took = since(started)
        api.delete(definition)
        return took

    ours, tight_loop = in_turn(25, gate, floor)
    yield more_by(
        "CRD created to `/ready` answered", Samples("", ours), Samples("a tight loop on discovery", tight_loop), 15
    )


class Hello(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(204)
        self.end_headers()


def http_server(plane, stack, port):
    def start():
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", port), Hello))
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        stack.callback(server.shutdown)

    return {"http": f"http://127.0.0.1:{port}"}, start


def grpc_server(plane, stack, port):
    server = grpc.server(ThreadPoolExecutor(1))
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    stack.callback(server.stop, None)
    return {"grpc": f"127.0.0.1:{port}"}, lambda: (server.add_insecure_port(f"127.0.0.1:{port}"), server.start())


def webhook_server(plane, stack, port):
    webhook = Webhook(port=port)
    plane.api.apply(declared := objects.configuration(objects.hook(webhook.by_url(), objects.crd())))
    stack.callback(plane.api.delete, declared)
    stack.callback(webhook.stop)
    return {"admission": objects.name_of(declared)}, webhook.start


def poll_every_second(port):
    time.sleep(random.random())
    eventually(lambda: is_listening(port), period=1)
    return time.perf_counter()


def listening_rows(plane, folder):
    def trial(server):
        with ExitStack() as stack:
            port, listening = free_port(), []
            check, start = server(plane, stack, port)
            threads = stack.enter_context(ThreadPoolExecutor(9))
            pollers = [threads.submit(poll_every_second, port) for _ in range(9)]
            ours = until_open(plane, folder, check, lambda: (start(), listening.append(time.perf_counter())))
            return ours, median(poller.result() - listening[0] for poller in pollers) * 1000

    for what, server in {"Webhook": webhook_server, "gRPC server": grpc_server, "HTTP server": http_server}.items():
        ours, polled = zip(*(trial(server) for _ in range(21)), strict=True)
        yield sooner(
            f"{what} listens to `/ready` answered", Samples("", ours), [Samples("a poll every second", polled)], 8
        )


def other_kind_rows(plane, folder):
    api = plane.api

    def file(stack):
        path = folder / objects.unique()
        return {"file": str(path)}, path.touch

    def execute(stack):
        path = folder / objects.unique()
        return {"exec": ["test", "-f", str(path)]}, path.touch

    def either(stack):
        check, make_true = file(stack)
        return {"any": [{"tcp": f"127.0.0.1:{free_port()}"}, check]}, make_true

    def tcp(stack):
        port = free_port()
        return {"tcp": f"127.0.0.1:{port}"}, lambda: stack.enter_context(socket.create_server(("127.0.0.1", port)))

    def resource(stack):
        item = objects.manifest("v1", "ConfigMap")
        return {"resource": f"cm/{objects.name_of(item)}"}, lambda: api.apply(item)

    def served(stack):
        stack.callback(api.delete, definition := objects.crd())
        return {"api": objects.name_of(definition)}, lambda: api.apply(definition)

    def dry_run(stack):
        stack.callback(api.delete, definition := objects.crd())
        return {"apply": {"object": objects.instance(definition)}}, lambda: api.apply(definition)

    def trial(scenario):
        with ExitStack() as stack:
            return until_open(plane, folder, *scenario(stack))

    scenarios = {
        "resource": resource,
        "api": served,
        "apply": dry_run,
        "tcp": tcp,
        "file": file,
        "exec": execute,
        "any": either,
    }
    for kind, scenario in scenarios.items():
        yield Row(
            f"`{kind}` true to `/ready` answered", Samples("", [trial(scenario) for _ in range(7)]), [], "", "", None
        )


def fault_rows(plane, folder):
    recoveries, exits = [], []
    for begin, end in FAULTS.values():
        definition, pod = objects.crd(), Pod(plane, folder / objects.unique())
        proxy = Proxy(plane.port, plane.certificate, plane.ca)
        pod.env["KUBERNETES_SERVICE_PORT"] = str(proxy.port)
        scene = Scene(plane, pod, proxy, [objects.crd_rule("list watch")])
        scene.grant()
        with Sidecar(folder, pod=pod, READYGATE_CRDS=objects.name_of(definition)) as sidecar:
            eventually(proxy.watches)
            begin(scene)
            at_a_random_moment(after=8)
            install(plane.api, [definition])
            end(scene)
            started = time.perf_counter()
            sidecar.opens()
            recoveries.append(since(started))
            started = time.perf_counter()
            sidecar.process.send_signal(signal.SIGTERM)
            sidecar.process.wait()
            exits.append(since(started))
        proxy.refuse()
        plane.api.delete(definition)
    yield at_most(f"End of each of {len(FAULTS)} faults to the right answer", Samples("", recoveries), 5000)
    yield at_most("SIGTERM to exit", Samples("", exits), 1000)
