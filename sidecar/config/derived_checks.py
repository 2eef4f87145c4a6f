"""The checks that the objects in an operator's manifests call for."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from sidecar.base.manifests import Manifest, annotation, as_one, group_of, name_of, namespace_of
from sidecar.checks import crd_schema
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.dry_run.covered_kinds import CoveredKindsCheck
from sidecar.checks.objects import CRDS, WEBHOOK_CONFIGURATIONS, Crd, is_custom_group, is_test_webhook
from sidecar.checks.resource import ResourceCheck
from sidecar.kube.resources import Resource
from sidecar.plugin.check import ConfiguredCheck

T = TypeVar("T")

# Missing fields that a cause names.
MAX_NAMED = 10
# Seconds that are added to the timeout of an `apply` check for each object.
TIMEOUT_PER_OBJECT = 0.1

_WORKLOADS = {"apps": ("Deployment", "StatefulSet", "DaemonSet"), "apiregistration.k8s.io": ("APIService",)}


class _Named(msgspec.Struct):
    name: str = ""


class _WebhookNames(msgspec.Struct):
    webhooks: list[_Named] = []


def is_a(manifest: Manifest, resource: Resource) -> bool:
    return (group_of(manifest), manifest["kind"]) == (resource.group, resource.kind)


def view(manifest: Manifest, into: type[T]) -> T:
    """The fields that `into` names. Raises ValueError if they have the wrong shape."""
    try:
        return msgspec.json.decode(msgspec.json.encode(_as_stored(manifest)), type=into)
    except msgspec.ValidationError as error:
        raise ValueError(f"{manifest['kind']} {name_of(manifest)}: {error}") from None


def _as_stored(data: Any) -> Any:
    """Drops nulls, which mean the same as absent fields, and caBundles, which are often placeholders."""
    if isinstance(data, dict):
        return {
            key: item if key == "schema" else _as_stored(item)  # A schema is large, and is decoded apart.
            for key, item in data.items()
            if item is not None and key != "caBundle"
        }
    return [_as_stored(item) for item in data] if isinstance(data, list) else data


def crd_check(manifest: Manifest, *, for_command: bool = False) -> CrdCheck | None:
    """The versions and the schema keep the CRD of the last release from passing."""
    crd = view(manifest, Crd)
    try:
        schemas = {version.name: crd_schema.schema_of(version) for version in crd.served_versions}
    except msgspec.ValidationError as error:
        raise ValueError(f"{manifest['kind']} {name_of(manifest)}: in a schema: {error}") from None
    if not schemas:
        return None
    paths = crd_schema.field_paths(schemas)
    if for_command:
        converts = crd.conversion_webhook is not None
        return _ExactCrdCheck(name_of(manifest), tuple(schemas), dry_run=converts, paths=frozenset(paths))
    return CrdCheck(name_of(manifest), tuple(schemas), fingerprint=crd_schema.fingerprint_of(paths))


class _ExactCrdCheck(CrdCheck, frozen=True):
    """For a command that has the whole schema at hand, and so can name the fields that are missing."""

    paths: frozenset[str] = frozenset()

    def looks_at_schema(self) -> bool:
        return True

    def missing_fields(self, schemas: dict[str, crd_schema.Schema]) -> str:
        missing = sorted(self.paths - crd_schema.field_paths(schemas))
        more = f" and {len(missing) - MAX_NAMED} more" if len(missing) > MAX_NAMED else ""
        return f"the CRD's schema has no {', '.join(missing[:MAX_NAMED])}{more}" if missing else ""


def is_webhook_configuration(manifest: Manifest) -> bool:
    """Whether it is one of the operator's. A configuration of test webhooks is not."""
    if not any(is_a(manifest, resource) for resource in WEBHOOK_CONFIGURATIONS.values()):
        return False
    names = [hook.name for hook in view(manifest, _WebhookNames).webhooks]
    return not (names and all(map(is_test_webhook, names)))


def derived_checks(objects: list[Manifest], *, for_command: bool = False) -> Iterator[tuple[Manifest, ConfiguredCheck]]:
    """Each CRD and webhook configuration among the objects, with its check."""
    configurations = {(m["kind"], name_of(m)) for m in objects if is_webhook_configuration(m)}
    admission_check = CoveredKindsCheck if for_command else AdmissionCheck
    for manifest in objects:
        name = name_of(manifest)
        if is_a(manifest, CRDS) and (check := crd_check(manifest, for_command=for_command)):
            yield manifest, ConfiguredCheck("crd", check)
        elif is_webhook_configuration(manifest):
            has_both = all((resource.kind, name) in configurations for resource in WEBHOOK_CONFIGURATIONS.values())
            admission = admission_check(name, require=("validating", "mutating") if has_both else ())
            yield manifest, ConfiguredCheck("admission", admission)


def workload_check(manifest: Manifest) -> ConfiguredCheck | None:
    group, kind, name, namespace = group_of(manifest), manifest["kind"], name_of(manifest), namespace_of(manifest)
    if kind not in _WORKLOADS.get(group, ()):
        return None
    title = "/".join(filter(None, ["resource", namespace, kind.lower(), name]))
    return ConfiguredCheck("resource", ResourceCheck(f"{kind}.{group}/{name}", namespace), name=title)


def custom_resource_checks(objects: list[Manifest]) -> list[ConfiguredCheck]:
    """One check for each kind. It dry-runs the objects under their own names."""
    by_kind: dict[str, list[Manifest]] = {}
    for manifest in filter(_is_custom_resource, objects):
        name, has_generated_name = name_of(manifest), "generateName" in (manifest.get("metadata") or {})
        if "/" in name or not (name or has_generated_name):
            raise ValueError(f"{manifest['kind']} {name!r} needs a valid metadata.name")
        by_kind.setdefault(f"{manifest['kind'].lower()}.{group_of(manifest)}", []).append(manifest)
    return [apply_check(f"apply/{kind}", listed, keep_name=True) for kind, listed in by_kind.items()]


def _is_custom_resource(manifest: Manifest) -> bool:
    """Tools such as Kustomize keep their own settings in files that look like objects. Those do not count."""
    group = group_of(manifest)
    is_local = annotation(manifest, "config.kubernetes.io/local-config") not in ("", "false")
    return is_custom_group(group) and not is_local and not group.endswith("config.k8s.io")


def apply_check(name: str, objects: list[Manifest], *, keep_name: bool) -> ConfiguredCheck:
    from sidecar.checks.apply import ApplyCheck, KubectlApplyCheck

    check_type = KubectlApplyCheck if keep_name else ApplyCheck
    check = check_type(object=as_one(objects), keep_name=keep_name)
    timeout = check.default_timeout() + TIMEOUT_PER_OBJECT * len(objects)
    return ConfiguredCheck("apply", check, name=name, timeout=timeout)
