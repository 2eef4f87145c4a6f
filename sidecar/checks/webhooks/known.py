"""The webhooks of this install: those that `crd` and `admission` checks have called. Dry runs read this."""

from collections.abc import Iterable

from sidecar import Context, Route
from sidecar.plugin.context import surroundings_of
from sidecar.plugin.shared import KnownWebhook


def record_webhooks(context: Context, webhooks: list[KnownWebhook]) -> None:
    """Replaces what this check has recorded before."""
    surroundings = surroundings_of(context)
    surroundings.shared.webhooks[surroundings] = webhooks


def known_webhooks(context: Context) -> list[KnownWebhook]:
    return [webhook for webhooks in surroundings_of(context).shared.webhooks.values() for webhook in webhooks]


def routes_of(context: Context, services: Iterable[str]) -> list[Route]:
    """A Service of this pod that is not in `earlyRoute` has no route to this pod."""
    return [context.routes.get(service) or Route() for service in services]
