"""The sidecar's container, made to fit the pod that it joins."""

import itertools
import json
import re

from sidecar.base.addresses import DEFAULT_PORT, UNIX
from sidecar.base.manifests import Manifest
from sidecar.inject.decides.resources import sidecar_resources
from sidecar.inject.reads.api_access import KUBECONFIG, api_access, uses_kubeconfig
from sidecar.inject.reads.fields import NAME, PodSpec
from sidecar.inject.reads.operator import Operator
from sidecar.kube.pod import ACCOUNT

TOKEN_VOLUME = "readygate-token"
USER = 65532
LISTEN = "READYGATE_LISTEN"


def sidecar_for(operator: Operator, *, with_resources: bool) -> tuple[Manifest, list[Manifest], list[str]]:
    """The container, the volumes that it needs, and notes for the user."""
    pod, access, volumes = operator.workload.pod, api_access(operator), []
    mounts = list(access.mounts)
    if pod.host_network:
        # A port would be the node's, so a second pod could not start there. Under hostIPC, /dev/shm is the node's too.
        env = [_field("READYGATE_POD_UID", "metadata.uid")]
        env.append({"name": LISTEN, "value": f"{UNIX}/dev/shm/readygate-$(READYGATE_POD_UID).sock"})
        ports, notes = [], ["added the sidecar; the pod uses hostNetwork, so it listens on a Unix socket"]
    else:
        port = _free_port(operator)
        env, ports = [{"name": LISTEN, "value": f":{port}"}], [{"name": NAME, "containerPort": port, "protocol": "TCP"}]
        notes = [f"added the sidecar, on port {port}"]
    if uses_kubeconfig(operator):
        notes.append("warning: the sidecar uses the operator's kubeconfig, whose user must have the gate's permissions")
    elif any(variable["name"] != KUBECONFIG for variable in access.env):
        notes.append("the sidecar uses the operator's address for the API server")
    if not _token_is_mounted(operator):
        volumes.append(_token_volume())
        mounts.append({"name": TOKEN_VOLUME, "mountPath": ACCOUNT, "readOnly": True})
        notes.append("mounted the service account's token for the sidecar alone")
    fields = {
        "env": [*env, _field("READYGATE_POD_IP", "status.podIP"), *access.env],
        "envFrom": access.env_from,
        "ports": ports,
        "resources": sidecar_resources(operator) if with_resources else {},
        "securityContext": {
            "runAsNonRoot": True,
            # Otherwise no user is named, so that OpenShift can choose one.
            **({"runAsUser": USER} if pod.security_context.get("runAsUser") == 0 else {}),
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
            # Pod Security `restricted` needs a profile, and some of OpenShift's constraints refuse any profile.
            **({"seccompProfile": {"type": "RuntimeDefault"}} if _sets_seccomp_profile(pod) else {}),
        },
        "volumeMounts": mounts,
    }
    return {"name": NAME, "image": ""} | {key: value for key, value in fields.items() if value}, volumes, notes


def _sets_seccomp_profile(pod: PodSpec) -> bool:
    contexts = [pod.security_context, *(c.security_context for c in [*pod.init_containers, *pod.containers])]
    return any("seccompProfile" in context for context in contexts)


def _field(name: str, path: str) -> Manifest:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def _free_port(operator: Operator) -> int:
    """A port that is mentioned nowhere. A port in use may appear only in a probe, an argument or a Service."""
    template = operator.workload.manifest["spec"]["template"]
    targets = [port.target_port or port.port for service in operator.services for port in service.spec.ports]
    mentioned = re.findall(r"[0-9]+", json.dumps([template, targets]))
    return next(port for port in itertools.count(DEFAULT_PORT) if str(port) not in mentioned)


def _token_volume() -> Manifest:
    namespace = {"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}
    sources = [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]
    return {"name": TOKEN_VOLUME, "projected": {"sources": sources}}


def _token_is_mounted(operator: Operator) -> bool:
    """False also where the manifests do not tell."""
    if (in_pod := operator.workload.pod.automount_service_account_token) is not None:
        return in_pod
    accounts = operator.inventory.named("v1", "ServiceAccount", operator.workload.account)
    return any(account.get("automountServiceAccountToken") is not False for account in accounts)
