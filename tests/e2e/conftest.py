import pytest

from tests.lab.demo_operator import Demo
from tests.lab.gated_pod import Gated
from tests.lab.install import Install
from tests.lab.node import Node


@pytest.fixture(scope="session")
def node():
    with Node() as connected:
        yield connected


@pytest.fixture
def new_demo(node, stack):
    return lambda: stack.enter_context(Demo(node))


@pytest.fixture
def new_install(node, stack):
    return lambda namespace=None: Install(node, stack, namespace)


@pytest.fixture
def install(new_install):
    return new_install()


@pytest.fixture
def demo(new_demo):
    return new_demo()


@pytest.fixture
def namespace(demo):
    return demo.namespace


@pytest.fixture
def gated(node, namespace, stack):
    def start(checks, script="import time; time.sleep(600)", image=node.image, **spec):
        pod = Gated(node, namespace, script, checks, image, spec)
        stack.callback(node.api.delete, pod.manifest)
        return pod

    return start


@pytest.fixture
def lab(node):
    if not node.is_lab:
        pytest.skip("only the lab lets a test restart its programs")


@pytest.fixture
def slow_proxy(lab, node):
    """kube-proxy syncs every five seconds, as on a large cluster, and always has something to sync."""
    with node.proxy_syncing_every("5s"), node.churning():
        yield
