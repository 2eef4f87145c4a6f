"""What the roles and bindings in the input allow a service account to do."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from sidecar.base.manifests import Manifest
from sidecar.checks.objects import LabelSelector, Object, WithMetadata
from sidecar.config.derived_checks import view
from sidecar.inject.reads.fields import Binding, may_be_same_namespace
from sidecar.kube.resources import Permission, Resource

WRITE, READ = {"patch", "update"}, {"get", "list", "watch"}
# Roles that every cluster has, and that cannot change a CRD or a webhook configuration.
_HARMLESS = ("admin", "edit", "view", "system:auth-delegator")


class _Rule(Object):
    api_groups: list[str] = []
    resources: list[str] = []
    resource_names: list[str] = []
    verbs: list[str] = []

    def allows(self, verbs: set[str], resource: Resource, name: str | None) -> bool:
        """Whether it allows one of the verbs. The name None stands for some object, and "" for all objects."""
        return (
            not {"*", *verbs}.isdisjoint(self.verbs)
            and not {"*", resource.group}.isdisjoint(self.api_groups)
            and not {"*", resource.plural}.isdisjoint(self.resources)
            and (not self.resource_names or name is None or name in self.resource_names)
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
        self._roles: defaultdict[tuple[str, str], list[_Role]] = defaultdict(list)
        self._cluster_roles = []
        for role in (view(manifest, _Role) for manifest in roles):
            self._roles[role.kind, role.metadata.name].append(role)
            if role.kind == "ClusterRole":
                self._cluster_roles.append(role)
        self._bindings: defaultdict[str, list[Binding]] = defaultdict(list)  # By the name of an account.
        self._group_bindings = []  # For all service accounts.
        for binding in (view(manifest, Binding) for manifest in bindings):
            for name in {subject.name for subject in binding.subjects if subject.kind == "ServiceAccount"}:
                self._bindings[name].append(binding)
            if any(s.kind == "Group" and s.name.startswith("system:serviceaccounts") for s in binding.subjects):
                self._group_bindings.append(binding)

    def has_bindings(self, account: str) -> bool:
        return bool(self._bindings[account] or self._group_bindings)

    def may(self, account: str, verbs: set[str], resource: Resource, name: str) -> bool:
        """Whether it may use one of the verbs on an object that has no namespace.

        A role whose rules are not all in the input is taken to allow anything.
        """
        for binding in [*self._bindings[account], *self._group_bindings]:
            if binding.kind == "ClusterRoleBinding" and binding.role_ref.name not in _HARMLESS:
                role = self._role_of(binding)
                is_unknown = not role or role.aggregation_rule.cluster_role_selectors
                if is_unknown or any(rule.allows(verbs, resource, name) for rule in self._rules_of(binding)):
                    return True
        return False

    def surely_may_create(self, account: str, resource: Resource) -> bool:
        """Whether it may create some object of a kind that has no namespace."""
        bindings = [binding for binding in self._bindings[account] if binding.kind == "ClusterRoleBinding"]
        return any(rule.allows({"create"}, resource, None) for binding in bindings for rule in self._rules_of(binding))

    def surely_may_use(self, account: str, verbs: set[str], crds: Iterable[str]) -> bool:
        """Whether a binding that names this account allows one of the verbs on the objects of one of the CRDs."""
        rules = [rule for binding in self._bindings[account] for rule in self._rules_of(binding)]
        return any(
            rule.allows(verbs, Resource(group, "", plural + part), "")
            for plural, _, group in (crd.partition(".") for crd in crds)
            for part in ("", "/status")
            for rule in rules
        )

    def missing_verbs(self, account: str, namespace: str, permission: Permission) -> tuple[str, ...]:
        """The verbs of the permission that the input does not show the account in that namespace to have."""
        rules = list(self._lasting_rules(account, namespace, permission.namespace))
        resource = Resource(permission.group, "", permission.plural)
        return tuple(
            verb for verb in permission.verbs if not any(r.allows({verb}, resource, permission.name) for r in rules)
        )

    def _lasting_rules(self, account: str, namespace: str, where: str) -> Iterator[_Rule]:
        for binding in self._bindings[account]:
            subjects = [s for s in binding.subjects if (s.kind, s.name) == ("ServiceAccount", account)]
            is_for_account = any(may_be_same_namespace(subject.namespace, namespace) for subject in subjects)
            applies = binding.kind == "ClusterRoleBinding" or (binding.metadata.namespace or namespace) == where
            if is_for_account and applies and not binding.is_hook:
                yield from self._rules_of(binding)

    def _role_of(self, binding: Binding) -> _Role | None:
        roles, namespace = self._roles[binding.role_ref.kind, binding.role_ref.name], binding.metadata.namespace
        beside = (r for r in roles if r.kind == "ClusterRole" or may_be_same_namespace(r.metadata.namespace, namespace))
        return next(beside, None)

    def _rules_of(self, binding: Binding) -> list[_Rule]:
        if not (role := self._role_of(binding)):
            return [_EVERYTHING] if binding.role_ref.name == "cluster-admin" else []
        selectors = role.aggregation_rule.cluster_role_selectors
        parts = [
            part for selector in selectors for part in self._cluster_roles if selector.matches(part.metadata.labels)
        ]
        return [rule for part in [role, *parts] for rule in part.rules]
