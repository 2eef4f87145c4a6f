"""What the roles and bindings in the input allow a service account to do."""

from collections.abc import Iterable

import msgspec

from sidecar.base.manifests import Manifest
from sidecar.checks.objects import LabelSelector, Object, WithMetadata
from sidecar.config.derived_checks import view
from sidecar.inject.views import Binding
from sidecar.kube.resources import Resource

WRITE, READ = {"patch", "update"}, {"get", "list", "watch"}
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


class _Aggregation(Object):
    cluster_role_selectors: list[LabelSelector] = []


class _Role(WithMetadata):
    kind: str
    rules: list[_Rule] = []
    aggregation_rule: _Aggregation = msgspec.field(default_factory=_Aggregation)


_EVERYTHING = _Rule(["*"], ["*"], [], ["*"])


class Accounts:
    def __init__(self, roles: Iterable[Manifest], bindings: Iterable[Manifest]) -> None:
        self._roles = {(role.kind, role.metadata.name): role for role in (view(m, _Role) for m in roles)}
        self._bindings = [view(manifest, Binding) for manifest in bindings]

    def has_bindings(self, account: str) -> bool:
        return any(binding.binds(account) for binding in self._bindings)

    def may(self, account: str, verbs: set[str], resource: Resource, name: str) -> bool:
        """Whether it may use one of the verbs on an object that has no namespace.

        A role whose rules are not all in the input is taken to allow anything.
        """
        for binding in self._bindings:
            if (
                binding.kind == "ClusterRoleBinding"
                and binding.binds(account)
                and binding.role_ref.name not in _HARMLESS
            ):
                role = self._roles.get(("ClusterRole", binding.role_ref.name))
                is_unknown = not role or role.aggregation_rule.cluster_role_selectors
                if is_unknown or any(rule.allows(verbs, resource, name) for rule in self._rules_of(binding)):
                    return True
        return False

    def surely_may_create(self, account: str, resource: Resource) -> bool:
        """Whether it may create some object of a kind that has no namespace."""
        bindings = [b for b in self._bindings if b.kind == "ClusterRoleBinding" and b.names(account)]
        rules = [rule for binding in bindings for rule in self._rules_of(binding)]
        return any(rule.allows({"create"}, resource, name) for rule in rules for name in ["", *rule.resource_names])

    def surely_may_use(self, account: str, verbs: set[str], crds: Iterable[str]) -> bool:
        """Whether a binding that names this account allows one of the verbs on the objects of one of the CRDs."""
        rules = [rule for binding in self._bindings if binding.names(account) for rule in self._rules_of(binding)]
        return any(
            rule.allows(verbs, Resource(group, "", plural + part), "")
            for plural, _, group in (crd.partition(".") for crd in crds)
            for part in ("", "/status")
            for rule in rules
        )

    def _rules_of(self, binding: Binding) -> list[_Rule]:
        if not (role := self._roles.get((binding.role_ref.kind, binding.role_ref.name))):
            return [_EVERYTHING] if binding.role_ref.name == "cluster-admin" else []
        selectors = role.aggregation_rule.cluster_role_selectors
        parts = [part for part in self._roles.values() if any(s.matches(part.metadata.labels) for s in selectors)]
        return [rule for part in [role, *parts] for rule in part.rules]
