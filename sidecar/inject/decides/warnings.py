"""Warns of settings in the input that work badly with a gate."""

from collections.abc import Iterator
from functools import cache

from sidecar.checks.objects import Object, WithMetadata
from sidecar.config.derived_checks import view
from sidecar.inject.reads.fields import Named, WorkloadSpec, may_be_same_namespace
from sidecar.inject.reads.inventory import Inventory, grouped
from sidecar.inject.reads.operator import Operator


class _Metric(Object):
    type: str = ""


class _Target(Named):
    kind: str = ""


class _AutoscalerSpec(Object):
    scale_target_ref: _Target
    metrics: list[_Metric] = []


class _Autoscaler(WithMetadata):
    spec: _AutoscalerSpec


def warnings_for(operator: Operator) -> Iterator[str]:
    workload = operator.workload
    if workload.kind == "Deployment" and _is_available_with_no_pod(workload.spec):
        yield (
            "warning: the strategy lets every pod be unavailable, so the workload is Available with no pod, which no "
            "gate can prevent; set maxUnavailable to 0, or wait with `kubectl rollout status`"
        )
    if workload.kind == "StatefulSet" and workload.spec.pod_management_policy == "OrderedReady":
        yield (
            "warning: with the podManagementPolicy OrderedReady, a StatefulSet does not replace a pod whose gate is "
            "stuck; after you have applied a fix, delete that pod"
        )
    for scaler in _autoscalers(operator.inventory)[workload.kind, workload.metadata.name]:
        reads_whole_pod = not scaler.spec.metrics or any(metric.type == "Resource" for metric in scaler.spec.metrics)
        if reads_whole_pod and may_be_same_namespace(scaler.metadata.namespace, operator.namespace):
            yield (
                f"warning: HorizontalPodAutoscaler {scaler.metadata.name} counts the sidecar's requests too, so it "
                "will scale up later; use metrics of type ContainerResource"
            )


@cache
def _autoscalers(inventory: Inventory) -> dict[tuple[str, str], list[_Autoscaler]]:
    """By the kind and the name of their target."""
    versions = ("autoscaling/v1", "autoscaling/v2")
    scalers = (view(m, _Autoscaler) for version in versions for m in inventory.of(version, "HorizontalPodAutoscaler"))
    return grouped(scalers, lambda scaler: (scaler.spec.scale_target_ref.kind, scaler.spec.scale_target_ref.name))


def _is_available_with_no_pod(spec: WorkloadSpec) -> bool:
    def pods(amount: int | str) -> float:
        return float(amount.rstrip("%")) * spec.replicas / 100 if isinstance(amount, str) else amount

    update = spec.strategy.rolling_update
    allowed = int(pods(update.max_unavailable))
    if not allowed and not pods(update.max_surge):  # Then Kubernetes lets one pod be unavailable.
        allowed = 1
    return spec.strategy.type == "RollingUpdate" and allowed >= spec.replicas
