"""Finds the checks that cannot pass until this pod is Ready, or has a route."""

from collections.abc import Iterator

from sidecar.base.manifests import Manifest
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.any import AnyCheck
from sidecar.checks.apply import ApplyCheck
from sidecar.checks.objects import ClientConfig
from sidecar.checks.resource.check import ResourceCheck
from sidecar.inject import views
from sidecar.inject.operator import Operator
from sidecar.kube.resources import spelling_of
from sidecar.plugin.check import ConfiguredCheck


def refuse_if_endless(operator: Operator, entry: ConfiguredCheck, entries: list[ConfiguredCheck]) -> None:
    if why := _why_endless(operator, entry, entries):
        raise ValueError(f"{entry.name} would wait for ever: {why}")


def proves_route(operator: Operator, entry: ConfiguredCheck) -> bool:
    return any(certain for _, certain in _own_services(operator, entry))


def _why_endless(operator: Operator, entry: ConfiguredCheck, entries: list[ConfiguredCheck]) -> str:
    check = entry.check
    if entry.invert:
        return ""
    if isinstance(check, AnyCheck):
        reasons = [_why_endless(operator, member, entries) for member in check.checks]
        return reasons[0] if all(reasons) else ""
    if isinstance(check, ResourceCheck) and check.namespace in ("", operator.namespace) and not check.match:
        kind, _, name = check.ref.partition("/")
        if f"{operator.resource(kind).kind.lower()}/{name}" == operator.workload.title:
            return "that is the workload being gated; leave the check out"
    services = [service for service, _ in _own_services(operator, entry)]
    if isinstance(check, ApplyCheck) and _meets_unseen_webhook(operator, check, entries):
        services += [] if any(s.spec.publish_not_ready_addresses for s in operator.services) else operator.services
    for service in services:
        if not service.spec.publish_not_ready_addresses:
            return (
                f"its webhook is served only by this pod, which joins Service {service.metadata.name} only once it "
                "is Ready; add --early-route, or leave that check out"
            )
    return ""


def _meets_unseen_webhook(operator: Operator, check: ApplyCheck, entries: list[ConfiguredCheck]) -> bool:
    """Webhooks that an operator registers itself are taken to cover its own CRDs."""
    return any(
        isinstance(entry.check, AdmissionCheck) and not operator.ships("admission", entry.check.name)
        for entry in entries
    ) and any(operator.resource(spelling_of(manifest)).full_name in operator.crd_names for manifest in check.objects())


def _own_services(operator: Operator, entry: ConfiguredCheck) -> Iterator[tuple[views.Service, bool]]:
    """This pod's Services that an `apply` check may go through, and whether it is sure to."""
    if isinstance(entry.check, ApplyCheck) and not entry.invert:
        for manifest in entry.check.objects():
            for client, certain in _webhooks_for(operator, manifest, denied=entry.check.expect == "denied"):
                if service := operator.service_for(client):
                    yield service, certain


def _webhooks_for(operator: Operator, manifest: Manifest, *, denied: bool) -> Iterator[tuple[ClientConfig, bool]]:
    resource = operator.resource(spelling_of(manifest))
    for hook in (hook for configuration in operator.configurations for hook in configuration.webhooks):
        if (denied or hook.failure_policy != "Ignore") and any(r.covers_create(resource) for r in hook.rules or ()):
            yield hook.client_config, not (hook.namespace_selector or hook.object_selector or hook.match_conditions)
    for crd in (crd for crd in operator.crds if crd.metadata.name == resource.full_name):
        if not any(v.storage and manifest["apiVersion"].endswith(f"/{v.name}") for v in crd.spec.versions):
            yield from ((client, True) for client in operator.clients("crd", crd.metadata.name))
