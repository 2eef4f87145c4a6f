"""The `admission` check of `wait -f`. From outside the cluster, only a dry run shows that a webhook works."""

from contextlib import suppress
from typing import Any

from sidecar import Context, Forbidden, Resource, all_of
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.dry_run.made_up import try_made_up_object
from sidecar.checks.dry_run.smallest_object import SMALLEST_BUILT_IN, smallest_custom_object
from sidecar.checks.objects import CRDS, AdmissionWebhook, Crd, is_custom_group


class CoveredKindsCheck(AdmissionCheck, frozen=True):
    async def after_direct_calls(self, context: Context, webhooks: list[AdmissionWebhook]) -> None:
        """A webhook that fails open is left out, because a dry run is accepted whether or not it works."""
        hooks = [webhook for webhook in webhooks if not webhook.fails_open]
        if not hooks:
            return
        context.require_other_checks()  # The kinds may not be served yet.
        kinds: dict[str, tuple[Resource, list[AdmissionWebhook]]] = {}
        for resource in await context.resources():
            if covering := [hook for hook in hooks if _asks_for(hook, resource)]:
                kinds.setdefault(resource.full_name, (resource, covering))  # The preferred version comes first.
        await all_of(_try_kind(context, *kind) for kind in kinds.values())


def _asks_for(hook: AdmissionWebhook, resource: Resource) -> bool:
    """For a webhook that covers every group, the common built-in kinds are enough."""
    names_group = any(resource.group in rule.api_groups for rule in hook.rules or ())
    return (names_group or resource.full_name in SMALLEST_BUILT_IN) and hook.covers("CREATE", resource)


async def _try_kind(context: Context, resource: Resource, hooks: list[AdmissionWebhook]) -> None:
    labels = {key: value for hook in hooks for key, value in hook.object_selector.match_labels.items()}
    await try_made_up_object(context, resource, await _smallest(context, resource) | {"metadata": {"labels": labels}})


async def _smallest(context: Context, resource: Resource) -> dict[str, Any]:
    if is_custom_group(resource.group):
        with suppress(Forbidden):
            by_version = await context.get(CRDS, resource.full_name, into=Crd, keep=_smallest_by_version) or {}
            return by_version.get(resource.version, {})
    return SMALLEST_BUILT_IN.get(resource.full_name, {})


def _smallest_by_version(crd: Crd) -> dict[str, dict[str, Any]]:
    return {version.name: smallest_custom_object(version) for version in crd.served_versions}
