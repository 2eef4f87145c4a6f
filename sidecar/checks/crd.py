"""`crd`: a custom resource of this CRD could be applied now."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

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
    is_dns_label,
    is_dns_name,
)
from sidecar.checks import crd_schema
from sidecar.checks.crd_schema import Schema
from sidecar.checks.dry_run.made_up import try_made_up_object
from sidecar.checks.dry_run.request import VERBS
from sidecar.checks.dry_run.smallest_object import smallest_custom_object
from sidecar.checks.objects import CRDS, PROBE_NAME, WATCH, ConversionWebhook, Crd
from sidecar.checks.replacement import read_rollout, report_missing
from sidecar.checks.webhooks import destinations
from sidecar.checks.webhooks.evidence import Evidence, Meaning, Source, weigh
from sidecar.checks.webhooks.known import record_webhooks
from sidecar.plugin.shared import KnownWebhook

# Seconds that the API server gives a conversion webhook.
CONVERSION_TIMEOUT = 30
UPGRADE_IT = (
    "apply the CRD of this release of the operator, with `kubectl apply --server-side`; "
    "Helm does not upgrade the files in crds/"
)


class _Summary(NamedTuple):
    """All that is kept of a CRD."""

    revision: tuple[str, int]
    is_established: bool
    problem: NotReady | None  # What is missing.
    fingerprint: str  # It is empty unless the check has one to compare it with.
    served: list[Resource]
    stored_version: str
    conversion_webhook: ConversionWebhook | None
    dry_run: tuple[Resource, dict[str, Any]] | None


class CrdCheck(Check, frozen=True):
    name: str
    versions: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    conversion: bool = True
    port: Port | None = None
    fingerprint: str = ""
    dry_run: bool = False
    services: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not is_dns_name(self.name, labels=3):
            raise ValueError(
                f"{self.name!r} cannot be a CRD's name; write PLURAL.GROUP in lower case, like widgets.example.com"
            )
        for version in self.versions:
            if not is_dns_label(version):
                raise ValueError(f"{version!r} cannot be a version; write it like v1 or v2beta1")
        for field in self.fields:
            if not all(field.split(".")) or re.search(r"[,\s]", field):
                raise ValueError(f"{field!r} is not a field's path; write it like spec.replicas")
        if self.fingerprint and not re.fullmatch(crd_schema.FINGERPRINT_PATTERN, self.fingerprint):
            raise ValueError(f"{self.fingerprint!r} is not a fingerprint; copy one that `readygate inject` wrote")
        destinations.check_services(self.services)

    def permissions(self, install: Install) -> Iterator[Permission]:
        yield CRDS.permission(WATCH, self.name)
        yield LIST_API_SERVERS
        if self.conversion and not self.port:
            yield from destinations.permissions(install, CRDS, self.name)
        if self.dry_run and install.has_crd(self.name):
            yield install.resource(self.name).permission(VERBS, PROBE_NAME, install.namespace).confined()
        elif self.dry_run:  # Its scope is not known, and only a ClusterRole fits both.
            plural, _, group = self.name.partition(".")
            yield Permission(group, plural, VERBS, PROBE_NAME).confined()

    async def probe(self, context: Context) -> None:
        await read_rollout(context)
        if not (crd := await self._read(context)):
            return
        if crd.problem:
            report_missing(context, crd.problem.copy())
        elif crd.fingerprint != self.fingerprint:
            self._report_other_schema(context, crd.fingerprint)
        if not (crd.is_established and crd.served):
            return
        await context.remember("in discovery", crd.revision, lambda: context.require_discovery(crd.served))
        if crd.conversion_webhook and self._covers(crd.conversion_webhook):
            record_webhooks(context, [await self._call_conversion_webhook(context, crd, crd.conversion_webhook)])
        else:
            record_webhooks(context, [])
        if crd.dry_run and not context.has_opened:
            context.require_other_checks()  # Some operators fill in the rules of their webhooks at run time.
            await try_made_up_object(context, *crd.dry_run)

    def looks_at_schema(self) -> bool:
        return bool(self.fields or self.fingerprint)

    def missing_fields(self, schemas: dict[str, Schema]) -> str:
        for version, schema in schemas.items():
            if absent := [field for field in self.fields if not crd_schema.declares(schema, field)]:
                return f"the schema of {version} has no {', '.join(absent)}"
        return ""

    async def _read(self, context: Context) -> _Summary | None:
        try:
            if crd := await context.get(CRDS, self.name, into=Crd, keep=self._summarize):
                return crd
        except Forbidden as forbidden:
            raise await self._with_hint(context, forbidden) from None
        remedy = "install the CRD; if the operator should install it, read the operator's log"
        error = NotReady("CrdNotFound", f"there is no CRD {self.name}", remedy, poll=False)
        report_missing(context, await self._with_hint(context, error))
        return None

    async def _with_hint(self, context: Context, error: NotReady) -> NotReady:
        if similar := await context.similar_resource(self.name):
            error.remedy = f"did you mean {similar}? If not, {error.remedy}"
        return error

    def _report_other_schema(self, context: Context, found: str) -> None:
        size, wanted = crd_schema.size_of(found), crd_schema.size_of(self.fingerprint)
        sizes = "as many fields, but with other names" if size == wanted else f"{size} fields, and not {wanted}"
        cause = f"the schema of CRD {self.name} differs from the schema of this release: it has {sizes}"
        meaning = Meaning.LARGER_SCHEMA if size > wanted else Meaning.OTHER_SCHEMA
        error = NotReady("SchemaOutdated", cause, UPGRADE_IT, poll=False)
        weigh(context, error, Evidence(Source.INSTALL, meaning), "schema")

    async def _call_conversion_webhook(
        self, context: Context, crd: _Summary, webhook: ConversionWebhook
    ) -> KnownWebhook:
        from sidecar.checks.webhooks.call import Call
        from sidecar.checks.webhooks.reviews import ReviewFailed, conversion_review

        call = Call(webhook.client_config, conversion_review(webhook, crd.served[-1]), CONVERSION_TIMEOUT)
        has_delayed = False
        try:
            await call.run(context, self.port)
        except NotReady as error:
            error.cause = f"the conversion webhook: {error.cause}"
            meaning = Meaning.ADMISSION_ERROR if isinstance(error, ReviewFailed) else Meaning.WEBHOOK_UNREACHABLE
            weigh(context, error, Evidence(Source.DIRECT_CALL, meaning), "conversion")
            has_delayed = True

        def needs_conversion(resource: Resource) -> bool:
            return resource.full_name == self.name and resource.version != crd.stored_version

        return KnownWebhook(self.name, call.own_service, needs_conversion, has_delayed)

    def _covers(self, webhook: ConversionWebhook | None) -> bool:
        """Whether this check waits for that conversion webhook."""
        service = webhook.client_config.service if webhook else None
        return self.conversion and not (self.services and service and service.name not in self.services)

    def _summarize(self, crd: Crd) -> _Summary:
        served, status_problem = crd.served_versions, _status_problem(crd)
        chosen = [v for v in served if v.name in self.versions] or [v for v in served if v.storage] or served
        schemas = {version.name: crd_schema.schema_of(version) for version in chosen if self.looks_at_schema()}
        return _Summary(
            (crd.metadata.uid, crd.metadata.generation),
            not status_problem,
            status_problem or self._spec_problem(crd, schemas),
            self.fingerprint and crd_schema.fingerprint_of(crd_schema.field_paths(schemas)),
            [crd.resource(version.name) for version in served],
            crd.stored_version,
            crd.conversion_webhook,
            self._object_for_dry_run(crd) if self.dry_run and served else None,
        )

    def _spec_problem(self, crd: Crd, schemas: dict[str, Schema]) -> NotReady | None:
        missing = set(self.versions) - {version.name for version in crd.served_versions}
        if missing or not crd.served_versions:
            cause = f"the CRD does not serve {', '.join(sorted(missing)) or 'any version'}"
            return NotReady("VersionNotServed", cause, UPGRADE_IT, poll=False)
        cause = self.missing_fields(schemas)
        return NotReady("FieldMissing", cause, UPGRADE_IT, poll=False) if cause else None

    def _object_for_dry_run(self, crd: Crd) -> tuple[Resource, dict[str, Any]]:
        """In a version that needs conversion, unless this check leaves conversion out."""
        wants_stored_version = not self._covers(crd.conversion_webhook)
        fitting = [version for version in crd.served_versions if version.storage == wants_stored_version]
        version = (fitting or crd.served_versions)[-1]
        return crd.resource(version.name), smallest_custom_object(version)


def _status_problem(crd: Crd) -> NotReady | None:
    if crd.metadata.deletion_timestamp:
        remedy = "if this lasts, look for custom resources of this kind whose finalizers are stuck"
        return NotReady("CrdTerminating", "the CRD is being deleted", remedy, poll=False)
    conditions = (crd.status and crd.status.conditions) or []
    if not any((c.type, c.status) == ("Established", "True") for c in conditions):
        problems = [c.message for c in conditions if c.status == "False"]
        return NotReady("NotEstablished", "; ".join(["the CRD is not Established", *problems]), poll=False)
    return None
