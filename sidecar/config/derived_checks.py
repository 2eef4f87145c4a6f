"""The check that a CRD or webhook configuration in an operator's manifests calls for."""

from typing import Any, TypeVar

import msgspec

from sidecar.base.manifests import Manifest
from sidecar.checks.admission import AdmissionCheck
from sidecar.checks.crd import CrdCheck
from sidecar.checks.objects import Object
from sidecar.kube.resources import CRDS, WEBHOOK_CONFIGURATIONS, Resource
from sidecar.plugin.check import ConfiguredCheck

T = TypeVar("T")

_UNREAD = ("schema", "caBundle")  # One is large, and the other is often a placeholder.


class _Version(Object):
    name: str
    served: bool = False


class _Spec(Object):
    versions: list[_Version]


class _Crd(Object):
    spec: _Spec


def is_a(manifest: Manifest, resource: Resource) -> bool:
    return (manifest["apiVersion"].rpartition("/")[0], manifest["kind"]) == (resource.group, resource.kind)


def name_of(manifest: Manifest) -> str:
    return str((manifest.get("metadata") or {}).get("name") or "")


def annotation(manifest: Manifest, key: str) -> str:
    annotations = (manifest.get("metadata") or {}).get("annotations")
    return str(annotations.get(key) or "") if isinstance(annotations, dict) else ""


def view(manifest: Manifest, into: type[T]) -> T:
    """The fields of it that `into` names, with a clear error where they have the wrong shape."""
    try:
        return msgspec.convert(_without_nulls(manifest), into)
    except msgspec.ValidationError as error:
        raise ValueError(f"{manifest['kind']} {name_of(manifest)}: {error}") from None


def _without_nulls(data: Any) -> Any:
    """To Kubernetes, null is the same as absent."""
    if isinstance(data, dict):
        return {key: _without_nulls(item) for key, item in data.items() if item is not None and key not in _UNREAD}
    return [_without_nulls(item) for item in data] if isinstance(data, list) else data


def derived_check(manifest: Manifest) -> ConfiguredCheck | None:
    if is_a(manifest, CRDS):
        # Naming the versions keeps last release's CRD from passing.
        served = tuple(version.name for version in view(manifest, _Crd).spec.versions if version.served)
        return ConfiguredCheck("crd", CrdCheck(name_of(manifest), served)) if served else None
    if any(is_a(manifest, resource) for resource in WEBHOOK_CONFIGURATIONS):
        return ConfiguredCheck("admission", AdmissionCheck(name_of(manifest)))
    return None
