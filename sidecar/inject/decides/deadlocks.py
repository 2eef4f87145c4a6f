"""Refuses the user's checks that could pass only after their own pod is Ready."""

from collections.abc import Sequence

from sidecar.base.manifests import Manifest, namespace_of
from sidecar.checks.apply import ApplyCheck
from sidecar.checks.objects import AdmissionWebhook, ServiceReference
from sidecar.checks.route import RouteCheck
from sidecar.config.loading import Config
from sidecar.inject.reads.install import OfflineInstall
from sidecar.inject.reads.inventory import references_of
from sidecar.inject.reads.operator import Operator
from sidecar.kube.resources import spelling_of

_NO_ROUTE = "use --early-route, or leave that check out"


def refuse_endless_checks(operator: Operator, config: Config, unusable: Sequence[AdmissionWebhook]) -> None:
    """`unusable` has the webhooks that cannot work until the pod is Ready, whatever the route is."""
    install = OfflineInstall(operator, config.checks)
    services = {service.metadata.name for service in operator.services if not service.spec.publish_not_ready_addresses}
    closed = services - set(config.early_route)
    for configured in config.checks:
        check, why = configured.check, ""
        if install.waits_for(configured, operator.workload):
            why = "that is the workload being gated"
        elif isinstance(check, RouteCheck) and check.service in closed:
            why = f"its Service leads to this pod only when the pod is Ready; {_NO_ROUTE}"
        elif isinstance(check, ApplyCheck) and not configured.invert:
            reasons = (_why_never_accepted(operator, install, item, unusable, closed) for item in check.objects())
            why = next(filter(None, reasons), "")
        if why and configured.max_wait is None:
            raise ValueError(f"{configured.name} would wait forever: {why}")


def _why_never_accepted(
    operator: Operator,
    install: OfflineInstall,
    sample: Manifest,
    unusable: Sequence[AdmissionWebhook],
    closed: set[str],
) -> str:
    inventory, resource = operator.inventory, install.resource(spelling_of(sample))
    if hook := next((hook for hook in unusable if hook.covers("CREATE", resource)), None):
        return f"webhook {hook.name} cannot work until the pod is Ready; leave that check out"
    namespace, labels = namespace_of(sample) or operator.namespace, (sample.get("metadata") or {}).get("labels")
    clients = [
        hook.client_config
        for hook in inventory.required_webhooks
        if not hook.match_conditions
        and hook.covers("CREATE", resource)
        and inventory.selects(hook, resource, namespace, labels)
    ]
    if (crd := inventory.crds.get(resource.full_name)) and not sample["apiVersion"].endswith(f"/{crd.stored_version}"):
        clients += inventory.clients("crd", resource.full_name)

    def is_closed(reference: ServiceReference) -> bool:
        return reference.namespace == operator.namespace and reference.name in closed

    needs_closed_route = any(map(is_closed, references_of(clients)))
    return f"it needs a webhook that only this pod serves; {_NO_ROUTE}" if needs_closed_route else ""
