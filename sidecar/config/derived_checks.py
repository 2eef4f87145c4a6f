"""The checks that the objects in an operator's manifests call for."""

from typing import Any, TypeVar

import msgspec

from sidecar.base.manifests import Manifest, group_of, name_of, namespace_of
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import CRDS, WEBHOOK_CONFIGURATIONS, Crd
from sidecar.checks.resource import ResourceCheck
from sidecar.kube.resources import Resource
from sidecar.plugin.check import ConfiguredCheck

T = TypeVar("T")

_WORKLOADS = {"apps": ("Deployment", "StatefulSet", "DaemonSet"), "apiregistration.k8s.io": ("APIService",)}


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


def derived_check(manifest: Manifest) -> ConfiguredCheck | None:
    """The check for a CRD or a webhook configuration."""
    if is_a(manifest, CRDS):
        # Naming the versions keeps the CRD of the last release from passing.
        served = tuple(version.name for version in view(manifest, Crd).served_versions)
        return ConfiguredCheck("crd", CrdCheck(name_of(manifest), served)) if served else None
    if any(is_a(manifest, resource) for resource in WEBHOOK_CONFIGURATIONS):
        return ConfiguredCheck("admission", AdmissionCheck(name_of(manifest)))
    return None


def workload_check(manifest: Manifest) -> ConfiguredCheck | None:
    group, kind, name, namespace = group_of(manifest), manifest["kind"], name_of(manifest), namespace_of(manifest)
    if kind not in _WORKLOADS.get(group, ()):
        return None
    title = "/".join(filter(None, ["resource", namespace, kind.lower(), name]))
    return ConfiguredCheck("resource", ResourceCheck(f"{kind}.{group}/{name}", namespace), name=title)
