import subprocess

import pytest

from sidecar.kube.access import Access
from tests.lab import objects
from tests.lab.control_plane import ControlPlane
from tests.lab.local import kill, spawn
from tests.lab.pod import Pod
from tests.lab.proxy import Proxy
from tests.lab.sidecar import READYGATE, environment
from tests.lab.webhook import Webhook


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as started:
        yield started


@pytest.fixture
def api(plane):
    return plane.api


@pytest.fixture
def access(plane):
    return Access(kubeconfig=plane.kubeconfig)


@pytest.fixture
def create(api, stack):
    """Applies an object that is removed after the test."""

    def apply(manifest):
        api.apply(manifest)
        stack.callback(api.delete, manifest, wait=False)
        return manifest

    return apply


@pytest.fixture
def definition(api, stack):
    """A CRD that has not been created."""
    made = objects.crd()
    stack.callback(api.delete, made, wait=False)
    return made


@pytest.fixture
def name(definition):
    return objects.name_of(definition)


@pytest.fixture
def pod(plane, tmp_path):
    return Pod(plane, tmp_path / "account")


@pytest.fixture
def as_admin(start, plane):
    return lambda checks=None, **options: start(checks, KUBECONFIG=plane.kubeconfig, **options)


@pytest.fixture
def make_webhook(stack):
    def make(*names, **options):
        made = Webhook(*names, **options)
        stack.callback(made.stop)
        return made

    return make


@pytest.fixture
def webhook(make_webhook):
    return make_webhook()


@pytest.fixture
def proxy(plane, pod, stack):
    """Stands between the pod and the API server."""
    made = Proxy(plane.port, plane.certificate, plane.ca)
    stack.callback(made.refuse)
    pod.env["KUBERNETES_SERVICE_PORT"] = str(made.port)
    return made


@pytest.fixture
def waiting(plane, stack):
    """Starts `readygate wait`, which is stopped after the test."""

    def begin(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "text": True} | options
        process = stack.enter_context(
            spawn([READYGATE, "wait", *arguments], env=environment(KUBECONFIG=plane.kubeconfig), **options)
        )
        stack.callback(kill, process)
        return process

    return begin
