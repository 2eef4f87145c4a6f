"""A plain client for the API server that shares no code with the product."""

import json
import uuid

import urllib3

from tests.lab.local import eventually

AGGREGATED = ",".join(
    f"application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList" for version in ("v2", "v2beta1")
)
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def unique(stem="t"):
    return f"{stem}{uuid.uuid4().hex[:10]}"


class Api:
    def __init__(self, url, token=None, tls=None, after_apply=lambda manifest: None):
        self.url, self._after_apply = url, after_apply
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._pool = urllib3.PoolManager(maxsize=16, retries=False, timeout=60, **({"ssl_context": tls} if tls else {}))
        self._resources = {}

    def request(self, method, path, body=None, content_type="json", accept="application/json", **options):
        headers = self._headers | {"Content-Type": f"application/{content_type}", "Accept": accept}
        data = None if body is None else json.dumps(body)
        return self._pool.request(method, self.url + path, body=data, headers=headers, **options)

    def call(self, method, path, body=None, **options):
        response = self.request(method, path, body, **options)
        assert response.status < 300, f"{method} {path}: {response.status} {response.data.decode()}"
        return response.json()

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def minor_version(self):
        return int(self.get("/version")["minor"].rstrip("+"))

    def exists(self, path):
        return self.request("GET", path).status == 200

    def watch(self, path, timeout=120):
        response = self.request("GET", f"{path}&watch=1&timeoutSeconds={timeout}", preload_content=False, timeout=None)
        try:
            line = b""
            for chunk in response.stream(None):
                *lines, line = (line + chunk).split(b"\n")
                yield from (json.loads(whole)["object"] for whole in lines)
        finally:
            response.close()

    def path(self, manifest):
        version, kind, metadata = manifest["apiVersion"], manifest["kind"], manifest["metadata"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"

        def look_up():
            response = self.request("GET", root)
            listed = response.json()["resources"] if response.status == 200 else []
            return next((r for r in listed if r["kind"] == kind and "/" not in r["name"]), None)

        resource = self._resources.get((root, kind)) or self._resources.setdefault((root, kind), eventually(look_up))
        scope = f"/namespaces/{metadata.get('namespace', 'default')}" if resource["namespaced"] else ""
        return f"{root}{scope}/{resource['name']}/{metadata['name']}"

    def try_apply(self, path, manifest, query=""):
        return self.request("PATCH", f"{path}?fieldManager=tests&force=true{query}", manifest, "apply-patch+yaml")

    def dry_run(self, manifest):
        return self.try_apply(self.path(manifest), manifest, "&dryRun=All")

    def apply(self, manifest):
        path = f"{self.path(manifest)}?fieldManager=tests&force=true"
        applied = self.call("PATCH", path, manifest, content_type="apply-patch+yaml")
        self._after_apply(manifest)
        return applied

    def patch(self, manifest, patch, subresource=""):
        return self.call("PATCH", self.path(manifest) + subresource, patch, content_type="merge-patch+json")

    def set_status(self, manifest, **status):
        return self.patch(manifest, {"status": status}, "/status")

    def delete(self, manifest, *, wait=True):
        path = self.path(manifest)
        response = self.request("DELETE", path)
        assert response.status < 300 or response.status == 404, response.data
        if wait:
            eventually(lambda: not self.exists(path), timeout=60)

    def in_discovery(self, name, version="v1"):
        """Whether aggregated discovery, the legacy group list and the legacy resource list each have it."""
        plural, _, group = name.partition(".")
        aggregated = any(
            resource["resource"] == plural
            for item in self.get("/apis", accept=AGGREGATED)["items"]
            if item["metadata"]["name"] == group
            for listed in item["versions"]
            if listed["version"] == version
            for resource in listed.get("resources", [])
        )
        groups = any(listed["name"] == group for listed in self.get("/apis")["groups"])
        legacy = self.request("GET", f"/apis/{group}/{version}")
        return (
            aggregated and groups and legacy.status == 200 and plural in [r["name"] for r in legacy.json()["resources"]]
        )
