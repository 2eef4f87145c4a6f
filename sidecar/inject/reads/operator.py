"""The workload that is being gated, and what leads to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sidecar.base.manifests import Manifest, annotation
from sidecar.checks.objects import Service, ServicePort, ServiceReference
from sidecar.inject.reads import release_0_1_0
from sidecar.inject.reads.fields import RBAC, Workload
from sidecar.inject.reads.inventory import GENERATED, OWNER, Inventory
from sidecar.kube.resources import Permission

SYNC_WAVE = "argocd.argoproj.io/sync-wave"


@dataclass(frozen=True)
class Operator:
    inventory: Inventory
    workload: Workload
    namespace: str
    earlier_owner: str = ""  # What an earlier run called the workload, which may have been renamed since.
    peers: Sequence[Workload] = ()  # The other workloads that are gated.
    names_namespace: bool = False  # Whether new objects name it although the workload does not, as Flux needs.

    @property
    def is_in_csv(self) -> bool:
        return self.inventory.is_in_csv(self.workload)

    @cached_property
    def services(self) -> list[Service]:
        """The Services that select the operator's pods."""
        return [s for s in self.inventory.services_of(self.workload) if s.metadata.namespace in ("", self.namespace)]

    @cached_property
    def generated(self) -> list[Manifest]:
        """The objects that an earlier run made for this workload."""
        owners = {self.owner, self.earlier_owner} - {""}
        made = [manifest for manifest in self.inventory.objects if annotation(manifest, OWNER) in owners]
        return [m for m in made if m["kind"] != "ConfigMap" or not release_0_1_0.is_still_needed(m)]

    def service(self, name: str) -> Service | None:
        return next((service for service in self.services if service.metadata.name == name), None)

    def own_service(self, reference: ServiceReference | None) -> Service | None:
        return self.service(reference.name) if reference and reference.namespace == self.namespace else None

    def is_left_to_peer(self, reference: ServiceReference) -> bool:
        """Whether it leads to another gated workload, and not to this one."""
        return not self.own_service(reference) and any(self.inventory.served_by(p, [reference]) for p in self.peers)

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

    def new_object(self, api_version: str, kind: str, *, namespace: str) -> Manifest:
        """An object that belongs to the gate. With an empty namespace it belongs to the cluster."""
        workload = self.workload.metadata
        name = workload.name
        if self.workload.kind != "Deployment" and any(peer.metadata.name == name for peer in self.peers):
            name += f"-{self.workload.kind.lower()}"
        metadata: Manifest = {"name": f"{name[:243].rstrip('-.')}-readygate"}
        if namespace != self.namespace:  # Others may install the same operator beside it.
            with_dots = f"readygate.{self.namespace}.{name}"[:253].rstrip("-.")  # Only RBAC allows a colon.
            metadata["name"] = f"readygate:{self.namespace}:{name}" if api_version == RBAC else with_dots
        # If the workload names no namespace, its objects follow it to the namespace that is given to kubectl.
        if namespace and (workload.namespace or namespace != self.namespace or self.names_namespace):
            metadata["namespace"] = namespace
        annotations = {OWNER: self.owner}
        if wave := annotation(self.workload.manifest, SYNC_WAVE):  # The pod needs the object in order to be Ready.
            annotations[SYNC_WAVE] = wave
        metadata |= {"labels": {GENERATED: "true"}, "annotations": annotations}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata}

    @property
    def owner(self) -> str:
        return self.workload.full_title
