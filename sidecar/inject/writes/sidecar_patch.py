"""Merges one mapping into a container, much as a strategic merge patch does."""

from typing import Any

from sidecar.base.errors import choose_from
from sidecar.base.manifests import Manifest

_FIELDS = (
    "args", "command", "env", "envFrom", "imagePullPolicy", "lifecycle", "livenessProbe", "ports", "readinessProbe",
    "resizePolicy", "resources", "securityContext", "startupProbe", "terminationMessagePath",
    "terminationMessagePolicy", "volumeDevices", "volumeMounts", "workingDir",
)  # fmt: skip
# The items of these lists are matched by this key, and a matching item is replaced. Other lists are replaced whole.
_ITEM_KEYS = {"env": "name", "volumeMounts": "mountPath", "ports": "name"}


def check_patch(patch: object) -> Manifest:
    if not isinstance(patch, dict):
        raise ValueError("it must be a mapping of a container's fields, such as `resources` or `env`")
    for key, value in patch.items():
        if key not in _FIELDS:
            raise ValueError(f"{key!r} cannot be patched; {choose_from(key, _FIELDS)}")
        if item_key := _ITEM_KEYS.get(key):
            is_valid = isinstance(value, list) and all(isinstance(item, dict) and item.get(item_key) for item in value)
            if not is_valid:
                raise ValueError(f"`{key}` must be a list of mappings that each have a `{item_key}`")
    return patch


def patched(base: Manifest, patch: Manifest) -> Manifest:
    """Mappings are merged, and null removes a key."""
    merged = dict(base)
    for key, value in patch.items():
        old: Any = merged.get(key)
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            merged[key] = patched(old if isinstance(old, dict) else {}, value)
        elif key in _ITEM_KEYS and isinstance(old, list) and isinstance(value, list):
            merged[key] = list({str(item.get(_ITEM_KEYS[key])): item for item in [*old, *value] if item}.values())
        else:
            merged[key] = value
    return merged
