"""A pod's identity on a real API server, for a sidecar that runs as a plain process."""

from tests.lab.api import unique
from tests.lab.local import eventually
from tests.lab.objects import RBAC, manifest


class Pod:
    def __init__(self, plane, folder, namespace=None, account=None):
        self.plane, self.folder = plane, folder
        self.namespace, self.account, self.name = namespace or unique("ns"), account or unique(), unique("pod")
        self.username = f"system:serviceaccount:{self.namespace}:{self.account}"
        api = plane.api
        if not namespace:
            api.apply(manifest("v1", "Namespace", self.namespace))
        if not account:
            api.apply(manifest("v1", "ServiceAccount", self.account, self.namespace))
        self.renew()

    def renew(self):
        """A new Pod object and a token that is bound to it."""
        api, self.name = self.plane.api, f"op-1-{unique()[-5:]}"
        security = {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        containers = [{"name": name, "image": "example", "securityContext": security} for name in ("main", "readygate")]
        spec = {"serviceAccountName": self.account, "containers": containers}
        self.manifest = manifest("v1", "Pod", self.name, self.namespace, {"app": "operator"}, spec=spec)
        api.apply(self.manifest)
        self.bind_token()

    def bind_token(self):
        api = self.plane.api
        self.uid = api.get(api.path(self.manifest))["metadata"]["uid"]
        request = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": self.name}}}
        path = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{self.account}/token"
        self.token = api.call("POST", path, request)["status"]["token"]
        self.env = self.plane.write_account(self.folder, self.token, self.namespace)

    def sibling(self):
        """Another pod of the same workload."""
        return Pod(self.plane, self.folder.with_name(unique()), self.namespace, self.account)

    def set_status(self, *, operator, gate=False):
        """Says, as the kubelet would, which of the two containers are ready."""
        common = {"image": "example", "imageID": "", "restartCount": 0}
        containers = [common | {"name": "main", "ready": operator}, common | {"name": "readygate", "ready": gate}]
        conditions = [{"type": "Ready", "status": str(operator and gate)}]
        self.plane.api.set_status(self.manifest, podIP="127.0.0.1", conditions=conditions, containerStatuses=containers)

    def grant(self, *rules):
        """Replaces what the account may do, and returns once the API server has taken that in."""
        api, marker = self.plane.api, unique()
        sentinel = {"apiGroups": [""], "resources": [marker], "verbs": ["get"]}
        api.apply(manifest(f"{RBAC}/v1", "ClusterRole", self.account, rules=[*rules, sentinel]))
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": self.account}
        subject = {"kind": "ServiceAccount", "name": self.account, "namespace": self.namespace}
        api.apply(manifest(f"{RBAC}/v1", "ClusterRoleBinding", self.account, roleRef=role, subjects=[subject]))
        review = {"spec": {"user": self.username, "resourceAttributes": {"verb": "get", "resource": marker}}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        eventually(lambda: api.call("POST", path, review)["status"]["allowed"])

    def grant_everything(self):
        self.grant({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]})

    def endpoint(self, address="127.0.0.1", ready=False):
        target = {"kind": "Pod", "name": self.name, "namespace": self.namespace, "uid": self.uid}
        return {"addresses": [address], "conditions": {"ready": ready}, "targetRef": target}

    def requests(self):
        return self.plane.requests_by(self.username)
