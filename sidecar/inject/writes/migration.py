"""Migrates a workload that release 0.1.0 gated."""

from typing import Any

from sidecar.base.manifests import Manifest, name_of
from sidecar.inject.reads.fields import CHECKSUM, NAME, Workload
from sidecar.inject.reads.release_0_1_0 import FILE, files_in, is_still_needed
from sidecar.inject.writes.probes import remove_probes_that_ask_sidecar

_RESOURCES = {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "160Mi"}}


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
