"""Works out, from the manifests alone, which workload is the operator and what leads to it."""

from collections.abc import Iterator
from typing import TypeVar

from sidecar.base.addresses import is_dns_name
from sidecar.base.manifests import RENDER_FIRST, Document, Manifest, all_objects, annotation
from sidecar.checks.objects import (
    CRDS,
    WEBHOOK_CONFIGURATIONS,
    ClientConfig,
    Crd,
    ServiceReference,
    WebhookConfiguration,
)
from sidecar.config.derived_checks import is_a, view
from sidecar.inject import offline, views
from sidecar.kube.resources import Resource

CHECKSUM = "readygate/checksum"  # On the pod template.
OWNER = "readygate/workload"  # On each object that `inject` makes.

Editable = TypeVar("Editable", views.Workload, views.Service)


class Operator:
    def __init__(self, documents: list[Document], wanted: str, namespace: str) -> None:
        self.notes: list[str] = []
        self.objects = all_objects(documents)
        self.crds = [view(m, Crd) for m in self.objects if is_a(m, CRDS)]
        self.crd_names: list[str] = []  # Of every CRD that is checked, shipped or not.
        self.configurations = [
            view(m, WebhookConfiguration) for m in self.objects if any(is_a(m, r) for r in WEBHOOK_CONFIGURATIONS)
        ]
        self._clients = {("crd", crd.metadata.name): _conversion(crd) for crd in self.crds}
        for configuration in self.configurations:
            clients = self._clients.setdefault(("admission", configuration.metadata.name), [])
            clients += (hook.client_config for hook in configuration.webhooks)
        self.all_clients = [client for clients in self._clients.values() for client in clients]
        self._services = [_editable(m, views.Service) for m in self._of("v1", "Service")]
        self.workloads = [_editable(m, views.Workload) for m in self._of("apps/v1", "Deployment", "StatefulSet")]
        self.workload = self._choose(wanted)
        self.account = self.workload.pod.service_account_name or self.workload.pod.service_account or "default"
        self.namespace = self._find_namespace(namespace)
        self.services = [s for s in self._selecting(self.workload) if s.metadata.namespace in ("", self.namespace)]
        owners = (self._owner, _owner_of(self.config_map_of(self.workload) or {}) or self._owner)
        self.generated = [m for m in self.objects if _owner_of(m) in owners]

    def clients(self, kind: str, name: str) -> list[ClientConfig]:
        """The webhooks of a `crd` or `admission` check, as far as the manifests show them."""
        return self._clients.get((kind, name), [])

    def ships(self, kind: str, name: str) -> bool:
        """Whether those are all there will be. An empty configuration is filled in by its operator."""
        return (kind, name) in self._clients and (kind == "crd" or bool(self._clients[kind, name]))

    def has_service(self, reference: ServiceReference) -> bool:
        return any(
            (service.metadata.namespace or self.namespace, service.metadata.name)
            == (reference.namespace, reference.name)
            for service in self._services
        )

    def is_served_by(self, workload: views.Workload, check_name: str) -> bool:
        kind, _, name = check_name.partition("/")
        called = {(c.service.namespace, c.service.name) for c in self.clients(kind, name) if c.service}
        selecting = self._selecting(workload)
        return any((s.metadata.namespace or self.namespace, s.metadata.name) in called for s in selecting)

    def config_map_of(self, workload: views.Workload) -> Manifest | None:
        """The one that an earlier run made. It is found by the volume, since either may have been renamed."""
        mounted = {volume.config_map.name for volume in workload.pod.volumes if volume.config_map}
        for manifest in self._of("v1", "ConfigMap"):
            meta = _meta(manifest)
            if (
                _owner_of(manifest)
                and meta.name in mounted
                and _compatible(meta.namespace, workload.metadata.namespace)
            ):
                return manifest
        return None

    def service_for(self, client: ClientConfig) -> views.Service | None:
        """The Service through which the operator's own pod serves this webhook, if it does."""
        called = client.service and (client.service.namespace, client.service.name)
        return next((s for s in self.services if (self.namespace, s.metadata.name) == called), None)

    def local_port(self, client: ClientConfig) -> int | None:
        if not client.service or not (service := self.service_for(client)):
            return None
        pod, number = self.workload.pod, client.service.port
        named = {port.name: port.container_port for c in pod.init_containers + pod.containers for port in c.ports}
        for port in service.spec.ports:
            if (port.port, port.protocol) == (number, "TCP"):
                target = port.target_port or port.port
                if isinstance(target, str) and target not in named:
                    raise ValueError(f"Service {service.metadata.name} targets a port {target!r} that the pod lacks")
                return named[target] if isinstance(target, str) else target
        raise ValueError(f"a webhook calls port {number} of Service {service.metadata.name}, which has no such port")

    def webhook_services(self, resource: Resource, name: str) -> list[tuple[str, str]]:
        kind = "crd" if resource == CRDS else "admission"
        if not self.ships(kind, name):  # The operator makes it, most likely with a Service that selects its own pod.
            return [(self.namespace, service.metadata.name) for service in self.services]
        return [(c.service.namespace, c.service.name) for c in self.clients(kind, name) if c.service]

    def resource(self, spelling: str) -> Resource:
        return offline.resolve(spelling, self.crds, self.crd_names, self.notes)

    def account_manifests(self) -> list[Manifest]:
        return [m for m in self._of("v1", "ServiceAccount") if _meta(m).name == self.account]

    def new_object(self, api_version: str, kind: str, *, namespace: str | None) -> Manifest:
        """An object that belongs to the gate: in a namespace, or in none if it is the cluster's."""
        workload = self.workload.metadata
        metadata: Manifest = {"name": f"{workload.name[:243].rstrip('-.')}-readygate"}
        if namespace != self.namespace:  # Others may install the same operator beside it.
            metadata["name"] = f"readygate:{self.namespace}:{workload.name}"
        # Where the workload names no namespace, its objects follow it to the one given to kubectl.
        if namespace and (workload.namespace or namespace != self.namespace):
            metadata["namespace"] = namespace
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata | {"annotations": {OWNER: self._owner}}}

    @property
    def _owner(self) -> str:
        return "/".join(filter(None, [self.workload.metadata.namespace, self.workload.title]))

    def _of(self, api_version: str, *kinds: str) -> Iterator[Manifest]:
        return (m for m in self.objects if m["apiVersion"] == api_version and m["kind"] in kinds)

    def _selecting(self, workload: views.Workload) -> Iterator[views.Service]:
        labels = workload.spec.template.metadata.labels
        for service in self._services:
            selector = service.spec.selector
            same_namespace = _compatible(service.metadata.namespace, workload.metadata.namespace)
            if selector and same_namespace and all(labels.get(key) == value for key, value in selector.items()):
                yield service

    def _webhook_namespaces(self, workload: views.Workload) -> set[str]:
        """Where the webhooks that this workload serves expect it to be."""
        called = [client.service for client in self.all_clients if client.service]
        return {
            reference.namespace
            for service in self._selecting(workload)
            for reference in called
            if reference.name == service.metadata.name and _compatible(reference.namespace, service.metadata.namespace)
        }

    def _choose(self, wanted: str) -> views.Workload:
        if not (workloads := self.workloads):
            raise ValueError("there is no Deployment or StatefulSet in the input, so there is nothing to gate")
        if wanted:
            choices = [[w for w in workloads if wanted in _spellings(w)]]
        else:
            gated = [w for w in workloads if CHECKSUM in w.spec.template.metadata.annotations]
            choices = [workloads, gated, [w for w in workloads if self._webhook_namespaces(w)]]
        for choice in choices:
            if len(choice) == 1:
                return _checked(choice[0])
        problem = f"{wanted!r} does not name one workload" if wanted else "the input has several workloads"
        listed = ", ".join(_spellings(workload)[-1] for workload in workloads)
        raise ValueError(f"{problem}; choose with --deployment, from: {listed}")

    def _find_namespace(self, given: str) -> str:
        own = self.workload.metadata.namespace
        if given and own and given != own:
            raise ValueError(f"{self.workload.title} is in namespace {own}, not {given}; leave out -n")
        if given or own:
            return _checked_namespace(given or own)
        bindings = self._of("rbac.authorization.k8s.io/v1", "RoleBinding", "ClusterRoleBinding")
        subjects = [subject for binding in bindings for subject in view(binding, views.Binding).subjects]
        told = {s.namespace for s in subjects if (s.kind, s.name) == ("ServiceAccount", self.account)}
        told |= self._webhook_namespaces(self.workload) | {_meta(m).namespace for m in self.account_manifests()}
        told.discard("")
        if len(told) != 1:
            found = f"they name {' and '.join(sorted(told))}" if told else "RBAC needs it"
            raise ValueError(f"the manifests do not tell the operator's namespace ({found}); give it with -n")
        self.notes.append(f"the manifests point to namespace {min(told)}; install there, or give another with -n")
        return _checked_namespace(min(told))


