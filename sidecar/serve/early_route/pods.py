"""Whether the pods of a Service are ready for the early route. No I/O."""

from typing import NamedTuple

import msgspec

from sidecar.base.addresses import Address
from sidecar.checks.objects import Condition, HttpGet, Metadata, Object, ServicePort

SIDECAR_NAME = "readygate"


class _Probe(Object):
    http_get: HttpGet | None = None

    def asks_gate(self, gate_port: int | None) -> bool:
        request = self.http_get
        return bool(request and request.port in (gate_port, SIDECAR_NAME) and request.path.startswith("/ready"))


class _Port(Object):
    container_port: int
    name: str = ""


class _Container(Object):
    name: str
    ports: list[_Port] = []
    startup_probe: _Probe | None = None
    readiness_probe: _Probe | None = None

    def waits_for_gate(self, gate_port: int | None) -> bool:
        probes = filter(None, [self.startup_probe, self.readiness_probe])
        return self.name == SIDECAR_NAME or any(probe.asks_gate(gate_port) for probe in probes)

    def has_own_readiness_probe(self, gate_port: int | None) -> bool:
        probe = self.readiness_probe
        return self.name != SIDECAR_NAME and probe is not None and not probe.asks_gate(gate_port)


class _Spec(Object):
    containers: list[_Container]
    init_containers: list[_Container] = []


class _ContainerStatus(Object):
    name: str
    ready: bool = False


class _Status(Object):
    phase: str = ""
    pod_ip: str = msgspec.field(default="", name="podIP")
    conditions: list[Condition] = []
    container_statuses: list[_ContainerStatus] = []
    init_container_statuses: list[_ContainerStatus] = []


class _Metadata(Metadata):
    creation_timestamp: str = ""


class PodObject(Object):
    metadata: _Metadata
    spec: _Spec
    status: _Status


class PodState(NamedTuple):
    """All that is kept of a pod."""

    name: str
    ip: str  # It is empty before the pod has an address, and after the pod has ended.
    named_ports: dict[str, int]
    revision: str  # It names the pod's template.
    created: str
    is_terminating: bool
    is_ready: bool
    waits_only_for_gate: bool
    may_get_calls: bool  # It waits only for the gate, and the gate does not hold back one of its readiness probes.

    def addresses(self, ports: list[ServicePort]) -> list[Address]:
        """Where the pod gets the calls to these ports of a Service."""
        numbers = [port.target_in(self.named_ports) for port in ports]
        return [Address.of(self.ip, number) for number in numbers if number and self.ip]


def pod_state(gate_port: int | None, pod: PodObject) -> PodState:
    status, containers = pod.status, [*pod.spec.init_containers, *pod.spec.containers]
    ready = {found.name for found in (*status.init_container_statuses, *status.container_statuses) if found.ready}
    unready = [container for container in containers if container.name not in ready]
    waits_only_for_gate = bool(status.pod_ip) and all(container.waits_for_gate(gate_port) for container in unready)
    labels = pod.metadata.labels
    return PodState(
        pod.metadata.name,
        "" if status.phase in ("Succeeded", "Failed") else status.pod_ip,
        {port.name: port.container_port for container in containers for port in container.ports},
        revision=labels.get("pod-template-hash") or labels.get("controller-revision-hash", ""),
        created=pod.metadata.creation_timestamp,
        is_terminating=bool(pod.metadata.deletion_timestamp),
        is_ready=any((condition.type, condition.status) == ("Ready", "True") for condition in status.conditions),
        waits_only_for_gate=waits_only_for_gate,
        may_get_calls=waits_only_for_gate
        and not any(container.has_own_readiness_probe(gate_port) for container in unready),
    )
