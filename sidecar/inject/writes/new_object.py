"""The name, namespace and marks of an object that belongs to a gate."""

from sidecar.base.manifests import Manifest, annotation
from sidecar.inject.reads.fields import OWNER, RBAC, SYNC_WAVE
from sidecar.inject.reads.operator import Operator


def new_object(operator: Operator, api_version: str, kind: str, *, namespace: str) -> Manifest:
    """With an empty namespace it belongs to the cluster."""
    workload, name = operator.workload, _unique_name(operator)
    is_beside_workload = namespace == operator.namespace
    if is_beside_workload:
        name = f"{name[:243].rstrip('-.')}-readygate"
    elif api_version == RBAC:  # The name has the namespace, because others may install the same operator elsewhere.
        name = f"readygate:{operator.namespace}:{name}"
    else:  # Only RBAC allows a colon.
        name = f"readygate.{operator.namespace}.{name}"[:253].rstrip("-.")
    metadata: Manifest = {"name": name}
    # If the workload names no namespace, its objects follow it to the namespace that is given to kubectl.
    follows_workload = is_beside_workload and not workload.metadata.namespace and not operator.writes_namespace
    if namespace and not follows_workload:
        metadata["namespace"] = namespace
    annotations = {OWNER: workload.full_title}
    if wave := annotation(workload.manifest, SYNC_WAVE):  # The pod needs the object in order to be Ready.
        annotations[SYNC_WAVE] = wave
    metadata |= {"labels": {"readygate/generated": "true"}, "annotations": annotations}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


def _unique_name(operator: Operator) -> str:
    name, kind = operator.workload.metadata.name, operator.workload.kind
    if kind != "Deployment" and operator.shares.gated_names[name] > 1:
        return f"{name}-{kind.lower()}"
    return name
