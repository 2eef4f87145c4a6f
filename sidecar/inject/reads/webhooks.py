"""The admission and conversion webhooks in the input, and the checks that are about them."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from sidecar.base.manifests import Manifest, name_of
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import (
    CRDS,
    WEBHOOK_CONFIGURATIONS,
    AdmissionWebhook,
    Service,
    ServiceReference,
    WebhookConfiguration,
    WithMetadata,
)
from sidecar.checks.selectors import may_match
from sidecar.config.derived_checks import derived_checks, is_a, is_webhook_configuration, view
from sidecar.inject.reads.bundle import NAMESPACE_LABEL
from sidecar.inject.reads.fields import Workload
from sidecar.inject.reads.inventory import Inventory, grouped
from sidecar.kube.resources import Resource
from sidecar.plugin.check import ConfiguredCheck

_WEBHOOK_WORDS = "hook|admission|inject"


class Webhook(NamedTuple):
    manifest: Manifest  # The CRD or the webhook configuration that has it.
    service: ServiceReference | None
    admission: AdmissionWebhook | None = None  # None for a conversion webhook.

    @property
    def subject(self) -> tuple[str, str]:
        """The kind of check that calls it, and the name in that check."""
        return "admission" if self.admission else "crd", name_of(self.manifest)

    @property
    def is_required(self) -> bool:
        return not (self.admission and self.admission.fails_open)


class Webhooks:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self.configurations: list[WebhookConfiguration] = []
        self.all: list[Webhook] = []
        for name, manifest in {name_of(m): m for m in inventory.objects if is_a(m, CRDS)}.items():
            if conversion := inventory.crds[name].conversion_webhook:
                self.all.append(Webhook(manifest, conversion.client_config.service))
        for manifest in filter(is_webhook_configuration, inventory.objects):
            configuration = view(manifest, WebhookConfiguration)
            self.configurations.append(configuration)
            self.all += (Webhook(manifest, hook.client_config.service, hook) for hook in configuration.webhooks)
        self.by_subject = grouped(self.all, lambda webhook: webhook.subject)
        self.required_for = cache(self._required_for)

    @cached_property
    def derived_checks(self) -> list[tuple[Manifest, ConfiguredCheck]]:
        """Each CRD and webhook configuration, with its check."""
        found, csv = [], self._inventory.csv
        for manifest, configured in derived_checks(self._inventory.objects):
            check = configured.check
            if csv and isinstance(check, AdmissionCheck) and (selector := csv.selector_for(manifest)):
                services = dict.fromkeys(service.name for service in services_of(self.called_by(configured)))
                check = replace(check, name="", selector=selector, services=tuple(services))
            found.append((manifest, configured.with_check(check)))
        return found

    def subjects_of(self, configured: ConfiguredCheck) -> list[tuple[str, str]]:
        check = configured.check
        if isinstance(check, AdmissionCheck) and check.selector:
            listed = [configuration.metadata for configuration in self.configurations]
            names = {m.name for m in listed if may_match(check.selector, m.labels, unknown_key=NAMESPACE_LABEL)}
            return [("admission", name) for name in sorted(names)]
        return [(configured.kind, check.name)] if isinstance(check, AdmissionCheck | CrdCheck) else []

    def called_by(self, configured: ConfiguredCheck) -> Iterator[Webhook]:
        return (webhook for subject in self.subjects_of(configured) for webhook in self.by_subject[subject])

    def are_shown_for(self, configured: ConfiguredCheck) -> bool:
        """Whether the input tells which webhooks the check will call. An empty configuration does not."""
        check = configured.check
        return check.name in self._inventory.crds if isinstance(check, CrdCheck) else any(self.called_by(configured))

    def that_can_refuse(
        self, operation: str, resource: Resource, namespace: str, labels: Any
    ) -> Iterator[AdmissionWebhook]:
        """The webhooks that fail closed on such an object. Match conditions are CEL, and are not looked at."""
        shipped = [view(m, WithMetadata).metadata.labels for m in self._inventory.named("v1", "Namespace", namespace)]
        namespace_labels = (shipped[0] if shipped else {}) | {"kubernetes.io/metadata.name": namespace}
        for hook in self.required_for(operation, resource):
            is_in_namespace = not resource.namespaced or hook.namespace_selector.matches(namespace_labels)
            if is_in_namespace and hook.object_selector.matches(labels if isinstance(labels, dict) else {}):
                yield hook

    def _required_for(self, operation: str, resource: Resource) -> list[AdmissionWebhook]:
        hooks = (webhook.admission for webhook in self.all if webhook.admission and webhook.is_required)
        return [hook for hook in hooks if hook.covers(operation, resource)]


def services_of(webhooks: Iterable[Webhook]) -> Iterator[ServiceReference]:
    return (webhook.service for webhook in webhooks if webhook.service)


def may_register_webhooks(inventory: Inventory, workload: Workload) -> bool:
    """Whether the workload seems to serve webhooks whose configuration it creates itself."""
    return any(map(webhook_ports, inventory.services_of[workload])) and any(
        inventory.accounts.surely_may_create(workload.account, resource) for resource in WEBHOOK_CONFIGURATIONS.values()
    )


def webhook_ports(service: Service) -> list[int]:
    """The ports of a Service that look like a webhook's."""
    name = service.metadata.name
    if re.search(r"metrics(-service|-svc)?$", name):
        return []
    ports = [port for port in service.spec.ports if port.protocol == "TCP" and "metrics" not in port.name]
    if len(ports) == 1 and re.search(_WEBHOOK_WORDS, name):
        return [ports[0].port]
    return [port.port for port in ports if port.port == 443 or re.search(_WEBHOOK_WORDS, port.name)]
