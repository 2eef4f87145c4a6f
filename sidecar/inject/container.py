"""The sidecar's container, made to fit the pod that it joins."""

from sidecar.base.manifests import Manifest, name_of
from sidecar.inject.operator import Operator
from sidecar.kube.pod import ACCOUNT

NAME = "readygate"
TOKEN_VOLUME = "readygate-token"
USER = 65532


def sidecar_for(operator: Operator, port: int) -> tuple[Manifest, list[Manifest], list[str]]:
    """The container, the volumes that it needs, and notes for the user."""
    pod, volumes, mounts = operator.workload.pod, [], []
    notes = [f"added the sidecar, on port {port}"]
    env: list[Manifest] = [{"name": "READYGATE_LISTEN", "value": f":{port}"}]
    if pod.host_network:  # A node has many addresses.
        env.append({"name": "READYGATE_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
        notes.append(f"the pod uses hostNetwork, so port {port} must be free on the node")
    if not _token_is_mounted(operator):
        volumes.append(_token_volume())
        mounts.append({"name": TOKEN_VOLUME, "mountPath": ACCOUNT, "readOnly": True})
        notes.append("mounted the service account's token for the sidecar alone")
    sidecar = {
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
        "volumeMounts": mounts,
    }
    return sidecar, volumes, notes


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
    accounts = [m for m in operator.inventory.of("v1", "ServiceAccount") if name_of(m) == operator.workload.account]
    return any(account.get("automountServiceAccountToken") is not False for account in accounts)
