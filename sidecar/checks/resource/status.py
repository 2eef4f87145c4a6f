"""Judges a status as `kubectl rollout status` does where it knows the kind, and otherwise as kstatus does.

Each function yields what is wrong. There is no I/O.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from sidecar import Resource, parse_scalar
from sidecar.checks.objects import is_custom_group

Problem = tuple[str, str]  # A reason and a cause.
Item = dict[str, Any]

# What `status.phase` or `status.state` says, in lower case, when an object plainly does not work.
_FAILED_PHASES = {"failed", "failure", "error"}
_UNFINISHED_PHASES = {
    *("pending", "waiting", "creating", "initializing", "installing", "provisioning", "starting", "notready"),
    *("terminating", "deleting"),
}

_STEP = r"((?:[^.\[\]\\]|\\.)+)|\[([0-9]+)\]"


def split_path(path: str) -> list[str | int]:
    r"""The steps of `status.ingress[0].ip` or `data.tls\.crt`."""
    if not re.fullmatch(rf"\.?(?>{_STEP})(?:\.(?>{_STEP})|\[[0-9]+\])*", path):
        raise ValueError(rf"{path!r} is not a field's path; write it like status.phase, ports[0].port or a\.b")
    return [re.sub(r"\\(.)", r"\1", key) if key else int(index) for key, index in re.findall(_STEP, path)]


def value_at(item: Any, path: str) -> Any:
    for step in split_path(path):
        if isinstance(item, dict):
            item = item.get(step)
        elif isinstance(item, list) and isinstance(step, int) and step < len(item):
            item = item[step]
        else:
            return None
    return item


def equals(value: Any, written: str) -> bool:
    if isinstance(value, str):
        return value == written
    wanted = parse_scalar(written)
    return value is not None and value == wanted and isinstance(value, bool) == isinstance(wanted, bool)


def outdated(resource: Resource, item: Item) -> Iterator[Problem]:
    if item["metadata"].get("deletionTimestamp") and not is_job_about_to_expire(resource, item):
        yield "Terminating", "it is being deleted"
    yield from _older(item, value_at(item, "status.observedGeneration"), "its status")


def _older(item: Item, observed: object, subject: str) -> Iterator[Problem]:
    generation = item["metadata"].get("generation", 0)
    # Some controllers write the number as text.
    if re.fullmatch("-?[0-9]+", str(observed)) and int(str(observed)) < generation:
        yield "StatusOutdated", f"{subject} describes generation {observed}, but the object is at {generation}"


def _condition(item: Item, name: str) -> Item:
    listed = value_at(item, "status.conditions")
    conditions = [c for c in listed if isinstance(c, dict)] if isinstance(listed, list) else []
    return next((c for c in conditions if str(c.get("type")).lower() == name.lower()), {})


def condition_is(item: Item, name: str, wanted: str = "True") -> Iterator[Problem]:
    if not (condition := _condition(item, name)):
        yield "ConditionNotMet", f"it has no {name} condition"
    elif str(condition.get("status")).lower() != wanted.lower():
        detail = condition.get("message") or condition.get("reason") or ""
        yield "ConditionNotMet", f"{name} is {condition.get('status')}: {detail}".removesuffix(": ")
    else:
        yield from _older(item, condition.get("observedGeneration"), f"its {name} condition")


def by_kind(resource: Resource, item: Item) -> Iterator[Problem]:
    if judge := _KINDS.get(resource.full_name):
        return judge(item)
    return _generic(resource, item)


def final_failure(resource: Resource, item: Item) -> str:
    """Why the object will not become ready unless somebody changes it, or an empty string."""
    if resource.full_name == "jobs.batch" and (failed := _condition(item, "Failed")).get("status") == "True":
        return f"the Job failed: {failed.get('message') or failed.get('reason')}"
    if resource.full_name == "deployments.apps":
        return "the rollout has passed its progress deadline" if _is_past_deadline(item) else ""
    return ""


def is_job_about_to_expire(resource: Resource, item: Item) -> bool:
    """Whether this is a finished Job that its `ttlSecondsAfterFinished` will remove."""
    return (
        resource.full_name == "jobs.batch"
        and "ttlSecondsAfterFinished" in item["spec"]
        and any(_condition(item, name).get("status") == "True" for name in ("Complete", "Failed"))
    )


def _generic(resource: Resource, item: Item) -> Iterator[Problem]:
    if resource.has_status and is_custom_group(resource.group) and not item.get("status"):
        yield "NoStatus", "its controller has not written a status yet"
    for name in ("Stalled", "Reconciling"):
        if _condition(item, name).get("status") == "True":
            yield from condition_is(item, name, "False")
    yield from condition_is(item, "Ready") if _condition(item, "Ready") else _signs_of_not_working(item)


def _signs_of_not_working(item: Item) -> Iterator[Problem]:
    """For an object with no Ready condition, which kstatus always calls current."""
    for path in ("status.phase", "status.state"):
        value = value_at(item, path)
        if str(value).lower() in _FAILED_PHASES:
            yield "Failed", f"{path} is {value}"
        if str(value).lower() in _UNFINISHED_PHASES:
            yield "InProgress", f"{path} is {value}"
    if value_at(item, "status.ready") is False:
        yield "InProgress", "status.ready is false"
    if _condition(item, "Available").get("status") == "False":
        yield from condition_is(item, "Available")


def _count(item: Item, field: str) -> int:
    return int(value_at(item, f"status.{field}") or 0)


def _at_least(item: Item, wanted: int, *fields: str) -> Iterator[Problem]:
    if not value_at(item, "status.observedGeneration"):
        yield "NoStatus", "its controller has not seen it yet"
    for field in fields:
        if _count(item, field) < wanted:
            yield "InProgress", f"{field} is {_count(item, field)} of {wanted}"


def _is_updated_by_hand(item: Item) -> bool:
    """Such a workload keeps its old pods until somebody deletes them, so there is no rollout to wait for."""
    return bool(value_at(item, "spec.updateStrategy.type") == "OnDelete")


def _is_past_deadline(item: Item) -> bool:
    reason = _condition(item, "Progressing").get("reason")
    return reason == "ProgressDeadlineExceeded" and _count(item, "observedGeneration") > 0


def _deployment(item: Item) -> Iterator[Problem]:
    if _is_past_deadline(item):
        yield "InProgress", "its rollout makes no progress"
    updated = _count(item, "updatedReplicas")
    yield from _at_least(item, item["spec"]["replicas"], "updatedReplicas")
    if (old := _count(item, "replicas") - updated) > 0:
        yield "InProgress", f"{old} of its pods are still of an older version"
    yield from _at_least(item, updated, "availableReplicas")


def _stateful_set(item: Item) -> Iterator[Problem]:
    replicas = item["spec"]["replicas"]
    yield from _at_least(item, replicas, "readyReplicas")
    if _is_updated_by_hand(item):
        return
    if (partition := value_at(item, "spec.updateStrategy.rollingUpdate.partition")) is not None:
        yield from _at_least(item, replicas - partition, "updatedReplicas")
    elif value_at(item, "status.currentRevision") != value_at(item, "status.updateRevision"):
        yield "InProgress", "its rollout is not complete"


def _daemon_set(item: Item) -> Iterator[Problem]:
    updated = [] if _is_updated_by_hand(item) else ["updatedNumberScheduled"]
    return _at_least(item, _count(item, "desiredNumberScheduled"), *updated, "numberAvailable")


def _replica_set(item: Item) -> Iterator[Problem]:
    replicas = item["spec"]["replicas"]
    yield from _at_least(item, replicas, "availableReplicas")
    if _count(item, "replicas") > replicas:
        yield "InProgress", "it is still scaling down"


def _job(item: Item) -> Iterator[Problem]:
    if _condition(item, "Complete").get("status") != "True":
        yield "InProgress", "it is not complete"


def _service(item: Item) -> Iterator[Problem]:
    if value_at(item, "spec.type") == "LoadBalancer" and not value_at(item, "status.loadBalancer.ingress"):
        yield "InProgress", "its load balancer has no address yet"


def _pod(item: Item) -> Iterator[Problem]:
    phase = value_at(item, "status.phase")
    if phase == "Failed":
        yield "Failed", "it failed"
    if phase != "Succeeded":
        yield from condition_is(item, "Ready")


def _claim(item: Item) -> Iterator[Problem]:
    if value_at(item, "status.phase") != "Bound":
        yield "InProgress", "it is not bound"


_KINDS: dict[str, Callable[[Item], Iterator[Problem]]] = {
    "deployments.apps": _deployment,
    "statefulsets.apps": _stateful_set,
    "daemonsets.apps": _daemon_set,
    "replicasets.apps": _replica_set,
    "replicationcontrollers": _replica_set,
    "jobs.batch": _job,
    "services": _service,
    "pods": _pod,
    "persistentvolumeclaims": _claim,
    "apiservices.apiregistration.k8s.io": lambda item: condition_is(item, "Available"),
    "customresourcedefinitions.apiextensions.k8s.io": lambda item: condition_is(item, "Established"),
}
