"""The sidecar's requests and limits: they keep the pod's QoS class, and fit the quotas and limit ranges."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import msgspec

from sidecar.base.manifests import Manifest
from sidecar.checks.objects import Object, WithMetadata
from sidecar.config.derived_checks import view
from sidecar.inject.reads import quantities
from sidecar.inject.reads.fields import NAME, Container, Workload, may_be_same_namespace
from sidecar.inject.reads.operator import Operator
from sidecar.inject.reads.quantities import parse

RESOURCES = ("cpu", "memory")
# The memory covers both processes in a first install. docs/performance.md has the measurements.
REQUESTS = {"cpu": parse("10m"), "memory": parse("48Mi")}
# The sidecar needs about a quarter of a CPU second to start, so a low CPU limit slows the pod's start.
LIMITS = {"cpu": parse("500m"), "memory": parse("128Mi")}
# In a Guaranteed pod the limit is also the request, and is reserved for the life of the pod.
GUARANTEED = LIMITS | {"cpu": parse("200m")}
# With less than these limits, the sidecar would miss its deadlines or be killed.
LEAST_LIMITS = {"cpu": parse("50m"), "memory": parse("80Mi")}


class _Range(Object):
    type: str
    min: dict[str, Any] = {}
    max: dict[str, Any] = {}
    default: dict[str, Any] = {}
    default_request: dict[str, Any] = {}
    max_limit_request_ratio: dict[str, Any] = {}


class _LimitRangeSpec(Object):
    limits: list[_Range] = []


class _LimitRange(WithMetadata):
    spec: _LimitRangeSpec = msgspec.field(default_factory=_LimitRangeSpec)


class _QuotaSpec(Object):
    hard: dict[str, Any] = {}
    scopes: list[str] = []
    scope_selector: dict[str, Any] = {}


class _Quota(WithMetadata):
    spec: _QuotaSpec = msgspec.field(default_factory=_QuotaSpec)


class _Amounts(NamedTuple):
    """Of one resource. Zero means that none is set."""

    requests: Fraction
    limits: Fraction


class _Ceiling(NamedTuple):
    amount: Fraction
    source: str


class Budget:
    def __init__(self, operator: Operator) -> None:
        self._operator, inventory = operator, operator.inventory
        ranges = [view(manifest, _LimitRange) for manifest in inventory.of("v1", "LimitRange")]
        quotas = [view(manifest, _Quota) for manifest in inventory.of("v1", "ResourceQuota")]
        self._ranges = [(r.metadata.name, item) for r in ranges if self._is_beside(r) for item in r.spec.limits]
        self._container_ranges = [item for _, item in self._ranges if item.type == "Container"]
        self._quotas = [
            quota
            for quota in quotas
            if self._is_beside(quota)
            and not quota.spec.scope_selector
            and set(quota.spec.scopes) <= {"NotBestEffort", "NotTerminating"}
        ]

    def resources(self) -> Manifest:
        """Raises ValueError if there is no room for the sidecar."""
        pod = self._operator.workload.pod
        containers = _without_sidecar([*pod.init_containers, *pod.containers])
        others = {resource: [self._amounts(c, resource) for c in containers] for resource in RESOURCES}
        every = [amounts for listed in others.values() for amounts in listed]
        # Resources on the pod itself decide its class, and cover all of its containers.
        if pod.resources.requests or pod.resources.limits or not any(map(any, every)):
            return {}
        is_guaranteed = all(amounts.limits and amounts.requests == amounts.limits for amounts in every)
        written: dict[str, dict[str, str]] = {"requests": {}, "limits": {}}
        for resource in RESOURCES:
            has_limit = resource == "memory" or any(amounts.limits for amounts in others[resource])
            for kind, amount in self._fit(resource, has_limit, is_guaranteed)._asdict().items():
                if amount or kind == "requests":
                    written[kind][resource] = quantities.write(resource, amount)
        return written

    def _fit(self, resource: str, has_limit: bool, is_guaranteed: bool) -> _Amounts:
        least = max((parse(r.min[resource]) for r in self._container_ranges if resource in r.min), default=Fraction(0))
        ratios = [r.max_limit_request_ratio.get(resource) for r in self._container_ranges]
        ratio = Fraction(1) if is_guaranteed else min(map(parse, filter(None, ratios)), default=None)
        ceilings = list(self._ceilings(resource, "requests"))
        request = self._lowest(resource, max(REQUESTS[resource], least), ceilings, at_least=least)
        if not has_limit:
            return _Amounts(request, Fraction(0))
        limit_ceilings = list(self._ceilings(resource, "limits"))
        limit_ceilings += (_Ceiling(amount * ratio, source) for amount, source in ceilings if ratio)
        wanted = max((GUARANTEED if is_guaranteed else LIMITS)[resource], least)
        limit = self._lowest(resource, wanted, limit_ceilings, at_least=max(LEAST_LIMITS[resource], least))
        return _Amounts(min(max(request, limit / ratio if ratio else request), limit), limit)

    def _lowest(self, resource: str, wanted: Fraction, ceilings: list[_Ceiling], at_least: Fraction) -> Fraction:
        amount, source = min(ceilings, default=_Ceiling(wanted, ""))
        if amount < at_least:
            raise ValueError(
                f"{source} leaves no room for the sidecar, which needs {quantities.write(resource, at_least)} of "
                f"{resource} in each pod; raise it, or choose the sidecar's `resources` with --sidecar-patch"
            )
        return wanted if wanted <= amount else max(quantities.round_down(resource, amount), at_least)

    def _ceilings(self, resource: str, kind: str) -> Iterator[_Ceiling]:
        workload = self._operator.workload
        own = self._per_pod(workload, resource, kind, _without_sidecar(workload.pod.containers))
        for name, item in self._ranges:
            if resource in item.max and item.type in ("Container", "Pod"):
                yield _Ceiling(parse(item.max[resource]) - (own if item.type == "Pod" else 0), f"LimitRange {name}")
        others = [w for w in self._operator.inventory.workloads if w is not workload and self._is_beside(w)]
        new_peers = [w for w in others if w in self._operator.peers and not w.sidecar]  # They need room too.
        used = sum(w.spec.replicas * self._per_pod(w, resource, kind, w.pod.containers) for w in others)
        for quota in self._quotas:
            keys = {f"{kind}.{resource}", *([resource] if kind == "requests" else [])}
            for key in keys & quota.spec.hard.keys():
                free = parse(quota.spec.hard[key]) - used
                # A rolling update needs room for one more pod, if the quota had that room without the sidecar.
                pods = max(workload.spec.replicas, 1)
                pods += workload.pods_overlap and workload.kind == "Deployment" and (pods + 1) * own <= free
                spare = (free - pods * own) / (pods + sum(w.spec.replicas for w in new_peers))
                yield _Ceiling(spare, f"ResourceQuota {quota.metadata.name}")

    def _per_pod(self, workload: Workload, resource: str, kind: str, containers: list[Container]) -> Fraction:
        native_sidecars = [c for c in workload.pod.init_containers if c.restart_policy == "Always"]
        return Fraction(sum(getattr(self._amounts(c, resource), kind) for c in [*containers, *native_sidecars]))

    def _amounts(self, container: Container, resource: str) -> _Amounts:
        """With the defaults that the API server fills in."""
        limit = container.resources.limits.get(resource)
        request = container.resources.requests.get(resource, limit)
        for item in self._container_ranges:
            default_limit = item.default.get(resource, item.max.get(resource))
            default_request = item.default_request.get(resource, default_limit or item.min.get(resource))
            limit, request = default_limit if limit is None else limit, default_request if request is None else request
        return _Amounts(parse(request or 0), parse(limit or 0))

    def _is_beside(self, item: WithMetadata) -> bool:
        return may_be_same_namespace(item.metadata.namespace, self._operator.namespace)


def _without_sidecar(containers: list[Container]) -> list[Container]:
    return [container for container in containers if container.name != NAME]
