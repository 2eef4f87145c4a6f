"""Adds the gate to an operator's manifests. Nothing here touches a cluster, and nothing changes the input."""

import msgspec
from msgspec.structs import replace

from sidecar.base.manifests import Document, all_objects
from sidecar.config import loading
from sidecar.config.loading import Config
from sidecar.inject import inline, rbac, surroundings
from sidecar.inject.choose import choose_namespace, choose_workload
from sidecar.inject.earlier import Earlier, earlier_run
from sidecar.inject.inventory import Inventory
from sidecar.inject.operator import Operator
from sidecar.inject.options import Options
from sidecar.inject.output import assemble
from sidecar.inject.plan import make_plan
from sidecar.inject.pod import gated_workload
from sidecar.inject.rewrite import block_text
from sidecar.inject.routing import choose_routing

# Checks that the summary names.
MAX_LISTED = 12


def inject(documents: list[Document], options: Options) -> tuple[str, list[str]]:
    """The gated manifests, and what the user should know. Raises ValueError for input that cannot be gated."""
    inventory = Inventory(all_objects(documents))
    workload = choose_workload(inventory, options.deployment)
    namespace, namespace_notes = choose_namespace(inventory, workload, options.namespace)
    earlier = earlier_run(inventory, workload)
    operator = Operator(inventory, workload, namespace, earlier.sources.owner)

    plan = make_plan(operator, earlier, options)
    routing = choose_routing(operator, plan.config.checks, plan.unusable, early=plan.sources.early_route)
    added_routes = [name for name in routing.early_route if name not in plan.config.early_route]
    config = replace(plan.config, early_route=(*added_routes, *plan.config.early_route))
    sources = msgspec.json.encode(replace(plan.sources, owner=operator.owner, routes=added_routes)).decode()

    gated, pod_notes = gated_workload(operator, earlier, options, routing, _inline_value(config, earlier), sources)
    roles, rbac_notes = rbac.objects_for(operator, config)
    policies, policy_notes = surroundings.egress_policy(operator)
    output, output_notes = assemble(documents, operator, gated, [*roles, *policies])

    notes = [_summary(operator, config), *namespace_notes, *plan.notes, *pod_notes, *routing.notes, *rbac_notes]
    return output, list(dict.fromkeys([*notes, *policy_notes, *surroundings.warnings(operator), *output_notes]))


def _inline_value(config: Config, earlier: Earlier) -> str:
    def contents(of: Config) -> object:
        return set(of.early_route), {check.name: check for check in of.checks}

    if earlier.value and contents(config) == contents(earlier.config):
        text = inline.unescape(earlier.value)  # With any comments that the user has added.
    else:
        routes = {"earlyRoute": list(config.early_route)} if config.early_route else {}
        text = block_text(routes | {"checks": [check.to_config() for check in config.checks]})
    value = inline.escape(text, earlier.value)
    loading.parse(text, "the checks that the input calls for")  # The sidecar must not exit on them.
    return value


def _summary(operator: Operator, config: Config) -> str:
    names = [check.name for check in config.checks]
    listed = ", ".join(names[:MAX_LISTED]) + (", ..." if len(names) > MAX_LISTED else "")
    return f"gated {operator.workload.title} on {len(names)} check{'s' * (len(names) != 1)}: {listed}"
