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
    plans = _plans(inventory, webhooks, chosen, options)
    remembered = {pattern for plan in plans for pattern in plan.earlier.sources.skip}
    refuse_unused([pattern for pattern in options.skip or () if pattern not in remembered], [p.skips for p in plans])
    while idle := [plan for plan in plans if not plan.config.checks]:
        for plan in idle:
            workload = plan.operator.workload
            if options.deployments or workload.is_gated or len(idle) == len(plans):
                why = "; ".join(plan.notes) or "the input has no CRD or webhook for it"
                raise ValueError(f"there is nothing to check for {workload.title}: {why}; add --crd NAME or --config")
            notes += [f"left {workload.title} with no gate, because there is nothing to check for it", *plan.notes]
            chosen.remove(workload)
        plans = _plans(inventory, webhooks, chosen, options)  # The others must now wait for what those serve.
    refuse_cycles([(plan.operator, plan.config, plan.users_checks) for plan in plans])

    change = change_for(inventory, list(map(_write, plans)))
    return change._replace(notes=[*notes, *change.notes])


def _plans(inventory: Inventory, webhooks: Webhooks, chosen: set[Workload], options: Options) -> list[Plan]:
    shares = Shares(inventory, webhooks, [w for w in inventory.workloads if w.is_gated or w in chosen])
    plans = []
    for workload in shares.gated:
        # Flux applies the new objects of a component by itself, so they cannot follow the workload to its namespace.
        is_for_flux = bool(options.is_component and options.namespace) and not inventory.is_in_csv(workload)
        namespace = choose_namespace(shares, workload, options.namespace)
        operator, own_options = Operator(shares, workload, namespace, writes_namespace=is_for_flux), options
        if workload not in chosen:  # It is gated already. It gets the new image, and keeps its other options.
            own_options = Options(options.image, namespace=options.namespace)
        elif options.config and len(chosen) > 1:
            own_options = options._replace(config=peers.share_of(operator, options.config))
        plans.append(make_plan(operator, earlier_run(inventory, workload), own_options))
    return plans


def _write(plan: Plan) -> Outcome:
    operator, earlier, config = plan.operator, plan.earlier, plan.config
    services, service_names = edited_services(operator, config.early_route, earlier.sources.edited_services)
    workload, workload_notes = gated_workload(plan, service_names)
    permissions, permission_notes = permissions_for(operator, config, plan.sources)
    roles, role_notes = roles_for(operator, permissions)
    test_webhooks = configuration_for(operator, route_checks_in(config.checks))
    policies, policy_notes = egress_policy(operator)

    details = [*plan.notes, *workload_notes, *plan.routing.notes, *role_notes, *permission_notes, *policy_notes]
    if not (operator.workload.metadata.namespace or plan.options.namespace or operator.is_in_csv):
        advice = "install them there, or give another with -n"
        details.insert(0, f"the manifests refer to namespace {operator.namespace}; {advice}")
    details += (f"removed `publishNotReadyAddresses: false` from Service {name}" for name in service_names)
    details += warnings_for(operator)
    if len(operator.shares.gated) > 1:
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
