"""The check that stands in the gate for one early route."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sidecar.base.addresses import Address
from sidecar.base.not_ready import NotReady
from sidecar.base.tasks import all_of
from sidecar.checks.webhooks import delays
from sidecar.checks.webhooks.known import KnownWebhooks
from sidecar.plugin.check import Check
from sidecar.plugin.context import Context
from sidecar.plugin.shared import Route

if TYPE_CHECKING:
    from sidecar.serve.early_route.route import EarlyRoute

# Seconds to connect to another pod. A network policy may hide that pod, which says nothing about it.
CONNECT_TIMEOUT = 0.3


class EarlyRouteCheck(Check, frozen=True):
    route: Any  # An EarlyRoute.

    def label(self) -> str:
        return str(self.route.name)

    async def probe(self, context: Context) -> None:
        route: EarlyRoute = self.route
        state = context.routes[route.name]
        if context.has_opened or state is Route.READY_PODS:
            return
        if state is Route.WAITING:
            raise NotReady(route.obstacle.reason, route.obstacle.cause, route.obstacle.remedy)
        if state is Route.UNAVAILABLE:
            cause = (
                f"the early route could not be opened, so the route to this pod is not tested: {route.obstacle.cause}"
            )
            context.delay(NotReady("NoEarlyRoute", cause, route.obstacle.remedy), 0)
            return
        context.require_other_checks()
        await all_of(_wait_until_listening(context, address) for address in route.other_pods)
        if KnownWebhooks(context).is_untested(route.name):
            cause = "no dry run has reached this pod's webhooks through the Service"
            remedy = "if this lasts, add an `apply` check with a valid object that goes to one of those webhooks"
            context.delay(NotReady("RouteNotProved", cause, remedy), delays.SHORT, topic="proof")


async def _wait_until_listening(context: Context, address: Address) -> None:
    """The early route leads to the other pods too. One with no readiness probe may not listen yet."""
    with suppress(OSError):
        try:
            connecting = asyncio.get_running_loop().create_connection(asyncio.Protocol, address.host, address.port)
            transport, _ = await asyncio.wait_for(connecting, CONNECT_TIMEOUT)
            transport.close()
        except ConnectionRefusedError:
            cause = f"another pod of the Service does not listen at {address} yet"
            context.delay(NotReady("ConnectionRefused", cause), delays.SHORT, topic=address)
