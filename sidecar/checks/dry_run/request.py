"""Sends one dry run, and relates its answer to the webhooks of this install."""

import math
from contextlib import suppress
from time import monotonic
from typing import Any

from sidecar import Context, Forbidden, Permission, Request, Resource, Response
from sidecar.checks.dry_run.refusals import Refusal, refusal_in
from sidecar.checks.objects import WithMetadata
from sidecar.checks.webhooks.evidence import Meaning
from sidecar.checks.webhooks.known import known_webhooks, routes_of
from sidecar.plugin.shared import RouteState

VERBS = ("create", "patch")
# Seconds that the API server allows a write, including all of its webhooks.
LONGEST_TIMEOUT = 34.0
# Until a route is there, a call through it can hang, and that call never notices when the route arrives.
# So such dry runs begin with this timeout. It grows with the wait, so that a slow webhook gets through too.
SHORTEST_TIMEOUT, WAIT_PER_TIMEOUT = 0.5, 4


def permission(resource: Resource, body: dict[str, Any]) -> Permission:
    return resource.permission(VERBS, body["metadata"]["name"], body["metadata"].get("namespace", "")).confined()


def without_force(request: Request) -> Request:
    """Only server-side apply takes that parameter."""
    return request._replace(query={key: value for key, value in (request.query or {}).items() if key != "force"})


async def growing_timeout(context: Context) -> float:
    began = await context.remember("first dry run", None, _now)
    return min(max(SHORTEST_TIMEOUT, (monotonic() - began) / WAIT_PER_TIMEOUT), LONGEST_TIMEOUT)


def as_dry_run(request: Request, timeout: float) -> Request:
    return request._replace(
        query={"dryRun": "All", "timeout": f"{timeout:.3f}s"} | (request.query or {}),
        timeout=timeout,
        is_answer=lambda response: refusal_in(response) is not None,
    )


def outcome_in(response: Response) -> Refusal | None:
    if response.status < 300:
        response.decode(WithMetadata)  # A 200 from something that is not an API server proves nothing.
        return None
    if response.status == 409 and response.message.endswith("already exists"):  # That is found out last.
        return None
    return refusal_in(response)


class DryRun:
    field_manager = "readygate"

    def __init__(self, context: Context, resource: Resource, body: dict[str, Any]) -> None:
        self._context, self._resource, self._body = context, resource, body
        self._known = known_webhooks(context)
        self.webhooks = [webhook for webhook in self._known if webhook.is_called_for(resource)]
        self.own_webhooks = [webhook for webhook in self.webhooks if webhook.own_service]
        self.routes = routes_of(context, (webhook.own_service for webhook in self.own_webhooks))

    async def send(self, server: str | None, *, may_hang: bool = False) -> Refusal | None:
        """Why the object would be refused, or None if it would be accepted."""
        needs = permission(self._resource, self._body)
        has_untested_route = any(route.state is RouteState.EARLY and not route.tested_ports for route in self.routes)
        timeout = await growing_timeout(self._context) if may_hang or has_untested_route else LONGEST_TIMEOUT
        # Not a POST, which the API server holds for two seconds after a CRD is Established.
        request = Request(
            self._resource.path(needs.namespace, needs.name),
            {"fieldManager": self.field_manager, "force": "true", "fieldValidation": "Strict"},
            {"Content-Type": "application/apply-patch+yaml"},
            method="PATCH",
            body=self._body,
            server=server,
            needs=needs,
        )
        self._context.allow_time(math.inf)  # Each request in the queue has a timeout of its own.
        return await self._ask(as_dry_run(request, timeout))

    async def _ask(self, request: Request) -> Refusal | None:
        refusal = await self._context.request(request, outcome_in)
        # Server-side apply refuses a list that has a key twice, such as a variable. `kubectl apply` allows that.
        if refusal and refusal.is_about_repeated_entries:
            path = self._resource.path(self._body["metadata"].get("namespace", ""))
            create = without_force(request)._replace(path=path, headers=None, method="POST")
            with suppress(Forbidden):  # RBAC cannot allow a POST by name.
                return await self._context.request(create, outcome_in)
        return refusal

    def unreachable_own_services(self, refusal: Refusal) -> set[str]:
        """The Services of this pod that may be the cause of this refusal."""
        if refusal.meaning is Meaning.TIMED_OUT:
            return {webhook.own_service for webhook in self.own_webhooks}
        if refusal.meaning not in (Meaning.WEBHOOK_UNREACHABLE, Meaning.ADMISSION_ERROR):
            return set()
        namespace, service = refusal.service
        if service in self._context.routes and self._context.pod and namespace == self._context.pod.namespace:
            return {service}
        name = self._webhook_name(refusal)
        return {webhook.own_service for webhook in self._known if webhook.name == name and webhook.own_service}

    def own_services_that_judged(self, refusal: Refusal | None) -> set[str]:
        """The Services of this pod whose webhooks may have caused this outcome, by a verdict or by its absence."""
        if refusal and refusal.meaning not in (Meaning.INVALID, Meaning.DENIED):
            return self.unreachable_own_services(refusal)
        # No check names the webhooks behind these Services, so they may be any webhooks.
        unknown = self._context.routes.keys() - {webhook.own_service for webhook in self._known}
        if not refusal:
            return unknown | {webhook.own_service for webhook in self.own_webhooks}
        if refusal.meaning is Meaning.INVALID:  # A mutating webhook may be needed to fill in defaults.
            return unknown | {webhook.own_service for webhook in self.own_webhooks if webhook.is_mutating}
        if refusal.webhook and not self.is_about_this_install(refusal):
            return unknown
        return {webhook.own_service for webhook in self.own_webhooks if webhook.name == refusal.webhook}

    def is_about_this_install(self, refusal: Refusal) -> bool:
        return refusal.is_conversion or any(webhook.name == refusal.webhook for webhook in self._known)

    def _webhook_name(self, refusal: Refusal) -> str:
        return self._resource.full_name if refusal.is_conversion else refusal.webhook

    def has_delayed_already(self, refusal: Refusal) -> bool:
        return any(webhook.name == self._webhook_name(refusal) and webhook.has_delayed for webhook in self._known)


async def _now() -> float:
    return monotonic()
