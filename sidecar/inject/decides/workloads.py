"""Works out, from the manifests alone, which workloads are the operator, and which namespace each will be in."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from sidecar.base.addresses import is_dns_label, is_dns_name
from sidecar.base.manifests import RENDER_FIRST, name_of, namespace_of
from sidecar.config.derived_checks import view
from sidecar.inject.options import Options
from sidecar.inject.reads import bundle
from sidecar.inject.reads.accounts import READ, WRITE
from sidecar.inject.reads.fields import RBAC, Binding, Workload
from sidecar.inject.reads.inventory import Inventory
from sidecar.inject.reads.shares import Shares
from sidecar.inject.reads.webhooks import Webhooks, may_register_webhooks, services_of


def choose_workloads(inventory: Inventory, webhooks: Webhooks, options: Options) -> tuple[set[Workload], list[str]]:
    """The workloads that the options are for, and notes for the user."""
    if not (workloads := inventory.workloads):
        raise ValueError("there is no Deployment, StatefulSet, DaemonSet or ClusterServiceVersion in the input to gate")
    if options.deployments:
        return set(map(_checked, named_workloads(workloads, options.deployments, "workload"))), []
    if gated := [workload for workload in workloads if workload.is_gated]:
        return set(map(_checked, gated)), []
    if len(workloads) == 1:
        return {_checked(workloads[0])}, []
    for why, candidates in _candidates(inventory, webhooks, options):
        if chosen := set(map(_checked, candidates)):
            others = ", ".join(workload.title for workload in workloads if workload not in chosen)
            note = f"chose the workloads {why}; to gate {others} too, name them all with --deployment"
            return chosen, [note] if others else []
    raise ValueError(
        "the input does not show which of its workloads are the operator; "
        f"choose with --deployment, from: {_choices(workloads)}"
    )


def named_workloads(workloads: list[Workload], names: Sequence[str], noun: str) -> list[Workload]:
    by_name = defaultdict(list)
    for workload in workloads:
        for name in {workload.metadata.name, workload.title, workload.full_title}:
            by_name[name].append(workload)
    for name in names:
        if len(by_name[name]) != 1:
            raise ValueError(
                f"{name!r} does not name one {noun}; choose with --deployment, from: {_choices(workloads)}"
            )
    return list(dict.fromkeys(by_name[name][0] for name in names))


def _candidates(inventory: Inventory, webhooks: Webhooks, options: Options) -> Iterator[tuple[str, list[Workload]]]:
    """The best evidence comes first."""
    workloads = [workload for workload in inventory.workloads if not workload.runs_on_windows]
    called = [*services_of(webhooks.all), *(api.spec.service for api in inventory.api_services if api.spec.service)]
    known = {server for service in called for server in inventory.servers_of(service)}
    servers = [workload for workload in workloads if workload in known or may_register_webhooks(inventory, workload)]
    yield "that serve a webhook or an API", servers
    names = [name_of(crd) if isinstance(crd, dict) else crd.check.label() for crd in options.crds or ()]
    accounts, crds = inventory.accounts, {*inventory.crds, *names}
    for action, verbs in (("change", WRITE), ("read", READ)):
        users = [workload for workload in workloads if accounts.surely_may_use(workload.account, verbs, crds)]
        central = [workload for workload in users if workload.account not in inventory.node_accounts]
        yield f"whose service account may {action} the custom resources", central or users


def choose_namespace(shares: Shares, workload: Workload, given: str) -> str:
    inventory = shares.inventory
    if inventory.is_in_csv(workload):
        return bundle.NAMESPACE
    if known := workload.metadata.namespace or given:
        return _checked_namespace(known)
    called = services_of(shares.webhooks_for(workload))
    named = {service.namespace for service in called if workload in inventory.servers_of(service)}
    named |= _namespaces_in_bindings(inventory)[workload.account]
    named |= set(map(namespace_of, inventory.named("v1", "ServiceAccount", workload.account)))
    named.discard("")
    if len(named) != 1:
        found = f"they name {' and '.join(sorted(named))}" if named else "RBAC needs it"
        advice = "give it with -n, or under Helm with --post-renderer-args --namespace=NAME"
        raise ValueError(f"the manifests do not show the operator's namespace ({found}); {advice}")
    return _checked_namespace(named.pop())


@cache
def _namespaces_in_bindings(inventory: Inventory) -> defaultdict[str, set[str]]:
    """By the name of a service account."""
    namespaces = defaultdict(set)
    for binding in inventory.of(RBAC, "RoleBinding", "ClusterRoleBinding"):
        for subject in view(binding, Binding).subjects:
            if subject.kind == "ServiceAccount":
                namespaces[subject.name].add(subject.namespace)
    return namespaces


def _choices(workloads: list[Workload]) -> str:
    return ", ".join(workload.full_title for workload in workloads) or "none"


def _checked(workload: Workload) -> Workload:
    if "{{" in "".join([workload.pod.service_account_name, *(c.image for c in workload.pod.containers)]):
        raise ValueError(f"{workload.title}: {RENDER_FIRST}")
    names = [container.name for container in workload.pod.containers]
    if not is_dns_name(workload.metadata.name) or not names:
        raise ValueError(f"{workload.kind} {workload.metadata.name!r} needs a valid name and a container")
    if not all(map(is_dns_label, names)) or len(set(names)) < len(names):
        raise ValueError(f"each container of {workload.title} needs a valid name of its own")
    if workload.runs_on_windows:
        raise ValueError(f"{workload.title} runs on Windows, and the sidecar runs only on Linux")
    return workload


def _checked_namespace(namespace: str) -> str:
    if not is_dns_label(namespace):
        raise ValueError(f"{namespace!r} cannot be a namespace's name; give the real one with -n")
    return namespace
