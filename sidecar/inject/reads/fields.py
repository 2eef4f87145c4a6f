"""The fields that only `inject` reads. Converting to these types is what checks the input's shape."""

from typing import Annotated, Any

import msgspec

from sidecar.checks.objects import HttpGet, Metadata, Object, ServiceReference, WithMetadata

RBAC_GROUP = "rbac.authorization.k8s.io"
RBAC = f"{RBAC_GROUP}/v1"
API_REGISTRATION = "apiregistration.k8s.io/v1"
NAME = "readygate"  # Of the sidecar's container.
POD = "spec/template/spec"  # The path to the pod in a workload.
SOURCES = "readygate/sources"  # An annotation on the template of a gated pod.
CHECKSUM = "readygate/checksum"  # Release 0.1.0 marked a gated pod with this annotation.
OWNER = "readygate/workload"  # An annotation on each object that `inject` makes.
HELM_HOOK, ARGO_HOOK, SYNC_WAVE = "helm.sh/hook", "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"

Amount = int | Annotated[str, msgspec.Meta(pattern="^[0-9]+%$")]


def may_be_same_namespace(one: str, other: str) -> bool:
    """An object that names no namespace goes to the namespace that is given to kubectl."""
    return one == other or not one or not other


class Named(Object):
    name: str = ""


class ContainerPort(Named):
    container_port: int = 0


class Lifecycle(Object):
    pre_stop: dict[str, Any] | None = None


class Probe(Object):
    http_get: HttpGet | None = None


class Resources(Object):
    requests: dict[str, Any] = {}
    limits: dict[str, Any] = {}


class Container(Named):
    image: str = ""
    ports: list[ContainerPort] = []
    command: list[Any] = []
    args: list[Any] = []
    env: list[dict[str, Any]] = []
    env_from: list[dict[str, Any]] = []
    volume_mounts: list[dict[str, Any]] = []
    resources: Resources = msgspec.field(default_factory=Resources)
    restart_policy: str = ""
    startup_probe: Probe | None = None
    liveness_probe: Probe | None = None
    security_context: dict[str, Any] = {}
    lifecycle: Lifecycle = msgspec.field(default_factory=Lifecycle)


class VolumeSource(Named):
    secret_name: str = ""
    optional: bool = False


class Volume(Named):
    config_map: VolumeSource | None = None
    secret: VolumeSource | None = None


class PodSpec(Object):
    containers: list[Container]
    init_containers: list[Container] = []
    volumes: list[Volume] = []
    service_account_name: str = ""
    service_account: str = ""
    automount_service_account_token: bool | None = None
    host_network: bool = False
    node_selector: dict[str, Any] = {}
    os: Named = msgspec.field(default_factory=Named)
    resources: Resources = msgspec.field(default_factory=Resources)
    security_context: dict[str, Any] = {}
    termination_grace_period_seconds: int = 30


class AnnotatedMetadata(Metadata):
    annotations: dict[str, Any] = {}


class Template(Object):
    spec: PodSpec
    metadata: AnnotatedMetadata = msgspec.field(default_factory=AnnotatedMetadata)


class RollingUpdate(Object):
    max_unavailable: Amount = "25%"
    max_surge: Amount = "25%"


class Strategy(Object):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = msgspec.field(default_factory=RollingUpdate)


class WorkloadSpec(Object):
    template: Template
    selector: dict[str, Any] = {}
    replicas: int = 1
    volume_claim_templates: list[WithMetadata] = []
    min_ready_seconds: int = 0
    pod_management_policy: str = "OrderedReady"
    strategy: Strategy = msgspec.field(default_factory=Strategy)


class Workload(WithMetadata, eq=False):
    kind: str
    spec: WorkloadSpec
    manifest: Any = None  # What it was read from.

    @property
    def title(self) -> str:
        return f"{self.kind.lower()}/{self.metadata.name}"

    @property
    def full_title(self) -> str:
        return "/".join(filter(None, [self.metadata.namespace, self.title]))

    @property
    def runs_on_windows(self) -> bool:
        return "windows" in (self.pod.os.name, self.pod.node_selector.get("kubernetes.io/os"))

    @property
    def pod(self) -> PodSpec:
        return self.spec.template.spec

    @property
    def is_gated(self) -> bool:
        return not {SOURCES, CHECKSUM}.isdisjoint(self.spec.template.metadata.annotations)

    @property
    def sidecar(self) -> Container | None:
        return next((container for container in self.pod.containers if container.name == NAME), None)

    @property
    def account(self) -> str:
        return self.pod.service_account_name or self.pod.service_account or "default"

    @property
    def pods_overlap(self) -> bool:
        """Whether an old pod stops while another pod takes its calls."""
        return self.spec.replicas > 1 if self.kind == "StatefulSet" else self.spec.strategy.type != "Recreate"


class Subject(Named):
    kind: str = ""
    namespace: str = ""


class RoleReference(Named):
    kind: str = "ClusterRole"


class Binding(Object):
    kind: str
    metadata: AnnotatedMetadata = msgspec.field(default_factory=AnnotatedMetadata)
    subjects: list[Subject] = []
    role_ref: RoleReference = msgspec.field(default_factory=RoleReference)

    @property
    def is_hook(self) -> bool:
        """Helm and Argo CD may create a hook late, or delete it early."""
        return not {HELM_HOOK, ARGO_HOOK}.isdisjoint(self.metadata.annotations)


class ApiServiceSpec(Object):
    group: str = ""
    version: str = ""
    service: ServiceReference | None = None


class ApiService(WithMetadata):
    spec: ApiServiceSpec
    manifest: Any = None  # What it was read from.
