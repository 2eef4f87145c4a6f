"""Decides how the gate covers the time between a pod being Ready and the API server having a route to it.

The early route proves the route, but only if some dry run passes through the Service. Otherwise a fixed delay
is all that can be done.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sidecar.base.manifests import Manifest, name_of, namespace_of
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.any import AnyCheck
from sidecar.checks.api import ApiCheck
from sidecar.checks.apply import ApplyCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import AdmissionWebhook, Service, ServiceReference, WithMetadata
from sidecar.config.derived_checks import view
from sidecar.inject.install import OfflineInstall
from sidecar.inject.inventory import references_of, refers_to
from sidecar.inject.operator import Operator
from sidecar.kube.resources import Resource, spelling_of
from sidecar.plugin.check import ConfiguredCheck

# Seconds. kube-proxy is set to sync once a second on a small cluster, and every five seconds on many large ones.
MIN_READY_SECONDS = 5


class Routing(NamedTuple):
    early_route: list[str]
    min_ready_seconds: int
    webhook_ports: set[int]  # In the operator's pod.
    notes: list[str]


class _DryRun(NamedTuple):
    """One object that a check will send to the API server."""

    check: ConfiguredCheck
    resource: Resource
    metadata: Manifest
    needs_conversion: bool
    expects_denial: bool = False


def choose_routing(
    operator: Operator, checks: Sequence[ConfiguredCheck], unusable: list[AdmissionWebhook], *, early: bool
) -> Routing:
    inventory, install = operator.inventory, OfflineInstall(operator, checks)
    dry_runs = list(_dry_runs(install, operator, checks))
    _refuse_endless_checks(operator, install, checks, [] if early else dry_runs)
    for dry_run in (dry_run for dry_run in dry_runs if isinstance(dry_run.check.check, ApplyCheck)):
        if hook := next((hook for hook in unusable if hook.covers_create(dry_run.resource)), None):
            why = f"webhook {hook.name} cannot work until the pod is Ready"
            raise ValueError(f"{dry_run.check.name} would wait forever: {why}; leave that check out")
    called = [reference for reference in inventory.webhook_references() if not operator.is_left_to_peer(reference)]
    guessed, notes = _guessed_services(operator, checks)
    # A Service whose webhooks have no check may come later than the pod, and a missing Service would hold the gate.
    names = _checked_configurations(operator, checks)
    passed = [reference for dry_run in dry_runs for reference in _passes_through(operator, dry_run, names)]
    apis = [check.check.service for check in checks if isinstance(check.check, ApiCheck) and check.check.service]

    provable = {service.metadata.name for service in map(operator.own_service, passed) if service}
    provable |= {service.metadata.name for service in guessed if dry_runs} | set(apis)
    early_route = sorted(provable) if early else []
    unproved = {service.metadata.name for service in guessed} - set(early_route)
    for reference in called:
        if not any(inventory.services_called_by([reference])):
            notes.append(
                f"warning: a webhook calls Service {reference.namespace}/{reference.name}, which is not in the input; "
                "check the namespace, and if it leads to this pod, pass it in too"
            )
            unproved.add(reference.name)
        elif operator.own_service(reference) and reference.name not in early_route:
            unproved.add(reference.name)
        elif not any((r.namespace, r.name) == (reference.namespace, reference.name) for r in passed):
            unproved |= {reference.name} - set(early_route)

    notes += (
        f"early route: the sidecar may patch Service {name}, to test the route to the webhook" for name in early_route
    )
    if unproved:
        why = "no dry run would pass through it" if early else "the early route is off"
        notes.append(
            f"the route to Service {min(unproved)} is not tested, because {why}; minReadySeconds is now at least "
            f"{MIN_READY_SECONDS}, but Helm 3 ignores it, and so does `kubectl wait` on a pod"
        )
    ports = {operator.local_port(reference) for reference in called}
    ports |= {
        operator.target_of(port) for s in guessed for port in s.spec.ports if port.port == 443 or len(s.spec.ports) == 1
    }
    return Routing(early_route, MIN_READY_SECONDS if unproved else 0, set(filter(None, ports)), notes)


def _guessed_services(operator: Operator, checks: Sequence[ConfiguredCheck]) -> tuple[list[Service], list[str]]:
    """The operator's Services that may lead to webhooks which the input does not show."""
    shows = operator.inventory.shows_webhooks_of
    unseen = [c.check for c in checks if isinstance(c.check, AdmissionCheck | CrdCheck) and not shows(c)]
    ports = {check.port for check in unseen if check.port}
    by_port = [s for s in operator.services if any(operator.target_of(port) in ports for port in s.spec.ports)]
    secure = [s for s in operator.services if s.spec.tcp_port(443) or "webhook" in s.metadata.name]
    if any(isinstance(check, AdmissionCheck) for check in unseen):
        return by_port or secure or operator.services, []
    if by_port or any(map(operator.own_service, operator.inventory.webhook_references())):
        return by_port, []
    secure = [
        s
        for s in secure
        if not any(a.spec.service and refers_to(a.spec.service, s) for a in operator.inventory.api_services)
    ]
    note = (
        "if Service {} serves a webhook that the operator registers itself, name it in --config as an `admission` check"
    )
    return secure, [note.format(service.metadata.name) for service in secure]


