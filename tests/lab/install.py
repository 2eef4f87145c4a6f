"""An operator that is made of stand-ins, under a real kubelet."""

import json
from pathlib import Path

import yaml

from tests.lab import objects
from tests.lab.certificates import Certificate
from tests.lab.demo_operator import ACCEPTED, as_text
from tests.lab.node import holds
from tests.lab.objects import manifest, name_of
from tests.lab.sidecar import CASES, run

STAND_IN = Path(__file__).with_name("stand_in.py").read_text()


class Install:
    def __init__(self, node, stack, namespace=None):
        self.node, self.namespace, self.ca = node, namespace or objects.unique("ns"), Certificate()
        self.group, self._stack = f"api.{self.namespace}.test", stack
        self.pods_path = f"/api/v1/namespaces/{self.namespace}/pods"
        if not node.api.exists(f"/api/v1/namespaces/{self.namespace}"):
            self.apply([manifest("v1", "Namespace", self.namespace)])

    def apply(self, items):
        elsewhere = [item for item in items if item["metadata"].get("namespace", self.namespace) != self.namespace]
        here = [item for item in items if item not in elsewhere]
        for listed, where in ((elsewhere, []), (here, ["-n", self.namespace])):
            if text := as_text(listed):
                self._stack.callback(
                    self.node.kubectl, "delete", "--wait=false", *where, "-f-", stdin=text, check=False
                )
                self.node.kubectl("apply", "--server-side", *where, "-f-", stdin=text)

    def files(self, name, *services):
        """Creates the Secret that a stand-in needs at /certs."""
        certificate = self.ca.issue(*(f"{service}.{self.namespace}.svc" for service in services))
        files = {"stand_in.py": STAND_IN, "tls.pem": (certificate.pem + certificate.key_pem).decode()}
        self.apply([manifest("v1", "Secret", name, self.namespace, stringData=files)])

    def container(self, name="main", **settings):
        return {
            "name": name,
            "image": self.node.image,
            "command": ["python", "/certs/stand_in.py"],
            "env": [{"name": key, "value": str(value)} for key, value in settings.items()],
            "volumeMounts": [{"name": "files", "mountPath": "/certs"}],
        }

    def server(self, name, service, delay, kind="Deployment", **settings):
        """Creates the certificate, and returns the workload."""
        self.files(name, service)
        pod = {"volumes": [{"name": "files", "secret": {"secretName": name}}], "terminationGracePeriodSeconds": 0}
        return objects.workload(kind, name, self.namespace, [self.container(LATE=delay, **settings)], pod)

    def operator(self, definition, delay=0, **hook_fields):
        """A workload called op, its Service called hook, and a webhook for that CRD."""
        hook = objects.hook(self.client("hook"), definition, **hook_fields)
        workload, service = self.server("op", "hook", delay), objects.service("hook", self.namespace, "op")
        return [workload, service, objects.configuration(hook, name=self.namespace)]

    def client(self, service, **fields):
        return {"service": {"name": service, "namespace": self.namespace} | fields, "caBundle": self.ca.bundle}

    def case(self, name):
        """The objects of that file in tests/fixtures/cases, under this install's names."""
        self.files("files", "hook")
        text = (CASES / f"{name}.yaml").read_text().replace(name.partition(".")[0], self.namespace)
        text = text.replace("CA_BUNDLE", self.ca.bundle).replace("localhost/operator:bar", self.node.image)
        return objects.parse(text)

    def gated(self, items, *arguments):
        result = run("inject", "--image", self.node.image, *arguments, stdin=as_text(items))
        assert result.returncode == 0, result.stderr
        self.notes = result.stderr
        return list(yaml.safe_load_all(result.stdout))

    def until_ready(self, app="op", other_than=()):
        pods = self.node.api.watch(f"{self.pods_path}?labelSelector=app={app}")
        return next(pod for pod in pods if holds(pod, "Ready") and name_of(pod) not in other_than)

    def dry_run(self, definition, version="v1"):
        instance = objects.instance(definition, version, namespace=self.namespace)
        plural = definition["spec"]["names"]["plural"]
        path = f"/apis/{instance['apiVersion']}/namespaces/{self.namespace}/{plural}/{name_of(instance)}"
        response = self.node.api.try_apply(path, instance, "&dryRun=All")
        return ACCEPTED if response.status < 300 else response.data.decode()

    def pods(self):
        return self.node.pods(self.namespace)

    def log_of(self, pod):
        text = self.node.kubectl("logs", "-n", self.namespace, name_of(pod), "-c", "readygate", check=False)
        return [json.loads(line) for line in text.splitlines()]

    def reasons(self):
        return {line.get("reason") for pod in self.pods() for line in self.log_of(pod)}

    def assert_every_route_was_proved(self):
        for log in map(self.log_of, self.pods()):
            assert "early route open" in str(log), log
            assert "Forbidden" not in str(log), log
            assert {line["reason"] for line in log if line.get("state") == "ready"} == {"Ready"}, log
