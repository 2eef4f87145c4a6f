"""A cluster with a kubelet: the one that E2E_CONTEXT names, and never the current context."""

import os
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.lab import objects, tools
from tests.lab.api import Api
from tests.lab.local import eventually, free_port, is_listening, kill, spawn

RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


class Node:
    def __init__(self):
        if not os.environ.get("E2E_CONTEXT") or not os.environ.get("E2E_IMAGE"):
            raise tools.Unavailable("run this through `make e2e` or `make bench`, which choose the cluster")
        self.context, self.image = os.environ["E2E_CONTEXT"], os.environ["E2E_IMAGE"]
        self.is_lab = "LAB_DIR" in os.environ
        self._kubectl = [tools.kubernetes("kubectl"), f"--context={self.context}"]

    def __enter__(self):
        port = free_port()
        self._proxy = spawn(
            [*self._kubectl, "proxy", f"--port={port}"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        eventually(lambda: is_listening(port))
        self.api = Api(f"http://127.0.0.1:{port}")
        return self

    def __exit__(self, *_):
        kill(self._proxy)

    def kubectl(self, *arguments, stdin="", check=True, errors=False):
        result = subprocess.run([*self._kubectl, *map(str, arguments)], input=stdin, capture_output=True, text=True)
        assert result.returncode == 0 or not check, result.stderr
        return result.stderr if errors else result.stdout

    def until(self, collection, name, condition):
        """Returns the instant that a watch shows the condition."""
        seen = None
        for seen in self.api.watch(f"{collection}?fieldSelector=metadata.name={name}"):
            if condition(seen):
                return seen
        raise AssertionError(f"{seen}\n{self.kubectl('get', 'events', '-A')}")

    def until_available(self, namespace, name):
        return self.until(f"/apis/apps/v1/namespaces/{namespace}/deployments", name, lambda d: holds(d, "Available"))

    def pods(self, namespace):
        return self.api.get(f"/api/v1/namespaces/{namespace}/pods")["items"]

    def restart(self, program, **variables):
        subprocess.run(
            [Path(__file__).with_name("cluster"), "restart", program], env=os.environ | variables, check=True
        )

    @contextmanager
    def proxy_syncing_every(self, period):
        self.restart("kube-proxy", LAB_PROXY_SYNC=period)
        try:
            yield
        finally:
            self.restart("kube-proxy")

    @contextmanager
    def api_server_with(self, *flags):
        self._restart_api_server(flags)
        try:
            yield
        finally:
            self._restart_api_server([])

    def _restart_api_server(self, flags):
        """Returns when the controllers, the scheduler, the kubelet and kube-proxy follow the new API server."""
        self.restart("kube-apiserver", LAB_API_FLAGS=" ".join(flags))
        self.restart("kube-proxy")
        self.restart("kubelet")  # Otherwise it would back off for up to a minute.
        container = {"name": "main", "image": self.image, "command": IDLE}
        pod = {"terminationGracePeriodSeconds": 0}
        self.api.apply(workload := objects.workload(namespace="default", containers=[container], pod=pod))
        self.until_available("default", objects.name_of(workload))
        self.api.delete(workload, wait=False)

    @contextmanager
    def churning(self):
        """Another Service changes three times a second, which keeps kube-proxy to its slowest pace."""
        service, stop = objects.service(objects.unique(), "default"), threading.Event()

        def churn():
            while not stop.wait(1 / 3):
                service["spec"]["ports"][0]["targetPort"] += 1
                self.api.apply(service)

        thread = threading.Thread(target=churn)
        thread.start()
        try:
            yield
            assert thread.is_alive()
        finally:
            stop.set()
            thread.join()
            self.api.delete(service)


def image(variable):
    """For a test, which is skipped on a cluster that does not have this image."""
    return os.environ.get(variable) or pytest.skip(f"{variable} names no image")


def python(source, *arguments):
    """A command for a container. The image has no shell."""
    return ["python", "-c", source, *arguments]


IDLE = python("import time; time.sleep(600)")
KILL_THE_WORKER = python("import os; os.kill(int(open('/proc/1/task/1/children').read()), 9)")


def touch(path):
    return python(f"open({path!r}, 'w')")


def holds(item, condition):
    conditions = item.get("status", {}).get("conditions") or []
    return any((found["type"], found["status"]) == (condition, "True") for found in conditions)
