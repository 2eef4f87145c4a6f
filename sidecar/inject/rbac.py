"""The roles and bindings that grant what the gate needs, and nothing more."""

from collections import defaultdict
from collections.abc import Iterator

from sidecar.base.manifests import Manifest
from sidecar.checks.objects import PODS, SERVICES
from sidecar.config.loading import Config
from sidecar.inject.install import OfflineInstall
from sidecar.inject.operator import Operator
from sidecar.inject.views import RBAC, RBAC_GROUP
from sidecar.kube.resources import EVENTS, Permission


def objects_for(operator: Operator, config: Config) -> tuple[list[Manifest], list[str]]:
    """The objects, and notes for the user."""
    install, account, objects = OfflineInstall(operator, config.checks), operator.workload.account, []
    permissions = [needed for check in config.checks for needed in check.check.permissions(install)]
    permissions.append(EVENTS.permission(["create"], namespace=operator.namespace))
    for service in config.early_route:
        permissions.append(SERVICES.permission(["patch"], service, operator.namespace))
        permissions.append(PODS.permission(["list", "watch"], namespace=operator.namespace))

    notes = [f"added RBAC rules for service account {account}, which the operator uses too"]
    for spelling, guess in install.guesses.items():
        scope = "namespaced" if guess.namespaced else "cluster-wide"
        name = spelling.partition(".")[0]
        notes.append(
            f"RBAC takes {name} to be the {scope} {guess.full_name}; if that is wrong, the sidecar's log gives the rule"
        )
    for namespace in sorted({permission.namespace for permission in permissions}):
        if operator.is_in_csv and namespace not in ("", operator.namespace):
            notes.append(f"warning: OLM cannot make a Role in namespace {namespace}, so its rules cover the cluster")
        elif namespace not in ("", "default", operator.namespace):
            notes.append(f"a check needs a Role in namespace {namespace}, which must exist")
        kind = "Role" if namespace else "ClusterRole"
        role, binding = (operator.new_object(RBAC, k, namespace=namespace) for k in (kind, f"{kind}Binding"))
        role["rules"] = list(_rules([permission for permission in permissions if permission.namespace == namespace]))
        binding["roleRef"] = {"apiGroup": RBAC_GROUP, "kind": kind, "name": role["metadata"]["name"]}
        binding["subjects"] = [{"kind": "ServiceAccount", "name": account, "namespace": operator.namespace}]
        objects += [role, binding]
    return objects, notes


def _rules(permissions: list[Permission]) -> Iterator[Manifest]:
    """One rule for each resource, and then one rule for the resources that have the same verbs and names."""
    names: defaultdict[Permission, set[str]] = defaultdict(set)
    for permission in permissions:
        names[permission._replace(name="")].add(permission.name)
    plurals: defaultdict[tuple[str, tuple[str, ...], tuple[str, ...]], list[str]] = defaultdict(list)
    for permission, named in sorted(names.items()):
        plurals[permission.group, permission.verbs, () if "" in named else tuple(sorted(named))].append(
            permission.plural
        )
    for (group, verbs, listed), resources in plurals.items():
        rule = {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}
        yield rule | ({"resourceNames": list(listed)} if listed else {})
