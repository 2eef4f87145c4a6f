"""A server-side dry run, and what the API server's refusals mean."""

import asyncio
import re
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from sidecar.checks.objects import Labelled
from sidecar.kube.messages import Request, Response, decode
from sidecar.kube.resources import Permission, Resource
from sidecar.plugin.results import Broken, NotReady

if TYPE_CHECKING:
    from sidecar.plugin.context import Context

SLOW = 1.0
UNREACHED = ("NoEndpoints", "ConnectionRefused", "WebhookFailed")

_DENIED = r"admission webhook .* denied the request|ValidatingAdmissionPolicy .* denied request"
_CALL = r"(failed calling webhook|conversion webhook for .* failed)"
# The status code does not tell these apart. The first that matches wins.
_MEANINGS = (
    ("Denied", _DENIED, ""),
    (
        "NoEndpoints",
        rf"{_CALL}.*(no endpoints available|(service|endpoints) .* not found)",
        "look at the webhook's pods",
    ),
    ("ConnectionRefused", rf"{_CALL}.*connection refused", "look at the webhook's pods"),
    ("UntrustedCertificate", rf"{_CALL}.*(x509|root certificates)", "check the webhook's caBundle"),
    ("WebhookFailed", _CALL, "look at the webhook's log"),
    ("Invalid", r"failed to create typed patch object", "make the object fit the schema"),
    ("NamespaceNotFound", r'^namespaces ".*" not found', "create the namespace"),
)
_NOT_AUTHORIZED = r'forbidden: User ".*" cannot |is forbidden: $|^forbidden'  # Older servers give no cause.


def permission(resource: Resource, body: dict[str, Any]) -> Permission:
    return resource.permission(["create", "patch"], body["metadata"]["name"], body["metadata"].get("namespace", ""))


async def apply(context: "Context", resource: Resource, body: dict[str, Any], server: str | None) -> NotReady | None:
    """Why the object would be refused, or None if it would be accepted."""
    needs = permission(resource, body)
    # Not a POST, which the API server holds for two seconds after a CRD is Established.
    request = Request(
        resource.path(needs.namespace, needs.name),
        {"dryRun": "All", "fieldManager": "readygate", "force": "true", "fieldValidation": "Strict"},
        {"Content-Type": "application/apply-patch+yaml"},
        method="PATCH",
        body=body,
        server=server,
        needs=needs,
        is_answer=lambda response: _refusal(response) is not None,
    )
    with ExitStack() as stack:
        with context.api() as cluster:
            running = asyncio.create_task(cluster.client.fetch(request, _outcome))
            running.add_done_callback(lambda task: task.cancelled() or task.exception())
            stack.callback(running.cancel)
            if not (await asyncio.wait([running], timeout=SLOW))[0]:
                await cluster.discovery.resources(max_age=SLOW)
        # The API server answers, so from here a deadline means a webhook that hangs: pending, not unknown.
        return await running


def _outcome(response: Response) -> NotReady | None:
    if response.status < 300:
        decode(response.body, Labelled)  # A 200 from something that is not an API server proves nothing.
        return None
    return _refusal(response)


def _refusal(response: Response) -> NotReady | None:
    status, message = response.status, response.message
    for reason, pattern, remedy in _MEANINGS:
        if re.search(pattern, message, re.DOTALL):
            return (NotReady if reason in ("Denied", "NamespaceNotFound") else Broken)(reason, message, remedy)
    if status == 404:
        return NotReady("KindNotServed", message, "install what provides it")
    if status in (400, 413, 422):
        own_name = "; if it must have its own name, use `keepName` or --keep-name" if "name" in message else ""
        return NotReady("Invalid", message, f"make the object fit the schema{own_name}")
    if status in (403, 405, 409) and not re.search(_NOT_AUTHORIZED, message):
        return NotReady("Refused", message)
    return None
