"""The webhooks of this install: those that `crd` and `admission` checks have called. Dry runs read this."""

from collections.abc import Iterator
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

    def is_called_for(self, resource: Resource) -> bool:
        if self.admission:
            return self.admission.covers_create(resource)
        return resource.full_name == self.name and resource.version != self.stored_version


class KnownWebhooks:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._by_source: dict[str, list[KnownWebhook]] = context.shared("webhooks")
        self._tested: dict[str, bool] = context.shared("tested routes")

    def __iter__(self) -> Iterator[KnownWebhook]:
        return (webhook for webhooks in self._by_source.values() for webhook in webhooks)

    def record(self, source: str, webhooks: list[KnownWebhook]) -> None:
        self._by_source[source] = webhooks

    def own_for(self, resource: Resource) -> list[KnownWebhook]:
        """The webhooks in this pod that the API server calls when such an object is created."""
        return [webhook for webhook in self if webhook.own_service and webhook.is_called_for(resource)]

    def can_prove(self, service: str) -> bool:
        return (self._context.routes.get(service) or Route.UNAVAILABLE).can_be_proved

    def mark_tested(self, service: str) -> None:
        """A dry run goes through this Service, so that dry run holds the gate until the route is there."""
        self._tested[service] = True

    def is_untested(self, service: str) -> bool:
        return service not in self._tested and any(webhook.own_service == service for webhook in self)
