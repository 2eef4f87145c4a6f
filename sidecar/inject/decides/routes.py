"""Decides how the gate covers the time between a pod being Ready and the API server having a route to it.

Each route is tested, through the early route and a test webhook. Where that is not possible, a fixed delay is all
that can be done.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.api import ApiCheck
from sidecar.checks.apply import ApplyCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import SERVICES, AdmissionWebhook, ServiceReference
from sidecar.checks.route import RouteCheck, route_checks_in
from sidecar.checks.webhooks.evidence import OPTIONAL_ROUTE
from sidecar.inject.decides.permissions import early_route_permissions
from sidecar.inject.decides.skips import Skips
from sidecar.inject.reads.api_access import uses_kubeconfig
from sidecar.inject.reads.operator import Operator
from sidecar.inject.reads.webhooks import may_register_webhooks, services_of, webhook_ports
from sidecar.plugin.check import ConfiguredCheck

# Seconds. kube-proxy is set to sync once a second on a small cluster, and every five seconds on many large ones.
MIN_READY_SECONDS = 5


class Routing(NamedTuple):
    early_route: list[str]
    checks: list[ConfiguredCheck]
    min_ready_seconds: int
    webhook_ports: set[int]  # In the operator's pod.
    notes: list[str]


def choose_routing(
    operator: Operator, checks: Sequence[ConfiguredCheck], skips: Skips, *, early: bool | None
) -> Routing:
    called = list(services_of(operator.own_webhooks))
    routes = dict.fromkeys([*_own_routes(operator, called), *_guessed_routes(operator, checks)])
    required = set(_required_routes(operator, checks))
    notes, untested = [], {}
    for reference in called:
        if not operator.inventory.named("v1", "Service", reference.name, reference.namespace):
            notes.append(
                f"warning: a webhook calls Service {reference.namespace}/{reference.name}, which is not in the input; "
                "check the namespace, and if it leads to this pod, pass it in too"
            )
            untested[reference.name] = "it is not in the input"

    early_route = {check.check.service for check in checks if isinstance(check.check, ApiCheck)} - {""}
    route_checks = []
    for route in routes:
        if skips.has(f"route/{route.label()}"):
            untested[route.service] = "its check is skipped"
        elif why := why_no_early_route(operator, route.service, early):
            untested[route.service] = why
        elif operator.is_in_csv:
            untested[route.service] = "a bundle cannot hold a test webhook"
            if any(map(_sends_dry_run, checks)):
                early_route.add(route.service)
        else:
            early_route.add(route.service)
            route_checks.append(ConfiguredCheck("route", route, max_wait=None if route in required else OPTIONAL_ROUTE))
            for hook in _webhooks_that_cover(operator, route.service):
                untested[route.service] = f"the match conditions of webhook {hook.name} may refuse the early route"
    if early is not False:
        early_route.update(route.service for route in route_checks_in(checks) if operator.service(route.service))

    if not routes:
        notes += (
            f"if Service {service.metadata.name} serves a webhook, name it in --config as an `admission` check"
            for service in operator.services
            if webhook_ports(service) and service.metadata.name not in early_route
        )
    for name in sorted(early_route):
        notes.append(f"early route: the sidecar lets Service {name} reach the pod before it is Ready, to test it")
    for name, why in untested.items():
        notes.append(
            f"the route to Service {name} is not tested, because {why}; minReadySeconds is now at least "
            f"{MIN_READY_SECONDS}, but Helm 3 ignores it, and so does `kubectl wait` on a pod"
        )
    ports = {operator.local_port(ServiceReference(operator.namespace, r.service, port=r.port)) for r in routes}
    delay = MIN_READY_SECONDS if untested else 0
    return Routing(sorted(early_route), route_checks, delay, set(filter(None, ports)), notes)


def _own_routes(operator: Operator, references: Iterable[ServiceReference]) -> Iterator[RouteCheck]:
    return (RouteCheck(reference.name, reference.port) for reference in references if operator.own_service(reference))


def _required_routes(operator: Operator, checks: Sequence[ConfiguredCheck]) -> Iterator[RouteCheck]:
    """The routes of the webhooks that the gate waits for, and that the API server cannot do without."""
    for configured in checks:
        check = configured.check
        if isinstance(check, CrdCheck) and not check.conversion:
            continue
        required = [webhook for webhook in operator.own_webhooks_of(configured) if webhook.is_required]
        yield from _own_routes(operator, services_of(required))
        if isinstance(check, CrdCheck):
            yield from _routes_to_port(operator, check.port)


def _guessed_routes(operator: Operator, checks: Sequence[ConfiguredCheck]) -> Iterator[RouteCheck]:
    """The routes that may lead to webhooks which the input does not show."""
    likely = [
        RouteCheck(service.metadata.name, port.port)
        for service in operator.services
        for port in service.spec.ports
        if port.port in webhook_ports(service) and operator.target_of(port)
    ]
    if may_register_webhooks(operator.inventory, operator.workload):
        yield from likely
    for configured in checks:
        check = configured.check
        if isinstance(check, AdmissionCheck | CrdCheck) and not operator.webhooks.are_shown_for(configured):
            if check.port:
                yield from _routes_to_port(operator, check.port)
            elif isinstance(check, AdmissionCheck):
                yield from likely or _only_ports(operator)


def _only_ports(operator: Operator) -> list[RouteCheck]:
    return [RouteCheck(s.metadata.name, s.spec.ports[0].port) for s in operator.services if len(s.spec.ports) == 1]


def _routes_to_port(operator: Operator, number: int | None) -> Iterator[RouteCheck]:
    for service in operator.services if number else ():
        ports = [port for port in service.spec.ports if port.protocol == "TCP" and operator.target_of(port) == number]
        yield from (RouteCheck(service.metadata.name, port.port) for port in ports)


def why_no_early_route(operator: Operator, name: str, wanted: bool | None) -> str:
    if wanted is False:
        return "the early route is off"
    if operator.is_in_csv and not wanted and any(map(operator.lacks, early_route_permissions(operator, name))):
        return "a bundle cannot confine the permission for the early route (--early-route grants it anyway)"
    if uses_kubeconfig(operator):
        return "the operator uses a kubeconfig"
    for manifest in operator.inventory.named("v1", "Service", name, operator.namespace):
        if why := operator.timeline.why_absent(manifest):
            return f"the Service is created too late: {why}"
    for hook in _webhooks_that_cover(operator, name):
        if not hook.match_conditions:
            return f"webhook {hook.name} covers updates of that Service, and would refuse to open the early route"
    return ""


def _webhooks_that_cover(operator: Operator, name: str) -> Iterator[AdmissionWebhook]:
    service = operator.service(name)
    assert service
    return operator.webhooks.that_can_refuse("UPDATE", SERVICES, operator.namespace, service.metadata.labels)


def _sends_dry_run(configured: ConfiguredCheck) -> bool:
    check = configured.check
    return isinstance(check, ApplyCheck) or (isinstance(check, CrdCheck) and check.dry_run)
