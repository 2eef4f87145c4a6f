"""The quotas and limit ranges of one namespace, and what its workloads use."""

from fractions import Fraction
from functools import cache
from typing import Any

import msgspec

from sidecar.checks.objects import Object, WithMetadata
from sidecar.config.derived_checks import view
from sidecar.inject.reads.fields import Container, Workload, may_be_same_namespace
from sidecar.inject.reads.inventory import Inventory
from sidecar.inject.reads.quantities import parse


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


class Limits:
    """`resource` is cpu or memory, and `kind` is requests or limits. An amount of zero means that none is set."""

    def __init__(self, inventory: Inventory, namespace: str) -> None:
        self._inventory, self._namespace = inventory, namespace
        ranges, quotas = _ranges_and_quotas(inventory)
        self.ranges = [(found.metadata.name, item) for found in ranges if self.has(found) for item in found.spec.limits]
        self.container_ranges = [item for _, item in self.ranges if item.type == "Container"]
        self.quotas = [
            quota
            for quota in filter(self.has, quotas)
            if not quota.spec.scope_selector and set(quota.spec.scopes) <= {"NotBestEffort", "NotTerminating"}
        ]
        self.used_by_all = cache(self._used_by_all)

    def has(self, item: WithMetadata) -> bool:
        return may_be_same_namespace(item.metadata.namespace, self._namespace)

    def per_pod(self, workload: Workload, containers: list[Container], resource: str, kind: str) -> Fraction:
        native_sidecars = [c for c in workload.pod.init_containers if c.restart_policy == "Always"]
        return Fraction(sum(self.amounts(c, resource)[kind] for c in [*containers, *native_sidecars]))

    def used_by(self, workload: Workload, resource: str, kind: str) -> Fraction:
        return workload.spec.replicas * self.per_pod(workload, workload.pod.containers, resource, kind)

    def amounts(self, container: Container, resource: str) -> dict[str, Fraction]:
        """By kind, with the defaults that the API server fills in."""
        limit = container.resources.limits.get(resource)
        request = container.resources.requests.get(resource, limit)
        for item in self.container_ranges:
            default_limit = item.default.get(resource, item.max.get(resource))
            if limit is None:
                limit = default_limit
            if request is None:
                request = item.default_request.get(resource, default_limit or item.min.get(resource))
        return {"requests": parse(request or 0), "limits": parse(limit or 0)}

    def _used_by_all(self, resource: str, kind: str) -> Fraction:
        return Fraction(sum(self.used_by(w, resource, kind) for w in filter(self.has, self._inventory.workloads)))


limits_in = cache(Limits)


@cache
def _ranges_and_quotas(inventory: Inventory) -> tuple[list[_LimitRange], list[_Quota]]:
    ranges = [view(manifest, _LimitRange) for manifest in inventory.of("v1", "LimitRange")]
    return ranges, [view(manifest, _Quota) for manifest in inventory.of("v1", "ResourceQuota")]
