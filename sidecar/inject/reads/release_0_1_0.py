"""Migrates a workload that release 0.1.0 gated. That release kept the checks in a ConfigMap."""

from typing import Any

import msgspec

from sidecar.base.manifests import Manifest, annotation, name_of, namespace_of
from sidecar.inject.reads.fields import CHECKSUM, NAME, Workload, may_be_same_namespace
from sidecar.inject.reads.inventory import OWNER, Inventory
from sidecar.inject.writes.probes import remove_probes_that_ask_sidecar

FILE = "config.yaml"
_RESOURCES = {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "160Mi"}}


def config_map_of(inventory: Inventory, workload: Workload) -> Manifest | None:
    """It is found by the volume, because it may have been renamed."""
    if CHECKSUM not in workload.spec.template.metadata.annotations:
        return None
    mounted = {volume.config_map.name for volume in workload.pod.volumes if volume.config_map}
    for manifest in inventory.of("v1", "ConfigMap"):
        is_beside = may_be_same_namespace(namespace_of(manifest), workload.metadata.namespace)
        if annotation(manifest, OWNER) and name_of(manifest) in mounted and is_beside:
            return manifest
    raise ValueError(f"{workload.title} was gated by 0.1.0, but its ConfigMap is not in the input; pass that in too")


def files_in(config_map: Manifest) -> dict[str, str]:
    try:
        files = msgspec.convert((config_map.get("data") or {}), dict[str, str])
        files |= msgspec.convert((config_map.get("binaryData") or {}), dict[str, str])
    except msgspec.MsgspecError as error:
        raise ValueError(f"ConfigMap {name_of(config_map)}: {error}") from None
    if FILE not in files:
        raise ValueError(f"ConfigMap {name_of(config_map)} has lost its {FILE}; restore it")
    return files


def is_still_needed(config_map: Manifest) -> bool:
    """Whether the user has added files to it, for the checks to read."""
    return files_in(config_map).keys() != {FILE}


def migrate(workload: Workload, template: Manifest, config_map: Manifest) -> None:
    """Edits the template: removes what that release added and this one does differently. Edits by hand stay."""
    pod = template["spec"]
    del template["metadata"]["annotations"][CHECKSUM]
    sidecar: Manifest = next((container for container in pod["containers"] if container.get("name") == NAME), {})
    if is_still_needed(config_map):  # The other files stay mounted, and only the old checks are hidden.
        others = sorted(files_in(config_map).keys() - {FILE})
        for volume in pod["volumes"]:
            if (volume.get("configMap") or {}).get("name") == name_of(config_map):
                volume["configMap"]["items"] = [{"key": key, "path": key} for key in others]
    else:
        _remove_named(pod, "volumes", NAME)
        _remove_named(sidecar, "volumeMounts", NAME)
    if sidecar.get("resources") == _RESOURCES:
        del sidecar["resources"]
    remove_probes_that_ask_sidecar(workload, pod)
    if workload.pod.host_network:
        _remove_named(sidecar, "ports", NAME)
        _remove_named(sidecar, "env", "READYGATE_LISTEN")


def _remove_named(parent: dict[str, Any], key: str, name: str) -> None:
    parent[key] = [item for item in parent.get(key) or () if item.get("name") != name]
    if not parent[key]:
        del parent[key]
