"""Finds the checks that could pass only after their own pod is Ready."""

import graphlib
import itertools
from collections.abc import Iterator, Sequence

from sidecar.base.manifests import Manifest, namespace_of
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.apply import ApplyCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import AdmissionWebhook
from sidecar.checks.route import RouteCheck
from sidecar.config.loading import Config
from sidecar.inject.decides.peers import services_behind
from sidecar.inject.reads.install import OfflineInstall
from sidecar.inject.reads.operator import Operator
from sidecar.kube.resources import Resource, spelling_of
from sidecar.plugin.check import ConfiguredCheck

_NO_ROUTE = "use --early-route, or leave that check out"


def blocking_webhook(operator: Operator, resource: Resource, early_route: bool | None) -> AdmissionWebhook | None:
    """A webhook that would refuse a dry run of this resource until the pod is Ready."""
    for hook in operator.timeline.blocking_webhooks:
        if hook.covers("CREATE", resource):
            return hook
    has_early_route = not operator.is_in_csv if early_route is None else early_route
    if has_early_route or not operator.services:  # With no Service, nothing can wait for this workload.
        return None
    # With no early route, the webhooks of peers cannot answer until their pods are Ready.
    hooks = operator.webhooks.required_for("CREATE", resource)
    return next((hook for hook in hooks if operator.is_left_to_peer(hook.client_config.service)), None)


def refuse_endless_checks(operator: Operator, config: Config, early_route: bool | None) -> None:
    install = OfflineInstall(operator, config.checks)
    services = {service.metadata.name for service in operator.services if not service.spec.publish_not_ready_addresses}
    closed = services - set(config.early_route)

    def why_never_accepted(sample: Manifest) -> str:
        resource = install.resource(spelling_of(sample))
        if hook := blocking_webhook(operator, resource, early_route):
            return f"webhook {hook.name} cannot work until the pod is Ready; leave that check out"
        if closed.intersection(_services_called_for(operator, resource, sample)):
            return f"it needs a webhook that only this pod serves; {_NO_ROUTE}"
        return ""

    for configured in config.checks:
        check, why = configured.check, ""
        if operator.workload.full_title in install.awaited_titles(configured):
            why = "that is the workload being gated"
        elif isinstance(check, RouteCheck) and check.service in closed:
            why = f"its Service leads to this pod only when the pod is Ready; {_NO_ROUTE}"
        elif isinstance(check, ApplyCheck) and not configured.invert:
            why = next(filter(None, map(why_never_accepted, check.objects())), "")
        if why and configured.max_wait is None:
            raise ValueError(f"{configured.name} would wait forever: {why}")


def _services_called_for(operator: Operator, resource: Resource, sample: Manifest) -> set[str]:
    """The Services in the operator's namespace that surely must answer before the sample is accepted."""
    namespace, labels = namespace_of(sample) or operator.namespace, (sample.get("metadata") or {}).get("labels")
    hooks = operator.webhooks.that_can_refuse("CREATE", resource, namespace, labels)
    services = [hook.client_config.service for hook in hooks if not hook.match_conditions]
    crd = operator.inventory.crds.get(resource.full_name)
    if crd and crd.conversion_webhook and not sample["apiVersion"].endswith(f"/{crd.stored_version}"):
        services.append(crd.conversion_webhook.client_config.service)
    return {service.name for service in services if service and service.namespace == operator.namespace}


def refuse_cycles(gates: Sequence[tuple[Operator, Config, Sequence[ConfiguredCheck]]]) -> None:
    """For the user's own checks. Those that `inject` makes never wait for a peer."""
    waits_for = {
        operator.workload.full_title: dict(_awaited_peers(operator, OfflineInstall(operator, config.checks), checks))
        for operator, config, checks in gates
    }
    try:
        graphlib.TopologicalSorter(waits_for).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        steps = [f"{one} waits for {other} in {waits_for[one][other]}" for one, other in itertools.pairwise(cycle)]
        raise ValueError(f"these gates would never open: {', and '.join(steps)}; leave one of the checks out") from None


def _awaited_peers(
    operator: Operator, install: OfflineInstall, checks: Sequence[ConfiguredCheck]
) -> Iterator[tuple[str, str]]:
    """The title of each other workload that must be Ready, with the name of the check that needs it."""
    for configured in checks:
        titles = install.awaited_titles(configured)
        if not configured.invert and _may_call_peers(configured):
            services = filter(operator.is_left_to_peer, services_behind(operator, configured))
            titles += (peer.full_title for service in services for peer in operator.shares.gated_servers_of(service))
        yield from ((title, configured.name) for title in titles if title != operator.workload.full_title)


def _may_call_peers(configured: ConfiguredCheck) -> bool:
    check = configured.check
    if isinstance(check, CrdCheck):
        return check.conversion and not check.port
    return not (isinstance(check, AdmissionCheck) and check.port)
