"""What `inject` writes, on a real API server."""

import json
import shutil

import pytest

from tests.lab import objects
from tests.lab.control_plane import ControlPlane
from tests.lab.local import eventually
from tests.lab.pod import Pod
from tests.lab.sidecar import REAL_OPERATORS, ROOT, injected_config, run, write_checks

FIXTURE = ROOT / "tests/fixtures/operator.yaml"


def test_scalars_and_merges_mean_to_us_what_they_mean_to_kubectl(plane):
    words = "on Off y N yEs ~ null = 1e3 1.0 1.5e-3 .5 1. 0755 089 0o17 "
    words += "0x1F 0b11 1_000 +1 -0 1:20 2001-01-01 1e 0x '1' !!str_1"
    text = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nlist:\n"
    text += "".join(f"- {word.replace('!!str_', '!!str ')}\n" for word in words.split())
    text += "a: &a {x: 1, z: 1, on: 1}\nb: {x: 2, <<: [*a, {z: 3, w: 3}], w: 4}\n"
    read = plane.kubectl("label", "--local", "-f", "-", "-o", "json", "a=b", input=text)
    [ours] = objects.parse(text)
    assert ours | {"metadata": {}} == json.loads(read.stdout) | {"metadata": {}}


def run_as_generated(plane, start, tmp_path, text):
    """Starts the sidecar with the account and the configuration that were generated."""
    items = objects.parse(text)
    workload = next(item for item in items if "readygate/sources" in str(item.get("spec", {}).get("template")))
    binding = next(
        item for item in items if item["kind"] == "ClusterRoleBinding" and "readygate" in objects.name_of(item)
    )
    config = injected_config(text)
    subject = binding["subjects"][0]
    assert subject["name"] == workload["spec"]["template"]["spec"]["serviceAccountName"]
    pod = Pod(plane, tmp_path / "account", subject["namespace"], subject["name"])
    plane.api.patch(pod.manifest, {"metadata": {"labels": workload["spec"]["template"]["metadata"]["labels"]}})
    pod.set_status(operator=True)
    return pod, start(config, pod=pod)


def assert_nothing_was_forbidden(pod):
    eventually(
        lambda: any(request["verb"] == "create" and "events" in request["requestURI"] for request in pod.requests())
    )
    assert [request["requestURI"] for request in pod.requests() if request["responseStatus"]["code"] == 403] == []


def test_the_generated_rbac_is_enough(api, plane, start, create, make_webhook, tmp_path):
    webhook = make_webhook("gizmo-webhook.gizmos.svc").start()
    own = create(objects.converted_crd(webhook.by_service()))
    checks = [{"resource": "sa/gizmo"}, {"apply": {"object": objects.manifest("v1", "ConfigMap")}}]
    source = FIXTURE.read_text().replace("9443", str(webhook.port))
    source = source.replace("clientConfig: {", f"clientConfig: {{caBundle: {webhook.ca.bundle}, ")
    options = ["--crd", objects.name_of(own), "--config", write_checks(tmp_path / "c.yaml", checks)]
    text = run("inject", "--image=readygate:1", *options, stdin=source).stdout
    api.apply(objects.manifest("v1", "Namespace", "gizmos"))
    applied = plane.kubectl("apply", "--server-side", "-f", "-", input=text)
    assert applied.returncode == 0, applied.stderr
    stored = api.get("/apis/apps/v1/namespaces/gizmos/deployments/gizmo")["spec"]["template"]["spec"]
    assert stored["containers"][1]["args"] == ["on", "no", "1e3", "0755", "=", "1:20", "2001-01-01"]
    assert (stored["terminationGracePeriodSeconds"], stored["volumes"][0]["configMap"]["defaultMode"]) == (1005, 0o755)

    pod, sidecar = run_as_generated(plane, start, tmp_path, text)
    sidecar.logs(reason="NoEndpoints")
    api.apply(objects.endpoint_slice("gizmo-webhook", "gizmos", webhook.port, [pod.endpoint(ready=True)], port_name=""))
    sidecar.opens()
    assert_nothing_was_forbidden(pod)


@pytest.mark.skipif(not REAL_OPERATORS.is_dir(), reason="other projects' manifests are not part of this one")
@pytest.mark.parametrize("operator", ["kubebuilder/install.yaml", "metallb", "prometheus-operator", "strimzi"])
def test_real_operators(start, tmp_path, operator):
    text = run("inject", "--image=readygate:1", REAL_OPERATORS / operator).stdout
    namespace = ["-n", "myproject"] if operator == "strimzi" else []
    with ControlPlane(tmp_path) as plane:
        plane.api.apply(objects.manifest("v1", "Namespace", "myproject"))
        applied = plane.kubectl("apply", "--server-side", *namespace, "-f", "-", input=text)
        # Some ship objects of kinds that other operators provide.
        assert [line for line in applied.stderr.splitlines() if "CRDs" not in line and "no matches" not in line] == []
        if operator == "prometheus-operator":  # Its CRDs can judge the objects that readygate ships for it.
            plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
            plane.kubectl("delete", "validatingwebhookconfigurations", "--all")  # No pod serves them here.
            monitoring = plane.kubectl("apply", "--server-side", "-f", ROOT / "manifests/monitoring")
            assert monitoring.returncode == 0, monitoring.stderr
        pod, sidecar = run_as_generated(plane, start, tmp_path, text)
        eventually(
            lambda: (
                {line.split("] ")[1] for line in sidecar.get("/ready")[1].splitlines()}
                <= {line.get("check") for line in sidecar.log()}
            )
        )
        assert_nothing_was_forbidden(pod)
        assert {line["reason"] for line in sidecar.log() if "check" in line} <= {
            "Ready",
            "NoCaBundle",
            "RouteWaiting",
            "NoRoute",
            "WaitingForOtherChecks",
            "NotEstablished",
            "NotInDiscovery",
        }


def test_the_kustomize_component_does_not_replace_a_startup_probe(plane, tmp_path):
    shutil.copytree(ROOT / "manifests/component", tmp_path / "component")
    kustomization = {"namespace": "ops", "resources": ["in.json"], "components": ["component"]}
    (tmp_path / "kustomization.yaml").write_text(json.dumps(kustomization))
    for own, code in (({}, 0), ({"startupProbe": {"tcpSocket": {"port": 1}}}, 1)):
        workload = objects.workload(containers=[{"name": "main"} | own], pod={"serviceAccountName": "op"})
        (tmp_path / "in.json").write_text(json.dumps(workload))
        assert plane.kubectl("kustomize", tmp_path).returncode == code
