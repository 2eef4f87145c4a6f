"""Other things in the input that a sidecar can collide with."""

from collections.abc import Iterator
from typing import Any

import msgspec

from sidecar.base.manifests import Manifest, name_of
from sidecar.checks.objects import LabelSelector, Object, WithMetadata
from sidecar.config.derived_checks import view
from sidecar.inject.reads.fields import Named, WorkloadSpec, may_be_same_namespace
from sidecar.inject.reads.operator import Operator

NETWORKING = "networking.k8s.io/v1"
# A network policy sees the API server's own port, and not the port of its Service. These are the usual ones.
API_PORTS = (443, 6443, 8443)


class _Port(Object):
    port: int | str = 0
    end_port: int = 0
    protocol: str = "TCP"

    def may_be_api_server(self) -> bool:
        first = self.port if isinstance(self.port, int) else 0
        return self.protocol == "TCP" and (
            not first or any(first <= port <= (self.end_port or first) for port in API_PORTS)
        )


class _EgressRule(Object):
    to: list[dict[str, Any]] = []
    ports: list[_Port] = []


class _PolicySpec(Object):
    pod_selector: LabelSelector = msgspec.field(default_factory=LabelSelector)
    policy_types: list[str] = []
    egress: list[_EgressRule] = []


class _Policy(WithMetadata):
    spec: _PolicySpec


class _Metric(Object):
    type: str = ""


class _Target(Named):
    kind: str = ""


class _AutoscalerSpec(Object):
    scale_target_ref: _Target
    metrics: list[_Metric] = []


class _Autoscaler(WithMetadata):
    spec: _AutoscalerSpec


def egress_policy(operator: Operator) -> tuple[list[Manifest], list[str]]:
    """A pod that only serves a webhook may be cut off from the API server. The sidecar must reach it."""
    labels = operator.workload.spec.template.metadata.labels
    shipped = operator.inventory.shipped(NETWORKING, "NetworkPolicy")
    limiting = [
        policy
        for policy in (view(manifest, _Policy) for manifest in shipped)
        if ("Egress" in policy.spec.policy_types or policy.spec.egress)
        and may_be_same_namespace(policy.metadata.namespace, operator.namespace)
        and policy.spec.pod_selector.matches(labels)
    ]
    if not limiting or any(_may_allow_api_server(rule) for policy in limiting for rule in policy.spec.egress):
        return [], []
    policy = operator.new_object(NETWORKING, "NetworkPolicy", namespace=operator.namespace)
    policy["spec"] = {
        "podSelector": operator.workload.spec.selector or {"matchLabels": labels},
        "policyTypes": ["Egress"],
        "egress": [{"ports": [{"protocol": "TCP", "port": port} for port in API_PORTS]}],
    }
    return [policy], [
        f"warning: NetworkPolicy {limiting[0].metadata.name} blocks the API server for this pod, so the new policy "
        f"{name_of(policy)} lets it reach TCP ports {', '.join(map(str, API_PORTS))} anywhere; to allow less, add a "
        "rule of your own for the API server"
    ]


def _may_allow_api_server(rule: _EgressRule) -> bool:
    """The API server is not a pod, so only a rule for an address, or for anywhere, can allow it."""
    has_address = not rule.to or any("ipBlock" in peer for peer in rule.to)
    return has_address and (not rule.ports or any(port.may_be_api_server() for port in rule.ports))


def warnings(operator: Operator) -> Iterator[str]:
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
    for version in ("autoscaling/v1", "autoscaling/v2"):
        for scaler in (view(m, _Autoscaler) for m in operator.inventory.of(version, "HorizontalPodAutoscaler")):
            target, metrics = scaler.spec.scale_target_ref, scaler.spec.metrics
            reads_whole_pod = not metrics or any(metric.type == "Resource" for metric in metrics)
            if reads_whole_pod and (target.kind, target.name) == (workload.kind, workload.metadata.name):
                yield (
                    f"warning: HorizontalPodAutoscaler {scaler.metadata.name} counts the sidecar's requests too, so it "
                    "will scale up later; use metrics of type ContainerResource"
                )


def _is_available_with_no_pod(spec: WorkloadSpec) -> bool:
    def pods(amount: int | str) -> float:
        return float(amount.rstrip("%")) * spec.replicas / 100 if isinstance(amount, str) else amount

    update = spec.strategy.rolling_update
    # If both amounts come to zero, Kubernetes lets one pod be unavailable.
    allowed = int(pods(update.max_unavailable)) or int(not pods(update.max_surge))
    return spec.strategy.type == "RollingUpdate" and allowed >= spec.replicas
