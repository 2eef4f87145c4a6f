"""Judges an object's status, by the rules of kstatus. Each function yields what is wrong. No I/O."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from sidecar import Resource, parse_scalar

Problem = tuple[str, str]  # A reason and a cause.
Item = dict[str, Any]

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


def outdated(item: Item) -> Iterator[Problem]:
    if item["metadata"].get("deletionTimestamp"):
        yield "Terminating", "it is being deleted"
    yield from _older(item, value_at(item, "status.observedGeneration"), "its status")


def _older(item: Item, observed: object, subject: str) -> Iterator[Problem]:
    generation = item["metadata"].get("generation", 0)
    # Some controllers write the number as text.
    if re.fullmatch("-?[0-9]+", str(observed)) and int(str(observed)) < generation:
        yield "StatusOutdated", f"{subject} is of generation {observed}, and the object of {generation}"


def _condition(item: Item, name: str) -> Item:
    listed = value_at(item, "status.conditions")
    conditions = [c for c in listed if isinstance(c, dict)] if isinstance(listed, list) else []
    return next((c for c in conditions if str(c.get("type")).lower() == name.lower()), {})


def condition_is(item: Item, name: str, wanted: str = "True", *, optional: bool = False) -> Iterator[Problem]:
    if not (condition := _condition(item, name)):
        if not optional:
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


def _generic(resource: Resource, item: Item) -> Iterator[Problem]:
    built_in = "." not in resource.group or resource.group in _BUILT_IN_GROUPS
    if resource.has_status and not built_in and not item.get("status"):
        yield "NoStatus", "its controller has not written a status yet"
    for name in ("Stalled", "Reconciling"):
        if _condition(item, name).get("status") == "True":
            yield from condition_is(item, name, "False")
    yield from condition_is(item, "Ready", optional=True)


def _counts(item: Item, wanted: int, *fields: str) -> Iterator[Problem]:
    if value_at(item, "status.observedGeneration") is None:
        yield "NoStatus", "its controller has not seen it yet"
    for field in fields:
        if (count := value_at(item, f"status.{field}") or 0) != wanted:
            yield "InProgress", f"{field} is {count} of {wanted}"


def _deployment(item: Item) -> Iterator[Problem]:
    progress = _condition(item, "Progressing")
    if progress.get("reason") == "ProgressDeadlineExceeded":
        yield "Failed", "its progress deadline has passed"
    yield from _counts(item, item["spec"]["replicas"], "updatedReplicas", "replicas", "availableReplicas")
    if progress and progress.get("reason") != "NewReplicaSetAvailable":
        yield "InProgress", f"its rollout is not complete: {progress.get('reason')}"
    yield from condition_is(item, "Available")


def _stateful_set(item: Item) -> Iterator[Problem]:
    replicas, status = item["spec"]["replicas"], item.get("status", {})
    yield from _counts(item, replicas, "replicas", "readyReplicas", "availableReplicas")
    if value_at(item, "spec.updateStrategy.type") == "OnDelete":
        return
    if partition := value_at(item, "spec.updateStrategy.rollingUpdate.partition"):
        if status.get("updatedReplicas", 0) < replicas - partition:
            yield "InProgress", "its partition is still being updated"
    elif status.get("currentRevision") != status.get("updateRevision"):
        yield "InProgress", "its rollout is not complete"


def _daemon_set(item: Item) -> Iterator[Problem]:
    wanted = value_at(item, "status.desiredNumberScheduled") or 0
    return _counts(item, wanted, "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable")


def _replica_set(item: Item) -> Iterator[Problem]:
    return _counts(item, item["spec"]["replicas"], "replicas", "availableReplicas")


def _job(item: Item) -> Iterator[Problem]:
    if (failed := _condition(item, "Failed")).get("status") == "True":
        yield "Failed", f"it failed: {failed.get('message')}"
    if _condition(item, "Complete").get("status") != "True":
        yield "InProgress", "it is not complete"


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
    "jobs.batch": _job,
    "pods": _pod,
    "persistentvolumeclaims": _claim,
    "apiservices.apiregistration.k8s.io": lambda item: condition_is(item, "Available"),
    "customresourcedefinitions.apiextensions.k8s.io": lambda item: condition_is(item, "Established"),
}
_BUILT_IN_GROUPS = {
    f"{name}.k8s.io"
    for name in (
        "admissionregistration",
        "certificates",
        "flowcontrol.apiserver",
        "networking",
        "resource",
        "storage",
    )
}
