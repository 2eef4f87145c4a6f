"""The objects in the input, and how they belong together. Each question is a lookup, and not a search of the input."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from msgspec.structs import replace

from sidecar.base.manifests import Manifest, annotation, name_of, namespace_of
from sidecar.checks.objects import CRDS, Crd, LabelSelector, Service, ServiceReference
from sidecar.config.derived_checks import is_a, view
from sidecar.inject.reads import bundle
from sidecar.inject.reads.accounts import Accounts
from sidecar.inject.reads.fields import API_REGISTRATION, OWNER, RBAC, ApiService, Workload, may_be_same_namespace
from sidecar.inject.reads.known_kinds import built_in
from sidecar.kube.resources import Resource

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> defaultdict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


class Inventory:
    def __init__(self, objects: list[Manifest], other_crds: Sequence[Manifest] = ()) -> None:
        """`other_crds` are not in the input. Those that a ClusterServiceVersion owns are part of its install."""
        self.csv = bundle.csv_in(objects)
        self.objects = self.csv.as_installed(objects, other_crds) if self.csv else objects
        self._by_name = grouped(self.objects, name_of)
        self.crds = {name_of(manifest): view(manifest, Crd) for manifest in self.objects if is_a(manifest, CRDS)}
        self.api_services = [replace(view(m, ApiService), manifest=m) for m in self.of(API_REGISTRATION, "APIService")]

        listed = self.of("apps/v1", "Deployment", "StatefulSet", "DaemonSet")
        self._copies = grouped((replace(view(m, Workload), manifest=m) for m in listed), lambda w: w.full_title)
        # One copy stands for all. It is one with a gate, or else the last, which is what kubectl leaves.
        self.workloads = [next((c for c in copies if c.is_gated), copies[-1]) for copies in self._copies.values()]
        self._by_label: defaultdict[tuple[str, str], list[Workload]] = defaultdict(list)
        for workload in self.workloads:
            for key, value in workload.spec.template.metadata.labels.items():
                self._by_label[key, str(value)].append(workload)

        self.services_of: dict[Workload, list[Service]] = {workload: [] for workload in self.workloads}
        self._behind_service: defaultdict[str, list[tuple[str, Workload]]] = defaultdict(list)  # With its namespace.
        for service in (view(manifest, Service) for manifest in self.of("v1", "Service")):
            name, namespace, selector = service.metadata.name, service.metadata.namespace, service.spec.selector
            for workload in self.selected_by(LabelSelector(selector), namespace) if selector else ():
                self.services_of[workload].append(service)
                self._behind_service[name].append((namespace, workload))

    def of(self, api_version: str, *kinds: str) -> Iterator[Manifest]:
        """This one does search the input, so do not call it for each workload."""
        return (m for m in self.objects if m["apiVersion"] == api_version and m["kind"] in kinds)

    def shipped(self, api_version: str, *kinds: str) -> Iterator[Manifest]:
        """Without the objects that an earlier run made."""
        return (manifest for manifest in self.of(api_version, *kinds) if not annotation(manifest, OWNER))

    def named(self, api_version: str, kind: str, name: str, namespace: str = "") -> list[Manifest]:
        found = [m for m in self._by_name.get(name, ()) if m["kind"] == kind and m["apiVersion"] == api_version]
        return [manifest for manifest in found if may_be_same_namespace(namespace_of(manifest), namespace)]

    def selected_by(self, selector: LabelSelector, namespace: str) -> list[Workload]:
        """The workloads whose pods match. Only those with the selector's rarest label are looked at."""
        groups = (self._by_label.get((key, str(value)), []) for key, value in selector.match_labels.items())
        return [
            workload
            for workload in min(groups, key=len, default=self.workloads)
            if may_be_same_namespace(workload.metadata.namespace, namespace)
            and selector.matches(workload.spec.template.metadata.labels)
        ]

    def servers_of(self, reference: ServiceReference) -> list[Workload]:
        """The workloads that the Service leads to."""
        behind = self._behind_service.get(reference.name, ())
        return [workload for namespace, workload in behind if may_be_same_namespace(namespace, reference.namespace)]

    def copies_of(self, workload: Workload) -> list[Manifest]:
        copies = [copy.manifest for copy in self._copies[workload.full_title]]
        if any(copy != workload.manifest for copy in copies):
            raise ValueError(f"{workload.full_title} is in the input twice, with different contents; remove one")
        return copies

    def is_in_csv(self, workload: Workload) -> bool:
        return bool(self.csv and any(workload.manifest is deployment for deployment in self.csv.deployments))

    @cached_property
    def by_owner(self) -> dict[str, list[Manifest]]:
        """The objects that an earlier run made, by the workload that they are for."""
        return grouped((m for m in self.objects if annotation(m, OWNER)), lambda m: annotation(m, OWNER))

    @cached_property
    def resources(self) -> list[Resource]:
        return [*built_in(), *(crd.resource() for crd in self.crds.values())]

    @cached_property
    def accounts(self) -> Accounts:
        roles, bindings = ("ClusterRole", "Role"), ("ClusterRoleBinding", "RoleBinding")
        return Accounts(self.shipped(RBAC, *roles), self.shipped(RBAC, *bindings))

    @cached_property
    def node_accounts(self) -> set[str]:
        """The accounts whose tokens are on every node."""
        return {workload.account for workload in self.workloads if workload.kind == "DaemonSet"}
