"""The roles and bindings that grant what the gate needs, and the policy that confines them."""

from collections import defaultdict
from collections.abc import Iterator

from sidecar.base.manifests import Manifest, name_of
from sidecar.checks.objects import PODS, SERVICES
from sidecar.checks.replacement import DEPLOYMENTS
from sidecar.config.loading import Config
from sidecar.inject.reads.accounts import READ
from sidecar.inject.reads.earlier_run import Sources
from sidecar.inject.reads.fields import RBAC, RBAC_GROUP
from sidecar.inject.reads.install import OfflineInstall
from sidecar.inject.reads.operator import Operator
from sidecar.inject.writes.admission_policy import policy_for
from sidecar.kube.resources import EVENTS, Permission


def early_route_permissions(operator: Operator, service: str) -> list[Permission]:
    patch = SERVICES.permission(["patch"], service, operator.namespace).confined()
    return [patch, PODS.permission(["list", "watch"], namespace=operator.namespace)]


def objects_for(operator: Operator, config: Config, sources: Sources) -> tuple[list[Manifest], list[str]]:
    """The objects, and notes for the user. The policy comes first, so that kubectl applies it before the roles."""
    install, account = OfflineInstall(operator, config.checks), operator.workload.account
    needs = [needed for check in config.checks for needed in check.check.permissions(install)]
    needs += (needed for service in config.early_route for needed in early_route_permissions(operator, service))
    needs.append(EVENTS.permission(["create"], namespace=operator.namespace))
    if config.deployment:
        needs.append(DEPLOYMENTS.permission(["get"], config.deployment, operator.namespace))
    # A write that the account has already is not granted again, so the policy cannot take it for the gate's.
    permissions = [needed for needed in needs if READ.issuperset(needed.verbs)]
    permissions += filter(None, (operator.lacks(needed) for needed in needs if not READ.issuperset(needed.verbs)))
    writes = [permission for permission in permissions if permission.is_confined]

    notes = [f"added RBAC rules for service account {account}, which the operator uses too"]
    objects = [] if operator.is_in_csv else policy_for(operator, writes)
    if objects:
        notes.append(f"added the admission policy {name_of(objects[0])}, which confines the writes in those rules")
    elif writes:
        notes.append(_unconfined_writes(writes, sources))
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


def _unconfined_writes(writes: list[Permission], sources: Sources) -> str:
    """A bundle cannot hold a policy. Raises ValueError unless the user has asked for these writes."""
    for write in writes:
        is_for_route = (write.group, write.plural) == ("", "services")
        flag, is_given = (
            ("--early-route", sources.early_route) if is_for_route else ("--dry-run-checks", sources.dry_run)
        )
        if not is_given:
            raise ValueError(
                f"the checks need `{'` and `'.join(write.verbs)}` on {write.plural}, and a bundle cannot hold the "
                f"policy that confines this; pass {flag} to grant it anyway, or leave that check out"
            )
    plurals = ", ".join(sorted({write.plural for write in writes}))
    return (
        f"warning: a bundle cannot hold a policy, so the account can really write {plurals}, perhaps in any namespace"
    )


def _rules(permissions: list[Permission]) -> Iterator[Manifest]:
    """One rule for each resource, and then one rule for the resources that have the same verbs and names."""
    names: defaultdict[Permission, set[str]] = defaultdict(set)
    for permission in permissions:
        names[permission._replace(name="", is_confined=False)].add(permission.name)
    plurals: defaultdict[tuple[str, tuple[str, ...], tuple[str, ...]], list[str]] = defaultdict(list)
    for permission, named in sorted(names.items()):
        plurals[permission.group, permission.verbs, () if "" in named else tuple(sorted(named))].append(
            permission.plural
        )
    for (group, verbs, listed), resources in plurals.items():
        rule = {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}
        yield rule | ({"resourceNames": list(listed)} if listed else {})
