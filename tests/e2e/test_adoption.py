"""Each way of adding the gate to the demonstration operator's ungated manifests."""

import json
import shutil

import pytest
import yaml

from tests.lab.demo_operator import ACCEPTED, pod_in
from tests.lab.helm import Helm, gated_chart, post_renderer, write_chart
from tests.lab.local import eventually
from tests.lab.sidecar import ROOT

CONFIG = """
earlyRoute: [widget-operator]
checks:
  - crd: {name: widgets.example.com, dryRun: true}
  - admission: {name: widget-operator, port: 9443}
"""


def assert_the_route_was_proved(demo):
    log = demo.log_of(demo.pods()[0], "readygate")
    assert ("early route open" in log, '"state": "ready", "reason": "No' in log, "Forbidden" in log) == (
        True,
        False,
        False,
    )
    eventually(demo.service_is_as_shipped)


def test_inject_with_the_token_off_and_a_uid_of_the_clusters_choosing(demo, node):
    pod = pod_in(items := demo.objects())
    pod |= {"automountServiceAccountToken": False, "securityContext": {"runAsUser": 1000680000}}
    # As such operators do, it mounts a token of its own.
    sources = [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt"}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]
    pod["volumes"].append({"name": "own", "projected": {"sources": sources}})
    pod["containers"][0]["volumeMounts"].append(
        {"name": "own", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
    )
    demo.install(demo.inject(items))
    assert demo.first_apply() == ACCEPTED
    report = json.loads(demo.run_in(demo.pods()[0], "readygate", "readygate", "check", "-o", "json"))
    assert {check["reason"] for check in report["checks"]} == {"Ready"}
    eventually(lambda: "ReadyGateOpen" in node.kubectl("describe", "pod", "-n", demo.namespace))


def test_the_example_manifests(demo, node):
    with node.churning():
        demo.install(demo.manifests("manifests"))
        assert demo.apply_when_a_pod_is_ready() == ACCEPTED
    assert_the_route_was_proved(demo)


@pytest.mark.parametrize("early_route", [True, False])
def test_the_kustomize_component(demo, node, tmp_path, early_route):
    shutil.copytree(ROOT / "manifests", tmp_path / "readygate/manifests")
    plain = yaml.safe_dump({"checks": [{"crd": "widgets.example.com"}, {"admission": "widget-operator"}]})
    (tmp_path / "config.yaml").write_text(CONFIG if early_route else plain)
    literals = ["service=widget-operator", "group=example.com"] if early_route else []
    kustomization = {
        "namespace": "widget-system",
        "resources": ["readygate/manifests/operator"],
        "components": ["readygate/manifests/component"] + ["readygate/manifests/component/early-route"] * early_route,
        "configMapGenerator": [{"name": "readygate", "files": ["config.yaml"], "literals": literals}],
    }
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    text = demo.manifests(tmp_path)
    assert not any(placeholder in text for placeholder in ("OPERATOR", "[GROUP", "- GROUP", "- SERVICE"))
    assert ("minReadySeconds" in text) != early_route
    with node.churning():
        demo.install(text)
        assert demo.first_apply() == ACCEPTED
    if early_route:
        assert_the_route_was_proved(demo)


@pytest.fixture(params=["helm3", "helm4"])
def helm(request, demo, node, tmp_path):
    yield (made := Helm(request.param, node.context, demo.namespace, tmp_path))
    made("uninstall", "--ignore-not-found", "demo")


def test_the_library_chart(demo, node, helm, tmp_path):
    chart = gated_chart(tmp_path / "chart", demo.objects(), demo.name)
    values = {"image": node.image} | yaml.safe_load(demo.renamed(CONFIG))
    if helm.version == "helm4":  # The Job would hide a gate that opens too soon, so only one version has it.
        samples = [{"resource": "widgets", "object": demo.widget}]
        values["wait"] = {"podSpec": {"enableServiceLinks": False}, "samples": samples}
    (chart / "values.yaml").write_text(yaml.safe_dump({"readygate": values}))
    with node.churning():
        helm("install", "demo", chart, "--wait", "--timeout=2m")
        assert demo.apply_widget() == ACCEPTED
    assert_the_route_was_proved(demo)


def test_the_post_renderer(demo, node, helm, tmp_path):
    renderer = post_renderer(f"--image={node.image}", f"--crd={demo.crd}")
    with node.churning():
        helm("install", "demo", write_chart(tmp_path / "chart", demo.objects()), "--wait", "--timeout=2m", *renderer)
        assert demo.apply_widget() == ACCEPTED
    assert_the_route_was_proved(demo)
