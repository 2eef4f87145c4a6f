"""What checks can ask about the operator when they say which permissions they need."""

from collections.abc import Sequence

from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import CRDS
from sidecar.checks.resource import ResourceCheck
from sidecar.inject.reads import known_kinds
from sidecar.inject.reads.operator import Operator
from sidecar.inject.reads.webhooks import services_of
from sidecar.kube.resources import Resource
from sidecar.plugin.check import ConfiguredCheck


class OfflineInstall:
    def __init__(self, operator: Operator, checks: Sequence[ConfiguredCheck]) -> None:
        self.namespace = operator.namespace
        self.guesses: dict[str, Resource] = {}  # By spelling, the resources that the input does not show.
        self._operator, self._inventory = operator, operator.inventory
        self._crd_names = [check.check.name for check in checks if isinstance(check.check, CrdCheck)]

    def resource(self, spelling: str) -> Resource:
        if found := known_kinds.find(spelling, self._inventory.resources):
            return found
        return self.guesses.setdefault(spelling, known_kinds.guess(spelling, self._crd_names))

    def has_crd(self, name: str) -> bool:
        return name in self._inventory.crds

    def webhook_services(self, resource: Resource, name: str) -> list[tuple[str, str]]:
        webhooks = self._operator.webhooks.by_subject["crd" if resource == CRDS else "admission", name]
        if webhooks or (resource == CRDS and self.has_crd(name)):
            return [(service.namespace, service.name) for service in services_of(webhooks)]
        # The operator makes them itself, most likely with a Service that selects its own pod.
        return [(self.namespace, service.metadata.name) for service in self._operator.services]

    def awaited_titles(self, configured: ConfiguredCheck) -> list[str]:
        """For a `resource` check that needs an object to be ready: the full titles that a workload would have."""
        check = configured.check
        if not isinstance(check, ResourceCheck) or configured.invert or check.match:
            return []
        kind, _, name = check.ref.partition("/")
        title, namespace = f"{self.resource(kind).kind.lower()}/{name}", check.namespace or self.namespace
        if namespace == self.namespace:  # A workload that names no namespace goes there too.
            return [f"{namespace}/{title}", title]
        return [f"{namespace}/{title}"]
