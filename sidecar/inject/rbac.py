"""The roles and bindings that grant some permissions and nothing more."""

from collections import defaultdict
from collections.abc import Iterator

from sidecar.base.manifests import Manifest
from sidecar.inject.operator import Operator
from sidecar.kube.resources import Permission

GROUP = "rbac.authorization.k8s.io"


def objects_for(operator: Operator, permissions: list[Permission]) -> Iterator[Manifest]:
    operator.notes.append(f"granted what the checks need to service account {operator.account}, which the pod shares")
    for namespace in sorted({permission.namespace for permission in permissions}):
        if namespace not in ("", "default", operator.namespace):
            operator.notes.append(f"a check needs a Role in namespace {namespace}, which must exist")
        kind = "Role" if namespace else "ClusterRole"
        role, binding = (operator.new_object(f"{GROUP}/v1", k, namespace=namespace) for k in (kind, f"{kind}Binding"))
        yield role | {"rules": list(_rules([p for p in permissions if p.namespace == namespace]))}
        yield binding | {
            "roleRef": {"apiGroup": GROUP, "kind": kind, "name": role["metadata"]["name"]},
            "subjects": [{"kind": "ServiceAccount", "name": operator.account, "namespace": operator.namespace}],
        }


def _rules(permissions: list[Permission]) -> Iterator[Manifest]:
    names: defaultdict[Permission, set[str]] = defaultdict(set)
    for permission in permissions:
        names[permission._replace(name="")].add(permission.name)
    for permission, named in sorted(names.items()):
        yield permission.rule() | ({} if "" in named else {"resourceNames": sorted(named)})
