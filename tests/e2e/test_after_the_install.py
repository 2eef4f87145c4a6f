"""What happens to an operator later. Each situation runs without the gate and with it, side by side."""

from functools import partial

from tests.lab import objects
from tests.lab.certificates import Certificate
from tests.lab.demo_operator import ACCEPTED, pod_in, side_by_side
from tests.lab.helm import Helm, post_renderer, write_chart
from tests.lab.local import eventually
from tests.lab.objects import name_of
from tests.lab.sidecar import write_checks

SITUATIONS = []
situation = SITUATIONS.append


class Trial:
    def __init__(self, install, is_gated, folder):
        self.install, self.node, self.is_gated, self.folder = install, install.node, is_gated, folder
        self.definition = objects.crd(versions=("v1", "v1beta1"))
        self.items = [self.definition, *install.operator(self.definition)]
        self.operator = pod_in(self.items)["containers"][0]

    def apply(self, *arguments):
        self.install.apply(self.install.gated(self.items, *arguments) if self.is_gated else self.items)

    def works(self):
        """With the gate, the first apply must be accepted. Without it, some apply must be."""
        self.kubectl("rollout", "status", "deployment/op", "--timeout=100s")
        eventually(lambda: self.install.dry_run(self.definition) == ACCEPTED, 0 if self.is_gated else 30)

    def kubectl(self, *arguments):
        return self.node.kubectl("-n", self.install.namespace, *arguments)

    def service(self):
        return self.node.api.get(self.node.api.path(self.items[2]))


@situation
def an_eviction_after_a_version_was_retired(trial):
    trial.apply()
    trial.works()
    trial.node.api.patch(trial.definition, {"spec": {"versions": trial.definition["spec"]["versions"][:1]}})
    [old] = map(name_of, trial.install.pods())
    trial.kubectl("delete", "pod", old, "--wait=false")
    trial.install.until_ready(other_than=[old])
    trial.works()


@situation
def an_operator_that_panics_on_an_object_with_no_defaults(trial):
    trial.operator["env"].append({"name": "PANIC", "value": "1"})
    trial.apply()
    trial.works()
    assert "panic" not in trial.kubectl("logs", "deployment/op", "-c", "main")
    if trial.is_gated:
        [pod] = trial.install.pods()
        assert [line for line in trial.install.log_of(pod) if line["level"] != "info"] == []
        assert "ReadyGateWarning" not in trial.kubectl("get", "events")
        assert "pending" not in trial.kubectl("exec", name_of(pod), "-c", "readygate", "--", "readygate", "check")


@situation
def an_optional_api_that_answers_403(trial):
    group = trial.install.group
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    spec |= trial.install.client("hook")
    trial.items.append(objects.manifest("apiregistration.k8s.io/v1", "APIService", f"v1.{group}", spec=spec))
    trial.operator["env"].append({"name": "FORBID_API", "value": "1"})
    trial.apply()
    trial.works()
    if trial.is_gated:
        [warning] = [
            line
            for line in trial.install.log_of(trial.install.pods()[0])
            if line["event"] == "check ready" and "cause" in line
        ]
        assert "403" in warning["cause"]


def with_a_stuck_gate(trial, upgrade):
    """`upgrade` takes the arguments for `inject`."""
    trial.items[2]["spec"]["publishNotReadyAddresses"] = False
    upgrade("--crd=absent.example.test")
    if trial.is_gated:
        eventually(lambda: trial.service()["spec"].get("publishNotReadyAddresses"), 60, 0.2)
    trial.items[2]["metadata"]["labels"] = {"release": "two"}
    upgrade(f"--crd={name_of(trial.definition)}")
    trial.kubectl("rollout", "status", "deployment/op", "--timeout=100s")
    eventually(lambda: not trial.service()["spec"].get("publishNotReadyAddresses"), 30, 0.2)


@situation
def a_server_side_apply_while_the_gate_is_stuck(trial):
    with_a_stuck_gate(trial, trial.apply)


@situation
def a_helm_4_upgrade_while_the_gate_is_stuck(trial):
    helm = Helm("helm4", trial.node.context, trial.install.namespace, trial.folder)

    def upgrade(argument):
        chart = write_chart(trial.folder / objects.unique(), trial.items)
        renderer = post_renderer(f"--image={trial.node.image}", argument) if trial.is_gated else []
        helm("upgrade", "--install", "op", chart, *renderer)

    try:
        with_a_stuck_gate(trial, upgrade)
    finally:
        helm("uninstall", "op")


@situation
def an_upgrade_that_replaces_the_ca_with_recreate(trial):
    trial.items[1]["spec"]["strategy"] = {"type": "Recreate"}
    trial.apply()
    trial.works()
    trial.install.ca = Certificate()
    strategy, trial.items[1:] = trial.items[1]["spec"]["strategy"], trial.install.operator(trial.definition, delay=0.1)
    trial.items[1]["spec"]["strategy"] = strategy
    trial.apply()
    trial.works()


def test_the_gated_operator_does_no_worse_later(slow_proxy, new_install, tmp_path_factory):
    """All at the same time, because some of them wait for a minute."""
    runs = [
        partial(happen, Trial(new_install(), is_gated, tmp_path_factory.mktemp("trial")))
        for happen in SITUATIONS
        for is_gated in (False, True)
    ]
    side_by_side(lambda run: run(), *runs)


def test_a_stall_that_the_gate_cannot_prevent_names_its_cause(new_install, node, tmp_path):
    def assert_advice(install, words):
        events = f"/api/v1/namespaces/{install.namespace}/events?fieldSelector=reason=ReadyGateWaiting"
        eventually(lambda: words in str(node.api.get(events)), 90, 1)
        assert any(words in str(install.log_of(pod)) for pod in install.pods())

    def leader_only(install):
        install.apply(install.gated(install.case("leader-only")))
        node.until_available(install.namespace, "op")
        node.kubectl("rollout", "restart", "-n", install.namespace, "deployment/op")
        assert_advice(install, "only as the leader, which needs the strategy Recreate")

    def self_first(install):
        install.apply(install.gated(items := install.case("self-first")))
        assert_advice(install, "another Service of its own, which must then be in `earlyRoute`")
        config = write_checks(tmp_path / "c.yaml", {"earlyRoute": ["peer"], "checks": []})
        install.apply(install.gated(items, "--config", config))
        node.kubectl("rollout", "status", "-n", install.namespace, "deployment/op", "--timeout=100s")

    side_by_side(lambda story: story(new_install()), leader_only, self_first)
