"""Works out, from the manifests alone, which workload is the operator, and which namespace it will be in."""

from sidecar.base.addresses import is_dns_name
from sidecar.base.manifests import RENDER_FIRST, name_of, namespace_of
from sidecar.config.derived_checks import view
from sidecar.inject.inventory import Inventory
from sidecar.inject.views import RBAC, Binding, Workload


def choose_workload(inventory: Inventory, wanted: str) -> Workload:
    if not (workloads := inventory.workloads):
        raise ValueError("there is no Deployment or StatefulSet in the input, so there is nothing to gate")
    if wanted:
        choices = [[workload for workload in workloads if wanted in _spellings(workload)]]
    else:
        gated = [workload for workload in workloads if workload.is_gated]
        serving = [workload for workload in workloads if inventory.served_by(workload, inventory.webhook_references())]
        choices = [workloads, gated, serving]
    for choice in choices:
        if len(choice) == 1:
            return _checked(choice[0])
    problem = f"{wanted!r} does not name one workload" if wanted else "the input has several workloads"
    listed = ", ".join(_spellings(workload)[-1] for workload in workloads)
    raise ValueError(f"{problem}; choose with --deployment, from: {listed}")


def choose_namespace(inventory: Inventory, workload: Workload, given: str) -> tuple[str, list[str]]:
    """The namespace, and notes for the user."""
    own = workload.metadata.namespace
    if given and own and given != own:
        raise ValueError(f"{workload.title} is in namespace {own}, not {given}; leave out -n")
    if given or own:
        return _checked_namespace(given or own), []
    bindings = inventory.of(RBAC, "RoleBinding", "ClusterRoleBinding")
    subjects = [subject for binding in bindings for subject in view(binding, Binding).subjects]
    named = {s.namespace for s in subjects if (s.kind, s.name) == ("ServiceAccount", workload.account)}
    named |= {reference.namespace for reference in inventory.served_by(workload, inventory.webhook_references())}
    named |= {namespace_of(m) for m in inventory.of("v1", "ServiceAccount") if name_of(m) == workload.account}
    named.discard("")
    if len(named) != 1:
        found = f"they name {' and '.join(sorted(named))}" if named else "RBAC needs it"
        raise ValueError(f"the manifests do not tell the operator's namespace ({found}); give it with -n")
    namespace = _checked_namespace(named.pop())
    return namespace, [f"the manifests point to namespace {namespace}; install there, or give another with -n"]


def _spellings(workload: Workload) -> list[str]:
    name, namespace = workload.metadata.name, workload.metadata.namespace
    return [name, workload.title, *([f"{namespace}/{workload.title}"] if namespace else [])]


def _checked(workload: Workload) -> Workload:
    if "{{" in "".join([workload.pod.service_account_name, *(c.image for c in workload.pod.containers)]):
        raise ValueError(f"{workload.title}: {RENDER_FIRST}")
    if not is_dns_name(workload.metadata.name) or not workload.pod.containers:
        raise ValueError(f"{workload.kind} {workload.metadata.name!r} needs a valid name and a container")
    if "windows" in (workload.pod.os and workload.pod.os.name, workload.pod.node_selector.get("kubernetes.io/os")):
        raise ValueError(f"{workload.title} runs on Windows, and the sidecar runs only on Linux")
    return workload


def _checked_namespace(namespace: str) -> str:
    if not is_dns_name(namespace) or "." in namespace:
        raise ValueError(f"{namespace!r} cannot be a namespace's name; give the real one with -n")
    return namespace
