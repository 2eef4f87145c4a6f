"""Which of the gated workloads each webhook and each aggregated API matters to."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeVar

from sidecar.base.manifests import Manifest
from sidecar.checks.objects import ServiceReference
from sidecar.inject.reads.fields import Workload
from sidecar.inject.reads.inventory import Inventory
from sidecar.inject.reads.webhooks import Webhooks
from sidecar.plugin.check import ConfiguredCheck

T = TypeVar("T")


class Shares:
    """What only gated workloads serve matters to those workloads. Everything else matters to all."""

    def __init__(self, inventory: Inventory, webhooks: Webhooks, gated: Iterable[Workload]) -> None:
        self.inventory, self.webhooks, self.gated = inventory, webhooks, dict.fromkeys(gated).keys()
        self.gated_names = Counter(workload.metadata.name for workload in self.gated)
        self.webhooks_for = self._share_out(webhooks.all, lambda webhook: [webhook.service])
        self.apis_for = self._share_out(inventory.api_services, lambda api: [api.spec.service])

    @cached_property
    def checks_for(self) -> Callable[[Workload], list[tuple[Manifest, ConfiguredCheck]]]:
        def services(derived: tuple[Manifest, ConfiguredCheck]) -> list[ServiceReference | None]:
            _, check = derived
            return [] if check.kind == "crd" else [webhook.service for webhook in self.webhooks.called_by(check)]

        return self._share_out(self.webhooks.derived_checks, services)

    def gated_servers_of(self, service: ServiceReference | None) -> list[Workload]:
        return [server for server in self.inventory.servers_of(service) if server in self.gated] if service else []

    def _share_out(
        self, items: list[T], services_of: Callable[[T], list[ServiceReference | None]]
    ) -> Callable[[Workload], list[T]]:
        for_all: set[int] = set()
        for_one: defaultdict[Workload, set[int]] = defaultdict(set)
        for index, item in enumerate(items):
            for service in services_of(item) or [None]:
                servers = self.gated_servers_of(service)
                for server in servers:
                    for_one[server].add(index)
                if not servers:
                    for_all.add(index)
        return lambda workload: [items[index] for index in sorted(for_all | for_one[workload])]
