"""Adds a gate to each workload that needs one."""

from typing import NamedTuple

from msgspec.structs import replace

from sidecar.base.manifests import Manifest
from sidecar.config import loading
from sidecar.config.loading import Config
from sidecar.inject import inline, peers, rbac, surroundings
from sidecar.inject.change import Change, Outcome, change_for
from sidecar.inject.choose import choose_namespace, choose_workloads
from sidecar.inject.earlier import Earlier, earlier_run
from sidecar.inject.inventory import Inventory
from sidecar.inject.operator import Operator
from sidecar.inject.options import Options
from sidecar.inject.plan import Plan, make_plan
from sidecar.inject.pod import gated_workload
from sidecar.inject.rewrite import block_text
from sidecar.inject.routing import Routing, choose_routing

# Checks that a note names.
MAX_LISTED = 12


class _Gate(NamedTuple):
    operator: Operator
    earlier: Earlier
    options: Options
    notes: list[str]


def add_gates(objects: list[Manifest], options: Options) -> Change:
    """Raises ValueError for input that cannot be gated."""
    inventory = Inventory(objects, [crd for crd in options.crds or () if isinstance(crd, dict)])
    inventory.require_owned_crds()
    gates, notes = _choose_gates(inventory, options)
    planned = _plan_together(gates)
    peers.refuse_cycles([(gate.operator, plan.config.checks) for gate, plan, _ in planned])
    outcomes = []
    for gate, plan, routing in planned:
        workload = gate.operator.workload
        if plan.config.checks:
            outcomes.append(_outcome(gate, plan, routing))
        elif options.deployments or workload.is_gated or not any(plan.config.checks for _, plan, _ in planned):
            why = "; ".join(plan.notes) or "the input has no CRD or webhook for it"
            raise ValueError(f"there is nothing to check for {workload.title}: {why}; add --crd NAME or --config")
        else:
            notes += [f"left {workload.title} with no gate, because there is nothing to check for it", *plan.notes]
    change = change_for(inventory, outcomes)
    return change._replace(notes=[*notes, *change.notes])


def _choose_gates(inventory: Inventory, options: Options) -> tuple[list[_Gate], list[str]]:
    """A workload that is gated already and is not named gets the new image, and keeps its other options."""
    chosen, notes = choose_workloads(inventory, options)
    workloads = [workload for workload in inventory.workloads if workload.is_gated or workload in chosen]
    namespaces = {workload.metadata.namespace for workload in chosen}
    if options.namespace and namespaces.isdisjoint(["", options.namespace]):
        first = chosen[0]
        raise ValueError(
            f"{first.title} is in namespace {first.metadata.namespace}, not {options.namespace}; leave out -n"
        )
    gates = []
    for workload in workloads:
        namespace, namespace_notes = choose_namespace(inventory, workload, options.namespace)
        earlier, others = earlier_run(inventory, workload), [other for other in workloads if other is not workload]
        operator = Operator(inventory, workload, namespace, earlier.sources.owner, others)
        own_options = options if workload in chosen else Options(options.image)
        if own_options.config and len(chosen) > 1:
            own_options = options._replace(config=peers.share_of(operator, own_options.config))
        gates.append(_Gate(operator, earlier, own_options, namespace_notes))
    return gates, notes


def _plan_together(gates: list[_Gate]) -> list[tuple[_Gate, Plan, Routing]]:
    """A dry run may pass through the webhook of another gated pod only if that pod has an early route.

    But a pod has an early route only if one of its own dry runs needs it. So plan again until nothing changes.
    """
    routed = {(gate.operator.namespace, s.metadata.name) for gate in gates for s in gate.operator.services}
    while True:
        planned = []
        for gate in gates:
            plan = make_plan(gate.operator, gate.earlier, gate.options, routed)
            routing = choose_routing(gate.operator, plan.config.checks, plan.unusable, early=plan.sources.early_route)
            planned.append((gate, plan, routing))
        still_routed = {
            (gate.operator.namespace, name)
            for gate, plan, routing in planned
            for name in (*routing.early_route, *plan.config.early_route)
        }
        if len(gates) == 1 or routed <= still_routed:
            return planned
        routed &= still_routed


def _outcome(gate: _Gate, plan: Plan, routing: Routing) -> Outcome:
    operator, earlier = gate.operator, gate.earlier
    added_routes = [name for name in routing.early_route if name not in plan.config.early_route]
    config = replace(plan.config, early_route=(*added_routes, *plan.config.early_route))
    sources = replace(plan.sources, owner=operator.owner, routes=added_routes)
    gated, pod_notes = gated_workload(operator, earlier, gate.options, routing, _inline_value(config, earlier), sources)
    roles, rbac_notes = rbac.objects_for(operator, config)
    policies, policy_notes = surroundings.egress_policy(operator)

    names, title = [check.name for check in config.checks], operator.workload.title
    notes = [f"gated {title} on {len(names)} check{'s' * (len(names) != 1)}: {_listed(names)}"]
    if dropped := [check.name for check in earlier.config.checks if check.name not in names]:
        notes.append(f"warning: {title} no longer waits for {', '.join(dropped)}")
    details = [*gate.notes, *plan.notes, *pod_notes, *routing.notes, *rbac_notes, *policy_notes]
    details += surroundings.warnings(operator)
    notes += (f"{title}: {note}" for note in details) if operator.peers else details
    return Outcome(operator, gated, [*roles, *policies], notes)


def _inline_value(config: Config, earlier: Earlier) -> str:
    def contents(of: Config) -> object:
        return set(of.early_route), {check.name: check for check in of.checks}

    if earlier.value and contents(config) == contents(earlier.config):
        text = inline.unescape(earlier.value)  # With any comments that the user has added.
    else:
        routes = {"earlyRoute": list(config.early_route)} if config.early_route else {}
        text = block_text(routes | {"checks": [check.to_config() for check in config.checks]})
    value = inline.escape(text, earlier.value)
    loading.parse(text, "the checks that the input needs")  # The sidecar must not exit on them.
    return value


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MAX_LISTED]) + (", ..." if len(names) > MAX_LISTED else "")
