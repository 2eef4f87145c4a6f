"""`resource`: this object, or each object that a selector matches, exists and its status is current."""

import re
from collections.abc import Iterator
from typing import Any

from sidecar import Broken, Check, Context, Install, NotReady, Permission, Resource
from sidecar.checks.resource import status
from sidecar.plugin.fields import is_dns_name

_KEY = r"(?:[-a-z0-9.]+/)?\w(?:[-\w.]*\w)?"
_VALUE = r"\s*(?:\w(?:[-\w.]*\w)?\s*)?"
_COMPARISON = rf"(?:==?|!=|<|>){_VALUE}|\s(?:in|notin)\s*\({_VALUE}(?:,{_VALUE})*\)\s*"
_REQUIREMENT = rf"\s*(?:!\s*{_KEY}\s*|{_KEY}\s*(?:{_COMPARISON})?)"
_CONDITION = rf"({_KEY})(?:=((?i:true|false|unknown)))?"


class ResourceCheck(Check, frozen=True):
    ref: str
    namespace: str = ""
    selector: str = ""
    conditions: tuple[str, ...] = ()
    match: dict[str, str] = {}
    cel: str = ""

    def __post_init__(self) -> None:
        kind, slash, name = self.ref.partition("/")
        if not is_dns_name(kind.lower()) or (slash and not re.fullmatch(r"(?!\.\.?$)[^/%,=\\\s]+", name)):
            raise ValueError(f"{self.ref!r} is not a reference; write KIND/NAME, like deployment/web")
        if bool(name) == bool(self.selector):
            raise ValueError("give either a name, as in `ref: deployment/web`, or a kind with a `selector`")
        if self.namespace and not is_dns_name(self.namespace):
            raise ValueError(f"{self.namespace!r} cannot be a namespace's name")
        if self.selector and not re.fullmatch(rf"{_REQUIREMENT}(?:,{_REQUIREMENT})*", self.selector, re.ASCII):
            raise ValueError(f"{self.selector!r} is not a label selector; write it like app=web,tier!=cache")
        for condition in self.conditions:
            if not re.fullmatch(_CONDITION, condition):
                raise ValueError(f"{condition!r} is not a condition; write it like Ready or Degraded=False")
        for path in self.match:
            status.split_path(path)
        if self.cel:
            from sidecar.checks.resource.cel import compiled

            compiled(self.cel)

    def label(self) -> str:
        return f"{self.ref}/{self.selector}".removesuffix("/")

    def permissions(self, install: Install) -> Iterator[Permission]:
        kind, _, name = self.ref.partition("/")
        # Not `get`, which a watch does without.
        yield install.resource(kind).permission(["list", "watch"], name, self.namespace or install.namespace)

    async def probe(self, context: Context) -> None:
        kind, _, name = self.ref.partition("/")
        resource = await context.discover(kind)
        if name:
            found = [item] if (item := await context.get(resource, name, namespace=self.namespace)) else []
        else:
            found = await context.select(resource, self.selector, namespace=self.namespace)
        if not found:
            cause = f"{self.ref} does not exist" if name else f"no {resource.plural} match {self.selector}"
            raise NotReady("NotFound", cause, "if it should, check the name and `namespace`", poll=False)
        for item in found:
            if problem := next(self._problems(resource, item), None):
                reason, cause = problem
                refusal = Broken if reason == "CelError" else NotReady
                raise refusal(reason, f"{kind}/{item['metadata']['name']}: {cause}", poll=False)

    def _problems(self, resource: Resource, item: dict[str, Any]) -> Iterator[status.Problem]:
        secret = (resource.group, resource.plural) == ("", "secrets")
        yield from status.outdated(item)
        if not (self.conditions or self.match or self.cel):
            yield from status.by_kind(resource, item)
        for condition in self.conditions:
            name, _, wanted = condition.partition("=")
            yield from status.condition_is(item, name, wanted or "True")
        for path, wanted in self.match.items():
            if not status.equals(value := status.value_at(item, path), wanted):
                shown = "not as `match` asks" if secret else f"{value!r}, not {wanted!r}"
                yield "FieldMismatch", f"{path} is {'not set' if value is None else shown}"
        if self.cel:
            from sidecar.checks.resource.cel import evaluate

            if (outcome := evaluate(self.cel, item)) is False:
                yield "CelFalse", "`cel` is false"
            elif outcome is not True:
                yield "CelError", "`cel` failed" if secret else f"`cel` failed: {outcome}"
