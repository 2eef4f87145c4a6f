"""Puts the sidecar and its probes into a copy of the workload."""

import copy

import msgspec
from msgspec.structs import replace

from sidecar.base.manifests import Manifest
from sidecar.config.derived_checks import view
from sidecar.config.loading import INLINE
from sidecar.inject.decides.plan import Plan
from sidecar.inject.reads.earlier_run import Sources
from sidecar.inject.reads.fields import NAME, POD, SOURCES, Workload
from sidecar.inject.reads.operator import Operator
from sidecar.inject.undo_record import Editor
from sidecar.inject.writes import probes
from sidecar.inject.writes.inline_config import inline_value
from sidecar.inject.writes.migration import migrate
from sidecar.inject.writes.sidecar_container import TOKEN_VOLUME, sidecar_for
from sidecar.inject.writes.sidecar_patch import patched


def gated_workload(plan: Plan, edited_services: list[str]) -> tuple[Manifest, list[str]]:
    """The new manifest, and notes for the user. Whatever was tuned by hand since an earlier run stays."""
    operator, earlier, routing = plan.operator, plan.earlier, plan.routing
    workload, notes, patch = operator.workload, [], plan.options.sidecar_patch or {}
    manifest = copy.deepcopy(workload.manifest)
    editor = Editor(manifest, earlier.sources.undo or {})
    template = manifest["spec"]["template"]
    pod = template["spec"]
    if earlier.config_map:
        migrate(workload, template, earlier.config_map)
        notes.append("moved the checks from the ConfigMap into the pod template, and the gate's probe to the sidecar")
    if not workload.is_gated:
        _refuse_name_clash(workload)
    if not workload.sidecar or earlier.config_map:
        notes += _add_sidecar(operator, editor, with_resources="resources" not in patch)

    index = next(index for index, container in enumerate(pod["containers"]) if container.get("name") == NAME)
    own = {"image": plan.options.image, "env": [{"name": INLINE, "value": inline_value(plan.config, earlier)}]}
    pod["containers"][index] = patched(patched(pod["containers"][index], patch), own)
    editor.undo("spec/minReadySeconds")  # It is set again below, if it is still needed.
    gated = view(manifest, Workload)
    _check_sidecar(gated)
    removed_probes = _removed_probes(earlier.sources, patch)
    notes += probes.add_probes(gated, editor, routing.webhook_ports, removed_probes)
    if gated.spec.min_ready_seconds < routing.min_ready_seconds:
        editor.set("spec/minReadySeconds", routing.min_ready_seconds)
    annotations = editor.get_or_create("spec/template/metadata/annotations", {})
    # Release 0.1.0 kept no record of its edits. An empty record would say that it made none.
    has_whole_record = earlier.sources.undo is not None or not workload.is_gated
    record = dict(sorted(editor.record.items())) if has_whole_record or editor.record else None
    sources = replace(plan.sources, edited_services=edited_services, removed_probes=removed_probes, undo=record)
    annotations[SOURCES] = msgspec.json.encode(sources).decode()
    return manifest, notes


def _removed_probes(earlier: Sources, patch: Manifest) -> list[str]:
    chosen = dict.fromkeys(earlier.removed_probes) | patch
    removed = sorted(key for key, value in chosen.items() if key.endswith("Probe") and value is None)
    if {"startupProbe", "readinessProbe"}.issubset(removed):
        raise ValueError("the sidecar needs its startupProbe or its readinessProbe, or there is no gate")
    return removed


def _refuse_name_clash(workload: Workload) -> None:
    pod = workload.pod
    if any(part.name in (NAME, TOKEN_VOLUME) for part in [*pod.containers, *pod.init_containers, *pod.volumes]):
        raise ValueError(f"{workload.title} has a container or volume called {NAME} already; remove it first")


def _add_sidecar(operator: Operator, editor: Editor, *, with_resources: bool) -> list[str]:
    """If the pod has a sidecar already, it gets only what it lacks."""
    containers = editor.manifest["spec"]["template"]["spec"]["containers"]
    old: Manifest = next((container for container in containers if container.get("name") == NAME), {})
    sidecar, volumes, notes = sidecar_for(operator, with_resources=with_resources and "resources" not in old)
    if old:
        sidecar = {
            key: value for key, value in sidecar.items() if key in ("env", "envFrom", "resources", "volumeMounts")
        }
        containers[containers.index(old)] = patched(sidecar, old)
    else:
        containers.append(sidecar)
    present = {volume.name for volume in operator.workload.pod.volumes}
    if missing := [volume for volume in volumes if volume["name"] not in present]:
        editor.get_or_create(f"{POD}/volumes", []).extend(missing)
    return [] if old else notes


def _check_sidecar(workload: Workload) -> None:
    """For what a patch or an edit by hand has added."""
    assert workload.sidecar
    if any(variable.get("name") == "READYGATE_CONFIG" for variable in workload.sidecar.env):
        raise ValueError("the sidecar sets READYGATE_CONFIG; remove that, and pass the checks with --config")
    volumes = {volume.name for volume in workload.pod.volumes} | {
        claim.metadata.name for claim in workload.spec.volume_claim_templates
    }
    for mount in workload.sidecar.volume_mounts:
        if str(mount.get("name")) not in volumes:
            listed = ", ".join(sorted(volumes)) or "none"
            raise ValueError(
                f"the sidecar mounts the volume {mount.get('name')!r}, which is not one of the pod's: {listed}"
            )
