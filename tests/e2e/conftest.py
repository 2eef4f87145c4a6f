import pytest
import yaml

from tests.lab import objects
from tests.lab.api import CRDS
from tests.lab.local import eventually
from tests.lab.node import Node
from tests.lab.sidecar import ROOT, run

NAMESPACE, NAME = "widget-system", "widget-operator"
WIDGET = yaml.safe_load((ROOT / "manifests/widget.yaml").read_text())


@pytest.fixture(scope="session")
def node():
    with Node() as connected:
        yield connected


class Demo:
    """The demonstration operator, in a namespace that enforces the restricted level."""

    namespace, name = NAMESPACE, NAME

    def __init__(self, node):
        self.node, self._installed = node, ""

    def manifests(self, folder, delay=1):
        text = self.node.kubectl("kustomize", ROOT / folder).replace("readygate:0.1.0", self.node.image)
        return text.replace('value: "2"', f'value: "{delay}"')

    def inject(self, text, *arguments):
        result = run("inject", "--image", self.node.image, "--crd", "widgets.example.com", *arguments, stdin=text)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def install(self, text):
        self._installed = text
        self.node.kubectl("apply", "--server-side", "-f", "-", stdin=text)

    def first_apply(self):
        """Applies a Widget that needs conversion, the instant that the Deployment is Available."""
        self.node.until_available(NAMESPACE, NAME)
        return self.apply_widget()

    def apply_widget(self):
        response = self.node.api.try_apply("/apis/example.com/v2/namespaces/default/widgets/first", WIDGET)
        return "accepted" if response.status < 300 else response.data.decode()

    def has_served(self, pod):
        return "serving the webhooks" in self.node.kubectl(
            "logs", "-n", NAMESPACE, objects.name_of(pod), "-c", "operator"
        )

    def remove_crd(self):
        api = self.node.api
        api.request("DELETE", "/apis/example.com/v1/namespaces/default/widgets/first")
        api.request("DELETE", f"{CRDS}/widgets.example.com")
        eventually(lambda: not api.exists(f"{CRDS}/widgets.example.com"), 90)

    def uninstall(self):
        self.remove_crd()
        if kept := [item for item in yaml.safe_load_all(self._installed) if item and item["kind"] != "Namespace"]:
            self.node.kubectl("delete", "--wait=false", "--ignore-not-found", "-f", "-", stdin=yaml.safe_dump_all(kept))
        self._installed = ""
        eventually(lambda: not self.node.pods(NAMESPACE), 90)
        self.remove_crd()


@pytest.fixture
def demo(node):
    yield (made := Demo(node))
    made.uninstall()


@pytest.fixture(scope="session", autouse=True)
def namespace(node):
    made = next(yaml.safe_load_all((ROOT / "manifests/operator/operator.yaml").read_text()))
    assert not node.api.exists(f"{CRDS}/widgets.example.com"), "these tests would delete this cluster's Widgets"
    node.api.apply(made)
    yield NAMESPACE
    node.api.delete(made)
