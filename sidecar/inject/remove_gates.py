"""Takes the gate out of the manifests again."""

import copy
from collections.abc import Sequence

from sidecar.base.errors import UsageError
from sidecar.base.manifests import Manifest
from sidecar.checks.objects import removal_command
from sidecar.inject.decides.workloads import named_workloads
from sidecar.inject.reads import release_0_1_0
from sidecar.inject.reads.earlier_run import earlier_run, generated_for, sources_of
from sidecar.inject.reads.fields import NAME, SOURCES, Workload
from sidecar.inject.reads.inventory import Inventory
from sidecar.inject.reads.operator import Operator
from sidecar.inject.reads.shares import Shares
from sidecar.inject.reads.webhooks import Webhooks
from sidecar.inject.undo_record import Editor
from sidecar.inject.writes.changed_objects import Change, Outcome, change_for
from sidecar.inject.writes.migration import migrate
from sidecar.inject.writes.probes import remove_probes_that_ask_sidecar
from sidecar.inject.writes.services import edited_services
from sidecar.inject.writes.sidecar_container import TOKEN_VOLUME


def remove_gates(objects: list[Manifest], names: Sequence[str]) -> Change:
    """Raises ValueError for input that cannot be read, or if a name fits no gated workload."""
    inventory = Inventory(objects)
    gated = [workload for workload in inventory.workloads if workload.is_gated]
    if not gated and not names:
        return Change({}, {}, ["warning: there is no gate from `inject` in the input, so nothing was removed"])
    chosen = named_workloads(gated, names, "gated workload") if names else gated
    shares = Shares(inventory, Webhooks(inventory), chosen)
    return change_for(inventory, [_without_gate(Operator(shares, w, w.metadata.namespace)) for w in chosen])


def _without_gate(operator: Operator) -> Outcome:
    inventory, workload = operator.inventory, operator.workload
    config_map = release_0_1_0.config_map_of(inventory, workload)
    sources = sources_of(workload, config_map)
    editor = Editor(copy.deepcopy(workload.manifest), sources.undo or {})
    template = editor.manifest["spec"]["template"]
    pod = template["spec"]
    if config_map:
        migrate(workload, template, config_map)
    template["metadata"]["annotations"].pop(SOURCES, None)
    if pod.get("volumes"):
        others = [c for c in [*workload.pod.init_containers, *workload.pod.containers] if c.name != NAME]
        unused = {NAME, TOKEN_VOLUME} - {mount.get("name") for container in others for mount in container.volume_mounts}
        pod["volumes"] = [volume for volume in pod["volumes"] if volume.get("name") not in unused]
    editor.undo_all()
    remove_probes_that_ask_sidecar(workload, pod)  # Also those that were edited, which would never pass.
    pod["containers"] = [container for container in pod["containers"] if container.get("name") != NAME]

    notes = [f"removed the gate from {workload.title}"]
    if sources.undo is None:
        notes.append(
            f"warning: the release that gated {workload.title} kept no record of its edits; look at its "
            "minReadySeconds, preStop and terminationGracePeriodSeconds, and at its Service's publishNotReadyAddresses"
        )
    notes += (
        f"if the gate was stuck, Service {name} may still lead to pods that are not Ready; after the rollout, run: "
        + removal_command("" if inventory.is_in_csv(workload) else workload.metadata.namespace, name)
        for name in _early_route_of(inventory, workload) or sources.routes
    )
    if workload.kind == "StatefulSet":
        notes.append(f"if the gate was stuck, delete the pod of {workload.title} that is not Ready, after the apply")
    services, _ = edited_services(operator, [], sources.edited_services)
    return Outcome(operator, editor.manifest, [], generated_for(inventory, workload, sources), services, notes)


def _early_route_of(inventory: Inventory, workload: Workload) -> tuple[str, ...]:
    """A gate whose configuration is broken can still be removed."""
    try:
        return earlier_run(inventory, workload).config.early_route
    except (UsageError, ValueError):
        return ()
