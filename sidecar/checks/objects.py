"""The fields that we read of Kubernetes objects. Decoding only these makes a 1 MB CRD cheap."""

from collections.abc import Sequence

import msgspec

from sidecar.kube.resources import Resource


class Object(msgspec.Struct, rename="camel"):
    pass


class Metadata(Object):
    name: str = ""
    uid: str = ""
    generation: int = 0
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}


class Condition(Object):
    type: str
    status: str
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
    strategy: str = "None"
    webhook: ConversionWebhook | None = None


class CrdVersion(Object):
    name: str
    served: bool = False
    storage: bool = False


class CrdSpec(Object):
    versions: Sequence[CrdVersion]
    conversion: Conversion | None = None


class CrdStatus(Object):
    conditions: list[Condition] | None = None


class Crd(Object):
    metadata: Metadata
    spec: CrdSpec
    status: CrdStatus | None = None


class CrdVersionWithSchema(CrdVersion):
    schema: msgspec.Raw = msgspec.Raw(b"{}")


class CrdSpecWithSchemas(CrdSpec):
    versions: Sequence[CrdVersionWithSchema]


class CrdWithSchemas(Crd):
    spec: CrdSpecWithSchemas


class Rule(Object):
    api_groups: list[str] = []
    api_versions: list[str] = []
    resources: list[str] = []
    operations: list[str] = []
    scope: str = "*"

    def covers(self, resource: Resource) -> bool:
        """Whether the resource is in the rule's groups, versions and scope."""
        return (
            not {"*", resource.group}.isdisjoint(self.api_groups)
            and not {"*", resource.version}.isdisjoint(self.api_versions)
            and self.scope in ("*", "Namespaced" if resource.namespaced else "Cluster")
        )


class AdmissionWebhook(Object):
    name: str
    client_config: ClientConfig
    admission_review_versions: list[str] = []
    rules: list[Rule] | None = None


class WebhookConfiguration(Object):
    metadata: Metadata
    webhooks: list[AdmissionWebhook] | None = None


class NamedPort(Object):
    port: int = 0
    name: str = ""
    protocol: str = "TCP"


class ServiceSpec(Object):
    ports: list[NamedPort] = []
    selector: dict[str, str] = {}
    external_name: str = ""
    publish_not_ready_addresses: bool = False


class Service(Object):
    spec: ServiceSpec


class EndpointConditions(Object):
    ready: bool | None = None


class Endpoint(Object):
    addresses: list[str]
    conditions: EndpointConditions | None = None
    target_ref: Metadata | None = None

    @property
    def ready(self) -> bool:
        return not self.conditions or self.conditions.ready is not False


class EndpointSlice(Object):
    metadata: Metadata
    endpoints: list[Endpoint] | None = None
    ports: list[NamedPort] | None = None


class Labelled(Object):
    metadata: Metadata
