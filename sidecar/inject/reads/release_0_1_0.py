"""Finds the checks of a workload that release 0.1.0 gated. That release kept them in a ConfigMap."""

import msgspec

from sidecar.base.manifests import Manifest, annotation, name_of
from sidecar.inject.reads.fields import CHECKSUM, OWNER, Workload
from sidecar.inject.reads.inventory import Inventory

FILE = "config.yaml"


def config_map_of(inventory: Inventory, workload: Workload) -> Manifest | None:
    """It is found by the volume, because it may have been renamed."""
    if CHECKSUM not in workload.spec.template.metadata.annotations:
        return None
    for name in (volume.config_map.name for volume in workload.pod.volumes if volume.config_map):
        for manifest in inventory.named("v1", "ConfigMap", name, workload.metadata.namespace):
            if annotation(manifest, OWNER):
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
