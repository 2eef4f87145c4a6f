"""The fields that readygate reads of Kubernetes objects, in a cluster or in manifests."""

from typing import Any

import msgspec

from sidecar import Resource

CRDS = Resource("apiextensions.k8s.io", "v1", "customresourcedefinitions", False, "CustomResourceDefinition")
WEBHOOK_CONFIGURATIONS = {
    sort: Resource("admissionregistration.k8s.io", "v1", f"{kind.lower()}s", False, kind)
    for sort, kind in (("validating", "ValidatingWebhookConfiguration"), ("mutating", "MutatingWebhookConfiguration"))
}
PODS = Resource("", "v1", "pods")
SERVICES = Resource("", "v1", "services")
ENDPOINT_SLICES = Resource("discovery.k8s.io", "v1", "endpointslices")

WATCH = ("list", "watch")  # The verbs for reading an object. A watch does not need `get`.
PROBE_NAME = "readygate-probe"  # The name of the object in every dry run.
TEST_WEBHOOK = "route.readygate.local"  # The name of each webhook that tests a route ends with this.

_BUILT_IN_GROUPS = {
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization"),
        *("certificates", "coordination", "discovery", "events", "flowcontrol.apiserver", "internal.apiserver"),
        *("networking", "node", "rbac.authorization", "resource", "scheduling", "storage", "storagemigration"),
    )
}


def is_custom_group(group: str) -> bool:
    """Whether the API group comes from a CRD or an aggregated API, and not from Kubernetes itself."""
    return "." in group and group not in _BUILT_IN_GROUPS


def is_test_webhook(name: str) -> bool:
    return f".{name}".endswith(f".{TEST_WEBHOOK}")


def removal_command(namespace: str, service: str) -> str:
    """How a person closes an early route."""
    patch = """'{"spec": {"publishNotReadyAddresses": null}}'"""
    return f"kubectl patch service {service}{namespace and f' -n {namespace}'} -p {patch}"


class Object(msgspec.Struct, rename="camel"):
    pass


class Metadata(Object):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    deletion_timestamp: str | None = None
    labels: dict[str, Any] = {}


class WithMetadata(Object):
    metadata: Metadata


class Condition(Object):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class ServiceReference(Object):
    namespace: str
    name: str
    path: str = ""
    port: int = 443


class ClientConfig(Object):
    url: str = ""
    service: ServiceReference | None = None
    ca_bundle: bytes = b""


class ConversionWebhook(Object):
    client_config: ClientConfig
    conversion_review_versions: list[str] = []


class Conversion(Object):
    webhook: ConversionWebhook | None = None


class CrdVersion(Object):
    name: str
    served: bool = False
    storage: bool = False
    schema: msgspec.Raw = msgspec.Raw(b"{}")  # It can be a megabyte, so it is decoded only if it is needed.


class CrdNames(Object):
    plural: str
    kind: str
    singular: str = ""
    short_names: list[str] = []


class CrdSpec(Object):
    group: str
    names: CrdNames
    versions: list[CrdVersion]
    scope: str = "Namespaced"
    conversion: Conversion | None = None


class CrdStatus(Object):
    conditions: list[Condition] | None = None
    stored_versions: list[str] | None = None


class Crd(WithMetadata):
    spec: CrdSpec
    status: CrdStatus | None = None

    @property
    def served_versions(self) -> list[CrdVersion]:
        return [version for version in self.spec.versions if version.served]

    @property
    def stored_version(self) -> str:
        return next((version.name for version in self.spec.versions if version.storage), "")

    @property
    def conversion_webhook(self) -> ConversionWebhook | None:
        """None also if the API server never calls it, because only one version is served or stored."""
        versions = {version.name for version in self.spec.versions if version.served or version.storage}
        versions.update((self.status and self.status.stored_versions) or ())
        return self.spec.conversion.webhook if self.spec.conversion and len(versions) > 1 else None

    def resource(self, version: str = "") -> Resource:
        names = self.spec.names
        aliases = (names.singular, *names.short_names)
        return Resource(self.spec.group, version, names.plural, self.spec.scope == "Namespaced", names.kind, aliases)


