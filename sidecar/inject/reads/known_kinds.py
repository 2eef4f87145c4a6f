"""Turns kubectl's spellings into resources with no cluster to ask."""

import re
from collections.abc import Iterator

from sidecar.kube.resources import Resource, spelled

# By group: KIND or KIND:SHORT_NAME, with a * before those that are in no namespace.
_BUILT_IN = {
    "": "Pod:po Service:svc ConfigMap:cm Secret ServiceAccount:sa PersistentVolumeClaim:pvc Endpoints:ep Event:ev "
    "ReplicationController:rc ResourceQuota:quota LimitRange:limits PodTemplate *Namespace:ns *Node:no "
    "*PersistentVolume:pv",
    "apps": "Deployment:deploy StatefulSet:sts DaemonSet:ds ReplicaSet:rs ControllerRevision",
    "batch": "Job CronJob:cj",
    "autoscaling": "HorizontalPodAutoscaler:hpa",
    "policy": "PodDisruptionBudget:pdb",
    "networking.k8s.io": "Ingress:ing NetworkPolicy:netpol *IngressClass *IPAddress:ip *ServiceCIDR",
    "discovery.k8s.io": "EndpointSlice",
    "coordination.k8s.io": "Lease",
    "rbac.authorization.k8s.io": "Role RoleBinding *ClusterRole *ClusterRoleBinding",
    "storage.k8s.io": "*StorageClass:sc *CSIDriver *CSINode *VolumeAttachment CSIStorageCapacity",
    "scheduling.k8s.io": "*PriorityClass:pc",
    "node.k8s.io": "*RuntimeClass",
    "certificates.k8s.io": "*CertificateSigningRequest:csr",
    "resource.k8s.io": "ResourceClaim ResourceClaimTemplate *DeviceClass *ResourceSlice",
    "apiextensions.k8s.io": "*CustomResourceDefinition:crd:crds",
    "apiregistration.k8s.io": "*APIService",
    "admissionregistration.k8s.io": "*ValidatingWebhookConfiguration *MutatingWebhookConfiguration "
    "*ValidatingAdmissionPolicy *ValidatingAdmissionPolicyBinding",
}
_VERSION = r"^v[0-9]+((alpha|beta)[0-9]+)?(\.|$)"


def find(spelling: str, known: list[Resource]) -> Resource | None:
    name, dot, _ = spelling.partition(".")
    return next(spelled(f"{name}{dot}{_group_in(spelling)}", known), None)


def guess(spelling: str, crd_names: list[str]) -> Resource:
    name, group = spelling.partition(".")[0], _group_in(spelling)
    # A kind's capital tells it from a plural.
    plural = name if name.islower() and re.search("[^s]s$", name) else _plural(name)
    groups = [crd.partition(".")[2] for crd in crd_names if crd.partition(".")[0] == plural]
    if not group and not groups:
        raise ValueError(f"{spelling!r} is neither built in nor in the manifests; write it as PLURAL.GROUP")
    return Resource(group or groups[0], "", plural, not re.match("cluster.{2}|.*classes$", plural))


def _group_in(spelling: str) -> str:
    return re.sub(_VERSION, "", spelling.partition(".")[2].lower())


def built_in() -> Iterator[Resource]:
    for group, entries in _BUILT_IN.items():
        for entry in entries.split():
            kind, *short_names = entry.lstrip("*").split(":")
            plural = "endpoints" if kind == "Endpoints" else _plural(kind)
            yield Resource(group, "", plural, not entry.startswith("*"), kind, tuple(short_names))


def _plural(kind: str) -> str:
    return re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|ch|sh)$", r"\1e", kind.lower())) + "s"
