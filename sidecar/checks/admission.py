"""`admission`: each webhook of this validating or mutating configuration answers a dry-run review."""

from collections.abc import Iterator
from typing import Any

from sidecar import Check, Context, Install, NotReady, Permission, Port, Resource, is_dns_name
from sidecar.checks.objects import PROBE_NAME, WEBHOOK_CONFIGURATIONS, AdmissionWebhook, Rule, WebhookConfiguration
from sidecar.checks.webhooks import route

_OPTIONS = {"CREATE": "CreateOptions", "UPDATE": "UpdateOptions", "DELETE": "DeleteOptions", "CONNECT": ""}
_ANYTHING = Rule(["*"], ["*"], ["*"], ["*"])


class AdmissionCheck(Check, frozen=True):
    name: str
    port: Port | None = None

    def __post_init__(self) -> None:
        if not is_dns_name(self.name):
            raise ValueError(f"{self.name!r} cannot be a webhook configuration's name; copy its metadata.name")

    def permissions(self, install: Install) -> Iterator[Permission]:
        for resource in WEBHOOK_CONFIGURATIONS:
            yield resource.permission(name=self.name)
            if not self.port:
                yield from route.permissions(install, resource, self.name)

    async def probe(self, context: Context) -> None:
        from sidecar.checks.webhooks import call

        found = [await context.get(r, self.name, into=WebhookConfiguration) for r in WEBHOOK_CONFIGURATIONS]
        if not any(found):
            cause = f"there is no validating or mutating webhook configuration {self.name}"
            raise NotReady("ConfigurationNotFound", cause, "install it, or check the name", poll=False)
        hooks = [hook for configuration in found if configuration for hook in configuration.webhooks]
        if not hooks:  # Operators that manage their own create it empty, and fill it in later.
            raise NotReady("NoWebhooks", "the configuration has no webhooks yet", poll=False)
        served, namespace = await context.resources(), await context.namespace()
        async with call.caller(context, self.port) as caller:
            for hook in hooks:
                request = review_request(hook, served, namespace)
                review = call.Review(call.ADMISSION, hook.admission_review_versions, request)
                await caller.call(f"webhook {hook.name}", hook.client_config, review)


def review_request(hook: AdmissionWebhook, served: list[Resource], namespace: str) -> dict[str, Any]:
    """A request that the webhook's own rules would bring to it."""
    rule, resource, subresource = _subject(hook.rules or [_ANYTHING], served)
    operation = next((name for name in _OPTIONS if name in rule.operations), "CREATE")
    place = {"name": PROBE_NAME} | ({"namespace": namespace} if resource.namespaced else {})
    body = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": place, "spec": {}}
    group_version = {"group": resource.group, "version": resource.version}
    kind, plural = group_version | {"kind": resource.kind}, group_version | {"resource": resource.plural}
    options = {"apiVersion": "meta.k8s.io/v1", "kind": _OPTIONS[operation], "dryRun": ["All"]}
    return {
        "kind": kind,
        "requestKind": kind,
        "resource": plural,
        "requestResource": plural,
        **({"subResource": subresource, "requestSubResource": subresource} if subresource else {}),
        **place,
        "operation": operation,
        "userInfo": {"username": "readygate", "groups": ["system:authenticated"]},
        "object": None if operation == "DELETE" else body,
        "oldObject": body if operation in ("UPDATE", "DELETE") else None,
        "dryRun": True,
        "options": options if options["kind"] else None,
    }


def _subject(rules: list[Rule], served: list[Resource]) -> tuple[Rule, Resource, str]:
    """A resource that the rules cover, and its subresource. If none is served, one is made up."""
    covered = [
        (rule, resource, part) for rule in rules for resource in served for part in rule.subresources_of(resource)
    ]
    if not covered:
        covered = [_made_up(rule, pattern) for rule in rules for pattern in rule.resources]
    return min(covered, key=lambda subject: subject[2] != "")


def _made_up(rule: Rule, pattern: str) -> tuple[Rule, Resource, str]:
    plural, _, subresource = pattern.partition("/")
    plural = plural.strip("*") or "probes"
    group, version = rule.api_groups[0].strip("*"), rule.api_versions[0].strip("*") or "v1"
    kind = plural.removesuffix("s").capitalize()
    return rule, Resource(group, version, plural, rule.scope != "Cluster", kind), subresource.strip("*")
