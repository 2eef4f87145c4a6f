"""A single pod with a sidecar, whose checks are in a ConfigMap."""

import json

import yaml

from tests.lab import objects
from tests.lab.local import eventually
from tests.lab.node import RESTRICTED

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

    def once_running(self):
        def states():
            return [status["state"] for status in self.read()["status"].get("containerStatuses", [])]

        eventually(lambda: sum("running" in state for state in states()) == 2, 120, 0.2)
        return self

    def run(self, *command, errors=False):
        where = ["-n", self.namespace, self.name, "-c", "readygate"]
        return self.node.kubectl("exec", *where, "--", *command, check=not errors, errors=errors)

    def read(self):
        return self.node.api.get(self.node.api.path(self.manifest))

    def log(self):
        return self.node.kubectl("logs", "-n", self.namespace, self.name, "-c", "readygate", check=False)

    def says(self, reason):
        def latest():
            return [line["reason"] for line in map(json.loads, self.log().splitlines()) if "check" in line][-1:]

        eventually(lambda: latest() == [reason], 120, 0.2)
