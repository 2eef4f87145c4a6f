"""The permissions that a gate needs."""

from sidecar.checks.objects import PODS, SERVICES
from sidecar.checks.replacement import DEPLOYMENTS
from sidecar.config.loading import Config
from sidecar.inject.reads.accounts import READ
from sidecar.inject.reads.earlier_run import Sources
from sidecar.inject.reads.install import OfflineInstall
from sidecar.inject.reads.operator import Operator
from sidecar.kube.resources import EVENTS, Permission


def early_route_permissions(operator: Operator, service: str) -> list[Permission]:
    patch = SERVICES.permission(["patch"], service, operator.namespace).confined()
    return [patch, PODS.permission(["list", "watch"], namespace=operator.namespace)]


def permissions_for(operator: Operator, config: Config, sources: Sources) -> tuple[list[Permission], list[str]]:
    """The permissions, and notes for the user."""
    install = OfflineInstall(operator, config.checks)
    needs = [needed for check in config.checks for needed in check.check.permissions(install)]
    needs += (needed for service in config.early_route for needed in early_route_permissions(operator, service))
    needs.append(EVENTS.permission(["create"], namespace=operator.namespace))
    if config.deployment:
        needs.append(DEPLOYMENTS.permission(["get"], config.deployment, operator.namespace))
    # A write that the account has already is not granted again, so the policy cannot take it for the gate's.
    permissions = [needed for needed in needs if READ.issuperset(needed.verbs)]
    permissions += filter(None, (operator.lacks(needed) for needed in needs if not READ.issuperset(needed.verbs)))

    notes = []
    if operator.is_in_csv and (writes := [permission for permission in permissions if permission.is_confined]):
        notes.append(_unconfined_writes(writes, sources))
    for spelling, guess in install.guesses.items():
        scope = "namespaced" if guess.namespaced else "cluster-wide"
        name = spelling.partition(".")[0]
        notes.append(
            f"RBAC takes {name} to be the {scope} {guess.full_name}; if that is wrong, the sidecar's log gives the rule"
        )
    return permissions, notes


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
