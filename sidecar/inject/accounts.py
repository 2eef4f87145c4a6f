"""What the roles and bindings in the input allow a service account to do to objects that have no namespace."""

from typing import Any

from sidecar.checks.objects import Object, WithMetadata
from sidecar.config.derived_checks import view
from sidecar.inject.inventory import Inventory
from sidecar.inject.views import RBAC, Binding
from sidecar.kube.resources import Resource

# Roles that every cluster has, and that cannot change a CRD or a webhook configuration.
_HARMLESS = ("admin", "edit", "view", "system:auth-delegator")


class _Rule(Object):
    api_groups: list[str] = []
    resources: list[str] = []
    resource_names: list[str] = []
    verbs: list[str] = []

    def allows(self, verbs: set[str], resource: Resource, name: str) -> bool:
        return (
            not {"*", *verbs}.isdisjoint(self.verbs)
            and not {"*", resource.group}.isdisjoint(self.api_groups)
            and not {"*", resource.plural}.isdisjoint(self.resources)
            and (not self.resource_names or name in self.resource_names)
        )


class _Role(WithMetadata):
    rules: list[_Rule] = []
    aggregation_rule: dict[str, Any] = {}


class Accounts:
    def __init__(self, inventory: Inventory) -> None:
        self._roles = {
            role.metadata.name: role for role in (view(m, _Role) for m in inventory.shipped(RBAC, "ClusterRole"))
        }
        self._bindings = [view(m, Binding) for m in inventory.shipped(RBAC, "ClusterRoleBinding", "RoleBinding")]

    def has_bindings(self, account: str) -> bool:
        return any(binding.binds(account) for binding in self._bindings)

    def may(self, account: str, verbs: set[str], resource: Resource, name: str) -> bool:
        """Whether it may use one of the verbs. A role whose rules are not in the input is taken to allow anything."""
        for binding in self._bindings:
            if (
                binding.kind == "ClusterRoleBinding"
                and binding.binds(account)
                and binding.role_ref.name not in _HARMLESS
            ):
                role = self._roles.get(binding.role_ref.name)
                if not role or role.aggregation_rule or any(rule.allows(verbs, resource, name) for rule in role.rules):
                    return True
        return False
