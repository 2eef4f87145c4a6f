"""The sidecar's requests and limits: they keep the pod's QoS class, and fit the quotas and limit ranges."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from sidecar.base.manifests import Manifest
from sidecar.inject.reads import quantities
from sidecar.inject.reads.fields import NAME, Container
from sidecar.inject.reads.limits import Limits, limits_in
from sidecar.inject.reads.operator import Operator
from sidecar.inject.reads.quantities import parse
from sidecar.inject.reads.shares import Shares

RESOURCES = ("cpu", "memory")
# The memory covers both processes in a first install. docs/performance.md has the measurements.
REQUESTS = {"cpu": parse("10m"), "memory": parse("48Mi")}
# The sidecar needs about a quarter of a CPU second to start, so a low CPU limit slows the pod's start.
LIMITS = {"cpu": parse("500m"), "memory": parse("128Mi")}
# In a Guaranteed pod the limit is also the request, and is reserved for the life of the pod.
GUARANTEED = LIMITS | {"cpu": parse("200m")}
# With less than these limits, the sidecar would miss its deadlines or be killed.
LEAST_LIMITS = {"cpu": parse("50m"), "memory": parse("80Mi")}


class _Ceiling(NamedTuple):
    amount: Fraction
    source: str


def sidecar_resources(operator: Operator) -> Manifest:
    """Raises ValueError if there is no room for the sidecar."""
    pod, limits = operator.workload.pod, limits_in(operator.inventory, operator.namespace)
    containers = _without_sidecar([*pod.init_containers, *pod.containers])
    others = {resource: [limits.amounts(c, resource) for c in containers] for resource in RESOURCES}
    every = [*others["cpu"], *others["memory"]]
    is_best_effort = not any(amounts["requests"] or amounts["limits"] for amounts in every)
    # Resources on the pod itself decide its class, and cover all of its containers.
    if is_best_effort or pod.resources.requests or pod.resources.limits:
        return {}
    is_guaranteed = all(amounts["limits"] and amounts["requests"] == amounts["limits"] for amounts in every)
    written: dict[str, dict[str, str]] = {"requests": {}, "limits": {}}
    for resource in RESOURCES:
        has_limit = resource == "memory" or any(amounts["limits"] for amounts in others[resource])
        request, limit = _fit(operator, limits, resource, has_limit=has_limit, is_guaranteed=is_guaranteed)
        written["requests"][resource] = quantities.write(resource, request)
        if limit:
            written["limits"][resource] = quantities.write(resource, limit)
    return written


def _fit(
    operator: Operator, limits: Limits, resource: str, *, has_limit: bool, is_guaranteed: bool
) -> tuple[Fraction, Fraction | None]:
    """The request and the limit."""
    least = max((parse(r.min[resource]) for r in limits.container_ranges if resource in r.min), default=Fraction(0))
    request_ceilings = list(_ceilings(operator, limits, resource, "requests"))
    request = _below(request_ceilings, resource, wanted=REQUESTS[resource], at_least=least)
    if not has_limit:
        return request, None

    ratios = [item.max_limit_request_ratio.get(resource) for item in limits.container_ranges]
    max_ratio = Fraction(1) if is_guaranteed else min(map(parse, filter(None, ratios)), default=None)
    ceilings = list(_ceilings(operator, limits, resource, "limits"))
    if max_ratio:
        ceilings += (_Ceiling(amount * max_ratio, source) for amount, source in request_ceilings)
    wanted = GUARANTEED[resource] if is_guaranteed else LIMITS[resource]
    limit = _below(ceilings, resource, wanted=wanted, at_least=max(LEAST_LIMITS[resource], least))
    if max_ratio:
        request = max(request, limit / max_ratio)
    return min(request, limit), limit


def _below(ceilings: list[_Ceiling], resource: str, *, wanted: Fraction, at_least: Fraction) -> Fraction:
    wanted = max(wanted, at_least)
    amount, source = min(ceilings, default=_Ceiling(wanted, ""))
    if amount < at_least:
        raise ValueError(
            f"{source} leaves no room for the sidecar, which needs {quantities.write(resource, at_least)} of "
            f"{resource} in each pod; raise it, or choose the sidecar's `resources` with --sidecar-patch"
        )
    return wanted if wanted <= amount else max(quantities.round_down(resource, amount), at_least)


def _ceilings(operator: Operator, limits: Limits, resource: str, kind: str) -> Iterator[_Ceiling]:
    workload = operator.workload
    per_pod = limits.per_pod(workload, _without_sidecar(workload.pod.containers), resource, kind)
    for name, item in limits.ranges:
        if resource in item.max and item.type in ("Container", "Pod"):
            taken = per_pod if item.type == "Pod" else 0
            yield _Ceiling(parse(item.max[resource]) - taken, f"LimitRange {name}")
    keys = {f"requests.{resource}", resource} if kind == "requests" else {f"limits.{resource}"}
    for quota in limits.quotas:
        for key in keys & quota.spec.hard.keys():
            used_by_others = limits.used_by_all(resource, kind) - limits.used_by(workload, resource, kind)
            share = _share_of_quota(operator, limits, parse(quota.spec.hard[key]) - used_by_others, per_pod)
            yield _Ceiling(share, f"ResourceQuota {quota.metadata.name}")


def _share_of_quota(operator: Operator, limits: Limits, free: Fraction, per_pod: Fraction) -> Fraction:
    """What the workload's pods leave is divided among all the new sidecars in the namespace."""
    workload = operator.workload
    pods = max(workload.spec.replicas, 1)
    starts_extra_pod = workload.kind == "Deployment" and workload.pods_overlap
    had_room_for_extra_pod = (pods + 1) * per_pod <= free
    if starts_extra_pod and had_room_for_extra_pod:  # Then a rolling update must keep that room.
        pods += 1
    sidecars_of_peers = _new_sidecars(operator.shares, limits)
    if not workload.sidecar:
        sidecars_of_peers -= workload.spec.replicas
    return (free - pods * per_pod) / (pods + sidecars_of_peers)


@cache
def _new_sidecars(shares: Shares, limits: Limits) -> int:
    return sum(workload.spec.replicas for workload in shares.gated if limits.has(workload) and not workload.sidecar)


def _without_sidecar(containers: list[Container]) -> list[Container]:
    return [container for container in containers if container.name != NAME]
