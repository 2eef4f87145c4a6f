"""Closes the gap between a pod being Ready and the API server having a route to its webhook."""

from collections.abc import Iterator

from sidecar.check import Entry
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.apply import ApplyCheck
from sidecar.checks.crd import CrdCheck
from sidecar.inject import views
from sidecar.inject.operator import Operator
from sidecar.kube.objects import ClientConfig
from sidecar.manifests import Manifest
from sidecar.resources import spelling_of

MIN_READY_SECONDS = 2  # kube-proxy may take a second, and Ready is stamped in whole seconds.


def choose(operator: Operator, entries: list[Entry], *, early: bool) -> None:
    workload, notes = operator.workload, operator.notes
    _warn_if_available_with_no_pod(operator)
    known = [service for service in operator.services if service in map(operator.service_for, operator.all_clients)]
    unseen = [
        entry.check
        for entry in entries
        if isinstance(entry.check, AdmissionCheck) or (isinstance(entry.check, CrdCheck) and entry.check.conversion)
        if operator.clients(entry.kind, entry.check.name) is None
    ]
    services = known or (operator.services if unseen else [])
    if not services and not any(isinstance(check, AdmissionCheck) for check in unseen):
        if early:
            notes.append("--early-route did nothing: no Service in the input leads a webhook to this pod")
        return

    never_overlaps = workload.spec.replicas == 1 and (
        workload.kind == "StatefulSet" or workload.spec.strategy.type == "Recreate"
    )
    if early or (known and never_overlaps):
        for service in services:
            service.manifest["spec"]["publishNotReadyAddresses"] = service.spec.publish_not_ready_addresses = True
            notes.append(f"early route: Service {service.metadata.name} has publishNotReadyAddresses")
        if not never_overlaps:
            notes.append("in a rolling update, a few calls may reach a pod that does not listen yet")

    proven = [(entry, service) for entry in entries for service in _services_proven_by(operator, entry)]
    for entry, service in proven:
        if not service.spec.publish_not_ready_addresses:
            raise ValueError(
                f"{entry.name} would wait for ever: its webhook is served only by this pod, which joins Service "
                f"{service.metadata.name} only once it is Ready; add --early-route, or leave that check out"
            )
    # The early route, too, takes up to a second to be laid. Only a dry run can tell that it has been.
    if not proven:
        if workload.spec.min_ready_seconds < MIN_READY_SECONDS:
            workload.manifest["spec"]["minReadySeconds"] = MIN_READY_SECONDS
        notes.append(
            f"minReadySeconds is at least {MIN_READY_SECONDS}, so that the webhook's route is there by Available; "
            "Helm 3 and waits on the pod ignore it, so follow those with `readygate wait --apply`"
        )


def _services_proven_by(operator: Operator, entry: Entry) -> Iterator[views.Service]:
    """This pod's Services that the check cannot pass without."""
    if isinstance(entry.check, ApplyCheck) and not entry.invert:
        for manifest in entry.check.objects():
            clients = _webhooks_for(operator, manifest, count_optional=entry.check.expect == "denied")
            yield from filter(None, map(operator.service_for, clients))


def _webhooks_for(operator: Operator, manifest: Manifest, *, count_optional: bool) -> Iterator[ClientConfig]:
    resource = operator.resource(spelling_of(manifest))
    for hook in (hook for configuration in operator.configurations for hook in configuration.webhooks):
        if (count_optional or hook.failure_policy != "Ignore") and any(
            {"*", resource.group} & {*rule.api_groups}
            and {"*", "*/*", resource.plural} & {*rule.resources}
            and {"*", "CREATE"} & {*rule.operations}
            for rule in hook.rules or ()
        ):
            yield hook.client_config
    for crd in (crd for crd in operator.crds if crd.metadata.name == resource.full_name):
        if not any(v.storage and manifest["apiVersion"].endswith(f"/{v.name}") for v in crd.spec.versions):
            yield from operator.clients("crd", crd.metadata.name) or ()


def _warn_if_available_with_no_pod(operator: Operator) -> None:
    spec = operator.workload.spec
    allowed = spec.strategy.rolling_update.max_unavailable
    if spec.strategy.type == "RollingUpdate" and (
        allowed == "100%" or (isinstance(allowed, int) and allowed >= spec.replicas)
    ):
        operator.notes.append(
            f"warning: with {spec.replicas} replica and maxUnavailable {allowed}, the Deployment counts as Available "
            "with no pod ready, which no gate can prevent; set maxUnavailable to 0, or use `kubectl rollout status`"
        )
