"""The webhooks of this install: those that `crd` and `admission` checks have called. Dry runs read this."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sidecar import Context, Resource, Route
from sidecar.checks.objects import AdmissionWebhook


class KnownWebhook(NamedTuple):
    name: str  # For a conversion webhook, the CRD's name.
    own_service: str  # The Service through which this pod serves the webhook. It is empty if this pod does not.
    admission: AdmissionWebhook | None = None
    is_mutating: bool = False
    stored_version: str = ""
    has_delayed: bool = False  # Whether its answer to a direct call has delayed the gate already.

    @property
    def fails_open(self) -> bool:
        return bool(self.admission and self.admission.fails_open)

    def is_called_for(self, resource: Resource) -> bool:
        if self.admission:
            return self.admission.covers("CREATE", resource)
        return resource.full_name == self.name and resource.version != self.stored_version


class KnownWebhooks:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._by_source: dict[str, list[KnownWebhook]] = context.shared("webhooks")

    def __iter__(self) -> Iterator[KnownWebhook]:
        return (webhook for webhooks in self._by_source.values() for webhook in webhooks)

    def record(self, source: str, webhooks: list[KnownWebhook]) -> None:
        self._by_source[source] = webhooks

    def own_for(self, resource: Resource) -> list[KnownWebhook]:
        """The webhooks in this pod that the API server calls when such an object is created."""
        return [webhook for webhook in self if webhook.own_service and webhook.is_called_for(resource)]

    def routes_of(self, services: Iterable[str]) -> list[Route]:
        """A Service of this pod that is not in `earlyRoute` has no route to this pod."""
        return [self._context.routes.get(service) or Route() for service in services]
