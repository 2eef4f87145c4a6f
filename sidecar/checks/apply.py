"""`apply`: a server-side dry run is accepted, or is denied by admission."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

from sidecar import (
    LIST_API_SERVERS,
    Broken,
    Check,
    Context,
    Install,
    NotReady,
    Permission,
    Rejected,
    Resource,
    Route,
    UsageError,
    all_of,
    objects_in,
    objects_in_file,
    spelling_of,
    without_nulls,
)
from sidecar.checks.dry_run.kubectl_apply import KubectlDryRun
from sidecar.checks.dry_run.refusals import Refusal
from sidecar.checks.dry_run.request import DryRun, permission
from sidecar.checks.objects import PROBE_NAME
from sidecar.checks.webhooks.evidence import Evidence, Meaning, Source, weigh
from sidecar.plugin.shared import RouteState

# An exported object has these fields. They would tie the dry run to objects that exist.
_SET_BY_THE_SERVER = {
    *("uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
    *("managedFields", "selfLink", "generateName"),
}


class _Failure(NamedTuple):
    """An outcome that came from this pod. It stands until this pod's revision answers again."""

    error: NotReady
    routes: list[Route]


async def _no_failures() -> dict[str | None, _Failure]:
    return {}


class ApplyCheck(Check, frozen=True):
    file: str = ""
    object: dict[str, Any] | None = None
    expect: Literal["accepted", "denied"] = "accepted"
    message: str = ""
    keep_name: bool = False

    _dry_run: ClassVar[type[DryRun]] = DryRun
    _left_out: ClassVar[set[str]] = {*_SET_BY_THE_SERVER, "ownerReferences"}

    def __post_init__(self) -> None:
        if bool(self.file) == (self.object is not None):
            raise ValueError("give either `file` or `object`")
        if self.message and self.expect != "denied":
            raise ValueError("`message` is what a denial must say; add `expect: denied`")
        if self.object is not None and not self.objects():
            raise ValueError("`object` is an empty list; put an object in it")

    def label(self) -> str:
        subject = self.file or self.objects()[0]["kind"].lower()
        return f"{subject}/denied" if self.expect == "denied" else subject

    def objects(self) -> list[dict[str, Any]]:
        return list(objects_in(self.object)) if self.object is not None else objects_in_file(self.file)

    def permissions(self, install: Install) -> Iterator[Permission]:
        yield LIST_API_SERVERS
        for manifest in self.objects():
            resource = install.resource(spelling_of(manifest))
            yield permission(resource, self._prepared(manifest, resource, install.namespace))

    async def probe(self, context: Context) -> None:
        try:
            objects = self.objects()
        except UsageError as error:
            raise Broken("UnreadableFile", str(error), "mount a file of Kubernetes objects at that path") from None
        if context.routes and not context.has_opened:
            context.require_other_checks()  # They find out which webhooks are in this pod.
        await all_of(self._probe_one(context, *numbered, is_alone=len(objects) == 1) for numbered in enumerate(objects))

    async def _probe_one(self, context: Context, number: int, manifest: dict[str, Any], *, is_alone: bool) -> None:
        resource = await context.discover(spelling_of(manifest))
        dry_run = self._dry_run(context, resource, self._prepared(manifest, resource, await context.namespace()))
        failures = await context.remember(f"failures of object {number}", None, _no_failures)
        try_on = partial(self._try, context, resource, dry_run, failures)
        try:
            await try_on(None)
        except Rejected as error:
            if not is_alone and (name := (manifest.get("metadata") or {}).get("name")):
                error.cause = f"{resource.kind} {name}: {error.cause}"
            raise
        await context.require_discovery([resource])
        await context.on_each_api_server(try_on)

    def _prepared(self, manifest: dict[str, Any], resource: Resource, namespace: str) -> dict[str, Any]:
        manifest = dict(without_nulls(manifest))
        given = manifest.get("metadata") or {}
        metadata = {key: value for key, value in given.items() if key not in self._left_out}
        metadata["name"] = (self.keep_name and given.get("name")) or PROBE_NAME
        if resource.namespaced:
            metadata["namespace"] = given.get("namespace") or namespace
        else:
            metadata.pop("namespace", None)
        return manifest | {"metadata": metadata}

    async def _try(
        self,
        context: Context,
        resource: Resource,
        dry_run: DryRun,
        failures: dict[str | None, _Failure],
        server: str | None,
    ) -> None:
        refusal, earlier = await dry_run.send(server), failures.get(server)
        error = self._error(resource, refusal)
        if earlier and not all(route.leads_only_to_this_revision for route in earlier.routes):
            error = earlier.error.copy()
        if not error:
            failures.pop(server, None)
            return
        if (resource.group, resource.plural) == ("", "secrets"):  # The server may quote its values.
            error.cause = "the dry run of a Secret had the wrong result; the details may hold its values"
        routes = [context.routes[name] for name in dry_run.own_services_that_judged(refusal) if name in context.routes]
        if context.pod and not (routes or earlier) and (not refusal or refusal.service[0] == context.pod.namespace):
            error.remedy = "if only this pod serves that webhook, list the webhook's Service in `earlyRoute`"
        if routes and not context.has_opened and all(_is_from_this_pod(refusal, route) for route in routes):
            failures[server] = _Failure(error.copy(), routes)
        meaning = refusal.meaning if refusal else Meaning.NOT_TESTED
        weigh(context, error, Evidence(Source.USERS_CHECK, meaning, routes, is_repeated=bool(earlier)))

    def _error(self, resource: Resource, refusal: Refusal | None) -> NotReady | None:
        if self.expect == "accepted":
            return refusal.error() if refusal else None
        if not refusal:
            cause = f"the {resource.kind} was accepted, so the webhook that should deny it is not being called"
            return NotReady("NotDenied", cause)
        if refusal.is_webhook_denial and refusal.meaning is not Meaning.DENIED:
            # It has code 500, which usually means an error. But kopf uses that code for its verdicts too.
            if self.message and self.message in refusal.message:
                return None
            return refusal._replace(remedy="if the webhook really means to deny it, put the text in `message`").error()
        if refusal.meaning is not Meaning.DENIED:
            return refusal.error()
        if self.message not in refusal.message:
            return NotReady("WrongDenial", f"the denial does not contain {self.message!r}: {refusal.message}")
        return None


def _is_from_this_pod(refusal: Refusal | None, route: Route) -> bool:
    """A sample is sent after the `route` checks have passed. With no such check, the route may still be on its way."""
    has_route = bool(route.tested_ports or (refusal and refusal.reached_pod))
    return has_route and route.state is RouteState.EARLY and not route.has_other_revision


class KubectlApplyCheck(ApplyCheck, frozen=True):
    """For the objects that a script is about to apply. A sidecar's sample never replaces the object that exists."""

    _dry_run: ClassVar[type[DryRun]] = KubectlDryRun
    _left_out: ClassVar[set[str]] = _SET_BY_THE_SERVER
