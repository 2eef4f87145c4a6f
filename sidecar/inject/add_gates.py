"""Adds a gate to each workload that needs one."""

from typing import NamedTuple

from msgspec.structs import replace

from sidecar.base.manifests import Manifest
from sidecar.checks.route import route_checks_in
from sidecar.config import loading
from sidecar.config.loading import Config
from sidecar.inject.decides import peers, warnings
from sidecar.inject.decides.plan import Plan, make_plan
from sidecar.inject.decides.skips import refuse_unused
from sidecar.inject.decides.workloads import choose_namespace, choose_workloads
from sidecar.inject.options import Options
from sidecar.inject.reads.earlier_run import Earlier, earlier_run
from sidecar.inject.reads.inventory import Inventory
from sidecar.inject.reads.operator import Operator
from sidecar.inject.writes import inline_config, rbac, route_webhooks
from sidecar.inject.writes.changed_objects import Change, Outcome, change_for
from sidecar.inject.writes.services import edited_services
from sidecar.inject.writes.workload import gated_workload
from sidecar.inject.writes.yaml_text import block_text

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
    planned = [(gate, make_plan(gate.operator, gate.earlier, gate.options)) for gate in gates]
    remembered = {pattern for gate in gates for pattern in gate.earlier.sources.skip}
    refuse_unused(
        (pattern for pattern in options.skip or () if pattern not in remembered), [p.skips for _, p in planned]
    )
    peers.refuse_cycles([(gate.operator, plan.config.checks) for gate, plan in planned])
    outcomes = []
    for gate, plan in planned:
        workload = gate.operator.workload
        if plan.config.checks:
            outcomes.append(_outcome(gate, plan))
        elif options.deployments or workload.is_gated or not any(plan.config.checks for _, plan in planned):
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
        names_namespace = bool(options.is_component and options.namespace) and not inventory.is_in_csv(workload)
        operator = Operator(inventory, workload, namespace, earlier.sources.owner, others, names_namespace)
        own_options = options if workload in chosen else Options(options.image)
        if own_options.config and len(chosen) > 1:
            own_options = options._replace(config=peers.share_of(operator, own_options.config))
        gates.append(_Gate(operator, earlier, own_options, namespace_notes))
    return gates, notes


def _outcome(gate: _Gate, plan: Plan) -> Outcome:
    operator, earlier, config, routing = gate.operator, gate.earlier, plan.config, plan.routing
    services, service_names = edited_services(operator, config.early_route, earlier.sources.edited_services)
    sources = replace(plan.sources, edited_services=service_names)
    gated, pod_notes = gated_workload(operator, earlier, gate.options, routing, _inline_value(config, earlier), sources)
    roles, rbac_notes = rbac.objects_for(operator, config, sources)
    tests = route_webhooks.configuration_for(operator, route_checks_in(config.checks))
    policies, policy_notes = warnings.egress_policy(operator)

    names, title = [check.name for check in config.checks], operator.workload.title
    notes = [f"gated {title} on {len(names)} check{'s' * (len(names) != 1)}: {_listed(names)}"]
    if dropped := [check.name for check in earlier.config.checks if check.name not in names]:
        notes.append(f"warning: {title} no longer waits for {', '.join(dropped)}")
    if closed := [name for name in earlier.config.early_route if name not in config.early_route]:
        notes.append(f"warning: {title} no longer has the early route for Service {', '.join(closed)}")
    details = [*gate.notes, *plan.notes, *pod_notes, *routing.notes, *rbac_notes, *policy_notes]
    details += (f"removed `publishNotReadyAddresses: false` from Service {name}" for name in service_names)
    details += warnings.warnings(operator)
    notes += (f"{title}: {note}" for note in details) if operator.peers else details
    return Outcome(operator, gated, [*roles, *tests, *policies], services, notes)


def _inline_value(config: Config, earlier: Earlier) -> str:
    def contents(of: Config) -> object:
        return of.deployment, set(of.early_route), {check.name: check for check in of.checks}

    if earlier.value and contents(config) == contents(earlier.config):
        text = inline_config.unescape(earlier.value)  # With any comments that the user has added.
    else:
        settings = {"deployment": config.deployment, "earlyRoute": list(config.early_route)}
        settings = {key: value for key, value in settings.items() if value}
        text = block_text(settings | {"checks": [check.to_config() for check in config.checks]})
    value = inline_config.escape(text, earlier.value)
    loading.parse(text, "the checks that the input needs")  # The sidecar must not exit on them.
    return value


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MAX_LISTED]) + (", ..." if len(names) > MAX_LISTED else "")
