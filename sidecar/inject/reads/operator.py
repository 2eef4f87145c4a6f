"""One workload that is being gated, and what leads to it."""

from collections.abc import Iterator
from functools import cached_property

from sidecar.checks.objects import Service, ServicePort, ServiceReference
from sidecar.inject.reads.fields import Workload
from sidecar.inject.reads.inventory import grouped
from sidecar.inject.reads.shares import Shares
from sidecar.inject.reads.timeline import Timeline, timeline_for
from sidecar.inject.reads.webhooks import Webhook
from sidecar.kube.resources import Permission
from sidecar.plugin.check import ConfiguredCheck


class Operator:
    def __init__(self, shares: Shares, workload: Workload, namespace: str, *, writes_namespace: bool = False) -> None:
        self.shares, self.inventory, self.webhooks = shares, shares.inventory, shares.webhooks
        self.workload, self.namespace = workload, namespace
        self.writes_namespace = writes_namespace  # Whether new objects name it, also if the workload does not.
        self.is_in_csv = self.inventory.is_in_csv(workload)
        self.services = [s for s in self.inventory.services_of[workload] if s.metadata.namespace in ("", namespace)]
        # All the webhooks that are not left to a peer.
        self.own_webhooks = [w for w in shares.webhooks_for(workload) if not self.is_left_to_peer(w.service)]
        self._own_by_subject = grouped(self.own_webhooks, lambda webhook: webhook.subject)

    @property
    def peers(self) -> Iterator[Workload]:
        """The other workloads that are gated."""
        return (workload for workload in self.shares.gated if workload is not self.workload)

    @cached_property
    def timeline(self) -> Timeline:
        return timeline_for(self.inventory, self.webhooks, self.workload)

    def own_webhooks_of(self, configured: ConfiguredCheck) -> list[Webhook]:
        return [hook for subject in self.webhooks.subjects_of(configured) for hook in self._own_by_subject[subject]]

    def service(self, name: str) -> Service | None:
        """One of the Services that select the operator's pods."""
        return next((service for service in self.services if service.metadata.name == name), None)

    def own_service(self, reference: ServiceReference | None) -> Service | None:
        return self.service(reference.name) if reference and reference.namespace == self.namespace else None

    def is_left_to_peer(self, reference: ServiceReference | None) -> bool:
        """Whether it leads to another gated workload, and not to this one."""
        if self.own_service(reference):
            return False
        return any(server is not self.workload for server in self.shares.gated_servers_of(reference))

    def local_port(self, reference: ServiceReference) -> int | None:
        """The port in the operator's pod that this reference leads to, if it leads to that pod."""
        if not (service := self.own_service(reference)):
            return None
        name = service.metadata.name
        if not (port := service.spec.tcp_port(reference.port)):
            raise ValueError(f"a webhook calls port {reference.port} of Service {name}, which has no such port")
        if not (number := self.target_of(port)):
            raise ValueError(f"Service {name} targets a port {port.target_port!r} that the pod does not have")
        return number

    def target_of(self, port: ServicePort) -> int | None:
        containers = self.workload.pod.init_containers + self.workload.pod.containers
        return port.target_in({p.name: p.container_port for container in containers for p in container.ports})

    def lacks(self, permission: Permission) -> Permission | None:
        """The part of the permission that the input does not show the operator's account to have."""
        verbs = self.inventory.accounts.missing_verbs(self.workload.account, self.namespace, permission)
        return permission._replace(verbs=verbs) if verbs else None