class Rule(Object):
    api_groups: list[str] = []
    api_versions: list[str] = []
    resources: list[str] = []
    operations: list[str] = []
    scope: str = "*"

    def subresources_of(self, resource: Resource) -> list[str]:
        """The parts of the resource that the rule covers, with "" for the resource itself.

        A resource with no version stands for all of its versions.
        """
        if (
            {"*", resource.group}.isdisjoint(self.api_groups)
            or (resource.version and {"*", resource.version}.isdisjoint(self.api_versions))
            or self.scope not in ("*", "Namespaced" if resource.namespaced else "Cluster")
        ):
            return []
        patterns = (pattern.partition("/") for pattern in self.resources)
        return [subresource.strip("*") for plural, _, subresource in patterns if plural in ("*", resource.plural)]

    def covers(self, operation: str, resource: Resource) -> bool:
        return "" in self.subresources_of(resource) and not {"*", operation}.isdisjoint(self.operations)


class Requirement(Object):
    key: str
    operator: str
    values: list[Any] = []

    def matches(self, labels: dict[str, Any]) -> bool:
        is_met = self.key in labels and (self.operator in ("Exists", "DoesNotExist") or labels[self.key] in self.values)
        return is_met if self.operator in ("In", "Exists") else not is_met


class LabelSelector(Object):
    match_labels: dict[str, Any] = {}
    match_expressions: list[Requirement] = []

    def matches(self, labels: dict[str, Any]) -> bool:
        has_labels = all(labels.get(key) == value for key, value in self.match_labels.items())
        return has_labels and all(requirement.matches(labels) for requirement in self.match_expressions)


class AdmissionWebhook(Object):
    name: str
    client_config: ClientConfig
    admission_review_versions: list[str] = []
    rules: list[Rule] | None = None
    failure_policy: str = "Fail"
    namespace_selector: LabelSelector = msgspec.field(default_factory=LabelSelector)
    object_selector: LabelSelector = msgspec.field(default_factory=LabelSelector)
    match_conditions: list[Any] = []
    timeout_seconds: int = 10
    match_policy: str = "Equivalent"

    @property
    def fails_open(self) -> bool:
        return self.failure_policy == "Ignore"

    def covers(self, operation: str, resource: Resource) -> bool:
        """By default, a rule for one version of a resource also covers its other versions."""
        wanted = resource._replace(version="") if self.match_policy == "Equivalent" else resource
        return any(rule.covers(operation, wanted) for rule in self.rules or ())


class WebhookConfiguration(WithMetadata):
    webhooks: list[AdmissionWebhook] = []


class ServicePort(Object):
    port: int = 0
    name: str = ""
    target_port: int | str = 0
    protocol: str = "TCP"

    def target_in(self, named_ports: dict[str, int]) -> int | None:
        """The port that it leads to in a pod that has these named ports."""
        target = self.target_port or self.port
        return named_ports.get(target) if isinstance(target, str) else target


class ServiceSpec(Object):
    ports: list[ServicePort] = []
    selector: dict[str, Any] = {}
    external_name: str = ""
    publish_not_ready_addresses: bool = False

    def selects(self, labels: dict[str, Any]) -> bool:
        return bool(self.selector) and all(labels.get(key) == value for key, value in self.selector.items())

    def tcp_port(self, number: int) -> ServicePort | None:
        return next((port for port in self.ports if (port.port, port.protocol) == (number, "TCP")), None)


class Service(WithMetadata):
    spec: ServiceSpec = msgspec.field(default_factory=ServiceSpec)


class HttpGet(Object):
    path: str = ""
    port: int | str = 0


class EndpointConditions(Object):
    ready: bool | None = None


class Endpoint(Object):
    addresses: list[str]
    conditions: EndpointConditions | None = None
    target_ref: Metadata | None = None

    @property
    def ready(self) -> bool:
        return not self.conditions or self.conditions.ready is not False


class EndpointSlice(WithMetadata):
    endpoints: list[Endpoint] | None = None
    ports: list[ServicePort] | None = None
