"""A pod that only serves a webhook may be cut off from the API server. The sidecar must reach it."""

from collections import defaultdict
from functools import cache
from typing import Any

import msgspec

from sidecar.base.manifests import Manifest, name_of
from sidecar.checks.objects import LabelSelector, Object, WithMetadata
from sidecar.config.derived_checks import view
from sidecar.inject.reads.fields import Workload, may_be_same_namespace
from sidecar.inject.reads.inventory import Inventory
from sidecar.inject.reads.operator import Operator
from sidecar.inject.writes.new_object import new_object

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


def egress_policy(operator: Operator) -> tuple[list[Manifest], list[str]]:
    """The policy if one is needed, and notes for the user."""
    labels = operator.workload.spec.template.metadata.labels
    selecting = _egress_policies(operator.inventory)[operator.workload]
    limiting = [policy for policy in selecting if may_be_same_namespace(policy.metadata.namespace, operator.namespace)]
    if not limiting or any(_may_allow_api_server(rule) for policy in limiting for rule in policy.spec.egress):
        return [], []
    policy = new_object(operator, NETWORKING, "NetworkPolicy", namespace=operator.namespace)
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


@cache
def _egress_policies(inventory: Inventory) -> defaultdict[Workload, list[_Policy]]:
    policies = defaultdict(list)
    for policy in (view(manifest, _Policy) for manifest in inventory.shipped(NETWORKING, "NetworkPolicy")):
        if "Egress" in policy.spec.policy_types or policy.spec.egress:
            for workload in inventory.selected_by(policy.spec.pod_selector, policy.metadata.namespace):
                policies[workload].append(policy)
    return policies


def _may_allow_api_server(rule: _EgressRule) -> bool:
    """The API server is not a pod, so only a rule for an address, or for anywhere, can allow it."""
    has_address = not rule.to or any("ipBlock" in peer for peer in rule.to)
    return has_address and (not rule.ports or any(port.may_be_api_server() for port in rule.ports))
