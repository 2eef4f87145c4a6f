"""The fields that `inject` reads. Converting to these is what checks the input's shape."""

from typing import Annotated, Any

import msgspec

from sidecar.checks import objects
from sidecar.checks.objects import Object

Amount = int | Annotated[str, msgspec.Meta(pattern="^[0-9]+%$")]


class Meta(Object):
    name: str = ""
    namespace: str = ""
    labels: dict[str, Any] = {}
    annotations: dict[str, Any] = {}


class Named(Object):
    name: str = ""


class ContainerPort(Named):
    container_port: int = 0


class Container(Named):
    image: str = ""
    ports: list[ContainerPort] = []
    env: list[Named] = []
    volume_mounts: list[Named] = []
    startup_probe: dict[str, Any] | None = None


class Volume(Named):
    config_map: Named | None = None


class PodSpec(Object):
    containers: list[Container]
    init_containers: list[Container] = []
    volumes: list[Volume] = []
    service_account_name: str = ""
    service_account: str = ""
    automount_service_account_token: bool | None = None
    host_network: bool = False
    security_context: dict[str, Any] = {}


class Template(Object):
    spec: PodSpec
    metadata: Meta = msgspec.field(default_factory=Meta)


class RollingUpdate(Object):
    max_unavailable: Amount = "25%"
    max_surge: Amount = "25%"


class Strategy(Object):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = msgspec.field(default_factory=RollingUpdate)


class WorkloadSpec(Object):
    template: Template
    replicas: int = 1
    min_ready_seconds: int = 0
    strategy: Strategy = msgspec.field(default_factory=Strategy)


class Workload(Object):
    kind: str
    metadata: Meta
    spec: WorkloadSpec
    manifest: Any = None  # What it was read from, for editing.

    @property
    def title(self) -> str:
        return f"{self.kind.lower()}/{self.metadata.name}"

    @property
    def pod(self) -> PodSpec:
        return self.spec.template.spec


class Service(objects.Service):
    manifest: Any = None


class Subject(Meta):
    kind: str = ""


class Binding(Object):
    subjects: list[Subject] = []