def _dry_runs(install: OfflineInstall, operator: Operator, checks: Sequence[ConfiguredCheck]) -> Iterator[_DryRun]:
    crds = operator.inventory.crds
    for configured in checks:
        check = configured.check
        if isinstance(check, CrdCheck) and check.dry_run:
            plural, _, group = check.name.partition(".")
            resource = crds[check.name].resource() if check.name in crds else Resource(group, "", plural)
            yield _DryRun(configured, resource, {}, check.conversion)
        elif isinstance(check, ApplyCheck) and not configured.invert:
            for manifest in check.objects():
                resource = install.resource(spelling_of(manifest))
                crd = crds.get(resource.full_name)
                converts = bool(crd and not manifest["apiVersion"].endswith(f"/{crd.stored_version}"))
                yield _DryRun(configured, resource, manifest.get("metadata") or {}, converts, check.expect == "denied")
        elif isinstance(check, AnyCheck) and not configured.invert:
            members = [list(_dry_runs(install, operator, [member])) for member in check.checks]
            yield from members[0] if all(members) else ()


def _checked_configurations(operator: Operator, checks: Sequence[ConfiguredCheck]) -> set[str]:
    return {name for check in checks if check.kind == "admission" for name in operator.inventory.subjects_of(check)}


def _passes_through(operator: Operator, dry_run: _DryRun, checked: set[str]) -> list[ServiceReference]:
    """The Services that must answer this dry run. A webhook with no rules yet is expected to get it."""
    inventory = operator.inventory
    clients = list(inventory.clients("crd", dry_run.resource.full_name)) if dry_run.needs_conversion else []
    for hook in (hook for c in inventory.configurations if c.metadata.name in checked for hook in c.webhooks):
        must_answer = dry_run.expects_denial or not hook.fails_open
        if must_answer and (
            not hook.rules or (hook.covers_create(dry_run.resource) and _selects(operator, hook, dry_run))
        ):
            clients.append(hook.client_config)
    return references_of(clients)


def _selects(operator: Operator, hook: AdmissionWebhook, dry_run: _DryRun) -> bool:
    namespace = namespace_of({"metadata": dry_run.metadata}) or operator.namespace
    shipped = [view(m, WithMetadata) for m in operator.inventory.of("v1", "Namespace") if name_of(m) == namespace]
    labels = shipped[0].metadata.labels if shipped else {}
    return hook.surely_selects(dry_run.resource, dry_run.metadata | {"namespace": namespace}, labels)


def _refuse_endless_checks(
    operator: Operator, install: OfflineInstall, checks: Sequence[ConfiguredCheck], unrouted: list[_DryRun]
) -> None:
    for configured in checks:
        if install.waits_for(configured, operator.workload):
            raise ValueError(f"{configured.name} would wait forever: that is the workload being gated")
    for dry_run in (dry_run for dry_run in unrouted if isinstance(dry_run.check.check, ApplyCheck)):
        for service in map(
            operator.own_service, _passes_through(operator, dry_run, _checked_configurations(operator, checks))
        ):
            if service and not service.spec.publish_not_ready_addresses:
                raise ValueError(
                    f"{dry_run.check.name} would wait forever: it needs a webhook that only this pod serves; "
                    "use --early-route, or leave that check out"
                )
