"""Puts the sidecar, its volumes and the probe into the pod template."""

import itertools
import json
import re
from typing import Any

from sidecar.base.addresses import DEFAULT_PORT
from sidecar.base.manifests import Manifest
from sidecar.config.loading import DEFAULT_PATH
from sidecar.inject import views
from sidecar.inject.operator import CHECKSUM, Operator
from sidecar.inject.plan import Plan
from sidecar.kube.pod import ACCOUNT

NAME = "readygate"
TOKEN_VOLUME = "readygate-token"
USER = 65532
_HELPERS = ("kube-rbac-proxy", "istio-proxy", "linkerd-proxy", "oauth-proxy")


def add_sidecar(operator: Operator, image: str, plan: Plan) -> None:
    workload = operator.workload
    template = workload.manifest["spec"]["template"]
    pod = template["spec"]
    if CHECKSUM not in workload.spec.template.metadata.annotations or not _named(pod["containers"]):
        _add(operator, pod)
    # Whatever else was tuned since an earlier run stays.
    sidecar, volume = _named(pod["containers"]), _named(_child(pod, "volumes", []))
    if not sidecar or not volume:
        raise ValueError(f"{workload.title} has lost its volume {NAME}; restore it, or remove the sidecar too")
    sidecar["image"] = image
    _child(volume, "configMap", {})["name"] = plan.config_map["metadata"]["name"]
    _ensure_probe(operator, pod, sidecar)
    _child(_child(template, "metadata", {}), "annotations", {})[CHECKSUM] = plan.checksum


def _named(parts: list[Manifest]) -> Manifest | None:
    return next((part for part in parts if part.get("name") == NAME), None)


def _add(operator: Operator, pod: Manifest) -> None:
    before = operator.workload.pod
    parts = [*before.containers, *before.init_containers, *before.volumes]
    if any(part.name in (NAME, TOKEN_VOLUME) for part in parts):
        raise ValueError(f"{operator.workload.title} has a container or volume called {NAME} already; remove it first")
    port = _free_port(operator)
    sidecar = _sidecar(port, before)
    volumes = _child(pod, "volumes", [])
    volumes.append({"name": NAME})
    if not _token_is_mounted(operator):
        volumes.append(_token_volume())
        sidecar["volumeMounts"].append({"name": TOKEN_VOLUME, "mountPath": ACCOUNT, "readOnly": True})
        operator.notes.append("mounted the service account's token for the sidecar alone")
    pod["containers"].append(sidecar)
    operator.notes.append(f"added the sidecar, on port {port}")
    if before.host_network:
        operator.notes.append(f"the pod uses hostNetwork, so port {port} must be free on the node")


def _ensure_probe(operator: Operator, pod: Manifest, sidecar: Manifest) -> None:
    port = next((port.get("containerPort") for port in sidecar.get("ports") or ()), DEFAULT_PORT)
    probes = [(container.get("startupProbe") or {}).get("httpGet") for container in pod["containers"]]
    if any(isinstance(probe, dict) and probe.get("port") in (port, NAME) for probe in probes):
        return
    gated = pod["containers"][_operator_container(operator)]
    if gated.get("startupProbe"):
        operator.notes.append(
            f"container {gated.get('name')} has a startupProbe of its own, so the gate's is on the sidecar; "
            "a restart of that container alone is not gated"
        )
        gated = sidecar
    gated["startupProbe"] = {
        "httpGet": {"path": "/ready?wait=9", "port": port},
        "periodSeconds": 1,
        "timeoutSeconds": 10,
        "failureThreshold": 60,
    }
    operator.notes.append(f"added the startupProbe to container {gated.get('name')}")


def _sidecar(port: int, pod: views.PodSpec) -> Manifest:
    env: list[Manifest] = [{"name": "READYGATE_LISTEN", "value": f":{port}"}]
    if pod.host_network:  # A node has many addresses.
        env.append({"name": "READYGATE_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
    return {
        "name": NAME,
        "image": "",
        "env": env,
        "ports": [{"name": NAME, "containerPort": port, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "160Mi"}},
        "securityContext": {
            "runAsNonRoot": True,
            # Otherwise no user is named, so that OpenShift can choose one.
            **({"runAsUser": USER} if pod.security_context.get("runAsUser") == 0 else {}),
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumeMounts": [{"name": NAME, "mountPath": DEFAULT_PATH.rpartition("/")[0], "readOnly": True}],
    }


def _token_volume() -> Manifest:
    namespace = {"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}
    sources = [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]
    return {"name": TOKEN_VOLUME, "projected": {"sources": sources}}


def _token_is_mounted(operator: Operator) -> bool:
    """False too where the manifests do not tell."""
    if (in_pod := operator.workload.pod.automount_service_account_token) is not None:
        return in_pod
    return any(account.get("automountServiceAccountToken") is not False for account in operator.account_manifests())


def _free_port(operator: Operator) -> int:
    """One that is mentioned nowhere: a port may be only in a probe, an argument or a Service."""
    template = operator.workload.manifest["spec"]["template"]
    mentioned = re.findall(r"[0-9]+", json.dumps([template, *(s.manifest["spec"] for s in operator.services)]))
    return next(port for port in itertools.count(DEFAULT_PORT) if str(port) not in mentioned)


def _operator_container(operator: Operator) -> int:
    template = operator.workload.spec.template
    default = template.metadata.annotations.get("kubectl.kubernetes.io/default-container")
    webhook_ports = {operator.local_port(client) for client in operator.all_clients}

    def rank(index: int) -> tuple[bool, ...]:
        container = template.spec.containers[index]
        serves_webhook = any(port.container_port in webhook_ports for port in container.ports)
        return container.name == default, serves_webhook, container.name == "manager", container.name not in _HELPERS

    return max(range(len(template.spec.containers)), key=rank)


def _child(parent: Manifest, key: str, empty: Any) -> Any:
    if parent.get(key) is None:
        parent[key] = empty
    return parent[key]