def _conversion(crd: Crd) -> list[ClientConfig]:
    return [crd.conversion_webhook.client_config] if crd.conversion_webhook else []


def _editable(manifest: Manifest, into: type[Editable]) -> Editable:
    read = view(manifest, into)
    read.manifest = manifest
    return read


def _meta(manifest: Manifest) -> views.Meta:
    metadata = manifest.get("metadata") or {}
    return views.Meta(metadata.get("name") or "", metadata.get("namespace") or "")


def _owner_of(manifest: Manifest) -> object:
    return annotation(manifest, OWNER)


def _compatible(one: str, other: str) -> bool:
    return one == other or not one or not other


def _spellings(workload: views.Workload) -> list[str]:
    name, namespace = workload.metadata.name, workload.metadata.namespace
    return [name, workload.title, *([f"{namespace}/{workload.title}"] if namespace else [])]


def _checked(workload: views.Workload) -> views.Workload:
    if "{{" in "".join([workload.pod.service_account_name, *(c.image for c in workload.pod.containers)]):
        raise ValueError(f"{workload.title}: {RENDER_FIRST}")
    if not is_dns_name(workload.metadata.name) or not workload.pod.containers:
        raise ValueError(f"{workload.kind} {workload.metadata.name!r} needs a valid name and a container")
    return workload


def _checked_namespace(namespace: str) -> str:
    if not is_dns_name(namespace) or "." in namespace:
        raise ValueError(f"{namespace!r} cannot be a namespace's name; give the real one with -n")
    return namespace
