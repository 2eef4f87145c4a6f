"""`route`: the API server can reach a pod through this Service.

The check sends a dry run that only a test webhook matches. That webhook points at the Service and trusts no
certificate there, so its call always fails. The error tells how far the call got.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial

from sidecar import (
    LIST_API_SERVERS,
    Check,
    ConfiguredCheck,
    Context,
    Install,
    NotReady,
    Permission,
    Port,
    Request,
    Route,
)
from sidecar.base.not_ready import Postponed
from sidecar.checks.any import AnyCheck
from sidecar.checks.dry_run.refusals import Refusal
from sidecar.checks.dry_run.request import as_dry_run, growing_timeout, outcome_in
from sidecar.checks.objects import SERVICES, is_test_webhook
from sidecar.checks.replacement import read_rollout
from sidecar.checks.webhooks.destinations import check_services
from sidecar.checks.webhooks.evidence import Evidence, Meaning, Source, weigh
from sidecar.checks.webhooks.known import known_webhooks
from sidecar.plugin.shared import RouteState


class RouteCheck(Check, frozen=True, omit_defaults=False):
    service: str
    port: Port = 443

    def __post_init__(self) -> None:
        check_services((self.service,))

    def label(self) -> str:
        return self.service if self.port == 443 else f"{self.service}:{self.port}"

    def test_labels(self, namespace: str) -> dict[str, str]:
        """The dry run adds these to the Service, and the test webhook selects them."""
        return {"readygate/route-test": str(self.port), "readygate/namespace": namespace}

    def permissions(self, install: Install) -> Iterator[Permission]:
        yield LIST_API_SERVERS
        yield SERVICES.permission(["patch"], self.service, install.namespace).confined()

    async def probe(self, context: Context) -> None:
        route = context.routes.get(self.service)
        if context.has_opened or (route and route.state is RouteState.READY_PODS):
            return
        await read_rollout(context)  # A replacement does not wait for ever for its Service.
        if route and route.state is not RouteState.EARLY:
            report_closed_route(context, route)
        elif route and self.port not in route.service_ports:
            cause = f"Service {self.service} has no port {self.port}, so its route is not tested"
            error = NotReady("NotTested", cause, "set `port` in the `route` check")
            weigh(context, error, Evidence(Source.ROUTE_TEST, Meaning.NOT_TESTED), "not tested")
        else:
            await self._test(context, None)
            await context.on_each_api_server(partial(self._test, context))

    async def _test(self, context: Context, server: str | None) -> None:
        refusal = await self._send(context, server)
        is_from_test = refusal is not None and is_test_webhook(refusal.webhook)
        if refusal and is_from_test and refusal.reached_pod:
            return
        if refusal and (is_from_test or refusal.meaning in (Meaning.TIMED_OUT, Meaning.NOT_SERVED)):
            self._report_no_route(context, refusal)
            return
        outcome = f"refused: {refusal.message}" if refusal else "accepted"
        cause = f"the test webhook for Service {self.service} did not run, and its request was {outcome}"
        error = NotReady("NotTested", cause, "install the test webhook, which `readygate inject` writes")
        weigh(context, error, Evidence(Source.ROUTE_TEST, Meaning.NOT_TESTED), "not tested")

    async def _send(self, context: Context, server: str | None) -> Refusal | None:
        namespace = await context.namespace()
        request = Request(
            SERVICES.path(namespace, self.service),
            headers={"Content-Type": "application/merge-patch+json"},
            method="PATCH",
            body={"metadata": {"labels": self.test_labels(namespace)}},
            server=server,
            needs=SERVICES.permission(["patch"], self.service, namespace),
            is_urgent=True,
        )
        context.allow_time(math.inf)  # The request has a timeout of its own.
        return await context.request(as_dry_run(request, await growing_timeout(context)), outcome_in)

    def _report_no_route(self, context: Context, refusal: Refusal) -> None:
        routes = [context.routes[self.service]] if self.service in context.routes else []
        remedy = "if this lasts, check that the pod listens, and that no firewall or tunnel blocks the API server"
        if context.pod and not routes:
            remedy = "if the Service leads only to this pod, list the Service in `earlyRoute`"
        error = NotReady("NoRoute", f"the API server cannot reach Service {self.service}: {refusal.message}", remedy)
        webhooks = [webhook for webhook in known_webhooks(context) if webhook.own_service == self.service]
        is_optional = bool(webhooks) and all(webhook.fails_open for webhook in webhooks)
        weigh(context, error, Evidence(Source.ROUTE_TEST, refusal.meaning, routes, is_optional=is_optional), "no route")


def report_closed_route(context: Context, route: Route) -> None:
    """For an early route that is not open yet, or that could not be opened."""
    obstacle = route.obstacle
    if route.state is RouteState.WAITING:
        raise Postponed(obstacle.reason, obstacle.cause, obstacle.remedy)
    cause = f"the early route could not be opened, so the route to this pod is not tested: {obstacle.cause}"
    error = NotReady("NoEarlyRoute", cause, obstacle.remedy)
    weigh(context, error, Evidence(Source.ROUTE_TEST, Meaning.NOT_TESTED, [route]), "no early route")


def route_checks_in(checks: Iterable[ConfiguredCheck]) -> Iterator[RouteCheck]:
    for configured in checks:
        if isinstance(configured.check, RouteCheck):
            yield configured.check
        elif isinstance(configured.check, AnyCheck):
            yield from route_checks_in(configured.check.checks)
