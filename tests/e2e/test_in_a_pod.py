"""What only a real container shows."""

import json
import os

import pytest
import yaml

from tests.lab import objects
from tests.lab.local import consistently, eventually
from tests.lab.node import RESTRICTED, holds

CATALOG = """
import asyncio, os
from grpclib.health.check import ServiceStatus
from grpclib.health.service import Health, OVERALL
from grpclib.server import Server

async def main():
    status = ServiceStatus()
    status.set(False)
    await Server([Health({OVERALL: [status]})]).start("127.0.0.1", 50051)
    while not os.path.exists("/dev/shm/on"):
        await asyncio.sleep(0.05)
    status.set(True)
    await asyncio.Future()

asyncio.run(main())
"""
NAME_SERVER = r"""
import os, socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
while True:
    query, client = server.recvfrom(512)
    question = query[12 : query.index(0, 12) + 5]
    known = os.path.exists("/dev/shm/on")
    record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\1" * (known and question.endswith(b"\0\1\0\1"))
    header = query[:2] + bytes([0x85, 0x80 if known else 0x83, 0, 1, 0, bool(record), 0, 0, 0, 0])
    server.sendto(header + question + record, client)
"""


class Gated:
    def __init__(self, node, namespace, script, checks, image, spec):
        self.node, self.namespace, self.name = node, namespace, objects.unique()
        probe = {"httpGet": {"path": "/ready?wait=9", "port": 8711}, "periodSeconds": 1, "timeoutSeconds": 10}
        main = {"name": "main", "command": ["python", "-c", script], "startupProbe": probe | {"failureThreshold": 60}}
        gate = {"name": "readygate", "volumeMounts": [{"name": "config", "mountPath": "/etc/readygate"}]}
        spec = spec | {
            "containers": [container | {"image": image, "securityContext": RESTRICTED} for container in (main, gate)],
            "volumes": [{"name": "config", "configMap": {"name": self.name}}],
            "terminationGracePeriodSeconds": 1,
        }
        self.manifest = objects.manifest("v1", "Pod", self.name, namespace, spec=spec)
        self.configure(checks)
        eventually(lambda: node.api.exists(f"/api/v1/namespaces/{namespace}/serviceaccounts/default"))
        node.api.apply(self.manifest)

    def configure(self, checks):
        data = {"config.yaml": yaml.safe_dump({"checks": checks})}
        self.node.api.apply(objects.manifest("v1", "ConfigMap", self.name, self.namespace, data=data))

    def run(self, script):
        return self.node.kubectl("exec", "-n", self.namespace, self.name, "-c", "readygate", "--", "sh", "-c", script)

    def read(self):
        return self.node.api.get(self.node.api.path(self.manifest))

    def log(self):
        return self.node.kubectl("logs", "-n", self.namespace, self.name, "-c", "readygate", check=False)

    def says(self, reason):
        def latest():
            return [line["reason"] for line in map(json.loads, self.log().splitlines()) if "check" in line][-1:]

        eventually(lambda: latest() == [reason], 120, 0.2)


@pytest.fixture
def gated(node, namespace, stack):
    def start(checks, script="import time; time.sleep(600)", image=node.image, **spec):
        pod = Gated(node, namespace, script, checks, image, spec)
        stack.callback(node.api.delete, pod.manifest)
        return pod

    return start


def test_a_slow_grpc_catalog_is_waited_for_and_not_killed(gated):
    pod = gated([{"grpc": "127.0.0.1:50051"}], CATALOG)
    pod.says("NotServing")
    consistently(lambda: not holds(pod.read(), "Ready"), 21, 0.5)  # Longer than two held probes.
    pod.run("touch /dev/shm/on")
    eventually(lambda: holds(pod.read(), "Ready"))
    assert [status["restartCount"] for status in pod.read()["status"]["containerStatuses"]] == [0, 0]


def test_dns_against_a_real_name_server(gated):
    low_ports = {"sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}]}
    resolver = {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}}
    pod = gated([{"dns": "database.test", "interval": "200ms"}], NAME_SERVER, securityContext=low_ports, **resolver)
    pod.says("NotResolved")
    pod.run("touch /dev/shm/on")
    pod.says("Ready")
    pod.run("rm /dev/shm/on")
    pod.says("NotResolved")


def test_the_kubelets_update_of_the_configmap_takes_effect_and_exec_leaves_no_zombies(gated, node):
    pod = gated([{"exec": ["sh", "-c", "echo >> /dev/shm/runs; sleep 600 & sleep 600 & exit 1"]}])
    pod.says("CommandFailed")
    eventually(lambda: int(pod.run("wc -l < /dev/shm/runs")) > 20)
    pod.configure([{"file": "/"}])
    node.api.patch(pod.manifest, {"metadata": {"annotations": {"sync": "now"}}})
    pod.says("Ready")
    eventually(lambda: "(sleep)" not in pod.run("cat /proc/[0-9]*/stat || true"))


def test_a_worker_that_is_killed_does_not_restart_the_container(gated):
    pod = gated([{"file": "/"}])
    eventually(lambda: holds(pod.read(), "Ready"), 120)
    pod.run("kill -9 $(cat /proc/1/task/1/children)")
    eventually(lambda: "waking" in pod.log())
    assert holds(pod.read(), "Ready")
    assert [status["restartCount"] for status in pod.read()["status"]["containerStatuses"]] == [0, 0]


def test_kubectl_describe_shows_a_bad_configuration(gated, node):
    pod = gated([{"fiel": "/"}])
    describe = ["describe", "pod", "-n", pod.namespace, pod.name]
    eventually(lambda: "unknown kind 'fiel'; did you mean 'file'?" in node.kubectl(*describe), 120, 0.5)


def test_the_image_has_bytecode_for_all_that_it_imports_and_no_cel(gated):
    pod = gated([{"crd": "a.b.c"}, {"grpc": ":1"}, {"http": "http://127.0.0.1:1"}])
    eventually(
        lambda: all("running" in s["state"] for s in pod.read()["status"].get("containerStatuses", [{"state": {}}]))
    )
    imports = pod.run("python -v -m sidecar check 2>&1; true")
    assert "code object from '/usr/local/lib/python3.13/asyncio/__pycache__" in imports
    assert [line for line in imports.splitlines() if "code object from" in line and ".pyc" not in line] == []
    assert (
        pod.run("python -c 'from cryptography import x509; print(x509.NameOID.COMMON_NAME.dotted_string)'")
        == "2.5.4.3\n"
    )
    assert "--build-arg CEL=true" in pod.run(
        "echo 'checks: [resource: {ref: a/b, cel: x}]' | readygate validate - 2>&1; true"
    )


@pytest.mark.skipif("E2E_FULL_IMAGE" not in os.environ, reason="only the lab builds the image with the optional parts")
def test_an_image_with_cel_and_the_example_plugin(gated):
    checks = [{"postgres": {"address": "127.0.0.1:5432", "version": 1}}]
    pod = gated(checks, image=os.environ["E2E_FULL_IMAGE"])
    pod.says("DatabaseDown")
    assert "valid" in pod.run("echo 'checks: [resource: {ref: a/b, cel: status.ok}]' | readygate validate -")
