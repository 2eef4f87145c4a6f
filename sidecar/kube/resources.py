"""Kubernetes resources, their spellings, and the permissions to use them."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

READ = ("get", "list", "watch")


class Resource(NamedTuple):
    """A collection in the Kubernetes API, such as `Resource("apps", "v1", "deployments")`."""

    group: str
    version: str
    plural: str
    namespaced: bool = True
    kind: str = ""
    aliases: tuple[str, ...] = ()
    has_status: bool = False

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".lstrip("/")

    @property
    def full_name(self) -> str:
        return f"{self.plural}.{self.group}".rstrip(".")

    @property
    def root(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}"

    def path(self, namespace: str = "", name: str = "") -> str:
        scope = ["namespaces", namespace] if self.namespaced and namespace else []
        return "/".join([self.root, *(quote(part, safe="") for part in [*scope, self.plural, name] if part)])

    def permission(self, verbs: Iterable[str] = READ, name: str = "", namespace: str = "") -> "Permission":
        return Permission(self.group, self.plural, tuple(verbs), name, namespace if self.namespaced else "")


def spelled(spelling: str, resources: Iterable[Resource]) -> Iterator[Resource]:
    """The resources that kubectl would take `NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP` to mean."""
    name, dot, rest = spelling.lower().partition(".")
    for resource in resources:
        if name in (resource.plural, resource.kind.lower(), *resource.aliases) and (
            not dot or rest in (resource.group, f"{resource.version}.{resource.group}")
        ):
            yield resource


def spelling_of(manifest: dict[str, Any]) -> str:
    group, _, version = manifest["apiVersion"].rpartition("/")
    return f"{manifest['kind']}.{version}.{group}"


class Permission(NamedTuple):
    """One RBAC rule. With no name it covers all objects; with no namespace, the whole cluster."""

    group: str
    plural: str
    verbs: tuple[str, ...] = READ
    name: str = ""
    namespace: str = ""
    is_confined: bool = False  # Whether it is only for dry runs and for the early route, which a policy can enforce.

    def confined(self) -> "Permission":
        return self._replace(is_confined=True)

    def rule(self) -> dict[str, list[str]]:
        names = {"resourceNames": [self.name]} if self.name else {}
        return {"apiGroups": [self.group], "resources": [self.plural], **names, "verbs": list(self.verbs)}

    def remedy(self) -> str:
        role = f"Role in namespace {self.namespace}" if self.namespace else "ClusterRole"
        return f"add this rule to a {role} that is bound to this account: {json.dumps(self.rule())}"


EVENTS = Resource("", "v1", "events")
ENDPOINT_SLICES = Resource("discovery.k8s.io", "v1", "endpointslices")

# What it takes to ask each API server. It is granted for the whole cluster, by name, so that no manifest
# needs an object in the `default` namespace.
LIST_API_SERVERS = ENDPOINT_SLICES.permission(["get"], "kubernetes")
