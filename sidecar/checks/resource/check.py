"""The fields of the `resource` kind, and its verdict on each object."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from sidecar import (
    Broken,
    Check,
    Context,
    Failed,
    Forbidden,
    Install,
    NotReady,
    Permission,
    Resource,
    Unknown,
    is_dns_name,
)
from sidecar.checks.objects import WATCH
from sidecar.checks.resource import status
from sidecar.checks.selectors import check_selector
from sidecar.checks.webhooks.evidence import Evidence, Meaning, Source, weigh
from sidecar.checks.webhooks.known import known_webhooks, routes_of

# Characters of a cause that are kept for each object. A cause may quote a large field.
MAX_CAUSE = 300

_CONDITION = r"(?:[-a-z0-9.]+/)?\w(?:[-\w.]*\w)?(?:=(?i:true|false|unknown))?"


class _Verdict(NamedTuple):
    """All that is kept of an object."""

    name: str
    problem: status.Problem | None
    error_type: type[NotReady] = NotReady
    is_job_about_to_expire: bool = False


class _Memory:
    """The verdict on a Job that has finished, for the time after its `ttlSecondsAfterFinished` has removed it."""

    expired_job: _Verdict | None = None


async def _new_memory() -> _Memory:
    return _Memory()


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
        if self.selector:
            check_selector(self.selector)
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
        yield install.resource(kind).permission(WATCH, name, self.namespace or install.namespace)

    async def probe(self, context: Context) -> None:
        kind, _, name = self.ref.partition("/")
        resource = await context.discover(kind)
        try:
            found = await self._read(context, resource, name)
        except Unknown as error:
            known = known_webhooks(context)
            services = [w.own_service for w in known if w.name == resource.full_name and w.own_service]
            if isinstance(error, Forbidden):
                raise
            # Reading this kind may need a conversion webhook in this pod, which the API server cannot reach.
            weigh(context, error, Evidence(Source.USERS_CHECK, Meaning.API_ERROR, routes_of(context, services)))
            return
        if not found:
            cause = f"{self.ref} does not exist" if name else f"no {resource.plural} match {self.selector}"
            raise NotReady("NotFound", cause, "if it should exist by now, check the name and the namespace", poll=False)
        verdict = max(found, key=lambda verdict: (verdict.error_type is Failed, bool(verdict.problem)))
        if verdict.problem:
            reason, cause = verdict.problem
            raise verdict.error_type(reason, f"{kind}/{verdict.name}: {cause}", poll=False)

    async def _read(self, context: Context, resource: Resource, name: str) -> list[_Verdict]:
        memory, judge = await context.remember("verdicts", None, _new_memory), _Judge(self, resource)
        found: list[_Verdict] = []
        if not name:
            found = await context.select(resource, self.selector, namespace=self.namespace, keep=judge)
        elif named := await context.get(resource, name, namespace=self.namespace, keep=judge):
            found = [named]
        if found:
            memory.expired_job = found[-1] if all(verdict.is_job_about_to_expire for verdict in found) else None
        # An inverted check may be waiting for the Job to go away.
        return [memory.expired_job] if not found and memory.expired_job and not context.is_inverted else found

    def judge(self, resource: Resource, item: dict[str, Any]) -> _Verdict:
        name = item["metadata"]["name"]
        if problem := next(status.outdated(resource, item), None):
            return _Verdict(name, problem)
        verdict = self._judge_status(resource, item)
        if verdict.problem and (failure := status.final_failure(resource, item)):
            return _Verdict(name, ("Failed", failure[:MAX_CAUSE]), Failed)
        return verdict

    def _judge_status(self, resource: Resource, item: dict[str, Any]) -> _Verdict:
        name, secret = item["metadata"]["name"], (resource.group, resource.plural) == ("", "secrets")
        if problem := next(self._problems(resource, item, secret=secret), None):
            return _Verdict(name, (problem[0], problem[1][:MAX_CAUSE]))
        if self.cel:
            from sidecar.checks.resource.cel import evaluate

            if (outcome := evaluate(self.cel, item)) is False:
                return _Verdict(name, ("CelFalse", "`cel` is false"))
            if outcome is not True:
                cause = "`cel` failed" if secret else f"`cel` failed: {outcome}"
                return _Verdict(name, ("CelError", cause[:MAX_CAUSE]), Broken)
        return _Verdict(name, None)

    def _problems(self, resource: Resource, item: dict[str, Any], *, secret: bool) -> Iterator[status.Problem]:
        if not (self.conditions or self.match or self.cel):
            yield from status.by_kind(resource, item)
        for condition in self.conditions:
            name, _, wanted = condition.partition("=")
            yield from status.condition_is(item, name, wanted or "True")
        for path, wanted in self.match.items():
            if not status.equals(value := status.value_at(item, path), wanted):
                shown = "different from the value in `match`" if secret else f"{value!r}, not {wanted!r}"
                yield "FieldMismatch", f"{path} is {'not set' if value is None else shown}"


@dataclass(frozen=True)
class _Judge:
    """Unlike a closure, it is equal to the one of the last probe, so an unchanged object is not judged again."""

    check: ResourceCheck
    resource: Resource

    def __call__(self, item: dict[str, Any]) -> _Verdict:
        expires = status.is_job_about_to_expire(self.resource, item)
        return self.check.judge(self.resource, item)._replace(is_job_about_to_expire=expires)
