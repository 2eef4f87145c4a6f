"""The dry run of a `crd` check. Its object is made up, so only hard evidence may hold the gate."""

from typing import Any

from sidecar import Context, Forbidden, Resource, ServerError
from sidecar.checks.dry_run.refusals import Meaning, Refusal
from sidecar.checks.dry_run.request import LONGEST_TIMEOUT, DryRun
from sidecar.checks.objects import PROBE_NAME
from sidecar.checks.webhooks import delays
from sidecar.checks.webhooks.known import KnownWebhooks

# Seconds for a dry run through a Service that does not lead to this pod. It may hang, and its failure is ignored.
IGNORED_RUN_TIMEOUT = 2.0


async def try_made_up_object(context: Context, resource: Resource, content: dict[str, Any]) -> None:
    metadata = {"name": PROBE_NAME} | ({"namespace": await context.namespace()} if resource.namespaced else {})
    body = content | {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    dry_run, known = DryRun(context, resource, body), KnownWebhooks(context)
    is_ignored = any(not known.can_prove(webhook.own_service) for webhook in dry_run.own_webhooks)

    async def try_on(server: str | None) -> None:
        if refusal := await dry_run.send(server, IGNORED_RUN_TIMEOUT if is_ignored else LONGEST_TIMEOUT):
            _weigh(context, dry_run, refusal)

    try:
        await try_on(None)
        await context.on_each_api_server(try_on)
    except Forbidden as error:
        error.remedy += "; or set `dryRun: false`"
        context.delay(error, delays.SHORT)
    except ServerError as error:  # It may be failing in general, or only on this object.
        context.delay(error, delays.LONG, topic="not this install")


def _weigh(context: Context, dry_run: DryRun, refusal: Refusal) -> None:
    meaning, error = refusal.meaning, refusal.error()
    error.cause = f"the dry run failed: {error.cause}"
    own_services = dry_run.unreachable_own_services(refusal)
    if meaning in (Meaning.DENIED, Meaning.INVALID, Meaning.REFUSED):
        return
    if own_services and not all(map(KnownWebhooks(context).can_prove, own_services)):
        # The call went to other pods, or nowhere. This pod's own webhook has answered a direct call.
        return
    if meaning is Meaning.ADMISSION_ERROR and (dry_run.is_about_this_install(refusal) or not refusal.webhook):
        context.delay(error, 0 if dry_run.has_delayed_already(refusal) else delays.SHORT, topic="admission error")
    elif meaning is Meaning.NOT_SERVED or own_services or dry_run.is_about_this_install(refusal):
        raise error
    else:
        context.delay(error, delays.LONG, topic="not this install")
