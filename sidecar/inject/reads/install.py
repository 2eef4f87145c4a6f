"""What checks can ask about the operator when they say which permissions they need."""

from collections.abc import Sequence

from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import CRDS
from sidecar.checks.resource import ResourceCheck
from sidecar.inject.reads import known_kinds
from sidecar.inject.reads.fields import Workload
from sidecar.inject.reads.operator import Operator
from sidecar.kube.resources import Resource
from sidecar.plugin.check import ConfiguredCheck


class OfflineInstall:
    def __init__(self, operator: Operator, checks: Sequence[ConfiguredCheck]) -> None:
        self.namespace = operator.namespace
        self.guesses: dict[str, Resource] = {}  # By spelling, the resources that the input does not show.
        self._operator, self._inventory = operator, operator.inventory
        self._known = [*known_kinds.built_in(), *(crd.resource() for crd in operator.inventory.crds.values())]
        self._crd_names = [check.check.name for check in checks if isinstance(check.check, CrdCheck)]

    def resource(self, spelling: str) -> Resource:
        if found := known_kinds.find(spelling, self._known):
            return found
        return self.guesses.setdefault(spelling, known_kinds.guess(spelling, self._crd_names))

    def has_crd(self, name: str) -> bool:
        return name in self._inventory.crds

    def webhook_services(self, resource: Resource, name: str) -> list[tuple[str, str]]:
        kind = "crd" if resource == CRDS else "admission"
        clients = self._inventory.clients(kind, name)
        if not clients and not (kind == "crd" and self.has_crd(name)):
            # The operator makes them itself, most likely with a Service that selects its own pod.
            return [(self.namespace, service.metadata.name) for service in self._operator.services]
        return [(c.service.namespace, c.service.name) for c in clients if c.service]

    def waits_for(self, configured: ConfiguredCheck, workload: Workload) -> bool:
        """Whether it is a `resource` check that needs this workload to be ready."""
        check = configured.check
        if not isinstance(check, ResourceCheck) or configured.invert or check.match:
            return False
        kind, _, name = check.ref.partition("/")
        is_beside = (check.namespace or self.namespace) == (workload.metadata.namespace or self.namespace)
        return is_beside and f"{self.resource(kind).kind.lower()}/{name}" == workload.title
