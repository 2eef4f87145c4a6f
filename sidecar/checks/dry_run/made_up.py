"""The dry run of an object that readygate has made up. A healthy webhook may fail on such an object."""

from typing import Any

from sidecar import Context, Forbidden, NotReady, Resource, ServerError
from sidecar.checks.dry_run.refusals import Refusal
from sidecar.checks.dry_run.request import DryRun
from sidecar.checks.objects import PROBE_NAME
from sidecar.checks.webhooks.evidence import VERDICTS, Evidence, Meaning, Source, weigh
from sidecar.checks.webhooks.known import routes_of
from sidecar.plugin.shared import KnownWebhook


async def try_made_up_object(context: Context, resource: Resource, content: dict[str, Any]) -> None:
    metadata = {"name": PROBE_NAME} | ({"namespace": await context.namespace()} if resource.namespaced else {})
    metadata = content.get("metadata", {}) | metadata
    body = content | {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    dry_run = DryRun(context, resource, body)
    routes, required = dry_run.routes, [webhook for webhook in dry_run.webhooks if not webhook.fails_open]

    async def try_on(server: str | None) -> None:
        # A call through a Service that does not lead to this pod may hang, and its failure is ignored.
        if not (refusal := await dry_run.send(server, may_hang=not all(route.can_be_proved for route in routes))):
            return
        if _has_missed(required, refusal):
            cause = f"the webhooks of {resource.full_name} were not tested: {refusal.message}"
            error = NotReady("NotTested", cause, "add a `route` check, or a sample of this kind")
            weigh(context, error, Evidence(Source.MADE_UP_OBJECT, Meaning.NOT_TESTED, routes), resource.full_name)
        else:
            _weigh_refusal(context, dry_run, refusal)

    try:
        await try_on(None)
        await context.on_each_api_server(try_on)
    except Forbidden as error:
        error.cause = f"the webhooks of {resource.full_name} were not tested, because the dry run is forbidden"
        weigh(context, error, Evidence(Source.MADE_UP_OBJECT, Meaning.FORBIDDEN), resource.full_name)
    except ServerError as error:  # It may be failing in general, or only on this object.
        weigh(context, error, Evidence(Source.MADE_UP_OBJECT, Meaning.API_ERROR), Meaning.API_ERROR.name)


def _has_missed(webhooks: list[KnownWebhook], refusal: Refusal) -> bool:
    """Only mutating webhooks run before the schema and the policies are checked."""
    if not webhooks or refusal.webhook or refusal.meaning not in VERDICTS:
        return False
    return refusal.is_before_admission or not any(webhook.is_mutating for webhook in webhooks)


def _weigh_refusal(context: Context, dry_run: DryRun, refusal: Refusal) -> None:
    error = refusal.error()
    error.cause = f"the dry run failed: {error.cause}"
    evidence = Evidence(
        Source.MADE_UP_OBJECT,
        refusal.meaning,
        routes_of(context, dry_run.unreachable_own_services(refusal)),
        is_this_install=dry_run.is_about_this_install(refusal) or not refusal.webhook,
        is_repeated=dry_run.has_delayed_already(refusal),
    )
    weigh(context, error, evidence, refusal.meaning.name)
