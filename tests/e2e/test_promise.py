"""Once the Deployment is Available, a custom resource applied at once is accepted."""

import pytest
import yaml

from tests.lab.local import eventually
from tests.lab.node import holds
from tests.lab.objects import name_of
from tests.lab.sidecar import ROOT, write_checks


def edited(text, change):
    items = list(yaml.safe_load_all(text))
    change(next(item for item in items if item["kind"] == "Deployment")["spec"])
    return yaml.safe_dump_all(items)


def test_without_the_sidecar_the_first_apply_fails(demo):
    demo.install(demo.manifests("manifests/operator", delay=5))
    assert "404" in demo.first_apply()


@pytest.mark.parametrize("routing", ["minReadySeconds", "publishNotReadyAddresses"])
def test_20_fresh_installs_of_20_accept_the_first_apply_on_a_busy_cluster(demo, node, routing):
    text = demo.manifests("manifests", delay=0.5)
    if routing == "publishNotReadyAddresses":
        text = edited(
            demo.manifests("manifests/operator", 0.5), lambda spec: spec.update(strategy={"type": "Recreate"})
        )
        text = demo.inject(text, "--sample", ROOT / "manifests/widget.yaml")
    assert [way for way in ("minReadySeconds", "publishNotReadyAddresses") if way in text] == [routing]
    outcomes = []
    with node.churning():
        for _ in range(20):
            demo.install(text)
            outcomes.append(demo.first_apply())
            demo.uninstall()
    assert outcomes == ["accepted"] * 20


def test_a_restarted_operator_is_gated_again(demo, node):
    demo.install(demo.manifests("manifests", delay=2))
    assert demo.first_apply() == "accepted"
    [pod] = node.pods(demo.namespace)
    node.kubectl("exec", "-n", demo.namespace, name_of(pod), "-c", "operator", "--", "sh", "-c", "kill 1", check=False)

    def restarted_and_ready(seen):
        operator = seen["status"]["containerStatuses"][0]
        return operator["restartCount"] == 1 and operator["ready"]

    assert demo.has_served(node.until(f"/api/v1/namespaces/{demo.namespace}/pods", name_of(pod), restarted_and_ready))


def test_two_replicas_roll_and_each_new_pod_waits_for_its_own_webhook(demo, node, tmp_path):
    """With no `port`, so that each pod has to find itself behind the Service, by a named target port."""
    config = write_checks(tmp_path / "c.yaml", [{"admission": "widget-operator"}])

    def release(delay):
        text = edited(demo.manifests("manifests/operator", delay), lambda spec: spec.update(replicas=2))
        return demo.inject(text, "--config", config)

    demo.install(release(1))
    assert demo.first_apply() == "accepted"
    seen = {name_of(pod) for pod in node.pods(demo.namespace)}
    demo.install(release(3))
    for pod in node.api.watch(f"/api/v1/namespaces/{demo.namespace}/pods?labelSelector=app={demo.name}"):
        if holds(pod, "Ready") and name_of(pod) not in seen:
            assert demo.has_served(pod)
            seen.add(name_of(pod))
        if len(seen) == 4:
            break
    node.kubectl("rollout", "status", "-n", demo.namespace, f"deployment/{demo.name}", "--timeout=2m")
    assert len(seen) == 4
    eventually(lambda: demo.apply_widget() == "accepted")


def test_a_pod_on_the_hosts_network(demo, node, stack):
    label = ["label", "--overwrite", "namespace", demo.namespace]
    stack.callback(node.kubectl, *label, "pod-security.kubernetes.io/enforce=restricted")
    node.kubectl(*label, "pod-security.kubernetes.io/enforce=privileged")
    text = demo.manifests("manifests/operator").replace("enforce: restricted", "enforce: privileged")
    demo.install(demo.inject(edited(text, lambda spec: spec["template"]["spec"].update(hostNetwork=True))))
    assert demo.first_apply() == "accepted"
