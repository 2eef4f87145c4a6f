"""`crd`: a custom resource of this CRD could be applied now."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from sidecar import Check, Context, Install, NotReady, Permission, Port, Resource, Unknown
from sidecar.checks.objects import Crd, CrdVersion, CrdVersionWithSchema, CrdWithSchemas
from sidecar.checks.webhooks import route
from sidecar.kube.resources import CRDS, LIST_API_SERVERS
from sidecar.plugin.fields import is_dns_name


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
        served = self._served(crd)
        revision = (crd.metadata.uid, crd.metadata.generation)
        await context.remember("usable", revision, lambda: self._require_usable(context, served))
        if self.conversion and crd.spec.conversion and (declared := crd.spec.conversion.webhook):
            from sidecar.checks.webhooks import call as webhook

            # No objects: a made-up one may be refused by a converter that works.
            request = {"desiredAPIVersion": self._resource(served[-1]).api_version, "objects": []}
            review = webhook.Review(webhook.CONVERSION, declared.conversion_review_versions, request)
            async with webhook.caller(context, self.port) as caller:
                await caller.call("its conversion webhook", declared.client_config, review)
        with context.api(polls=False) as cluster:
            await cluster.confirm_served(self._resource(served[-1]))

    async def _read(self, context: Context) -> Crd:
        try:
            if crd := await context.get(CRDS, self.name, into=CrdWithSchemas if self.fields else Crd):
                return crd
            remedy = "install it, or see the operator's log for why it has not"
            refusal = NotReady("CrdNotFound", f"there is no CRD {self.name}", remedy, poll=False)
        except Unknown as error:
            if error.reason != "Forbidden":
                raise
            refusal = error
        with context.api(polls=False) as cluster:
            if similar := await cluster.discovery.similar(self.name):
                refusal.remedy = f"did you mean {similar}? If not, {refusal.remedy}"
        raise refusal

    def _served(self, crd: Crd) -> list[CrdVersion]:
        if crd.metadata.deletion_timestamp:
            remedy = "if this lasts, look for its objects whose finalizers are stuck"
            raise NotReady("CrdTerminating", "it is being deleted", remedy, poll=False)
        conditions = (crd.status and crd.status.conditions) or []
        if not any((c.type, c.status) == ("Established", "True") for c in conditions):
            problems = [c.message for c in conditions if c.status == "False"]
            raise NotReady("NotEstablished", "; ".join(["it is not Established", *problems]), poll=False)
        served = [version for version in crd.spec.versions if version.served]
        missing = set(self.versions) - {version.name for version in served}
        if missing or not served:
            cause = f"it does not serve {', '.join(sorted(missing)) or 'any version'}"
            raise NotReady("VersionNotServed", cause, "apply this release's CRD", poll=False)
        return served

    async def _require_usable(self, context: Context, served: list[CrdVersion]) -> None:
        if self.fields:
            self._require_fields(served)
        with context.api() as cluster:
            await cluster.await_discovery([self._resource(version) for version in served])

    def _require_fields(self, served: list[CrdVersion]) -> None:
        """In each of the listed versions or, with none listed, in the one that is stored."""
        chosen = [v for v in served if v.name in self.versions] or [v for v in served if v.storage] or served
        for version in chosen:
            assert isinstance(version, CrdVersionWithSchema)
            schema = msgspec.json.decode(version.schema).get("openAPIV3Schema", {})
            if missing := [field for field in self.fields if not _declares(schema, field)]:
                cause = f"the schema of {version.name} has no {', '.join(missing)}"
                raise NotReady("FieldMissing", cause, "apply this release's CRD", poll=False)

    def _resource(self, version: CrdVersion) -> Resource:
        plural, _, group = self.name.partition(".")
        return Resource(group, version.name, plural)


def _declares(schema: Any, field: str) -> bool:
    for key in field.split("."):
        while "items" in schema:
            schema = schema["items"]
        schema = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
        if not isinstance(schema, dict):
            return False
    return True
