"""A dry run of what `kubectl apply` would send. For an object that exists, that also removes fields."""

from contextlib import suppress
from typing import Any

import msgspec

from sidecar import Forbidden, Request, Response
from sidecar.checks.dry_run.refusals import Refusal
from sidecar.checks.dry_run.request import DryRun, without_force
from sidecar.checks.objects import is_custom_group

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class _Metadata(msgspec.Struct):
    annotations: dict[str, str] = {}


class _Existing(msgspec.Struct):
    metadata: _Metadata


class KubectlDryRun(DryRun):
    field_manager = "kubectl"  # So the fields of an earlier `kubectl apply --server-side` are removed.

    async def _ask(self, request: Request) -> Refusal | None:
        """A client-side apply of a custom resource is a merge patch, made from an annotation on the object."""
        last = None
        if is_custom_group(self._resource.group):
            with suppress(Forbidden):
                last = await self._context.request(Request(request.path, server=request.server), _last_applied)
        if last is not None:
            patch = _with_removals(self._body, last | {"metadata": None})
            request = without_force(request)._replace(
                headers={"Content-Type": "application/merge-patch+json"}, body=patch
            )
        return await super()._ask(request)


def _last_applied(response: Response) -> dict[str, Any] | None:
    if response.status != 404:
        with suppress(KeyError, msgspec.MsgspecError):
            text = response.decode(_Existing).metadata.annotations[LAST_APPLIED]
            return msgspec.json.decode(text, type=dict[str, Any])
    return None


def _with_removals(new: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """In a merge patch, null removes a field."""
    patch = dict.fromkeys(old) | new
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            patch[key] = _with_removals(value, old[key])
    return patch
