"""Puts the sidecar, its probes and its volumes into a copy of the workload."""

import copy
import itertools
import json
import re
from typing import Any

from sidecar.base.addresses import DEFAULT_PORT
from sidecar.base.manifests import Manifest
from sidecar.config.derived_checks import view
from sidecar.config.loading import DEFAULT_PATH
from sidecar.inject import container, probes
from sidecar.inject.container import NAME, TOKEN_VOLUME
from sidecar.inject.operator import CHECKSUM, Operator
from sidecar.inject.routing import Routing
from sidecar.inject.views import Workload, WorkloadSpec


def gated_workload(
    operator: Operator, image: str, routing: Routing, config_map: str, checksum: str
) -> tuple[Manifest, list[str]]:
    """The new manifest, and notes for the user. Whatever was tuned by hand since an earlier run stays."""
    workload, notes = operator.workload, []
    manifest = copy.deepcopy(workload.manifest)
    template = manifest["spec"]["template"]
    pod = template["spec"]
    if CHECKSUM not in workload.spec.template.metadata.annotations or not _named(pod["containers"]):
        notes += _add_sidecar(operator, pod)
    sidecar, volume = _named(pod["containers"]), _named(_child(pod, "volumes", []))
    if not sidecar or not volume:
        raise ValueError(f"{workload.title} has lost its volume {NAME}; restore it, or remove the sidecar too")
    sidecar["image"] = image
    _child(volume, "configMap", {})["name"] = config_map
    _child(_child(template, "metadata", {}), "annotations", {})[CHECKSUM] = checksum
    notes += probes.add_probes(view(manifest, Workload), pod, routing.webhook_ports)
    if workload.spec.min_ready_seconds < routing.min_ready_seconds:
        manifest["spec"]["minReadySeconds"] = routing.min_ready_seconds
    if workload.kind == "Deployment" and _is_available_with_no_pod(workload.spec):
        notes.append(
            "warning: its strategy lets every pod be unavailable, so it is Available with no pod ready, which no "
            "gate can prevent; set maxUnavailable to 0, or wait with `kubectl rollout status`"
        )
    return manifest, notes


def _add_sidecar(operator: Operator, pod: Manifest) -> list[str]:
    before = operator.workload.pod
    parts = [*before.containers, *before.init_containers, *before.volumes]
    if any(part.name in (NAME, TOKEN_VOLUME) for part in parts):
        raise ValueError(f"{operator.workload.title} has a container or volume called {NAME} already; remove it first")
    port = _free_port(operator)
    sidecar, volumes, notes = container.sidecar_for(operator, port)
    sidecar["volumeMounts"].insert(0, {"name": NAME, "mountPath": DEFAULT_PATH.rpartition("/")[0], "readOnly": True})
    pod["containers"].append(sidecar)
    _child(pod, "volumes", []).extend([{"name": NAME}, *volumes])
    return notes


def _free_port(operator: Operator) -> int:
    """A port that is mentioned nowhere. A port in use may appear only in a probe, an argument or a Service."""
    template = operator.workload.manifest["spec"]["template"]
    targets = [port.target_port or port.port for service in operator.services for port in service.spec.ports]
    mentioned = re.findall(r"[0-9]+", json.dumps([template, targets]))
    return next(port for port in itertools.count(DEFAULT_PORT) if str(port) not in mentioned)


def _is_available_with_no_pod(spec: WorkloadSpec) -> bool:
    def pods(amount: int | str) -> float:
        return float(amount.rstrip("%")) * spec.replicas / 100 if isinstance(amount, str) else amount

    update = spec.strategy.rolling_update
    # If both amounts come to zero, Kubernetes lets one pod be unavailable.
    allowed = int(pods(update.max_unavailable)) or int(not pods(update.max_surge))
    return spec.strategy.type == "RollingUpdate" and allowed >= spec.replicas


def _named(parts: list[Manifest]) -> Manifest | None:
    return next((part for part in parts if part.get("name") == NAME), None)


def _child(parent: Manifest, key: str, empty: Any) -> Any:
    if parent.get(key) is None:
        parent[key] = empty
    return parent[key]
