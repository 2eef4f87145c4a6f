"""Adds a gate to each workload that needs one."""

from sidecar.base.manifests import Manifest
from sidecar.checks.route import route_checks_in
from sidecar.inject.decides import peers
from sidecar.inject.decides.deadlocks import refuse_cycles
from sidecar.inject.decides.permissions import permissions_for
from sidecar.inject.decides.plan import Plan, make_plan
from sidecar.inject.decides.skips import refuse_unused
from sidecar.inject.decides.warnings import warnings_for
from sidecar.inject.decides.workloads import choose_namespace, choose_workloads
from sidecar.inject.options import Options
from sidecar.inject.reads.earlier_run import earlier_run, generated_for
from sidecar.inject.reads.fields import Workload
from sidecar.inject.reads.inventory import Inventory
from sidecar.inject.reads.operator import Operator
from sidecar.inject.reads.shares import Shares
from sidecar.inject.reads.webhooks import Webhooks
from sidecar.inject.writes.changed_objects import Change, Outcome, change_for
from sidecar.inject.writes.network_policy import egress_policy
from sidecar.inject.writes.rbac import roles_for
from sidecar.inject.writes.route_webhooks import configuration_for
from sidecar.inject.writes.services import edited_services
from sidecar.inject.writes.workload import gated_workload

# Checks that a note names.
MAX_LISTED = 12


def add_gates(objects: list[Manifest], options: Options) -> Change:
    """Raises ValueError for input that cannot be gated."""
    inventory = Inventory(objects, [crd for crd in options.crds or () if isinstance(crd, dict)])
    if inventory.csv and (missing := inventory.csv.owned_crds - inventory.crds.keys()):
        raise ValueError(
            f"the ClusterServiceVersion owns {', '.join(sorted(missing))}, which the input does not have; "
            "pass the bundle's folder of manifests with --crd"
        )
    webhooks = Webhooks(inventory)

    chosen, notes = choose_workloads(inventory, webhooks, options)
    if options.namespace and all(w.metadata.namespace not in ("", options.namespace) for w in chosen):
        first = min(chosen, key=lambda workload: workload.full_title)
        raise ValueError(
            f"{first.title} is in namespace {first.metadata.namespace}, not {options.namespace}; leave out -n"
        )
    shares = Shares(inventory, webhooks, [w for w in inventory.workloads if w.is_gated or w in chosen])
    plans = [_plan(shares, workload, chosen, options) for workload in shares.gated]
    remembered = {pattern for plan in plans for pattern in plan.earlier.sources.skip}
    refuse_unused([pattern for pattern in options.skip or () if pattern not in remembered], [p.skips for p in plans])
    refuse_cycles([(plan.operator, plan.users_checks) for plan in plans])
    with_checks = [plan for plan in plans if plan.config.checks]
    for plan in (plan for plan in plans if not plan.config.checks):
        workload = plan.operator.workload
        if options.deployments or workload.is_gated or not with_checks:
            why = "; ".join(plan.notes) or "the input has no CRD or webhook for it"
            raise ValueError(f"there is nothing to check for {workload.title}: {why}; add --crd NAME or --config")
        notes += [f"left {workload.title} with no gate, because there is nothing to check for it", *plan.notes]

    change = change_for(inventory, [_write(plan) for plan in with_checks])
    return change._replace(notes=[*notes, *change.notes])


def _plan(shares: Shares, workload: Workload, chosen: set[Workload], options: Options) -> Plan:
    namespace, notes = choose_namespace(shares, workload, options.namespace)
    # Flux applies the new objects of a component by itself, so they cannot follow the workload to its namespace.
    names_namespace = bool(options.is_component and options.namespace) and not shares.inventory.is_in_csv(workload)
    operator = Operator(shares, workload, namespace, names_namespace=names_namespace)
    if workload not in chosen:  # It is gated already. It gets the new image, and keeps its other options.
        options = Options(options.image)
    elif options.config and len(chosen) > 1:
        options = options._replace(config=peers.share_of(operator, options.config))
    plan = make_plan(operator, earlier_run(shares.inventory, workload), options)
    return plan._replace(notes=[*notes, *plan.notes])


def _write(plan: Plan) -> Outcome:
    operator, earlier, config = plan.operator, plan.earlier, plan.config
    services, service_names = edited_services(operator, config.early_route, earlier.sources.edited_services)
    workload, workload_notes = gated_workload(plan, service_names)
    permissions, permission_notes = permissions_for(operator, config, plan.sources)
    roles, role_notes = roles_for(operator, permissions)
    test_webhooks = configuration_for(operator, route_checks_in(config.checks))
    policies, policy_notes = egress_policy(operator)

    details = [*plan.notes, *workload_notes, *plan.routing.notes, *role_notes, *permission_notes, *policy_notes]
    details += (f"removed `publishNotReadyAddresses: false` from Service {name}" for name in service_names)
    details += warnings_for(operator)
    if any(operator.peers):
        details = [f"{operator.workload.title}: {note}" for note in details]
    generated = [*roles, *test_webhooks, *policies]
    generated_earlier = generated_for(operator.inventory, operator.workload, earlier.sources)
    return Outcome(operator, workload, generated, generated_earlier, services, [*_summary(plan), *details])


def _summary(plan: Plan) -> list[str]:
    names, title = [check.name for check in plan.config.checks], plan.operator.workload.title
    count = "1 check" if len(names) == 1 else f"{len(names)} checks"
    listed = ", ".join(names[:MAX_LISTED]) + (", ..." if len(names) > MAX_LISTED else "")
    notes = [f"gated {title} on {count}: {listed}"]
    if dropped := [check.name for check in plan.earlier.config.checks if check.name not in names]:
        notes.append(f"warning: {title} no longer waits for {', '.join(dropped)}")
    if closed := [name for name in plan.earlier.config.early_route if name not in plan.config.early_route]:
        notes.append(f"warning: {title} no longer has the early route for Service {', '.join(closed)}")
    return notes
