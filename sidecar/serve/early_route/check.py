"""The check that stands in the gate for one early route."""

import asyncio
from contextlib import suppress

from sidecar.base.addresses import Address
from sidecar.base.not_ready import NotReady
from sidecar.base.tasks import all_of
from sidecar.checks.route import report_closed_route
from sidecar.checks.webhooks.evidence import Evidence, Meaning, Source, weigh
from sidecar.plugin.check import Check
from sidecar.plugin.context import Context
from sidecar.plugin.shared import RouteState

# Seconds to connect to another pod. A network policy may hide that pod, which says nothing about it.
CONNECT_TIMEOUT = 0.3


class EarlyRouteCheck(Check, frozen=True):
    service: str

    async def probe(self, context: Context) -> None:
        route = context.routes[self.service]
        if context.has_opened or route.state is RouteState.READY_PODS:
            return
        if route.state is RouteState.EARLY:
            context.require_other_checks()
            await all_of(_wait_until_listening(context, address) for address in route.other_pods)
        else:
            report_closed_route(context, route)


async def _wait_until_listening(context: Context, address: Address) -> None:
    """The early route leads to the other pods too. One with no readiness probe may not listen yet."""
    with suppress(OSError):
        try:
            connecting = asyncio.get_running_loop().create_connection(asyncio.Protocol, address.host, address.port)
            transport, _ = await asyncio.wait_for(connecting, CONNECT_TIMEOUT)
            transport.close()
        except ConnectionRefusedError:
            error = NotReady("ConnectionRefused", f"another pod of the Service does not listen at {address} yet")
            weigh(context, error, Evidence(Source.ROUTE_TEST, Meaning.NOT_TESTED), address)
