"""`apply`: a server-side dry run is accepted, or is denied by admission."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, Literal

from sidecar import (
    LIST_API_SERVERS,
    Broken,
    Check,
    Context,
    Install,
    NotReady,
    Permission,
    Pod,
    Resource,
    Unknown,
    UsageError,
    all_of,
    objects_in,
    objects_in_file,
    spelling_of,
)
from sidecar.checks.dry_run import request as dry_run
from sidecar.checks.objects import PROBE_NAME
from sidecar.checks.webhooks import route

EARLY_ROUTE = (
    "set publishNotReadyAddresses on that Service (`readygate inject --early-route`), "
    "or use an `admission` check with minReadySeconds: 2 instead"
)


class ApplyCheck(Check, frozen=True):
    file: str = ""
    object: dict[str, Any] | None = None
    expect: Literal["accepted", "denied"] = "accepted"
    message: str = ""
    keep_name: bool = False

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
        if self.object is not None:
            return list(objects_in(self.object))
        return objects_in_file(self.file)

    def permissions(self, install: Install) -> Iterator[Permission]:
        yield LIST_API_SERVERS
        for manifest in self.objects():
            resource = install.resource(spelling_of(manifest))
            yield dry_run.permission(resource, self._prepared(manifest, resource, install.namespace))

    async def probe(self, context: Context) -> None:
        try:
            objects = self.objects()
        except UsageError as error:
            raise Broken("UnreadableFile", str(error), "mount a file of Kubernetes objects there") from None
        await all_of(self._probe_one(context, manifest) for manifest in objects)

    async def _probe_one(self, context: Context, manifest: dict[str, Any]) -> None:
        resource = await context.discover(spelling_of(manifest))
        body = self._prepared(manifest, resource, await context.namespace())
        await self._try(context, resource, body, None)
        await context.require_discovery([resource])
        await context.on_each_api_server(partial(self._try, context, resource, body))

    def _prepared(self, manifest: dict[str, Any], resource: Resource, namespace: str) -> dict[str, Any]:
        given = manifest.get("metadata") or {}
        # What the server fills in would tie the dry run to some object that exists.
        metadata = {key: given[key] for key in ("labels", "annotations", "finalizers") if key in given}
        metadata["name"] = (self.keep_name and given.get("name")) or PROBE_NAME
        if resource.namespaced:
            metadata["namespace"] = given.get("namespace") or namespace
        return manifest | {"metadata": metadata}

    async def _try(self, context: Context, resource: Resource, body: dict[str, Any], server: str | None) -> None:
        refusal = await dry_run.apply(context, resource, body, server)
        if self.expect == "denied":
            if not refusal:
                cause = f"the {resource.kind} was accepted, so the webhook that should deny it is not being called"
                remedy = f"if only this pod serves that webhook, it cannot be until the pod is Ready: {EARLY_ROUTE}"
                refusal = NotReady("NotDenied", cause, remedy if context.pod else "")
            elif isinstance(refusal, dry_run.Denied):
                if self.message in refusal.cause:
                    return
                refusal = NotReady("WrongDenial", f"denied, but not with {self.message!r}: {refusal.cause}")
        if not refusal:
            return
        if context.pod and isinstance(refusal, dry_run.WebhookNotReached):
            refusal = await _explain_unreached(context, context.pod, refusal)
        if (resource.group, resource.plural) == ("", "secrets"):  # The server may quote its values.
            refusal.cause = "the dry run of a Secret did not go as expected"
        raise refusal


async def _explain_unreached(context: Context, pod: Pod, refusal: NotReady) -> NotReady:
    """Says so if the webhook waits for this pod to be Ready, while this pod waits for the webhook."""
    called = re.search(r"https://([-a-z0-9]+\.[-a-z0-9]+)\.svc\b", refusal.cause)
    if not called:
        return refusal

    async def look() -> set[str] | None:
        with suppress(Unknown):
            return await route.awaiting_this_pod(context, pod)
        return None

    awaiting = await context.remember("awaiting this pod", monotonic() // 3, look)
    service = f"Service {called[1].partition('.')[0]}"
    if awaiting is None:
        refusal.remedy = f"if only this pod serves {service}, this cannot pass until the pod is Ready: {EARLY_ROUTE}"
    elif called[1] in awaiting:
        cause = f"this check can only pass once this pod is Ready, since no other pod serves {service}"
        return NotReady("WaitsForItself", f"{cause}: {refusal.cause}", EARLY_ROUTE)
    return refusal
