"""Operators of several workloads, and operators that OLM installs."""

import json
import time
from pathlib import Path

import pytest
import yaml

from tests.lab import objects, olm
from tests.lab.certificates import Certificate
from tests.lab.demo_operator import as_text, side_by_side
from tests.lab.local import eventually
from tests.lab.node import holds
from tests.lab.objects import name_of
from tests.lab.sidecar import run

SERVER = (Path(__file__).parents[1] / "lab/pod_server.py").read_text()
ROUNDS = 3


class Install:
    def __init__(self, node, stack, folder):
        self.node, self.namespace, self.ca = node, objects.unique("ns"), Certificate()
        self.group, self._stack, self._folder = f"api.{self.namespace}.test", stack, folder
        self.apply([objects.manifest("v1", "Namespace", self.namespace)])

    def apply(self, items):
        text = as_text(items)
        self._stack.callback(self.node.kubectl, "delete", "--wait=false", "--ignore-not-found", "-f", "-", stdin=text)
        self.node.kubectl("apply", "--server-side", "-f", "-", stdin=text)

    def server(self, name, service, delay, kind="Deployment"):
        """Creates the certificate, and returns the workload."""
        certificate, key = self.ca.issue(f"{service}.{self.namespace}.svc").write(self._folder, self.namespace + name)
        files = {"tls.crt": Path(certificate).read_text(), "tls.key": Path(key).read_text()}
        self.apply([objects.manifest("v1", "Secret", name, self.namespace, stringData=files)])
        container = {
            "name": "main",
            "image": self.node.image,
            "command": ["python", "-c", SERVER, str(delay), self.group],
        }
        container["volumeMounts"] = [{"name": "tls", "mountPath": "/tls"}]
        pod = {"volumes": [{"name": "tls", "secret": {"secretName": name}}], "terminationGracePeriodSeconds": 0}
        return objects.workload(kind, name, self.namespace, [container], pod)

    def client(self, service):
        return {"service": {"name": service, "namespace": self.namespace}, "caBundle": self.ca.bundle}

    def gated(self, items):
        result = run("inject", "--image", self.node.image, stdin=as_text(items))
        assert result.returncode == 0, result.stderr
        return list(yaml.safe_load_all(result.stdout))

    def until_ready(self, app):
        pods = self.node.api.watch(f"/api/v1/namespaces/{self.namespace}/pods?labelSelector=app={app}")
        return next(pod for pod in pods if holds(pod, "Ready"))

    def apply_instance(self, definition):
        instance = objects.instance(definition, "v2", namespace=self.namespace)
        path = f"/apis/{instance['apiVersion']}/namespaces/{self.namespace}/widgets/{name_of(instance)}"
        response = self.node.api.try_apply(path, instance, "&dryRun=All")
        return response.status if response.status < 300 else response.data

    def assert_every_route_was_proved(self):
        for pod in self.node.pods(self.namespace):
            log = self.node.kubectl("logs", "-n", self.namespace, name_of(pod), "-c", "readygate")
            assert "early route open" in log, log
            assert "Forbidden" not in log, log
            lines = map(json.loads, log.splitlines())
            assert {line["reason"] for line in lines if line.get("state") == "ready"} == {"Ready"}, log


@pytest.fixture
def new_install(node, stack, tmp_path):
    return lambda: Install(node, stack, tmp_path)


@pytest.mark.parametrize("slowest", ["convert", "admit", "api"])
def test_three_workloads_of_which_one_serves_an_aggregated_api(slow_proxy, new_install, node, slowest):
    """One configuration has a webhook in each of two workloads, so a plain check of it would wait forever."""
    install = new_install()
    kinds = {"convert": "Deployment", "admit": "DaemonSet", "api": "StatefulSet"}
    definition = objects.converted_crd(install.client("convert"))
    hooks = [objects.hook(install.client(name), definition) for name in ("convert", "admit")]
    spec = {"group": install.group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    api = objects.manifest("apiregistration.k8s.io/v1", "APIService", f"v1.{install.group}")
    items = [definition, objects.configuration(*hooks), api | {"spec": spec | install.client("api")}]
    for name, kind in kinds.items():
        items += [objects.service(name, install.namespace), install.server(name, name, 6 * (name == slowest), kind)]
    items[-1]["spec"]["serviceName"] = "api"
    install.apply(install.gated(items))

    def use_at_once(name):
        install.until_ready(name)
        reports = node.api.request("GET", f"/apis/{install.group}/v1/reports").status if name == "api" else 200
        return install.apply_instance(definition), reports

    assert side_by_side(use_at_once, *kinds) == [(201, 200)] * 3
    install.assert_every_route_was_proved()


def test_a_bundle_that_is_installed_as_olm_does(slow_proxy, new_install, node):
    """Each round leaves its install running, so the selector also matches the configurations in other namespaces."""
    for _ in range(ROUNDS):
        install, definition = new_install(), objects.crd(versions=("v1", "v2"))
        hooks = [olm.hook("op", definition, s) for s in ("ValidatingAdmission", "MutatingAdmission", "Conversion")]
        bundle = [definition, olm.csv([install.server("op", "op-service", 1)], [definition], hooks)]
        made = olm.installed(install.gated(bundle), install.namespace, install.ca.bundle)
        install.apply(made[:-2])
        eventually(lambda install=install: node.pods(install.namespace))
        time.sleep(4)  # The gate must wait for the configurations, although the webhook answers already.
        assert not any(holds(pod, "Ready") for pod in node.pods(install.namespace))
        install.apply(made[-2:])
        node.until_available(install.namespace, "op")
        assert install.apply_instance(definition) == 201
        install.assert_every_route_was_proved()
