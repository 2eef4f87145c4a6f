"""Small Kubernetes objects for tests."""

from sidecar.base import manifests
from sidecar.inject.writes.yaml_text import block_text
from tests.lab.api import unique

RBAC = "rbac.authorization.k8s.io"
SCHEMA = {
    "type": "object",
    "properties": {
        "spec": {"type": "object", "properties": {"size": {"type": "integer"}}},
        "status": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    },
}


def manifest(api_version, kind, name=None, namespace=None, labels=None, **body):
    metadata = {"name": name or unique(), "namespace": namespace, "labels": labels}
    return {"apiVersion": api_version, "kind": kind, "metadata": {k: v for k, v in metadata.items() if v}, **body}


def parse(text):
    return manifests.all_objects(manifests.split(text, "test"))


def documents(items):
    return "---\n".join(map(block_text, items))


def name_of(item):
    return item["metadata"]["name"]


def crd(name=None, versions=("v1",), schema=SCHEMA, status=False, **spec):
    name = name or f"widgets.{unique()}.test"
    plural, _, group = name.partition(".")
    extras = {"subresources": {"status": {}}} if status else {}
    listed = [
        {"name": version, "served": True, "storage": version == versions[0], "schema": {"openAPIV3Schema": schema}}
        | extras
        for version in versions
    ]
    names = {"plural": plural, "kind": plural.removesuffix("s").capitalize()}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": listed} | spec
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


def converted_crd(client, reviews=("v1",), name=None):
    webhook = {"clientConfig": client, "conversionReviewVersions": list(reviews)}
    return crd(name, ("v1", "v2"), conversion={"strategy": "Webhook", "webhook": webhook})


def instance(definition, version="v1", name=None, namespace=None, **body):
    spec = definition["spec"]
    return manifest(f"{spec['group']}/{version}", spec["names"]["kind"], name, namespace, **body)


def hook(client, definition, reviews=("v1",), operations=("CREATE",), **fields):
    spec = definition["spec"]
    rule = {
        "apiGroups": [spec["group"]],
        "apiVersions": ["*"],
        "resources": [spec["names"]["plural"]],
        "operations": list(operations),
    }
    return {
        "name": f"{unique()}.example.com",
        "clientConfig": client,
        "admissionReviewVersions": list(reviews),
        "sideEffects": "None",
        "rules": [rule],
    } | fields


def configuration(*hooks, name=None, kind="Validating"):
    return manifest("admissionregistration.k8s.io/v1", f"{kind}WebhookConfiguration", name, webhooks=list(hooks))


def route_test(service, namespace, port=443):
    """The test webhook of a `route` check, as a user writes it by hand."""
    labels = {"readygate/route-test": str(port), "readygate/namespace": namespace}
    services = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"], "operations": ["UPDATE"]}
    client = {"service": {"name": service, "namespace": namespace, "port": port}}
    fields = {"name": "route.readygate.local", "rules": [services], "objectSelector": {"matchLabels": labels}}
    only_this = [{"name": "only-the-test", "expression": f"request.dryRun && request.name == '{service}'"}]
    return configuration(hook(client, crd(), matchConditions=only_this, **fields))


def rule(group, resource, verbs, *names):
    named = {"resourceNames": list(names)} if names else {}
    return {"apiGroups": [group], "resources": [resource], "verbs": verbs.split(), **named}


def crd_rule(verbs, *names):
    return rule("apiextensions.k8s.io", "customresourcedefinitions", verbs, *names)


def endpoint_slice(service, namespace, port, endpoints, port_name="https"):
    """Typed FQDN, the one way to have the API server accept loopback addresses."""
    return manifest(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        service,
        namespace,
        {"kubernetes.io/service-name": service},
        addressType="FQDN",
        ports=[{"name": port_name, "port": port}],
        endpoints=endpoints,
    )


def workload(kind="Deployment", name=None, namespace=None, containers=None, pod=None, **spec):
    name = name or unique()
    containers = containers or [{"name": "main", "image": "example"}]
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **(pod or {})}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template} | spec
    return manifest("apps/v1", kind, name, namespace, spec=spec)


def service(name, namespace=None, app=None, target=9443, **spec):
    ports = [{"name": "https", "port": 443, "targetPort": target}]
    return manifest("v1", "Service", name, namespace, spec={"selector": {"app": app or name}, "ports": ports} | spec)
