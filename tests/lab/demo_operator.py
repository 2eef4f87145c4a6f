"""Copies of the demonstration operator, which can be installed side by side under a real kubelet."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import yaml

from sidecar.base.version import __version__
from tests.lab import kustomize, objects
from tests.lab.api import CRDS
from tests.lab.local import eventually
from tests.lab.node import holds
from tests.lab.sidecar import ROOT, run

ACCEPTED = "accepted"


class Demo:
    """One copy, in a namespace that enforces the restricted level. Its names are those of no other copy."""

    def __init__(self, node):
        self.node, self._installed = node, {}
        self.namespace = objects.unique("ns")
        self.name, self.group = f"op-{self.namespace}", f"{self.namespace}.test"
        self.crd = f"widgets.{self.group}"
        self.widget = yaml.safe_load(self.renamed((ROOT / "manifests/widget.yaml").read_text()))
        self.pods_path = f"/api/v1/namespaces/{self.namespace}/pods"

    def __enter__(self):
        self._namespace = next(item for item in self.objects() if item["kind"] == "Namespace")
        self.node.api.apply(self._namespace)
        return self

    def __exit__(self, *_):
        self.uninstall()
        self.node.api.delete(self._namespace, wait=False)

    def allow_privileged(self):
        self._namespace["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "privileged"}
        self.node.api.apply(self._namespace)

    def renamed(self, text):
        names = {"widget-system": self.namespace, "widget-operator": self.name, "example.com": self.group}
        for shipped, own in names.items():
            text = text.replace(shipped, own)
        return text

    def manifests(self, folder="manifests/operator", delay=1):
        text = kustomize.build(ROOT / folder).replace(f"readygate:{__version__}", self.node.image)
        return self.renamed(text).replace('value: "2"', f'value: "{delay}"')

    def objects(self, delay=1, **spec):
        """The ungated objects, with these fields in the Deployment's spec."""
        items = list(yaml.safe_load_all(self.manifests(delay=delay)))
        deployment_in(items)["spec"] |= spec
        return items

    def inject(self, source, *arguments):
        """The operator installs its own CRD, so that must be named."""
        result = run("inject", "--image", self.node.image, "--crd", self.crd, *arguments, stdin=as_text(source))
        assert result.returncode == 0, result.stderr
        return result.stdout

    def install(self, source):
        self.remember(source)
        self.node.kubectl("apply", "--server-side", "-f", "-", stdin=as_text(source))

    def remember(self, source):
        """For `uninstall`."""
        kept = [item for item in objects.parse(as_text(source)) if item["kind"] != "Namespace"]
        self._installed |= {(item["kind"], objects.name_of(item)): item for item in kept}

    def apply_widget(self, name="first", query=""):
        """The Widget needs conversion, and passes through the validating webhook."""
        widget = self.widget | {"metadata": {"name": name}}
        response = self.node.api.try_apply(f"/apis/{self.group}/v2/namespaces/default/widgets/{name}", widget, query)
        return ACCEPTED if response.status < 300 else response.data.decode()

    def first_apply(self):
        """Applies a Widget the instant that the Deployment is Available."""
        self.node.until_available(self.namespace, self.name)
        return self.apply_widget()

    def apply_when_a_pod_is_ready(self):
        assert any(holds(pod, "Ready") for pod in self.node.api.watch(f"{self.pods_path}?labelSelector=app"))
        return self.apply_widget("at-ready")

    def rollout_status(self, timeout="2m"):
        self.node.kubectl("rollout", "status", "-n", self.namespace, f"deployment/{self.name}", f"--timeout={timeout}")

    @contextmanager
    def calling(self):
        """Sends dry runs without a pause. Yields the list of their outcomes."""
        outcomes, done = [], threading.Event()

        def call():
            while not done.wait(0.05):
                outcomes.append(self.apply_widget("dry", "&dryRun=All"))

        with ThreadPoolExecutor() as threads:
            calls = threads.submit(call)
            try:
                yield outcomes
            finally:
                done.set()
            calls.result()

    def pods(self):
        return [pod for pod in self.node.pods(self.namespace) if "deletionTimestamp" not in pod["metadata"]]

    def log_of(self, pod, container="operator"):
        return self.node.kubectl("logs", "-n", self.namespace, objects.name_of(pod), "-c", container, check=False)

    def run_in(self, pod, container, *command):
        where = ["-n", self.namespace, objects.name_of(pod), "-c", container]
        return self.node.kubectl("exec", *where, "--", *command, check=False)

    def service(self):
        return self.node.api.get(f"/api/v1/namespaces/{self.namespace}/services/{self.name}")

    def service_is_as_shipped(self):
        service = self.service()
        managers = {entry["manager"] for entry in service["metadata"]["managedFields"]}
        return "publishNotReadyAddresses" not in service["spec"] and "readygate" not in managers

    def remove_crd(self):
        api = self.node.api
        api.request("DELETE", f"{CRDS}/{self.crd}")
        eventually(lambda: not api.exists(f"{CRDS}/{self.crd}"), 90)

    def uninstall(self):
        api = self.node.api
        api.request("DELETE", f"/apis/{self.group}/v1/namespaces/default/widgets")
        for item in sorted(self._installed.values(), key=lambda item: item["kind"] != "Deployment"):
            scoped = item | {"metadata": {"namespace": self.namespace} | item["metadata"]}
            api.request("DELETE", api.path(scoped))
        self._installed = {}

        def pods_are_gone():
            api.request("DELETE", f"{self.pods_path}?gracePeriodSeconds=1")  # The preStop sleep is of no use here.
            time.sleep(0.2)
            return not self.node.pods(self.namespace)

        eventually(pods_are_gone, 90)
        self.remove_crd()


def deployment_in(items):
    return next(item for item in items if item["kind"] == "Deployment")


def pod_in(items):
    return deployment_in(items)["spec"]["template"]["spec"]


def as_text(source):
    return source if isinstance(source, str) else yaml.safe_dump_all(source)


def side_by_side(work, *arguments):
    """Calls `work` with each argument in a thread of its own, and returns the results."""
    with ThreadPoolExecutor(len(arguments)) as threads:
        return list(threads.map(work, arguments))
