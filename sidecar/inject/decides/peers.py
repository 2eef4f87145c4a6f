"""Where several workloads are gated, each waits for what it serves itself, so that no two wait for each other."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.api import ApiCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import ServiceReference
from sidecar.checks.route import RouteCheck
from sidecar.config.loading import Config
from sidecar.inject.reads.operator import Operator
from sidecar.inject.reads.webhooks import Webhook, services_of
from sidecar.plugin.check import ConfiguredCheck


def share_of(operator: Operator, config: Config) -> Config:
    """This workload's part of a configuration that was given for several workloads."""
    routes = [
        name
        for name in config.early_route
        if operator.service(name) or not operator.shares.gated_servers_of(ServiceReference("", name))
    ]
    checks = (own_part(operator, check) for check in config.checks)
    return Config(early_route=tuple(routes), checks=tuple(filter(None, checks)))


def own_part(operator: Operator, configured: ConfiguredCheck) -> ConfiguredCheck | None:
    """The check without the webhooks and APIs that only other gated workloads serve. None if nothing is left."""
    check = configured.check
    if not isinstance(check, CrdCheck | AdmissionCheck):
        services = list(services_behind(operator, configured))
        return None if services and all(map(operator.is_left_to_peer, services)) else configured
    if not _may_call_webhook_of_peer(operator, configured, check):
        return configured
    if operator.webhooks.are_shown_for(configured):
        own = sorted({service.name for service in _covered_by(check, operator.own_webhooks_of(configured))})
    else:
        own = [service.metadata.name for service in operator.services]
    if own:
        return configured.with_check(replace(check, services=tuple(own)))
    return configured.with_check(replace(check, conversion=False, port=None)) if isinstance(check, CrdCheck) else None


def _may_call_webhook_of_peer(
    operator: Operator, configured: ConfiguredCheck, check: CrdCheck | AdmissionCheck
) -> bool:
    if operator.webhooks.are_shown_for(configured):
        return any(map(operator.is_left_to_peer, services_behind(operator, configured)))
    # Only the cluster can tell who serves these webhooks.
    may_be_server = bool(operator.services or check.port)
    peer_may_be_server = any(operator.inventory.services_of[peer] for peer in operator.peers)
    return may_be_server and peer_may_be_server and not check.services


def services_behind(operator: Operator, configured: ConfiguredCheck) -> Iterator[ServiceReference]:
    """The Services that the check's webhooks, API or route lead to, as far as the input shows them."""
    check = configured.check
    if isinstance(check, CrdCheck | AdmissionCheck):
        yield from _covered_by(check, operator.webhooks.called_by(configured))
    elif isinstance(check, RouteCheck):
        yield ServiceReference(operator.namespace, check.service)
    elif isinstance(check, ApiCheck):
        for spec in (api.spec for api in operator.inventory.api_services):
            if spec.service and check.resource.endswith(f"{spec.group}/{spec.version}"):
                yield spec.service


def _covered_by(check: CrdCheck | AdmissionCheck, webhooks: Iterable[Webhook]) -> Iterator[ServiceReference]:
    return (service for service in services_of(webhooks) if not check.services or service.name in check.services)
