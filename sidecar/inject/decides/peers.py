"""Where several workloads are gated, each waits for what it serves itself, so that no two wait for each other."""

import graphlib
import itertools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.api import ApiCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import AdmissionWebhook, ServiceReference
from sidecar.checks.route import RouteCheck
from sidecar.config.loading import Config
from sidecar.inject.reads.fields import Workload
from sidecar.inject.reads.install import OfflineInstall
from sidecar.inject.reads.inventory import references_of
from sidecar.inject.reads.operator import Operator
from sidecar.plugin.check import ConfiguredCheck


def own_part(operator: Operator, configured: ConfiguredCheck) -> ConfiguredCheck | None:
    """The check without the webhooks and APIs that only other gated workloads serve. None if nothing is left."""
    check, inventory = configured.check, operator.inventory
    references = _references(operator, configured)
    kept = sorted({reference.name for reference in references if not operator.is_left_to_peer(reference)})
    if isinstance(check, ApiCheck | RouteCheck):
        return None if references and not kept else configured
    if not isinstance(check, CrdCheck | AdmissionCheck):
        return configured
    if not inventory.shows_webhooks_of(configured):
        # Only the cluster can tell who serves these webhooks.
        kept = [service.metadata.name for service in operator.services]
        if check.services or not any(map(inventory.services_of, operator.peers)) or not (kept or check.port):
            return configured
    elif not any(map(operator.is_left_to_peer, references)):
        return configured
    if kept:
        return configured.with_check(replace(check, services=tuple(kept)))
    return configured.with_check(replace(check, conversion=False, port=None)) if isinstance(check, CrdCheck) else None


def share_of(operator: Operator, config: Config) -> Config:
    """This workload's part of a configuration that was given for several workloads."""
    theirs = {service.metadata.name for peer in operator.peers for service in operator.inventory.services_of(peer)}
    theirs -= {service.metadata.name for service in operator.services}
    return Config(
        early_route=tuple(name for name in config.early_route if name not in theirs),
        checks=tuple(filter(None, (own_part(operator, check) for check in config.checks))),
    )


def webhooks_of_peers(operator: Operator) -> list[AdmissionWebhook]:
    """With no early route, these cannot answer until their pods are Ready."""
    if not operator.services:  # Nothing can wait for this workload, so it may wait for the others.
        return []
    hooks = operator.inventory.required_webhooks
    return [hook for hook in hooks if (service := hook.client_config.service) and operator.is_left_to_peer(service)]


def refuse_cycles(gates: Sequence[tuple[Operator, Sequence[ConfiguredCheck]]]) -> None:
    """The user's own checks can still make workloads wait for each other."""
    waits_for = {}
    for operator, checks in gates:
        install = OfflineInstall(operator, checks)
        awaited = {peer.full_title: check.name for check in checks for peer in _awaited(operator, install, check)}
        waits_for[operator.workload.full_title] = awaited
    try:
        graphlib.TopologicalSorter(waits_for).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        steps = [f"{one} waits for {other} in {waits_for[one][other]}" for one, other in itertools.pairwise(cycle)]
        raise ValueError(f"these gates would never open: {', and '.join(steps)}; leave one of the checks out") from None


def _awaited(operator: Operator, install: OfflineInstall, configured: ConfiguredCheck) -> Iterator[Workload]:
    """The other gated workloads that must be Ready for this check to pass."""
    check = configured.check
    references = list(filter(operator.is_left_to_peer, _references(operator, configured)))
    if isinstance(check, CrdCheck | AdmissionCheck) and (check.port or not getattr(check, "conversion", True)):
        references = []  # It calls only this pod, or nothing.
    for peer in operator.peers if not configured.invert else ():
        if operator.inventory.served_by(peer, references) or install.waits_for(configured, peer):
            yield peer


def _references(operator: Operator, configured: ConfiguredCheck) -> list[ServiceReference]:
    """The Services that the check's webhooks or API lead to, as far as the input shows them."""
    if isinstance(check := configured.check, RouteCheck):
        return [ServiceReference(operator.namespace, check.service)]
    if not isinstance(check, ApiCheck):
        services = check.services if isinstance(check, CrdCheck | AdmissionCheck) else ()
        references = references_of(operator.inventory.clients_of(configured))
        return [reference for reference in references if not services or reference.name in services]
    specs = [api.spec for api in operator.inventory.api_services]
    return [spec.service for spec in specs if spec.service and check.resource.endswith(f"{spec.group}/{spec.version}")]
