"""Other projects' install files, with a stand-in in place of each program. The files are not part of this project."""

import pytest

from tests.lab import objects
from tests.lab.demo_operator import side_by_side
from tests.lab.local import eventually
from tests.lab.node import RESTRICTED, holds
from tests.lab.objects import name_of
from tests.lab.sidecar import REAL_OPERATORS

# The namespace of each install, and the Services and ports through which it serves webhooks.
INSTALLS = {
    "cluster-api": ("capi-system", {"capi-webhook-service": 443}),
    "gatekeeper": ("gatekeeper-system", {"gatekeeper-webhook-service": 443}),
    "istio": ("istio-system", {"istiod": 443}),
    "kube-prometheus-stack": ("monitoring", {"kps-kube-prometheus-stack-operator": 443}),
    "kyverno": ("kyverno", {"kyverno-svc": 443, "kyverno-cleanup-controller": 443}),
    "spark-operator": ("spark-operator", {"spark-operator-webhook-svc": 9443}),
    "trust-manager": ("cert-manager", {"trust-manager": 443}),
    "vertical-pod-autoscaler": ("kube-system", {"vpa-webhook": 443}),
}
KINDS = ("CustomResourceDefinition", "ServiceAccount", "Service", "Role", "Binding", "WebhookConfiguration", "Policy")


def with_stand_ins(install, items):
    """Only the gated workloads run. They keep their ports and their probes, and the caBundles are filled in."""
    gated = [item for item in items if "readygate/sources" in str(item.get("spec", {}).get("template"))]
    for pod in (workload["spec"]["template"]["spec"] for workload in gated):
        main, *_, sidecar = pod["containers"]
        named = {port.get("name"): port["containerPort"] for port in main.get("ports", ())}
        kept = {key: main[key] for key in ("ports", "startupProbe", "readinessProbe", "lifecycle") if key in main}
        probed = [kept[key]["httpGet"]["port"] for key in kept if "httpGet" in kept[key]]
        ports = {*named.values(), *(named.get(port, port) for port in probed)} - {sidecar["ports"][0]["containerPort"]}
        stand_in = install.container(main["name"], LATE=1, PORTS=",".join(map(str, ports)))
        mounted = {mount["name"] for mount in sidecar.get("volumeMounts", ())}
        pod["volumes"] = [volume for volume in pod.get("volumes", ()) if volume["name"] in mounted]
        pod["volumes"].append({"name": "files", "secret": {"secretName": "stand-in"}})
        pod.update(containers=[stand_in | kept | {"securityContext": RESTRICTED}, sidecar], initContainers=[])
    built_in = [item for item in items if item["kind"].endswith(KINDS) and item["apiVersion"].endswith("v1")]
    built_in = [item for item in built_in if "k8s.io/" in item["apiVersion"] or item["apiVersion"] == "v1"]
    for item in built_in:
        hooks = item.get("webhooks") or filter(None, [item.get("spec", {}).get("conversion", {}).get("webhook")])
        for hook in hooks if "readygate" not in name_of(item) else ():
            hook["clientConfig"]["caBundle"] = install.ca.bundle
    return [*built_in, *gated]


def judge(install, service, port):
    """A webhook of the test's own, for ConfigMaps with a label. Returns such a ConfigMap."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}
    labels = {"judge": objects.unique()}
    client = install.client(service, port=port)
    hook = objects.hook(client, objects.crd(), rules=[rule], objectSelector={"matchLabels": labels}, timeoutSeconds=2)
    install.apply([objects.configuration(hook)])
    config_map = objects.manifest("v1", "ConfigMap", None, install.namespace, labels)
    eventually(lambda: install.node.api.dry_run(config_map).status == 500)
    return config_map


@pytest.mark.skipif(not (REAL_OPERATORS / "installs").is_dir(), reason="other projects' manifests are not at hand")
@pytest.mark.parametrize("name", INSTALLS)
def test_the_api_server_can_reach_a_pod_that_is_ready(slow_proxy, new_install, node, name):
    namespace, services = INSTALLS[name]
    install = new_install(namespace)
    install.files("stand-in", *services)
    items = with_stand_ins(
        install, install.gated((REAL_OPERATORS / f"installs/{name}.yaml").read_text(), "-n", namespace)
    )
    judges = {service: judge(install, service, port) for service, port in services.items()}

    def call_when_ready(service):
        [labels] = [item["spec"]["selector"] for item in items if (item["kind"], name_of(item)) == ("Service", service)]
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        pod = next(
            pod for pod in node.api.watch(f"{install.pods_path}?labelSelector={selector}") if holds(pod, "Ready")
        )
        response = node.api.dry_run(judges[service])
        assert response.status < 300, response.data
        assert [line for line in install.log_of(pod) if line.get("state") == "ready" and "cause" in line] == []

    side_by_side(lambda work: work(), lambda: install.apply(items), lambda: side_by_side(call_when_ready, *services))
