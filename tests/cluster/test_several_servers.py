"""Two real API servers on one etcd. The second hears from etcd through a proxy that can hold it back."""

import socket

import pytest

from tests.lab import objects
from tests.lab.control_plane import ControlPlane
from tests.lab.local import eventually
from tests.lab.proxy import Proxy

pytestmark = pytest.mark.xdist_group("several servers")


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("several")) as started:
        started.slow_link = Proxy(started.etcd_port)
        started.start_server("127.0.0.2", started.slow_link.port)
        started.second = started.client(f"https://127.0.0.2:{started.port}")
        yield started
        started.slow_link.refuse()


def list_servers(plane, *hosts):
    endpoints = [{"addresses": [host]} for host in hosts]
    plane.api.apply(objects.endpoint_slice("kubernetes", "default", plane.port, endpoints))


@pytest.mark.parametrize("kind", ["crd", "api", "apply"])
def test_a_server_that_lags_holds_the_gate(api, plane, start, stack, pod, definition, name, kind):
    list_servers(plane, "127.0.0.1", "127.0.0.2")
    pod.grant_everything()
    eventually(lambda: plane.client(plane.second.url, pod.token).exists("/api/v1/namespaces/default"))
    sidecar = start([{kind: {"object": objects.instance(definition)} if kind == "apply" else name}], pod=pod)
    sidecar.logs(state="pending")
    plane.slow_link.flowing.clear()
    stack.callback(plane.slow_link.flowing.set)
    api.apply(definition)
    assert "127.0.0.2" in sidecar.says("NotInDiscovery")["cause"]
    assert api.in_discovery(name)
    assert not plane.second.in_discovery(name)
    plane.slow_link.flowing.set()
    sidecar.opens()
    assert plane.second.in_discovery(name)


@pytest.mark.parametrize("silent", [False, True])
def test_a_server_that_cannot_be_reached_does_not(api, plane, start, stack, pod, definition, name, silent):
    if silent:
        stack.enter_context(socket.create_server(("127.0.0.3", plane.port)))
    list_servers(plane, "127.0.0.1", "127.0.0.3")
    pod.grant_everything()
    api.apply(definition)
    start(
        [{"crd": name, "timeout": "500ms"}, {"api": name}, {"apply": {"object": objects.instance(definition)}}], pod=pod
    ).opens()
