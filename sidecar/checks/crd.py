"""`crd`: a custom resource of this CRD could be applied now."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sidecar import (
    LIST_API_SERVERS,
    Check,
    Context,
    Forbidden,
    Install,
    NotReady,
    Permission,
    Port,
    Resource,
    is_dns_name,
)
from sidecar.checks.crd_schema import declares, schema_of
from sidecar.checks.objects import CRDS, ConversionWebhook, Crd
from sidecar.checks.webhooks import route


class _Summary(NamedTuple):
    """All that is kept of a CRD."""

    revision: tuple[str, int]
    problem: NotReady | None
    served: list[Resource]
    conversion_webhook: ConversionWebhook | None


class CrdCheck(Check, frozen=True):
    name: str
    versions: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    conversion: bool = True
    port: Port | None = None

    def __post_init__(self) -> None:
        if not is_dns_name(self.name, labels=3):
            raise ValueError(
                f"{self.name!r} cannot be a CRD's name; write PLURAL.GROUP in lower case, like widgets.example.com"
            )
        for version in self.versions:
            if not is_dns_name(version) or "." in version:
                raise ValueError(f"{version!r} cannot be a version; write it like v1 or v2beta1")
        for field in self.fields:
            if not all(field.split(".")) or re.search(r"[,\s]", field):
                raise ValueError(f"{field!r} is not a field's path; write it like spec.replicas")

    def permissions(self, install: Install) -> Iterator[Permission]:
        yield CRDS.permission(name=self.name)
        yield LIST_API_SERVERS
        if self.conversion and not self.port:
            yield from route.permissions(install, CRDS, self.name)

    async def probe(self, context: Context) -> None:
        crd = await self._read(context)
        if crd.problem:
            raise crd.problem.copy()
        await context.remember("in discovery", crd.revision, lambda: context.require_discovery(crd.served))
        if len(crd.served) == 1 and not (self.fields or crd.conversion_webhook):
            context.confirm_by_discovery(crd.served)  # Discovery shows every change that could matter.
        if self.conversion and (declared := crd.conversion_webhook):
            from sidecar.checks.webhooks import call

            # It holds no objects, because a converter that works may refuse an object that was made up.
            request = {"desiredAPIVersion": crd.served[-1].api_version, "objects": []}
            review = call.Review(call.CONVERSION, declared.conversion_review_versions, request)
            async with call.caller(context, self.port) as caller:
                await caller.call("its conversion webhook", declared.client_config, review)

    async def _read(self, context: Context) -> _Summary:
        try:
            if crd := await context.get(CRDS, self.name, into=Crd, keep=self._summarize):
                return crd
            remedy = "install it, or see the operator's log for why it has not"
            error = NotReady("CrdNotFound", f"there is no CRD {self.name}", remedy, poll=False)
        except Forbidden as forbidden:
            error = forbidden
        if similar := await context.similar_resource(self.name):
            error.remedy = f"did you mean {similar}? If not, {error.remedy}"
        raise error

    def _summarize(self, crd: Crd) -> _Summary:
        revision = (crd.metadata.uid, crd.metadata.generation)
        served = [crd.resource(version.name) for version in crd.served_versions]
        return _Summary(revision, self._status_problem(crd) or self._spec_problem(crd), served, crd.conversion_webhook)

    def _status_problem(self, crd: Crd) -> NotReady | None:
        if crd.metadata.deletion_timestamp:
            remedy = "if this lasts, look for its objects whose finalizers are stuck"
            return NotReady("CrdTerminating", "it is being deleted", remedy, poll=False)
        conditions = (crd.status and crd.status.conditions) or []
        if not any((c.type, c.status) == ("Established", "True") for c in conditions):
            problems = [c.message for c in conditions if c.status == "False"]
            return NotReady("NotEstablished", "; ".join(["it is not Established", *problems]), poll=False)
        return None

    def _spec_problem(self, crd: Crd) -> NotReady | None:
        served, remedy = crd.served_versions, "apply this release's CRD"
        missing = set(self.versions) - {version.name for version in served}
        if missing or not served:
            cause = f"it does not serve {', '.join(sorted(missing)) or 'any version'}"
            return NotReady("VersionNotServed", cause, remedy, poll=False)
        # The fields must be in each of the listed versions. With none listed, they must be in the stored version.
        chosen = [v for v in served if v.name in self.versions] or [v for v in served if v.storage] or served
        for version in chosen if self.fields else ():
            schema = schema_of(version)
            if absent := [field for field in self.fields if not declares(schema, field)]:
                cause = f"the schema of {version.name} has no {', '.join(absent)}"
                return NotReady("FieldMissing", cause, remedy, poll=False)
        return None
