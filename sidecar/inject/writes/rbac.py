"""The roles and bindings that grant what the gate needs, and the policy that confines them."""

from collections import defaultdict
from collections.abc import Iterator

from sidecar.base.manifests import Manifest, name_of
from sidecar.inject.reads.fields import RBAC, RBAC_GROUP
from sidecar.inject.reads.operator import Operator
from sidecar.inject.writes.admission_policy import policy_for
from sidecar.inject.writes.new_object import new_object
from sidecar.kube.resources import Permission


def roles_for(operator: Operator, permissions: list[Permission]) -> tuple[list[Manifest], list[str]]:
    """The objects, and notes for the user. The policy comes first, so that kubectl applies it before the roles."""
    account = operator.workload.account
    notes = [f"added RBAC rules for service account {account}, which the operator uses too"]
    writes = [permission for permission in permissions if permission.is_confined]
    objects = [] if operator.is_in_csv else policy_for(operator, writes)
    if objects:
        notes.append(f"added the admission policy {name_of(objects[0])}, which confines the writes in those rules")
    for namespace in sorted({permission.namespace for permission in permissions}):
        if operator.is_in_csv and namespace not in ("", operator.namespace):
            notes.append(f"warning: OLM cannot make a Role in namespace {namespace}, so its rules cover the cluster")
        elif namespace not in ("", "default", operator.namespace):
            notes.append(f"a check needs a Role in namespace {namespace}, which must exist")
        kind = "Role" if namespace else "ClusterRole"
        role, binding = (new_object(operator, RBAC, k, namespace=namespace) for k in (kind, f"{kind}Binding"))
        role["rules"] = list(_rules([permission for permission in permissions if permission.namespace == namespace]))
        binding["roleRef"] = {"apiGroup": RBAC_GROUP, "kind": kind, "name": role["metadata"]["name"]}
        binding["subjects"] = [{"kind": "ServiceAccount", "name": account, "namespace": operator.namespace}]
        objects += [role, binding]
    return objects, notes


def _rules(permissions: list[Permission]) -> Iterator[Manifest]:
    """One rule for each resource, and then one rule for the resources that have the same verbs and names."""
    names: defaultdict[Permission, set[str]] = defaultdict(set)
    for permission in permissions:
        names[permission._replace(name="", is_confined=False)].add(permission.name)
    plurals: defaultdict[tuple[str, tuple[str, ...], tuple[str, ...]], list[str]] = defaultdict(list)
    for permission, named in sorted(names.items()):
        listed = () if "" in named else tuple(sorted(named))  # The empty name stands for all objects.
        plurals[permission.group, permission.verbs, listed].append(permission.plural)
    for (group, verbs, listed), resources in plurals.items():
        rule = {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}
        yield rule | ({"resourceNames": list(listed)} if listed else {})
