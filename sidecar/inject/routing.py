"""Closes the gap between a pod being Ready and the API server having a route to its webhook."""

from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.crd import CrdCheck
from sidecar.inject import deadlock, views
from sidecar.inject.operator import Operator
from sidecar.plugin.check import ConfiguredCheck

MIN_READY_SECONDS = 2  # kube-proxy may take a second, and Ready is stamped in whole seconds.


def choose(operator: Operator, entries: list[ConfiguredCheck], *, early: bool) -> None:
    workload, notes = operator.workload, operator.notes
    known = [service for service in operator.services if service in map(operator.service_for, operator.all_clients)]
    never_overlaps = workload.spec.replicas == 1 and (
        workload.kind == "StatefulSet" or workload.spec.strategy.type == "Recreate"
    )
    if early or (known and never_overlaps):
        if not operator.services:
            raise ValueError("--early-route needs the webhook's Service, and none in the input selects this pod")
        for service in known or operator.services:
            service.manifest["spec"]["publishNotReadyAddresses"] = service.spec.publish_not_ready_addresses = True
            notes.append(f"early route: Service {service.metadata.name} has publishNotReadyAddresses")
        if not never_overlaps:
            notes.append("in a rolling update, a few calls may reach a pod that does not listen yet")
    for entry in entries:
        deadlock.refuse_if_endless(operator, entry, entries)
    # The early route, too, takes up to a second to be laid. Only a dry run can tell that it has been.
    if _may_have_webhooks(operator, entries) and not any(deadlock.proves_route(operator, e) for e in entries):
        if workload.spec.min_ready_seconds < MIN_READY_SECONDS:
            workload.manifest["spec"]["minReadySeconds"] = MIN_READY_SECONDS
        notes.append(
            f"minReadySeconds is at least {MIN_READY_SECONDS}, so that the webhook's route is there by Available; "
            "Helm 3 and waits on the pod ignore it, so follow those with `readygate wait --apply`"
        )
    if workload.kind == "Deployment" and _available_with_no_pod(workload.spec):
        notes.append(
            "warning: its strategy lets every pod be unavailable, so it is Available with no pod ready, which no "
            "gate can prevent; set maxUnavailable to 0, or wait with `kubectl rollout status`"
        )


def _may_have_webhooks(operator: Operator, entries: list[ConfiguredCheck]) -> bool:
    """Whether any goes through a Service, as far as the input shows or hints."""
    called = [client.service for client in operator.all_clients if client.service]
    for reference in called:
        if not operator.has_service(reference):
            operator.notes.append(
                f"warning: a webhook calls Service {reference.namespace}/{reference.name}, which is not in the input; "
                "check the namespace, and if it leads to this pod, pass it in too"
            )
    checks = [entry.check for entry in entries]
    if called or any(isinstance(check, AdmissionCheck) for check in checks):
        return True
    secure = [s.metadata.name for s in operator.services if any(port.port == 443 for port in s.spec.ports)]
    if secure:
        operator.notes.append(
            f"if Service {secure[0]} serves a webhook that the operator registers itself, "
            "name that configuration in --config as an `admission` check"
        )
    unseen = any(isinstance(c, CrdCheck) and c.conversion and not operator.ships("crd", c.name) for c in checks)
    return bool(secure or (unseen and operator.services))


def _available_with_no_pod(spec: views.WorkloadSpec) -> bool:
    def pods(amount: int | str) -> float:
        return float(amount.rstrip("%")) * spec.replicas / 100 if isinstance(amount, str) else amount

    update = spec.strategy.rolling_update
    # With no surge and no slack either, Kubernetes lets one pod go.
    allowed = int(pods(update.max_unavailable)) or int(not pods(update.max_surge))
    return spec.strategy.type == "RollingUpdate" and allowed >= spec.replicas
