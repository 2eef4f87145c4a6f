"""The objects in the input, sorted by what they are. Nothing here changes them."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from sidecar.base.manifests import Manifest, annotation, name_of
from sidecar.checks.objects import CRDS, ClientConfig, Crd, Service, ServiceReference, WebhookConfiguration
from sidecar.config.derived_checks import is_a, is_webhook_configuration, view
from sidecar.inject.views import ApiService, Workload

API_REGISTRATION = "apiregistration.k8s.io/v1"
OWNER = "readygate/workload"  # On each object that `inject` makes.


class Inventory:
    def __init__(self, objects: list[Manifest]) -> None:
        self.objects = objects
        self.crds = {name_of(m): view(m, Crd) for m in objects if is_a(m, CRDS)}
        self.configurations = [view(m, WebhookConfiguration) for m in objects if is_webhook_configuration(m)]
        self.api_services = [view(m, ApiService) for m in self.of(API_REGISTRATION, "APIService")]
        self.services = [view(m, Service) for m in self.of("v1", "Service")]
        self.workloads = [
            replace(view(m, Workload), manifest=m) for m in self.of("apps/v1", "Deployment", "StatefulSet")
        ]
        self._clients = {("crd", name): conversion_clients(crd) for name, crd in self.crds.items()}
        for configuration in self.configurations:
            clients = self._clients.setdefault(("admission", configuration.metadata.name), [])
            clients += (hook.client_config for hook in configuration.webhooks)

    def of(self, api_version: str, *kinds: str) -> Iterator[Manifest]:
        return (m for m in self.objects if m["apiVersion"] == api_version and m["kind"] in kinds)

    def shipped(self, api_version: str, *kinds: str) -> Iterator[Manifest]:
        """Without the objects that an earlier run made."""
        return (manifest for manifest in self.of(api_version, *kinds) if not annotation(manifest, OWNER))

    def clients(self, kind: str, name: str) -> list[ClientConfig]:
        """The webhooks of a `crd` or `admission` check, as far as the input shows them."""
        return self._clients.get((kind, name), [])

    def shows_webhooks_of(self, kind: str, name: str) -> bool:
        """False also for an empty configuration, which its operator will fill in."""
        return (kind, name) in self._clients and (kind == "crd" or bool(self._clients[kind, name]))

    def webhook_references(self) -> list[ServiceReference]:
        return references_of(client for clients in self._clients.values() for client in clients)

    def services_of(self, workload: Workload) -> list[Service]:
        return [
            service
            for service in self.services
            if service.spec.selects(workload.spec.template.metadata.labels)
            and may_be_same_namespace(service.metadata.namespace, workload.metadata.namespace)
        ]

    def served_by(self, workload: Workload, references: Sequence[ServiceReference]) -> list[ServiceReference]:
        """Those of the references that lead to this workload's pods."""
        return [r for service in self.services_of(workload) for r in references if refers_to(r, service)]


def conversion_clients(crd: Crd) -> list[ClientConfig]:
    return [crd.conversion_webhook.client_config] if crd.conversion_webhook else []


def references_of(clients: Iterable[ClientConfig]) -> list[ServiceReference]:
    return [client.service for client in clients if client.service]


def refers_to(reference: ServiceReference, service: Service) -> bool:
    metadata = service.metadata
    return reference.name == metadata.name and may_be_same_namespace(reference.namespace, metadata.namespace)


def may_be_same_namespace(one: str, other: str) -> bool:
    """An object that names no namespace goes to the namespace that is given to kubectl."""
    return one == other or not one or not other
