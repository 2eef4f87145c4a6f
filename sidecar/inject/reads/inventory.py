"""The objects in the input, sorted by what they are. Nothing here changes them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from sidecar.base.manifests import Manifest, annotation, name_of, namespace_of
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import (
    CRDS,
    SERVICES,
    WEBHOOK_CONFIGURATIONS,
    AdmissionWebhook,
    ClientConfig,
    Crd,
    Service,
    ServiceReference,
    WebhookConfiguration,
    WithMetadata,
)
from sidecar.checks.selectors import may_match
from sidecar.config.derived_checks import derived_checks, is_a, is_webhook_configuration, view
from sidecar.inject.reads import bundle
from sidecar.inject.reads.accounts import Accounts
from sidecar.inject.reads.fields import API_REGISTRATION, RBAC, ApiService, Workload, may_be_same_namespace
from sidecar.kube.resources import Resource
from sidecar.plugin.check import ConfiguredCheck

OWNER = "readygate/workload"  # An annotation on each object that `inject` makes.
GENERATED = "readygate/generated"  # A label on the same objects.
_WEBHOOK_WORDS = "hook|admission|inject"


class Inventory:
    def __init__(self, objects: list[Manifest], other_crds: Sequence[Manifest] = ()) -> None:
        """`other_crds` are not in the input. Those that a ClusterServiceVersion owns are part of its install."""
        self.objects = objects
        csvs = list(self.of(bundle.API_VERSION, bundle.KIND))
        if len(csvs) > 1:
            raise ValueError(f"gate one {bundle.KIND} at a time; the input has {', '.join(map(name_of, csvs))}")
        self.csv = bundle.Csv(csvs[0]) if csvs else None
        if self.csv:
            missing = self.csv.owned_crds - {name_of(m) for m in objects if is_a(m, CRDS)}
            shipped = [*(crd for crd in other_crds if name_of(crd) in missing), *objects]
            objects = self.objects = [*map(self.csv.as_installed, shipped), *self.csv.objects()]
        self.crds = {name_of(m): view(m, Crd) for m in objects if is_a(m, CRDS)}
        self.configurations = [view(m, WebhookConfiguration) for m in objects if is_webhook_configuration(m)]
        self.api_services = [view(m, ApiService) for m in self.of(API_REGISTRATION, "APIService")]
        self.workloads = [
            replace(view(m, Workload), manifest=m) for m in self.of("apps/v1", "Deployment", "StatefulSet", "DaemonSet")
        ]
        self._services_of: dict[int, list[Service]] = {id(workload): [] for workload in self.workloads}
        for service in (view(m, Service) for m in self.of("v1", "Service")):  # Only those of a workload are kept.
            for workload in self.workloads:
                is_beside = may_be_same_namespace(service.metadata.namespace, workload.metadata.namespace)
                if is_beside and service.spec.selects(workload.spec.template.metadata.labels):
                    self._services_of[id(workload)].append(service)
        self._clients = {("crd", name): conversion_clients(crd) for name, crd in self.crds.items()}
        for configuration in self.configurations:
            clients = self._clients.setdefault(("admission", configuration.metadata.name), [])
            clients += (hook.client_config for hook in configuration.webhooks)

    def require_owned_crds(self) -> None:
        if self.csv and (missing := self.csv.owned_crds - self.crds.keys()):
            raise ValueError(
                f"the {bundle.KIND} owns {', '.join(sorted(missing))}, which the input does not have; "
                "pass the bundle's folder of manifests with --crd"
            )

    @cached_property
    def derived_checks(self) -> list[tuple[Manifest, ConfiguredCheck]]:
        """Each CRD and webhook configuration, with its check."""
        found = []
        for manifest, configured in derived_checks(self.objects):
            check = configured.check
            if self.csv and isinstance(check, AdmissionCheck) and (selector := self.csv.selector_for(manifest)):
                services = tuple({reference.name: None for reference in references_of(self.clients_of(configured))})
                check = replace(check, name="", selector=selector, services=services)
            found.append((manifest, configured.with_check(check)))
        return found

    def is_in_csv(self, workload: Workload) -> bool:
        return bool(self.csv and any(workload.manifest is deployment for deployment in self.csv.deployments))

    def of(self, api_version: str, *kinds: str) -> Iterator[Manifest]:
        return (m for m in self.objects if m["apiVersion"] == api_version and m["kind"] in kinds)

    def shipped(self, api_version: str, *kinds: str) -> Iterator[Manifest]:
        """Without the objects that an earlier run made."""
        return (manifest for manifest in self.of(api_version, *kinds) if not annotation(manifest, OWNER))

    def clients(self, kind: str, name: str) -> list[ClientConfig]:
        """The webhooks of a `crd` or `admission` check, as far as the input shows them."""
        return self._clients.get((kind, name), [])

    def clients_of(self, configured: ConfiguredCheck) -> list[ClientConfig]:
        return [client for name in self.subjects_of(configured) for client in self.clients(configured.kind, name)]

    def subjects_of(self, configured: ConfiguredCheck) -> list[str]:
        """The names of the CRD or of the webhook configurations that a check is about."""
        if isinstance(check := configured.check, AdmissionCheck) and check.selector:
            return self.selected_by(check.selector)
        return [check.name] if isinstance(check, AdmissionCheck | CrdCheck) else []

    def selected_by(self, selector: str) -> list[str]:
        listed = [configuration.metadata for configuration in self.configurations]
        return sorted({m.name for m in listed if may_match(selector, m.labels, unknown_key=bundle.NAMESPACE_LABEL)})

    def shows_webhooks_of(self, configured: ConfiguredCheck) -> bool:
        """False also for an empty configuration, which its operator will fill in."""
        check = configured.check
        return check.name in self.crds if isinstance(check, CrdCheck) else bool(self.clients_of(configured))

    @cached_property
    def webhook_references(self) -> list[ServiceReference]:
        return references_of(client for clients in self._clients.values() for client in clients)

    @cached_property
    def required_webhooks(self) -> list[AdmissionWebhook]:
        """The admission webhooks that fail closed."""
        return [hook for configuration in self.configurations for hook in configuration.webhooks if not hook.fails_open]

    @cached_property
    def service_webhooks(self) -> list[AdmissionWebhook]:
        """The webhooks that can refuse the patch of an early route."""
        return [hook for hook in self.required_webhooks if hook.covers("UPDATE", SERVICES)]

    def webhooks_of(self, names: Sequence[str]) -> list[AdmissionWebhook]:
        return [hook for c in self.configurations if c.metadata.name in names for hook in c.webhooks]

    def selects(self, hook: AdmissionWebhook, resource: Resource, namespace: str, labels: Any) -> bool:
        """Whether the webhook's selectors take such an object. Its match conditions are CEL, and are not looked at."""
        shipped = [view(m, WithMetadata).metadata.labels for m in self.of("v1", "Namespace") if name_of(m) == namespace]
        namespace_labels = (shipped[0] if shipped else {}) | {"kubernetes.io/metadata.name": namespace}
        is_in_namespace = not resource.namespaced or hook.namespace_selector.matches(namespace_labels)
        return is_in_namespace and hook.object_selector.matches(labels if isinstance(labels, dict) else {})

    @cached_property
    def accounts(self) -> Accounts:
        roles, bindings = ("ClusterRole", "Role"), ("ClusterRoleBinding", "RoleBinding")
        return Accounts(self.shipped(RBAC, *roles), self.shipped(RBAC, *bindings))

    @cached_property
    def node_accounts(self) -> set[str]:
        """The accounts whose tokens are on every node."""
        return {workload.account for workload in self.workloads if workload.kind == "DaemonSet"}

    def may_register_webhooks(self, workload: Workload) -> bool:
        """Whether the workload seems to serve webhooks whose configuration it creates itself."""
        return any(map(webhook_ports, self.services_of(workload))) and any(
            self.accounts.surely_may_create(workload.account, resource) for resource in WEBHOOK_CONFIGURATIONS.values()
        )

    def services_of(self, workload: Workload) -> list[Service]:
        return self._services_of[id(workload)]

    def services_called_by(self, references: Sequence[ServiceReference]) -> Iterator[Manifest]:
        for manifest in self.of("v1", "Service"):
            name, namespace = name_of(manifest), namespace_of(manifest)
            if any(r.name == name and may_be_same_namespace(r.namespace, namespace) for r in references):
                yield manifest

    def served_by(self, workload: Workload, references: Sequence[ServiceReference]) -> list[ServiceReference]:
        """Those of the references that lead to this workload's pods."""
        return [r for service in self.services_of(workload) for r in references if refers_to(r, service)]


def webhook_ports(service: Service) -> list[int]:
    """The ports of a Service that look like a webhook's."""
    name = service.metadata.name
    if re.search(r"metrics(-service|-svc)?$", name):
        return []
    ports = [port for port in service.spec.ports if port.protocol == "TCP" and "metrics" not in port.name]
    likely = [port for port in ports if port.port == 443 or re.search(_WEBHOOK_WORDS, port.name)]
    is_only_port = len(ports) == 1 and re.search(_WEBHOOK_WORDS, name)
    return [port.port for port in (ports if is_only_port else likely)]


def conversion_clients(crd: Crd) -> list[ClientConfig]:
    return [crd.conversion_webhook.client_config] if crd.conversion_webhook else []


def references_of(clients: Iterable[ClientConfig]) -> list[ServiceReference]:
    return [client.service for client in clients if client.service]


def refers_to(reference: ServiceReference, service: Service) -> bool:
    metadata = service.metadata
    return reference.name == metadata.name and may_be_same_namespace(reference.namespace, metadata.namespace)
