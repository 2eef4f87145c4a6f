"""Reads a ClusterServiceVersion as the objects that OLM will make of it. Those are then gated like any others."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec

from sidecar.base.addresses import is_dns_name
from sidecar.base.manifests import Manifest, name_of
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.any import AnyCheck
from sidecar.checks.objects import CRDS, WEBHOOK_CONFIGURATIONS, LabelSelector, Object, WithMetadata
from sidecar.config.derived_checks import is_a, view
from sidecar.inject.reads.earlier_grants import without_earlier_grants
from sidecar.inject.reads.fields import API_REGISTRATION, RBAC, Named
from sidecar.plugin.check import ConfiguredCheck

API_VERSION, KIND = "operators.coreos.com/v1alpha1", "ClusterServiceVersion"
# The real namespace is chosen at install time. This name stands in for it, and never reaches the output.
NAMESPACE = "olm-install-namespace"
NAMESPACE_LABEL = "olm.owner.namespace"


class _Served(Object, kw_only=True):
    deployment_name: str = ""
    container_port: int = 443
    target_port: int | str = 0

    @property
    def service(self) -> Manifest:
        return {"namespace": NAMESPACE, "name": service_name(self.deployment_name), "port": self.container_port}


class _Webhook(_Served):
    type: Literal["ValidatingAdmissionWebhook", "MutatingAdmissionWebhook", "ConversionWebhook"]
    generate_name: str = ""
    rules: list[Any] = []
    failure_policy: str = "Fail"
    match_policy: str = "Equivalent"
    object_selector: dict[str, Any] = {}
    conversion_crds: list[str] = msgspec.field(default_factory=list, name="conversionCRDs")


class _Api(_Served):
    group: str
    version: str


class _OwnedApis(Object):
    owned: list[_Api] = []


class _OwnedCrds(Object):
    owned: list[Named] = []


class _DeploymentSpec(Object):
    selector: LabelSelector


class _Deployment(Object):
    name: str
    spec: _DeploymentSpec


class _Grant(Object):
    service_account_name: str
    rules: list[Any] = []


class _InstallSpec(Object):
    deployments: list[_Deployment]
    permissions: list[_Grant] = []
    cluster_permissions: list[_Grant] = []


class _Install(Object):
    spec: _InstallSpec


class _Spec(Object):
    install: _Install
    webhookdefinitions: list[_Webhook] = []
    apiservicedefinitions: _OwnedApis = msgspec.field(default_factory=_OwnedApis)
    customresourcedefinitions: _OwnedCrds = msgspec.field(default_factory=_OwnedCrds)
    related_images: list[Named] = []


class _Metadata(Named):
    annotations: dict[str, Any] = {}


class _Csv(Object):
    metadata: _Metadata
    spec: _Spec


def service_name(deployment: str) -> str:
    return f"{deployment.replace('.', '-')}-service"


class Csv:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self._spec = manifest, view(manifest, _Csv).spec
        self._own_install = view(without_earlier_grants(manifest)[0], _Csv).spec.install.spec
        self.owned_crds = {crd.name for crd in self._spec.customresourcedefinitions.owned}
        self.deployments = [
            _object("apps/v1", "Deployment", entry["name"], spec=entry["spec"])
            for entry in manifest["spec"]["install"]["spec"]["deployments"]
        ]
        names = list(map(name_of, self.deployments))
        for hook in self._spec.webhookdefinitions:
            if hook.deployment_name not in names:
                raise ValueError(
                    f"{KIND} {name_of(manifest)}: webhook {hook.generate_name} names the deployment "
                    f"{hook.deployment_name!r}, which is not one of: {', '.join(names)}"
                )
        self.configurations = list(self._configurations())

    def as_installed(self, objects: list[Manifest], other_crds: Sequence[Manifest]) -> list[Manifest]:
        missing = self.owned_crds - {name_of(manifest) for manifest in objects if is_a(manifest, CRDS)}
        shipped = [*(crd for crd in other_crds if name_of(crd) in missing), *objects]
        made = [*self.deployments, *self._services(), *self.configurations, *self._api_services(), *self._rbac()]
        return [*map(self._with_conversion, shipped), *made]

    def selector_for(self, configuration: Manifest) -> str:
        """Empty for a configuration that OLM does not make."""
        labels = view(configuration, WithMetadata).metadata.labels if configuration in self.configurations else {}
        return ",".join(f"{key}={value}" for key, value in labels.items() if key != "olm.owner.kind")

    def for_both_versions(self, checks: list[ConfiguredCheck]) -> list[ConfiguredCheck]:
        """OLM v0 gives a webhook configuration a random name and labels. OLM v1 gives it a fixed name and no labels."""
        names = {self.selector_for(manifest): name_of(manifest).removesuffix("-") for manifest in self.configurations}

        def either(configured: ConfiguredCheck) -> ConfiguredCheck:
            check = configured.check
            if not isinstance(check, AdmissionCheck) or not is_dns_name(names.get(check.selector, "")):
                return configured
            named = msgspec.structs.replace(check, name=names[check.selector], selector="")
            members = (ConfiguredCheck("admission", check), ConfiguredCheck("admission", named))
            return ConfiguredCheck("any", AnyCheck(members), name=configured.name)

        return list(map(either, checks))

    def _with_conversion(self, manifest: Manifest) -> Manifest:
        """OLM points the conversion webhook of a CRD to its own Service."""
        for hook in self._spec.webhookdefinitions:
            if is_a(manifest, CRDS) and name_of(manifest) in hook.conversion_crds:
                conversion = {"strategy": "Webhook", "webhook": {"clientConfig": _client(hook)}}
                spec = manifest["spec"] if isinstance(manifest.get("spec"), dict) else {}
                return manifest | {"spec": spec | {"conversion": conversion}}
        return manifest

    def _services(self) -> Iterator[Manifest]:
        for deployment in self._spec.install.spec.deployments:
            ports = [
                {"port": served.container_port, "targetPort": served.target_port}
                for served in [*self._spec.webhookdefinitions, *self._spec.apiservicedefinitions.owned]
                if served.deployment_name == deployment.name
            ]
            if ports:
                spec = {"selector": deployment.spec.selector.match_labels, "ports": ports}
                yield _object("v1", "Service", service_name(deployment.name), spec=spec)

    def _configurations(self) -> Iterator[Manifest]:
        for hook in self._spec.webhookdefinitions:
            if resource := WEBHOOK_CONFIGURATIONS.get(hook.type.removesuffix("AdmissionWebhook").lower()):
                webhook = msgspec.to_builtins(hook) | {"name": hook.generate_name, "clientConfig": _client(hook)}
                configuration = _object(resource.api_version, resource.kind, hook.generate_name, webhooks=[webhook])
                # In an upgrade, the configuration of the old version stays until the new pod is Ready.
                configuration["metadata"]["labels"] = {
                    "olm.owner": name_of(self.manifest),
                    "olm.owner.kind": KIND,
                    "olm.webhook-description-generate-name": hook.generate_name,
                }
                yield configuration

    def _api_services(self) -> Iterator[Manifest]:
        for api in self._spec.apiservicedefinitions.owned:
            spec = {"group": api.group, "version": api.version, "service": api.service}
            yield _object(API_REGISTRATION, "APIService", f"{api.version}.{api.group}", spec=spec)

    def _rbac(self) -> Iterator[Manifest]:
        install = self._own_install
        for kind, grants in (("Role", install.permissions), ("ClusterRole", install.cluster_permissions)):
            for index, grant in enumerate(grants):
                name = f"olm:{index}"
                subject = {"kind": "ServiceAccount", "name": grant.service_account_name}
                yield _object(RBAC, kind, name, rules=grant.rules)
                yield _object(RBAC, f"{kind}Binding", name, roleRef={"kind": kind, "name": name}, subjects=[subject])


def csv_in(objects: list[Manifest]) -> Csv | None:
    found = [manifest for manifest in objects if (manifest["apiVersion"], manifest["kind"]) == (API_VERSION, KIND)]
    if len(found) > 1:
        raise ValueError(f"gate one {KIND} at a time; the input has {', '.join(map(name_of, found))}")
    return Csv(found[0]) if found else None


def _client(hook: _Webhook) -> Manifest:
    return {"service": hook.service, "caBundle": "${WRITTEN_BY_OLM}"}


def _object(api_version: str, kind: str, name: str, **fields: Any) -> Manifest:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}
