"""A real etcd and kube-apiserver on loopback, with no root."""

import base64
import json
import os
import secrets
import subprocess
from pathlib import Path

import urllib3

from tests.lab import tools
from tests.lab.api import Api
from tests.lab.certificates import Certificate
from tests.lab.local import eventually, free_port, kill, spawn
from tests.lab.objects import manifest

SERVER_NAMES = ("127.0.0.1", "127.0.0.2", "127.0.0.3", "localhost", "kubernetes.test")
MUTATING_POLICIES = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


class ControlPlane:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.port, self.etcd_port = free_port(), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)
        self.ca = Certificate()
        self.certificate = self.ca.issue(*SERVER_NAMES)
        self.api = self.client(self.url)
        self.kubeconfig = self.write_kubeconfig(self.folder / "admin.kubeconfig")
        self._processes = []

    def __enter__(self):
        try:
            self._start_etcd()
            self.server = self.start_server()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            kill(process)

    def client(self, url, token=None):
        return Api(url, token or self.token, self.ca.client_context(), self._mirror_endpoint_slice)

    def _mirror_endpoint_slice(self, item):
        """Before 1.34 the API server finds a webhook by its Endpoints. Only etcd takes a loopback address there."""
        if item["kind"] != "EndpointSlice" or self.api.minor_version() >= 34:
            return
        ready = [e for e in item["endpoints"] if e.get("conditions", {}).get("ready", True)]
        subset = {"addresses": [{"ip": endpoint["addresses"][0]} for endpoint in ready], "ports": item["ports"]}
        namespace, name = item["metadata"]["namespace"], item["metadata"]["name"]
        endpoints = manifest("v1", "Endpoints", name, namespace, subsets=[subset] if ready else [])
        endpoints["metadata"]["uid"] = name
        entry = {"key": f"/registry/services/endpoints/{namespace}/{name}", "value": json.dumps(endpoints)}
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in entry.items()}
        Api(f"http://127.0.0.1:{self.etcd_port}").call("POST", "/v3/kv/put", encoded)

    def _spawn(self, program, *arguments, **options):
        with (self.folder / f"{program}.log").open("ab") as log:
            self._processes.append(spawn([tools.kubernetes(program), *arguments], stdout=log, stderr=log, **options))
        return self._processes[-1]

    def _start_etcd(self):
        clients, peers = f"http://127.0.0.1:{self.etcd_port}", f"http://127.0.0.1:{free_port()}"
        self._spawn(
            "etcd",
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            "--unsafe-no-fsync",
            # etcd 3.4.16 cannot report progress on request; without frequent reports, watches fail.
            env=os.environ | {"ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL": "200ms"},
        )
        self.certificate.write(self.folder, "server")
        self.ca.write(self.folder, "ca")
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self._write_admission_configuration()
        (self.folder / "audit.json").write_text(json.dumps(AUDIT_POLICY))

    def _write_admission_configuration(self):
        """Gives the API server a client certificate for the webhooks that ask for one."""
        certificate, key = self.ca.issue("apiserver").write(self.folder, "webhook-client")
        users = [{"name": "*", "user": {"client-certificate": certificate, "client-key": key}}]
        (self.folder / "webhooks.json").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "users": users}))
        version = {"apiVersion": "apiserver.config.k8s.io/v1"}
        settings = version | {"kind": "WebhookAdmissionConfiguration", "kubeConfigFile": f"{self.folder}/webhooks.json"}
        plugins = [{"name": "ValidatingAdmissionWebhook", "configuration": settings}]
        admission = version | {"kind": "AdmissionConfiguration", "plugins": plugins}
        (self.folder / "admission.json").write_text(json.dumps(admission))

    def start_server(self, host="127.0.0.1", etcd_port=None):
        folder = self.folder
        process = self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{etcd_port or self.etcd_port}",
            f"--bind-address={host}",
            f"--advertise-address={host}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            # Webhooks are then reached by their endpoints, so nothing is ever sent to a cluster IP.
            "--enable-aggregator-routing",
            f"--tls-cert-file={folder}/server.crt",
            f"--tls-private-key-file={folder}/server.key",
            f"--client-ca-file={folder}/ca.crt",
            f"--token-auth-file={folder}/tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={folder}/server.key",
            f"--service-account-signing-key-file={folder}/server.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--audit-policy-file={folder}/audit.json",
            f"--audit-log-path={folder}/audit.log",
            f"--admission-control-config-file={folder}/admission.json",
            "--allow-privileged",
            *(MUTATING_POLICIES if int(tools.KUBE.split(".")[1]) >= 34 else ()),
        )
        api = self.client(f"https://{host}:{self.port}")

        def is_ready():
            assert process.poll() is None, (folder / "kube-apiserver.log").read_text()[-3000:]
            try:
                return api.exists("/readyz") and api.exists("/api/v1/namespaces/default")
            except urllib3.exceptions.HTTPError:
                return False

        eventually(is_ready, timeout=120, period=0.1)
        return process

    def write_kubeconfig(self, path, *, user=None, namespace="default", **cluster):
        cluster = {"server": self.url, "certificate-authority-data": self.ca.bundle} | cluster
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user or {"token": self.token}}],
        }
        Path(path).write_text(json.dumps(kubeconfig))
        return str(path)

    def write_account(self, folder, token, namespace):
        """What the kubelet mounts into a pod. Returns the variables that it sets."""
        Path(folder).mkdir(exist_ok=True)
        for name, text in {"token": token, "namespace": namespace, "ca.crt": self.ca.pem.decode()}.items():
            Path(folder, name).write_text(text)
        return {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.port)}

    def kubectl(self, *arguments, **options):
        command = [tools.kubernetes("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/cache"]
        return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, **options)

    def requests_by(self, username):
        """From the audit log."""
        lines = (self.folder / "audit.log").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if f'"username":"{username}"' in line]
