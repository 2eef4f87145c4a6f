"""A server-side dry run, and what the API server's refusals mean."""

import re
from typing import Any

from sidecar import Broken, Context, NotReady, Permission, Request, Resource, Response
from sidecar.checks.objects import WithMetadata


class Denied(NotReady):
    """An admission webhook or a policy has denied the object."""


class WebhookNotReached(Broken):
    """The API server got no answer from a webhook."""


_DENIED = r"admission webhook .* denied the request|ValidatingAdmissionPolicy .* denied request"
_CALL = r"(failed calling webhook|conversion webhook for .* failed)"
# The status code does not tell these apart. The first that matches wins.
_MEANINGS = (
    (_DENIED, Denied("Denied", "")),
    (
        rf"{_CALL}.*(no endpoints available|(service|endpoints) .* not found)",
        WebhookNotReached("NoEndpoints", "", "look at the webhook's pods"),
    ),
    (rf"{_CALL}.*connection refused", WebhookNotReached("ConnectionRefused", "", "look at the webhook's pods")),
    (rf"{_CALL}.*(x509|root certificates)", Broken("UntrustedCertificate", "", "check the webhook's caBundle")),
    (_CALL, WebhookNotReached("WebhookFailed", "", "look at the webhook's log")),
    (r"failed to create typed patch object", Broken("Invalid", "", "make the object fit the schema")),
    (r'^namespaces ".*" not found', NotReady("NamespaceNotFound", "", "create the namespace")),
)
_NOT_AUTHORIZED = r'forbidden: User ".*" cannot |is forbidden: $|^forbidden'  # Older servers give no cause.


def permission(resource: Resource, body: dict[str, Any]) -> Permission:
    return resource.permission(["create", "patch"], body["metadata"]["name"], body["metadata"].get("namespace", ""))


async def apply(context: Context, resource: Resource, body: dict[str, Any], server: str | None) -> NotReady | None:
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
    return await context.request(request, _outcome)


def _outcome(response: Response) -> NotReady | None:
    if response.status < 300:
        response.decode(WithMetadata)  # A 200 from something that is not an API server proves nothing.
        return None
    return _refusal(response)


def _refusal(response: Response) -> NotReady | None:
    status, message = response.status, response.message
    for pattern, meaning in _MEANINGS:
        if re.search(pattern, message, re.DOTALL):
            return type(meaning)(meaning.reason, message, meaning.remedy)
    if status == 404:
        return NotReady("KindNotServed", message, "install what provides it")
    if status in (400, 413, 422):
        own_name = "; if it must have its own name, use `keepName` or --keep-name" if "name" in message else ""
        return NotReady("Invalid", message, f"make the object fit the schema{own_name}")
    if status in (403, 405, 409) and not re.search(_NOT_AUTHORIZED, message):
        return NotReady("Refused", message)
    return None
