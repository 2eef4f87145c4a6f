"""The test webhooks of the `route` checks. See checks/route.py."""

from collections.abc import Iterable

from sidecar.base.manifests import Manifest
from sidecar.checks.objects import TEST_WEBHOOK, WEBHOOK_CONFIGURATIONS
from sidecar.checks.route import RouteCheck
from sidecar.inject.reads.operator import Operator
from sidecar.inject.writes.new_object import new_object


def configuration_for(operator: Operator, routes: Iterable[RouteCheck]) -> list[Manifest]:
    webhooks = [_webhook(operator.namespace, route) for route in dict.fromkeys(routes)]
    if not webhooks or operator.is_in_csv:
        return []
    resource = WEBHOOK_CONFIGURATIONS["validating"]
    return [new_object(operator, resource.api_version, resource.kind, namespace="") | {"webhooks": webhooks}]


def _webhook(namespace: str, route: RouteCheck) -> Manifest:
    return {
        "name": f"{route.port}.{route.service}.{TEST_WEBHOOK}",
        "clientConfig": {"service": {"namespace": namespace, "name": route.service, "port": route.port}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"], "operations": ["UPDATE"]}],
        "objectSelector": {"matchLabels": route.test_labels(namespace)},
        "matchConditions": [
            {"name": "only-the-test", "expression": f"request.dryRun && request.name == '{route.service}'"}
        ],
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
